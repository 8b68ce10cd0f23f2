//! Samples a native process and its descendants from outside.
//!
//! The tracer says what an agent in each process would say, in the agent's own messages, so one
//! unwinder and one accountant serve both. A blocked thread is read from `/proc` and never
//! disturbed. A running thread is sampled by perf events. Where there are none, ptrace stops it for
//! as long as it takes to copy its stack.

mod deep;
mod journal;
mod libraries;
mod meter;
mod os;
mod process;
mod records;
mod resume;
mod rounds;
mod sampler;
mod stopper;
mod task;
mod thread;
mod transfer;

pub use os::has_exited;

use crate::Problem;
use crate::checks::Check;
use crate::os::{field, perf};
use deep::Piece;
use flarewalk_protocol::{Library, Message};
use flarewalk_ring::Capture;
use rounds::{Input, Rounds};
use std::ops::Range;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::{fs, io};
use stopper::Stoppers;
use task::Task;

/// Sampling pauses while this much of copied stacks waits for the collector.
const MOST_WAITING_BYTES: usize = 64 << 20;
const NO_PROGRAM: &str = "[in execve or exit]";

#[derive(Clone, Copy)]
pub struct Scope {
    /// The process is older than the recording. Its older children are then left out.
    pub attached: bool,
    /// Neither perf events nor the agent are used. Otherwise a launched .NET process is left to the agent.
    pub only_ptrace: bool,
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
    /// All that it has loaded, with the program first.
    Libraries(Vec<Library>),
    /// A library, or other code, has taken the place of what was at these addresses.
    Mapped {
        range: Range<u64>,
        library: Option<Library>,
    },
    /// A running sample, which stands for the thread's CPU clock up to `cpu_ns`.
    Ran {
        thread: u32,
        time_ns: u64,
        cpu_ns: u64,
        stack: Stack,
    },
    Entry(Box<Entry>),
    Lost {
        time_ns: u64,
        count: u64,
    },
    /// It has ended, or its recording has.
    Left,
    /// It is left to the agent. It may never have joined.
    HandedOver,
}

/// The same as an entry of the agent's ring.
pub struct Entry {
    pub thread: u32,
    pub time_ns: u64,
    pub message: Message<'static>,
    pub stack: Option<Stack>,
}

pub enum Stack {
    Copied(Box<(Capture, Piece)>),
    /// Why there is none.
    Remark(&'static str),
    /// Perf events may not sample there.
    InKernel,
}

pub struct Tracer {
    inputs: Sender<Input>,
    rounds: Option<JoinHandle<()>>,
    outbox: Outbox,
}

impl Tracer {
    pub fn start(pid: u32, rate_hz: u32, scope: Scope) -> io::Result<Self> {
        os::silence_stops();
        let (inputs, received) = mpsc::channel();
        let outbox = Outbox::default();
        let rounds =
            Rounds::new(pid, rate_hz.max(1), scope, Stoppers::new(inputs.clone()), outbox.clone())?;
        let thread = std::thread::Builder::new().name("tracer".into());
        let rounds = thread.spawn(move || rounds.run(received));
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

fn living_task(pid: u32) -> Task {
    let folder = flarewalk_stacks::living_task(pid);
    Task::new(pid, folder.file_name().and_then(|id| id.to_str()?.parse().ok()).unwrap_or(pid))
}

/// With what a process that is not ours can be sampled. This does not touch it.
pub fn check_access(pid: u32, only_ptrace: bool) -> Result<&'static str, Problem> {
    if !only_ptrace && perf::try_on(pid).is_ok() {
        return Ok("perf events");
    }
    let task = living_task(pid);
    let status = fs::read(task.path("status")).map_err(|_| Problem::NoSuchProcess(pid))?;
    let status = String::from_utf8_lossy(&status);
    if let Some(tracer) = field(&status, "TracerPid").filter(|&tracer| tracer != "0") {
        let reason = format!("process {tracer} is tracing it; detach that debugger first");
        return Err(Problem::Refused { pid, reason });
    }
    if task.is_closed() && !task.is_zombie() { Err(Problem::PtraceDenied) } else { Ok("ptrace") }
}

/// The checks of recording a process that has no runtime.
pub fn checks(pid: u32) -> Vec<Check> {
    let engine = check_access(pid, false);
    let limit = |topic, result: Result<&str, Problem>| Check {
        topic,
        result: result.map(str::to_owned),
        optional: true,
    };
    let mut limits = Vec::new();
    if let Err(error) = perf::try_on(pid) {
        limits.push(limit("its perf events", Err(Problem::PerfDenied(error.into()))));
    } else if !perf::may_sample_kernel() {
        limits.push(limit("kernel time", Err(Problem::KernelHidden)));
    }
    let shown = fs::read(living_task(pid).path("syscall")).map_err(|_| Problem::WaitsHidden(pid));
    limits.push(limit("blocked stacks", shown.map(|_| "the kernel shows them")));
    let result = engine.map(|engine| format!("none, so it is sampled with {engine}"));
    [Check { topic: "runtime", result, optional: false }].into_iter().chain(limits).collect()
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
            let stack = match &event {
                Event::Entry(entry) => entry.stack.as_ref(),
                Event::Ran { stack, .. } => Some(stack),
                _ => None,
            };
            waiting.bytes += size_of::<Entry>();
            if let Some(Stack::Copied(copy)) = stack {
                waiting.bytes += copy.1.bytes.len();
            }
            waiting.events.push((pid, event));
        }
    }

    fn is_full(&self) -> bool {
        self.lock().bytes > MOST_WAITING_BYTES
    }
}
