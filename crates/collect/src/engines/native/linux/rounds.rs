//! The thread that looks at every followed process, once in each period.

use super::Scope;
use super::blocks::Blocks;
use super::event::Outbox;
use super::means::Means;
use super::process::Process;
use super::stopper::{Outcome, Stoppers};
use super::task::Task;
use crate::os::trace;
use flarewalk_ring::linux::now_ns;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

/// With thousands of threads a round is slow, and the period stretches to this many times as long.
const LEAST_PERIOD_IN_ROUNDS: u32 = 3;
/// After a slow round the running threads wait no longer than this, unless such rounds keep coming
/// and the rest that is owed for them passes `MOST_OWED_REST`.
const BRIEF_REST: Duration = Duration::from_millis(30);
const MOST_OWED_REST: Duration = Duration::from_secs(3);
/// With perf events the rounds take no samples, and need not keep up with a high rate.
const LEAST_PERIOD_WITH_PERF: Duration = Duration::from_millis(2);
/// How long the end of a recording waits for the calls that are being completed.
const LAST_CALLS_WAIT: Duration = Duration::from_secs(5);
/// A thread that is deep in the kernel may not stop for long. It is let go when the profiler exits.
const LAST_STOPS_WAIT: Duration = Duration::from_secs(1);
/// How often the processes that were left to the agent are checked for another program. One that
/// only starts another does that soon, so the checks grow rarer.
const EXEC_INTERVALS: [Duration; 2] = [Duration::from_millis(20), Duration::from_millis(500)];

pub enum Input {
    Stopped(Box<Outcome>),
    End,
}

impl From<Outcome> for Input {
    fn from(outcome: Outcome) -> Self {
        Self::Stopped(Box::new(outcome))
    }
}

/// A process that is not ours to record.
struct Ignored {
    /// Its `/proc/PID/task`, which loses its links for good when the process ends.
    folder: File,
    /// If it was left to the agent, the program that it ran then.
    image: Option<(u64, u64)>,
}

impl Ignored {
    fn lives(&self) -> bool {
        self.folder.metadata().is_ok_and(|folder| folder.nlink() > 2)
    }
}

pub struct Rounds {
    processes: BTreeMap<u32, Process>,
    ignored: HashMap<u32, Ignored>,
    next_exec_check: Instant,
    last_hand_over: Instant,
    means: Means,
    stoppers: Stoppers<Input>,
    stops_in_progress: usize,
    outbox: Outbox,
    blocks: Option<Blocks>,
}

impl Rounds {
    pub fn new(
        pid: u32,
        rate_hz: u32,
        scope: Scope,
        stoppers: Stoppers<Input>,
        outbox: Outbox,
        blocks: Option<Blocks>,
    ) -> io::Result<Self> {
        let means = Means::new(rate_hz, scope.only_ptrace, !scope.attached && !scope.only_ptrace);
        let root = Process::open(pid, scope.attached, &means)?;
        let older_children = if scope.attached { root.children() } else { Vec::new() };
        let (processes, next_exec_check) = (BTreeMap::from([(pid, root)]), Instant::now());
        let (ignored, stops_in_progress) = Default::default();
        let mut rounds = Self {
            processes,
            ignored,
            next_exec_check,
            last_hand_over: Instant::now(),
            means,
            stoppers,
            stops_in_progress,
            outbox,
            blocks,
        };
        older_children.into_iter().for_each(|child| rounds.ignore(child, None));
        Ok(rounds)
    }

    fn ignore(&mut self, pid: u32, image: Option<(u64, u64)>) {
        if image.is_some() {
            self.last_hand_over = Instant::now();
        }
        self.ignored.retain(|_, ignored| ignored.lives());
        let folder = File::open(format!("/proc/{pid}/task"));
        self.ignored.extend(folder.map(|folder| (pid, Ignored { folder, image })));
    }

    pub fn run(mut self, inputs: Receiver<Input>) {
        trace::wake_promptly();
        let random = RandomState::new();
        let (mut due, mut rested) = (Instant::now(), Instant::now());
        while !self.processes.is_empty()
            || self.ignored.values().any(|ignored| ignored.image.is_some())
        {
            match inputs.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok(Input::Stopped(outcome)) => self.take(*outcome),
                Ok(Input::End) => break,
                Err(_) => {
                    let (began, began_at) = (own_cpu(), Instant::now());
                    // Time that passes meanwhile is not lost, because the next poll reads the clocks.
                    if !self.outbox.is_full() {
                        self.round();
                    }
                    // Jittered, so that the samples cannot keep step with a periodic program.
                    let jitter = 0.5 + (random.hash_one(now_ns()) % 1000) as f64 / 1000.0;
                    let rest = (own_cpu() - began) * LEAST_PERIOD_IN_ROUNDS;
                    rested = rested.max(began_at) + rest;
                    let overdue = (rested - began_at).saturating_sub(MOST_OWED_REST);
                    let period = self.period().max(rest.min(BRIEF_REST)).max(overdue);
                    due = (due + period.mul_f64(jitter)).max(Instant::now() + period / 4);
                }
            }
        }
        self.await_stops(&inputs, LAST_CALLS_WAIT);
        self.stoppers.give_up();
        self.await_stops(&inputs, LAST_STOPS_WAIT);
        self.hear_perf();
        for (pid, process) in std::mem::take(&mut self.processes) {
            self.finish(pid, process);
        }
    }

    fn period(&self) -> Duration {
        let period = Duration::from_secs(1) / self.means.rate_hz;
        match self.means.opened() {
            _ if self.processes.is_empty() => self.exec_interval(),
            Some(_) => period.max(LEAST_PERIOD_WITH_PERF),
            None => period,
        }
    }

    fn exec_interval(&self) -> Duration {
        (self.last_hand_over.elapsed() / 20).clamp(EXEC_INTERVALS[0], EXEC_INTERVALS[1])
    }

    fn await_stops(&mut self, inputs: &Receiver<Input>, patience: Duration) {
        let deadline = Instant::now() + patience;
        while self.stops_in_progress > 0 {
            match inputs.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(Input::Stopped(outcome)) => self.take(*outcome),
                Ok(Input::End) => {}
                Err(_) => break,
            }
        }
    }

    fn hear_perf(&mut self) {
        let Some(sampler) = self.means.opened_mut() else { return };
        let (records, full_ns) = sampler.drain();
        if let Some(time_ns) = full_ns {
            self.processes.values_mut().for_each(|process| process.doubt_libraries(time_ns));
        }
        for record in records {
            if let Some(process) = self.processes.get_mut(&record.process) {
                process.hear(record, sampler.period_ns());
            }
        }
    }

    fn round(&mut self) {
        self.take_back();
        let heard_ns = now_ns();
        self.hear_perf();
        self.blocks.iter_mut().for_each(|blocks| blocks.hear(false));
        let mut running = Vec::new();
        let mut waiting: Vec<u32> = self.processes.keys().copied().collect();
        while let Some(pid) = waiting.pop() {
            let Some(mut process) = self.processes.remove(&pid) else { continue };
            let round = process.poll(&mut self.means);
            waiting.extend(round.children.into_iter().filter(|&child| self.follow(child)));
            let handed_over = self.means.leave_dotnet && process.is_dotnet();
            if process.has_ended() || handed_over {
                self.ignore(pid, process.image.filter(|_| handed_over));
                self.finish(pid, process);
            } else {
                running.extend(round.running);
                self.blocks.iter_mut().for_each(|blocks| process.take_blocks(blocks));
                self.outbox.add(pid, process.take_events(heard_ns));
                self.processes.insert(pid, process);
            }
        }
        // Last of all, so that this thread is asleep and leaves its core to the stops.
        for request in running {
            let (pid, thread) = (request.process, request.task.id);
            if self.stoppers.request(request) {
                self.stops_in_progress += 1;
                self.processes.entry(pid).and_modify(|process| process.stop_began(thread));
            }
        }
    }

    /// Follows again the processes whose .NET program has executed another.
    fn take_back(&mut self) {
        if Instant::now() < self.next_exec_check {
            return;
        }
        self.next_exec_check = Instant::now() + self.exec_interval() / 2;
        self.ignored.retain(|_, ignored| ignored.image.is_none() || ignored.lives());
        let has_changed = |&pid: &u32, ignored: &mut Ignored| {
            let image = || Task::new(pid, pid).status()?.image();
            ignored.image.is_some() && image().is_some_and(|now| Some(now) != ignored.image)
        };
        let changed: Vec<_> = self.ignored.extract_if(has_changed).map(|(pid, _)| pid).collect();
        changed.into_iter().for_each(|pid| _ = self.follow(pid));
    }

    /// Whether the process is new, and is followed from now on.
    fn follow(&mut self, pid: u32) -> bool {
        let ignored = self.ignored.get(&pid).is_some_and(Ignored::lives);
        if ignored || self.processes.contains_key(&pid) || pid == std::process::id() {
            return false;
        }
        let process =
            Process::open(pid, false, &self.means).ok().filter(|process| !process.has_ended());
        process.map(|process| self.processes.insert(pid, process)).is_some()
    }

    fn take(&mut self, (request, sample): Outcome) {
        self.stops_in_progress -= 1;
        if let Some(process) = self.processes.get_mut(&request.process) {
            process.stop_ended(&request, sample);
        }
    }

    fn finish(&mut self, pid: u32, mut process: Process) {
        if let Some(blocks) = &mut self.blocks {
            blocks.hear(self.processes.is_empty() && process.has_ended());
            process.take_blocks(blocks);
        }
        let handed_over = self.means.leave_dotnet && process.is_dotnet();
        let events =
            if handed_over { process.hand_over(&self.means) } else { process.finish(&self.means) };
        self.outbox.add(pid, events);
        if let Some(sampler) = self.means.opened_mut() {
            sampler.release(pid);
        }
    }
}

fn own_cpu() -> Duration {
    Duration::from_nanos(trace::own_cpu_ns())
}
