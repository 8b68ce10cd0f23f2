//! What the managed hook of `--requests` tells.

use serde::{Deserialize, Serialize};

/// The event source through which the hook gets the agent's address.
pub const HOOK_PROVIDER: &str = "Flarewalk-Requests";

/// What a thread works for. A part is 0 if there is none, or none yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Context(pub u64);

impl Context {
    pub fn request(self) -> u64 {
        self.0 >> 24
    }

    pub fn endpoint(self) -> u16 {
        (self.0 >> 12 & 0xFFF) as u16
    }

    pub fn span(self) -> u16 {
        (self.0 & 0xFFF) as u16
    }

    pub fn without_request(self) -> Self {
        Self(self.0 & 0xFF_FFFF)
    }
}

/// A stretch of a request on one thread.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Turn {
    pub thread: u32,
    /// From its start to the request's end.
    pub before_us: u64,
    pub duration_us: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finished {
    pub context: Context,
    pub duration_us: u64,
    /// 0 for a span.
    pub status: u16,
    pub failed: bool,
    /// The ids of a trace and of a span.
    pub trace: Option<([u8; 16], [u8; 8])>,
    pub turns: Vec<Turn>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Hook {
    /// It listens.
    Ready,
    /// The name behind a number in a context.
    Endpoint(u16, String),
    Span(u16, String),
    Began(Context),
    Finished(Finished),
    /// An outgoing call of this thread's request has been answered.
    Called {
        name: String,
        duration_us: u64,
    },
    /// Task events begin to come, or have spent their budget.
    Following(bool),
}
