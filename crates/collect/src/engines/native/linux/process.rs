//! Follows the threads of one process, and says of them what an agent inside it would.

mod endings;
mod polls;

use super::blocks::Blocks;
use super::deep::Piece;
use super::event::{Event, Stack};
use super::journal::Journal;
use super::libraries::Libraries;
use super::means::Means;
use super::records::{Kind, Record};
use super::stopper::{Miss, Request, Sample};
use super::task::{Counts, Status, Task};
use super::thread::{PerfSample, Thread};
use crate::os::command_of;
use flarewalk_processor::{Body, UNWATCHED_NS};
use flarewalk_protocol::{Activity, Clocks, Message};
use flarewalk_ring::linux::now_ns;
use nix::time::{ClockId, clock_getcpuclockid};
use nix::unistd::Pid;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

/// A program is not stopped until it has used this much CPU time. A child often calls
/// `PTRACE_TRACEME` or starts a set-uid program at once, and neither works while it is traced.
const GRACE_NS: u64 = 5_000_000;
/// What is seen of a new process is kept back, in case it becomes a .NET host, until it has used this
/// much CPU time or has slept that long.
const PROBATION_CPU_NS: u64 = 30_000_000;
const PROBATION_NS: u64 = 100_000_000;
/// Any other time, such as a wait for a core, counts this many times less.
const AWAKE_DISCOUNT: u64 = 30;
/// A thread that is exiting refuses a stop too, but not this many.
const REFUSALS_TO_NOTE: u64 = 5;
/// A thread stays traced while a call is completed for it, and is then left alone this many times
/// as long, within a limit.
const RESPITE: (u32, Duration) = (10, Duration::from_millis(400));
const READING_INTERVAL_NS: u64 = 100_000_000;

/// What one round found to do.
#[derive(Default)]
pub struct Round {
    pub running: Vec<Request>,
    pub children: Vec<u32>,
}

pub struct Process {
    pid: u32,
    /// `/proc/PID/task`, whose link count tells how many threads there are.
    folder: File,
    clock: ClockId,
    threads: BTreeMap<u32, Thread>,
    /// Threads that have ended but are still listed, as a main thread is until the last one ends.
    zombies: Vec<u32>,
    libraries: Libraries,
    /// When their list was being read, since perf was last heard.
    listings: Vec<std::ops::Range<u64>>,
    /// When a library may have come unannounced. Samples of that time could take its forerunner's names.
    doubtful_ns: std::ops::Range<u64>,
    /// The stack's base and the code's end, which change when another program is executed.
    pub image: Option<(u64, u64)>,
    /// The CPU clock from which on threads may be stopped, until it is reached.
    grace_until: Option<u64>,
    /// How much longer it may sleep before what is kept back is told.
    probation_ns: u64,
    polled_ns: u64,
    rounds: usize,
    /// The process's CPU clock at the last poll of every thread, plus what threads were seen to use since.
    explained_ns: u64,
    /// How much of the process's CPU clock has been found on its threads, or was used before them.
    counted_ns: u64,
    has_told: bool,
    uses_perf: bool,
    next_reading: u64,
    resident_bytes: u64,
    notes: Vec<&'static str>,
    journal: Journal,
    /// The earliest place in the journal for the next word of the malloc hook.
    blocks_ns: u64,
}

impl Process {
    /// `earlier` tells that the process is older than the recording.
    pub fn open(pid: u32, earlier: bool, means: &Means) -> io::Result<Self> {
        let time_ns = now_ns();
        let mut process = Self {
            pid,
            folder: File::open(format!("/proc/{pid}/task"))?,
            clock: clock_getcpuclockid(Pid::from_raw(pid as i32))?,
            threads: BTreeMap::new(),
            zombies: Vec::new(),
            libraries: Libraries::default(),
            listings: Vec::new(),
            doubtful_ns: 0..0,
            image: None,
            grace_until: (!earlier).then_some(GRACE_NS),
            probation_ns: if earlier { 0 } else { PROBATION_NS },
            polled_ns: time_ns,
            rounds: 0,
            explained_ns: 0,
            counted_ns: 0,
            has_told: false,
            uses_perf: false,
            next_reading: 0,
            resident_bytes: 0,
            notes: Vec::new(),
            journal: Journal::default(),
            blocks_ns: 0,
        };
        process.journal.add(0, Event::Joined { time_ns, command: command_of(pid), earlier });
        let used_ns = process.cpu_ns();
        process.find_threads(earlier, means);
        process.counted_ns = process.counted_ns.max(used_ns.unwrap_or(0));
        Ok(process)
    }

    pub fn has_ended(&self) -> bool {
        self.threads.is_empty()
    }

    pub fn is_dotnet(&self) -> bool {
        self.libraries.dotnet
    }

    pub fn children(&self) -> Vec<u32> {
        self.threads.values().flat_map(|thread| thread.task.children()).collect()
    }

    /// Drops the samples from this time until the libraries are next listed.
    pub fn doubt_libraries(&mut self, time_ns: u64) {
        self.libraries.forget();
        if self.doubtful_ns.end != u64::MAX {
            self.doubtful_ns = time_ns + 1..u64::MAX;
        }
    }

    /// Takes in a record of perf's. A sample then waits for the poll of its thread.
    pub fn hear(&mut self, record: Record, period_ns: u64) {
        let Record { thread: id, time_ns, .. } = record;
        match record.kind {
            Kind::Sample(_) if self.doubtful_ns.contains(&time_ns) => {
                self.journal.tell(time_ns, Body::Lost { what: "samples", count: 1 });
            }
            Kind::Sample(copy) => {
                if !self.threads.contains_key(&id) {
                    self.add_sampled_thread(id, time_ns.saturating_sub(period_ns));
                }
                let copy =
                    copy.map(|(capture, bytes)| (*capture, Piece { start: capture.sp(), bytes }));
                let thread = self.threads.get_mut(&id);
                if let Some(thread) = thread.filter(|thread| time_ns >= thread.sampled_from_ns) {
                    thread.samples.push(PerfSample { time_ns, copy });
                }
            }
            Kind::Mapped(mapped) => {
                let library = self.libraries.mapped(&Task::new(self.pid, id), &mapped);
                // A list that was being read just then may have what was there before.
                let overtaken = self.listings.iter().filter(|read_ns| read_ns.contains(&time_ns));
                for time_ns in overtaken.map(|read_ns| read_ns.end).chain([time_ns]) {
                    let (range, library) = (mapped.start..mapped.end, library.clone());
                    self.journal.tell(time_ns, Body::Mapped { range, library });
                }
            }
            Kind::Executed => {
                self.libraries.executed();
                self.journal.tell(time_ns, Body::Mapped { range: 0..u64::MAX, library: None });
            }
            Kind::Lost(count) => self.journal.tell(time_ns, Body::Lost { what: "samples", count }),
            // After an `execve`, the main thread's id may be another thread's.
            Kind::Counted(cpu_ns) if id != self.pid && cpu_ns > 0 => {
                if !self.threads.contains_key(&id) {
                    self.add_sampled_thread(id, time_ns.saturating_sub(cpu_ns));
                }
                self.threads
                    .entry(id)
                    .and_modify(|thread| thread.count(record.event, cpu_ns, time_ns));
            }
            Kind::Started { .. } | Kind::Ended | Kind::Counted(_) => {}
        }
    }

    /// Looks at the threads that have run since the last round.
    pub fn poll(&mut self, means: &mut Means) -> Round {
        self.listings.clear();
        self.find_threads(false, means);
        // A program that has just started is still loading them.
        if self.grace_until.is_some() {
            self.libraries.expire();
        }
        let (mut round, slept) = self.poll_threads(means);
        // An end and a start in one period leave the count as it was, until now.
        self.find_threads(false, means);
        self.rounds += 1;

        let last_poll_ns = std::mem::replace(&mut self.polled_ns, now_ns());
        let passed_ns = (self.polled_ns - last_poll_ns) / if slept { 1 } else { AWAKE_DISCOUNT };
        self.probation_ns = self.probation_ns.saturating_sub(passed_ns);
        if self.grace_until.is_some_and(|until| self.cpu_ns().is_some_and(|used| used >= until)) {
            self.grace_until = None;
        }
        if self.grace_until.is_some() {
            round.running.clear();
        } else if self.libraries.are_foreign() {
            round.running.clear();
            self.note("is not a 64-bit program for this processor, so its stacks cannot be walked");
        }
        if now_ns() >= self.next_reading {
            self.next_reading = now_ns() + READING_INTERVAL_NS;
            self.send_reading();
        }
        self.journal.send(self.pid, Message::Round);
        round
    }

    /// Without perf's word of each new library, they are told after the latest list.
    pub fn take_blocks(&mut self, blocks: &mut Blocks) {
        let entries = blocks.take(self.pid);
        let Some(last) = entries.last() else { return };
        if !self.uses_perf {
            self.libraries.expire();
            // Either may have ended, and then has no list.
            for thread in [self.pid, last.thread] {
                self.refresh_libraries(&Task::new(self.pid, thread), None);
            }
            self.blocks_ns = now_ns();
        }
        let lost = blocks.take_losses();
        for entry in entries {
            self.blocks_ns = self.blocks_ns.max(entry.time_ns);
            self.journal.add(self.blocks_ns, Event::Entry(Box::new(entry)));
        }
        if lost > 0 {
            self.journal.tell(now_ns(), Body::Lost { what: "events", count: lost });
        }
    }

    pub fn stop_began(&mut self, id: u32) {
        self.threads.entry(id).and_modify(|thread| thread.stopping = true);
    }

    pub fn stop_ended(&mut self, request: &Request, sample: Result<Sample, Miss>) {
        let task = &request.task;
        let Some(thread) = self.threads.get_mut(&task.id) else { return };
        thread.stopping = false;
        thread.refusals =
            if matches!(sample, Err(Miss::Refused)) { thread.refusals + 1 } else { 0 };
        let Sample { capture, stack, counts, waking, completion, in_place } = match sample {
            Ok(sample) => sample,
            Err(Miss::Refused) if !crate::arch::CAN_STOP => {
                return self.note(
                    "has no perf events, so only its blocked stacks are known; \
                     `flarewalk doctor` says how to allow them",
                );
            }
            Err(Miss::Refused) if thread.refusals == REFUSALS_TO_NOTE => {
                return self.note(
                    "could not be stopped for a sample, because a debugger traces it or a sandbox \
                     forbids ptrace; only its blocked stacks are known",
                );
            }
            Err(_) => return,
        };
        if !thread.could_have(counts, now_ns()) {
            return;
        }
        thread.was_stopped();
        thread.spared_until_ns =
            now_ns() + (completion * RESPITE.0).min(RESPITE.1).as_nanos() as u64;
        thread.meter.paid_ns = if waking { thread.meter.paid_ns } else { counts.clocks.cpu_ns };
        if !in_place {
            self.libraries.churning = true;
            return self.libraries.expire();
        }
        self.refresh_libraries(task, Some(capture.pc));
        // One that is listed only now may have taken the place of the one in the sample.
        if !self.libraries.unloadable.were_in(&request.libraries, capture.pc, &stack) {
            return;
        }
        let again = (!completion.is_zero())
            .then(|| Piece { start: stack.start, bytes: stack.bytes.clone() });
        let (running, blocked) = if waking { (None, Some(stack)) } else { (Some(stack), again) };
        if let Some(stack) = running {
            self.journal.ran(
                now_ns(),
                task.id,
                counts.clocks.cpu_ns,
                Stack::copied(capture, stack),
            );
        }
        if let Some(stack) = blocked {
            let stack = Some(Stack::copied(capture, stack));
            self.observe(now_ns(), task.id, counts.clocks, Activity::Blocked, stack);
        }
    }

    /// What there is to tell so far. Perf has said all that it will of the time before `heard_ns`.
    pub fn take_events(&mut self, heard_ns: u64) -> Vec<Event> {
        if self.probation_ns > 0 && self.cpu_ns().is_some_and(|used| used < PROBATION_CPU_NS) {
            return Vec::new();
        }
        self.probation_ns = 0;
        self.has_told = true;
        // A sample that waits for its poll must be told before the libraries that came after it.
        let waiting = self.threads.values().filter_map(|thread| thread.samples.first());
        self.journal.take_until(waiting.map(|sample| sample.time_ns).fold(heard_ns, u64::min))
    }

    /// The last events, when the process or its recording ends.
    pub fn finish(mut self, means: &Means) -> Vec<Event> {
        let (used_ns, mut ended) = (self.cpu_ns(), Vec::new());
        for (id, mut thread) in std::mem::take(&mut self.threads) {
            let Some(counts) = thread.counts(now_ns()).filter(|_| thread.ended_ns.is_none()) else {
                ended.push(thread);
                continue;
            };
            self.counted_ns += counts.clocks.cpu_ns - thread.seen.0.clocks.cpu_ns;
            self.settle(&mut thread, counts.clocks.cpu_ns, means);
            if !thread.blocked || thread.seen.0 != counts {
                self.observe(now_ns(), id, counts.clocks, Activity::Running, None);
            }
        }
        self.end_threads(ended, used_ns, means);
        self.send_reading();
        self.journal.send(self.pid, Message::Round);
        self.journal.add(u64::MAX, Event::Left);
        self.journal.take_until(u64::MAX)
    }

    /// The last events of a process that the agent takes over. What was kept back is dropped.
    pub fn hand_over(mut self, means: &Means) -> Vec<Event> {
        // A wrapper that did work of its own stays in the recording, but under its own name.
        self.journal.retain(|event| !matches!(event, Event::Entry(entry) if matches!(entry.body, Body::Executed { .. })));
        let mut events = if self.has_told { self.finish(means) } else { Vec::new() };
        events.push(Event::HandedOver);
        events
    }

    fn find_threads(&mut self, earlier: bool, means: &Means) {
        let listed = self.folder.metadata().map_or(0, |folder| folder.nlink().saturating_sub(2));
        // A thread that executes a program takes over the main thread's id.
        let unchanged = listed as usize == self.threads.len() + self.zombies.len();
        if unchanged && !self.threads.is_empty() {
            return;
        }
        self.zombies.clear();
        let entries =
            fs::read_dir(format!("/proc/{}/task", self.pid)).into_iter().flatten().flatten();
        for id in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
            if self.threads.contains_key(&id) {
                continue;
            }
            let task = Task::new(self.pid, id);
            match task.counts().filter(|_| !task.is_zombie()) {
                Some(counts) => {
                    let successor = id == self.pid && self.rounds > 0;
                    self.add_thread(task, counts, earlier || successor, means.covers(id));
                }
                None => self.zombies.push(id),
            }
        }
    }

    /// A thread that is `earlier` is counted from now, and one that is `sampled` has been from its birth.
    fn add_thread(&mut self, task: Task, counts: Counts, earlier: bool, sampled: bool) {
        let (id, now) = (task.id, now_ns());
        let mut thread = Thread::new(task, counts, now);
        // The thread that has executed a program was counted under its former id.
        if id != self.pid || self.rounds == 0 {
            self.counted_ns += counts.clocks.cpu_ns;
        }
        thread.kernel_base_ns = (!earlier).then_some(0);
        // An older sample would be told before this start, and go to the thread that had its id.
        thread.sampled_from_ns = if earlier { now } else { 0 };
        if sampled && !earlier {
            let born_ns = now.saturating_sub(counts.clocks.cpu_ns + counts.clocks.queued_ns);
            let start = Message::ThreadStarted { clocks: Clocks::default(), earlier, own: false };
            self.journal.send_first(born_ns, id, start);
        } else {
            thread.meter.paid_ns = if earlier || counts.clocks.cpu_ns > UNWATCHED_NS {
                counts.clocks.cpu_ns
            } else {
                0
            };
            let start = Message::ThreadStarted { clocks: counts.clocks, earlier, own: false };
            self.journal.send_at(now, id, start, None);
        }
        self.threads.insert(id, thread);
    }

    /// A thread that perf has sampled before any poll found it. It may have gone already.
    fn add_sampled_thread(&mut self, id: u32, born_ns: u64) {
        let task = Task::new(self.pid, id);
        match task.counts() {
            Some(counts) => self.add_thread(task, counts, id == self.pid, true),
            None => {
                let start = Message::ThreadStarted {
                    clocks: Clocks::default(),
                    earlier: false,
                    own: false,
                };
                self.journal.send_first(born_ns, id, start);
                self.threads.insert(id, Thread::new(task, Counts::default(), now_ns()));
            }
        }
    }

    /// Returns whether a program has taken the place of one that was seen.
    fn notice_exec(&mut self, task: &Task, status: &Status) -> bool {
        let Some(image) = status.image() else { return false };
        self.resident_bytes = status.resident_pages * flarewalk_ring::arch::page_bytes();
        let earlier_image = self.image.replace(image);
        if earlier_image != Some(image) {
            self.libraries.executed();
            self.journal.tell(now_ns(), Body::Executed { command: command_of(task.id) });
            if earlier_image.is_some() {
                self.grace_until = self.cpu_ns().map(|used| used + GRACE_NS);
            }
            // At once, so that a .NET host is known for one before anything is told of it.
            self.refresh_libraries(task, None);
        }
        earlier_image.is_some_and(|earlier| earlier != image)
    }

    fn refresh_libraries(&mut self, task: &Task, pc: Option<u64>) {
        let began_ns = now_ns();
        if let Some(libraries) = self.libraries.refresh(task, pc) {
            let read_ns = began_ns..now_ns();
            self.journal.tell(read_ns.end, Body::Loaded(libraries));
            self.doubtful_ns.end = self.doubtful_ns.end.min(read_ns.end);
            self.listings.push(read_ns);
        }
    }

    /// Without perf's word of each new library, only a fresh list is right where libraries come and go.
    fn refresh_libraries_for_copy(&mut self, task: &Task, pc: Option<u64>) {
        if self.libraries.churning && !self.uses_perf {
            self.libraries.expire();
        }
        self.refresh_libraries(task, pc);
    }

    fn cpu_ns(&self) -> Option<u64> {
        self.clock.now().ok().map(|time| Duration::from(time).as_nanos() as u64)
    }

    fn send_reading(&mut self) {
        if let Some(cpu_ns) = self.cpu_ns() {
            self.journal.send(
                self.pid,
                Message::Reading { cpu_ns, resident_bytes: self.resident_bytes, sampling_ns: 0 },
            );
        }
    }

    fn note(&mut self, text: &'static str) {
        if !self.notes.contains(&text) {
            self.notes.push(text);
            // By name and not by pid, so that a program that is run a thousand times is noted once.
            let program = command_of(self.pid).into_iter().next().unwrap_or_default();
            self.journal.send(self.pid, Message::Note(format!("The program {program:?} {text}.")));
        }
    }

    fn observe(
        &mut self,
        time_ns: u64,
        id: u32,
        clocks: Clocks,
        activity: Activity,
        stack: Option<Stack>,
    ) {
        let message = Message::Observed { clocks, activity, snapshot: None };
        self.journal.send_at(time_ns, id, message, stack);
    }
}
