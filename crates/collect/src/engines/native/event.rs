//! What the tracer's thread hands to the recorder's.

use flarewalk_processor::Body;
use flarewalk_ring::Capture;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Sampling pauses while this much of copied stacks waits for the collector.
const MOST_WAITING_BYTES: usize = 64 << 20;
#[cfg(unix)]
pub const NO_PROGRAM: &str = "[in execve or exit]";

/// Something about one process.
pub enum Event {
    Joined {
        time_ns: u64,
        command: Vec<String>,
        earlier: bool,
    },
    Entry(Box<Entry>),
    /// It has ended, or its recording has.
    Left,
    /// It is left to the agent. It may never have joined.
    HandedOver,
}

/// A processor's entry that owns its stack.
pub struct Entry {
    pub thread: u32,
    pub time_ns: u64,
    pub body: Body<'static>,
    pub stack: Option<Stack>,
}

/// A copy of a part of a stack.
pub struct Piece {
    pub start: u64,
    pub bytes: Vec<u8>,
}

pub enum Stack {
    Copied(Box<(Capture, Piece)>),
    /// Why there is none.
    #[cfg_attr(windows, expect(dead_code, reason = "a suspended thread always has a stack"))]
    Remark(&'static str),
}

impl Stack {
    pub fn copied(capture: Capture, piece: Piece) -> Self {
        Self::Copied(Box::new((capture, piece)))
    }
}

#[derive(Default)]
struct Waiting {
    events: Vec<(u32, Event)>,
    bytes: usize,
}

#[derive(Clone, Default)]
pub struct Outbox(Arc<Mutex<Waiting>>);

impl Outbox {
    fn lock(&self) -> MutexGuard<'_, Waiting> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, pid: u32, events: Vec<Event>) {
        let mut waiting = self.lock();
        for event in events {
            waiting.bytes += size_of::<Entry>();
            if let Event::Entry(entry) = &event
                && let Some(Stack::Copied(copy)) = &entry.stack
            {
                waiting.bytes += copy.1.bytes.len();
            }
            waiting.events.push((pid, event));
        }
    }

    /// The events since the last call, each with its pid, in order for each process.
    pub fn take(&self) -> Vec<(u32, Event)> {
        std::mem::take(&mut *self.lock()).events
    }

    pub fn is_empty(&self) -> bool {
        self.lock().events.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.lock().bytes > MOST_WAITING_BYTES
    }
}
