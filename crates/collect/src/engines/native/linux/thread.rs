//! One followed thread: when it is due for a poll, and what its perf samples stand for.

use super::deep::Piece;
use super::event::{NO_PROGRAM, Stack};
use super::journal::Journal;
use super::libraries::{Libraries, Version};
use super::meter::{Meter, Reading, TICK_NS};
use super::task::{Counts, Task};
use flarewalk_protocol::Activity;
use flarewalk_ring::Capture;
use flarewalk_ring::arch::code_address;
use flarewalk_ring::linux::stack_bytes;
use std::sync::Arc;

/// A clock can gain this much more than the time between two readings, as it lags by up to a tick.
const CLOCK_SLACK_NS: u64 = 50_000_000;

pub struct PerfSample {
    pub time_ns: u64,
    pub copy: Option<(Capture, Piece)>,
}

pub struct Thread {
    pub task: Arc<Task>,
    pub name: String,
    pub page_faults: u64,
    /// Its counts at the last poll, and the time of that.
    pub seen: (Counts, u64),
    /// Whether it was blocked then. Its stack is good until the counts move.
    pub blocked: bool,
    /// Whether it was running then, and how many times it had blocked, if that was read.
    running: Option<Option<u64>>,
    /// How many polls in a row found that it had not run.
    pub quiet_polls: u32,
    /// It lies still, and waits for a round that has time to take its first stack.
    pub postponed: bool,
    /// The list of libraries that its stack went with, until a later reading has confirmed that.
    pub unconfirmed: Option<Version>,
    /// A stopper is at work on it.
    pub stopping: bool,
    /// It is not stopped again before this time.
    pub spared_until_ns: u64,
    /// How many stops in a row were refused.
    pub refusals: u64,
    /// The samples that wait for the next reading of its clock.
    pub samples: Vec<PerfSample>,
    /// Samples from before this time are ignored.
    pub sampled_from_ns: u64,
    pub meter: Meter,
    /// Its CPU time by each group of events, which perf tells as it ends, and the time of that.
    pub counted: Vec<(u64, u64)>,
    pub ended_ns: Option<u64>,
    /// A poll has found it gone, and perf may have more to say.
    pub gone: bool,
    /// Its id is another thread's now.
    pub replaced: bool,
    /// Its time in the kernel when it was first seen.
    pub kernel_base_ns: Option<u64>,
    /// The outer part of a deep stack, as it was last read.
    outer: Option<Piece>,
}

impl Thread {
    pub fn new(task: Task, counts: Counts, now_ns: u64) -> Self {
        Self {
            task: Arc::new(task),
            name: String::new(),
            page_faults: 0,
            seen: (counts, now_ns),
            blocked: false,
            running: None,
            quiet_polls: 0,
            postponed: false,
            unconfirmed: None,
            stopping: false,
            spared_until_ns: 0,
            refusals: 0,
            samples: Vec::new(),
            sampled_from_ns: 0,
            meter: Meter::default(),
            counted: Vec::new(),
            ended_ns: None,
            gone: false,
            replaced: false,
            kernel_base_ns: None,
            outer: None,
        }
    }

    /// Whether these can be the same thread's counts. One that calls `execve` takes the main
    /// thread's id, and an id can be given out again.
    pub fn could_have(&self, counts: Counts, now_ns: u64) -> bool {
        let (before, then_ns) = self.seen;
        let gained = counts.clocks.cpu_ns.checked_sub(before.clocks.cpu_ns);
        counts.turns >= before.turns
            && gained.is_some_and(|gained| gained <= now_ns - then_ns + CLOCK_SLACK_NS)
    }

    pub fn count(&mut self, group: u64, cpu_ns: u64, time_ns: u64) {
        self.ended_ns = Some(time_ns);
        match self.counted.iter_mut().find(|known| known.0 == group) {
            Some(known) => known.1 += cpu_ns,
            None => self.counted.push((group, cpu_ns)),
        }
    }

    /// What it has done since the poll that read `before`.
    pub fn activity(&mut self, before: Counts) -> Activity {
        let (was, turns) = (self.running.take(), self.seen.0.turns);
        if self.blocked {
            return Activity::Blocked;
        }
        let kept_core = was.is_some() && turns > 0 && turns == before.turns;
        let now =
            was.and_then(|known| if kept_core { known } else { self.task.voluntary_switches() });
        self.running = Some(now);
        if kept_core || now.is_some() && was == self.running {
            Activity::StillRunning
        } else {
            Activity::Running
        }
    }

    /// The kernel counts a stop for a sample as a time that it has blocked.
    pub fn was_stopped(&mut self) {
        self.running.iter_mut().flatten().for_each(|switches| *switches += 1);
    }

    /// Its counts, if it is still there.
    pub fn counts(&self, now_ns: u64) -> Option<Counts> {
        self.task.counts().filter(|&counts| !self.replaced && self.could_have(counts, now_ns))
    }

    /// How far perf has seen its clock go beyond the last poll. Perf also counts what a hypervisor
    /// steals, so this is an upper limit.
    pub fn tail_ns(&self, period_ns: u64) -> u64 {
        let sampled_ns = self.meter.paid_ns + self.samples.len() as u64 * period_ns;
        let counted_ns = self.counted.iter().map(|it| it.1).max();
        let tail_ns = counted_ns.unwrap_or(sampled_ns).saturating_sub(self.seen.0.clocks.cpu_ns);
        match self.ended_ns.filter(|_| self.seen.0 != Counts::default()) {
            Some(ended_ns) => tail_ns.min(ended_ns.saturating_sub(self.seen.1) + TICK_NS),
            None => tail_ns,
        }
    }

    /// Fits the samples' copies to the stack: cuts those that go past its top, and completes those
    /// that fall short of it.
    pub fn fit_samples(&mut self, stack_base: u64, libraries: &Libraries) {
        let mut samples = std::mem::take(&mut self.samples);
        let mut short = Vec::new();
        for (capture, piece) in samples.iter_mut().filter_map(|sample| sample.copy.as_mut()) {
            let stack = &self.task.stack(capture.sp(), stack_base);
            let end = capture.stack_start() + stack_bytes(capture, stack) as u64;
            piece.bytes.truncate(end.saturating_sub(piece.start) as usize);
            if stack.contains(&capture.sp()) && piece.end() < end {
                short.push((piece, end));
            }
        }
        let start = short.iter().map(|(piece, _)| piece.overlap_start()).min();
        if let Some((start, end)) = start.zip(short.iter().map(|(_, end)| *end).max()) {
            let now = self.task.copy(start..end);
            for (piece, _) in short {
                piece.extend(&now, self.outer.as_ref(), &|word| {
                    libraries.is_code(code_address(word))
                });
            }
            self.outer = Some(now);
        } else if !samples.is_empty() {
            self.outer = None;
        }
        self.samples = samples;
    }

    /// Tells of the waiting samples, and of the time in the kernel that no sample could see.
    pub fn pay(&mut self, journal: &mut Journal, period_ns: u64, reading: Reading) {
        let shares = self.meter.share(self.samples.len() as u64, period_ns, reading);
        let first_ns = self.samples.first().map_or(self.seen.1, |sample| sample.time_ns);
        if let Some(cpu_ns) = shares.kernel {
            journal.ran(
                first_ns,
                self.task.id,
                cpu_ns,
                Stack::Remark(flarewalk_processor::IN_KERNEL),
            );
        }
        for (sample, cpu_ns) in self.samples.drain(..).zip(shares.samples) {
            let stack = sample.copy.map_or(Stack::Remark(NO_PROGRAM), |(capture, piece)| {
                Stack::copied(capture, piece)
            });
            journal.ran(sample.time_ns, self.task.id, cpu_ns, stack);
        }
    }
}
