//! Samples a native process and its descendants from outside.
//!
//! The tracer says what an agent in each process would say, in the agent's own messages, so one
//! unwinder and one accountant serve both. A blocked thread is read from `/proc` and never
//! disturbed. A running thread is stopped for as long as it takes to copy its stack.

mod libraries;
mod os;
mod process;
mod resume;
mod rounds;
mod stopper;
mod task;

pub use os::has_exited;

use crate::Problem;
use flarewalk_protocol::Message;
use flarewalk_ring::Capture;
use process::Process;
use rounds::{Input, Rounds};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;
use std::{fs, io};
use stopper::Stoppers;
use task::{State, Task};

/// Sampling pauses while this much of copied stacks waits for the collector.
const MOST_WAITING_BYTES: usize = 64 << 20;

#[derive(Clone, Copy)]
pub struct Scope {
    /// The process is older than the recording. Its older children are then left out.
    pub attached: bool,
    /// A process in which .NET appears is left to the agent.
    pub leave_dotnet: bool,
}

/// Something about one process.
pub enum Event {
    Joined {
        time_ns: u64,
        command: Vec<String>,
        earlier: bool,
    },
    /// It now runs another program.
    Executed {
        command: Vec<String>,
    },
    Entry(Box<Entry>),
    /// It has ended, or its recording has.
    Left,
    /// It is left to the agent. It may never have joined.
    HandedOver,
}

/// The same as an entry of the agent's ring.
pub struct Entry {
    pub thread: u32,
    pub time_ns: u64,
    pub message: Option<Message<'static>>,
    pub stack: Option<(Capture, Vec<u8>)>,
}

pub struct Tracer {
    inputs: Sender<Input>,
    rounds: Option<JoinHandle<()>>,
    outbox: Outbox,
}

impl Tracer {
    pub fn start(pid: u32, rate_hz: u32, scope: Scope) -> io::Result<Self> {
        os::silence_stops();
        let root = Process::open(pid, scope.attached)?;
        let older_children = if scope.attached { root.children() } else { Vec::new() };

        let (inputs, received) = mpsc::channel();
        let outbox = Outbox::default();
        let stoppers = Stoppers::new(inputs.clone());
        let mut rounds = Rounds::new(pid, root, scope.leave_dotnet, stoppers, outbox.clone());
        older_children.into_iter().for_each(|child| rounds.ignore(child));
        let period = Duration::from_secs(1) / rate_hz.max(1);
        let thread = std::thread::Builder::new().name("tracer".into());
        let rounds = thread.spawn(move || rounds.run(period, received));
        Ok(Self { inputs, rounds: Some(rounds?), outbox })
    }

    /// The events since the last call, each with its pid, in order for each process.
    pub fn drain(&self) -> Vec<(u32, Event)> {
        std::mem::take(&mut *self.outbox.lock()).events
    }

    /// Whether every followed process has ended, and all was drained.
    pub fn is_done(&self) -> bool {
        self.rounds.as_ref().is_none_or(JoinHandle::is_finished)
            && self.outbox.lock().events.is_empty()
    }

    /// Ends the sampling. The last events are then ready to drain.
    pub fn stop(&mut self) {
        _ = self.inputs.send(Input::End);
        _ = self.rounds.take().map(JoinHandle::join);
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Whether a process that is not ours can be sampled. This does not touch it.
pub fn check_access(pid: u32) -> Result<(), Problem> {
    let status =
        fs::read(format!("/proc/{pid}/status")).map_err(|_| Problem::NoSuchProcess(pid))?;
    let status = String::from_utf8_lossy(&status);
    let tracer = status.lines().find_map(|line| line.strip_prefix("TracerPid:")).map(str::trim);
    if let Some(tracer) = tracer.filter(|&tracer| tracer != "0") {
        let reason = format!("process {tracer} is tracing it; detach that debugger first");
        return Err(Problem::Refused { pid, reason });
    }
    let task =
        Task::open(pid, pid).map_err(Problem::doing("read the scheduler's counts in /proc"))?;
    let hidden = matches!(task.state(), State::Hidden) && !task.is_zombie();
    if hidden { Err(Problem::PtraceDenied) } else { Ok(()) }
}

#[derive(Default)]
struct Waiting {
    events: Vec<(u32, Event)>,
    bytes: usize,
}

#[derive(Clone, Default)]
struct Outbox(Arc<Mutex<Waiting>>);

impl Outbox {
    fn lock(&self) -> MutexGuard<'_, Waiting> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&self, pid: u32, events: Vec<Event>) {
        let mut waiting = self.lock();
        for event in events {
            if let Event::Entry(entry) = &event {
                waiting.bytes +=
                    size_of::<Entry>() + entry.stack.as_ref().map_or(0, |(_, stack)| stack.len());
            }
            waiting.events.push((pid, event));
        }
    }

    fn is_full(&self) -> bool {
        self.lock().bytes > MOST_WAITING_BYTES
    }
}
