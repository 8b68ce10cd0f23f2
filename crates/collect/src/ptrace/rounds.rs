//! The thread that looks at every followed process, once in each period.

use super::process::Process;
use super::stopper::{Outcome, Stoppers};
use super::task::Task;
use super::{Event, Outbox, os};
use flarewalk_ring::linux::now_ns;
use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

/// With thousands of threads a round is slow, and the period stretches to this many times as long.
const LEAST_PERIOD_IN_ROUNDS: u32 = 3;
/// A thread that is deep in the kernel may not stop for long. It is let go when the profiler exits.
const LAST_STOPS_WAIT: Duration = Duration::from_secs(1);

pub enum Input {
    Stopped(Box<Outcome>),
    End,
}

impl From<Outcome> for Input {
    fn from(outcome: Outcome) -> Self {
        Self::Stopped(Box::new(outcome))
    }
}

pub struct Rounds {
    processes: BTreeMap<u32, Process>,
    /// Children that are not ours to record. The open task tells when a pid has been reused.
    ignored: HashMap<u32, Task>,
    leave_dotnet: bool,
    stoppers: Stoppers<Input>,
    stops_in_progress: usize,
    outbox: Outbox,
    buffer: Vec<u8>,
}

impl Rounds {
    pub fn new(
        pid: u32,
        root: Process,
        leave_dotnet: bool,
        stoppers: Stoppers<Input>,
        outbox: Outbox,
    ) -> Self {
        let processes = BTreeMap::from([(pid, root)]);
        let (ignored, stops_in_progress, buffer) = Default::default();
        Self { processes, ignored, leave_dotnet, stoppers, stops_in_progress, outbox, buffer }
    }

    pub fn ignore(&mut self, pid: u32) {
        self.ignored.retain(|_, task| task.counts().is_some());
        self.ignored.extend(Task::open(pid, pid).map(|task| (pid, task)));
    }

    pub fn run(mut self, period: Duration, inputs: Receiver<Input>) {
        os::wake_promptly();
        let random = RandomState::new();
        let mut due = Instant::now();
        while !self.processes.is_empty() {
            match inputs.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok(Input::Stopped(outcome)) => self.take(*outcome),
                Ok(Input::End) => break,
                Err(_) => {
                    let began = own_cpu();
                    // Time that passes meanwhile is not lost, because the next look reads the clocks.
                    if !self.outbox.is_full() {
                        self.round();
                    }
                    // Jittered, so that the samples cannot keep step with a periodic program.
                    let jitter = 0.5 + (random.hash_one(now_ns()) % 1000) as f64 / 1000.0;
                    let period = period.max((own_cpu() - began) * LEAST_PERIOD_IN_ROUNDS);
                    due = (due + period.mul_f64(jitter)).max(Instant::now() + period / 4);
                }
            }
        }
        let deadline = Instant::now() + LAST_STOPS_WAIT;
        while self.stops_in_progress > 0 {
            match inputs.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(Input::Stopped(outcome)) => self.take(*outcome),
                Ok(Input::End) => {}
                Err(_) => break,
            }
        }
        for (pid, process) in std::mem::take(&mut self.processes) {
            self.finish(pid, process);
        }
    }

    fn round(&mut self) {
        let mut running = Vec::new();
        let mut waiting: Vec<u32> = self.processes.keys().copied().collect();
        while let Some(pid) = waiting.pop() {
            let Some(mut process) = self.processes.remove(&pid) else { continue };
            let round = process.look(&mut self.buffer);
            waiting.extend(round.children.into_iter().filter(|&child| self.follow(child)));
            if process.has_ended() || self.leave_dotnet && process.is_dotnet() {
                self.finish(pid, process);
                self.ignore(pid);
            } else {
                running.extend(round.running);
                self.outbox.add(pid, process.take_events());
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

    /// Whether the process is new, and is followed from now on.
    fn follow(&mut self, pid: u32) -> bool {
        let ignored = self.ignored.get(&pid).is_some_and(|task| task.counts().is_some());
        if ignored || self.processes.contains_key(&pid) || pid == std::process::id() {
            return false;
        }
        let process = Process::open(pid, false).ok().filter(|process| !process.has_ended());
        process.map(|process| self.processes.insert(pid, process)).is_some()
    }

    fn take(&mut self, (request, sample): Outcome) {
        self.stops_in_progress -= 1;
        if let Some(process) = self.processes.get_mut(&request.process) {
            process.stop_ended(&request.task, sample);
        }
    }

    fn finish(&mut self, pid: u32, process: Process) {
        let handed_over = self.leave_dotnet && process.is_dotnet();
        let events: Vec<Event> = if handed_over { process.hand_over() } else { process.finish() };
        self.outbox.add(pid, events);
    }
}

fn own_cpu() -> Duration {
    Duration::from_nanos(os::own_cpu_ns())
}
