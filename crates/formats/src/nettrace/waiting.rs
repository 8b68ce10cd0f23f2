//! Guesses whether a sampled thread was waiting.
//!
//! EventPipe samples every thread and has no CPU clock. It marks the samples taken in managed code,
//! but on Windows, on .NET 9 and on early .NET 10 the mark is nearly always missing.

use flarewalk_clr::events::Event;
use flarewalk_recording::ThreadId;
use rustc_hash::FxHashSet;

/// Parts of the names of the framework's methods in which threads block.
const WAITS: [&str; 17] = [
    ".Wait",
    ".Sleep",
    "Thread.Join",
    "Monitor.Enter",
    "Monitor.ObjWait",
    "Monitor.ReliableEnter",
    "LowLevelMonitor",
    "Sys.Accept",
    "Sys.Connect",
    "Sys.Poll",
    "Sys.Read",
    "Sys.Receive",
    "StdInReader.Read",
    "ConsolePal.Read",
    "SocketAsyncEngine.EventLoop",
    "IOCompletionPoller.Poll",
    "GetQueuedCompletionStatus",
];

pub(super) fn is_wait(method: &str) -> bool {
    let name = method.split('(').next().unwrap_or(method);
    (name.starts_with("System.") || name.starts_with("Interop."))
        && WAITS.iter().any(|part| name.contains(part))
}

/// The threads that are waiting for a lock, which leaves no frame of its own before .NET 10.
#[derive(Default)]
pub(super) struct Contenders(FxHashSet<ThreadId>);

impl Contenders {
    pub(super) fn note(&mut self, thread: ThreadId, event: &Event) {
        match event {
            Event::ContentionStart { .. } => self.0.insert(thread),
            Event::ContentionStop => self.0.remove(&thread),
            _ => false,
        };
    }

    pub(super) fn contains(&self, thread: ThreadId) -> bool {
        self.0.contains(&thread)
    }
}
