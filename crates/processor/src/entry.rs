//! What an engine says of a process.

use flarewalk_clr::events::Event;
use flarewalk_protocol::{Library, Message};
use flarewalk_recording::{FrameId, StackId};
use flarewalk_ring::Capture;
use flarewalk_stacks::arch::StackCopy;
use std::ops::Range;

pub struct Entry<'a> {
    /// The OS's id.
    pub thread: u32,
    /// Since the start of the recording.
    pub time_us: u64,
    pub body: Body<'a>,
    pub stack: RawStack<'a>,
}

#[derive(Clone, Copy)]
pub enum RawStack<'a> {
    None,
    Copied(&'a Capture, StackCopy<'a>),
    /// Why there is none.
    Remark(&'static str),
    /// The runtime has walked it, and the engine has named its frames.
    Named(StackId),
}

pub enum Body<'a> {
    /// Anything that an agent can say.
    Message(Message<'a>),
    /// A sample that a signal took. Its capture has the thread's clock.
    Signalled,
    /// A running sample, which stands for the thread's CPU clock up to this.
    Ran { cpu_ns: u64 },
    /// A sample of an engine that has no clocks, which stands for the time until its next.
    Stayed { wall_us: u32, blocked: bool },
    /// The first word of a thread, from such an engine.
    ThreadFound { name: String },
    /// An event of the runtime, with the method that was compiled or that catches.
    Event { event: &'a Event, method: Option<FrameId> },
    /// All native libraries that are loaded now, with the program first.
    Loaded(Vec<Library>),
    /// A library, or other code, has taken the place of what was at these addresses.
    Mapped { range: Range<u64>, library: Option<Library> },
    /// The process now runs another program.
    Executed { command: Vec<String> },
    /// `what` is a plural noun.
    Lost { what: &'static str, count: u64 },
}
