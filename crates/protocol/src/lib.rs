//! What Flarewalk's agent and collector say to each other.
//!
//! A session is one connection of a Unix socket. The collector sends an [`Opening`] with the ring's
//! memory, and the agent answers with [`Hello`]. From then on the agent writes [`Message`]s into
//! the ring, and answers [`Request`]s on the socket. Either side ends the session by hanging up.
//!
//! An agent refuses a collector with another [`STAMP`], so only the stamp's place and that refusal
//! are a stable format.

#[cfg(target_os = "linux")]
pub mod arenas;
mod blocks;
mod channel;
#[cfg(target_os = "linux")]
pub mod clearance;
mod code;
mod heap;
mod messages;
mod requests;
mod stamp;

pub use blocks::*;
#[cfg(windows)]
pub use channel::is_elevated;
pub use channel::{Channel, Listener};
pub use code::*;
pub use heap::*;
pub use messages::*;
pub use requests::*;
pub use stamp::STAMP;

use flarewalk_clr::profiling::Guid;
use serde::{Deserialize, Serialize};

/// The agent's class id, as `CORECLR_PROFILER` spells it.
pub const PROFILER_ID: &str = "{7A1F3C52-9D64-4B0E-8F27-F1A2E3A1C0DE}";
pub const PROFILER_CLASS: Guid = Guid::new(0x7A1F3C52_9D64_4B0E_8F27_F1A2E3A1C0DE);
/// Under this id the agent loads as a notification profiler, and leaves the main slot alone.
pub const NOTIFICATION_PROFILER_ID: &str = "{7A1F3C52-9D64-4B0E-8F27-F1A2E3A1C0DF}";
/// Holds the path of the socket that a starting agent connects to.
pub const SOCKET_VARIABLE: &str = "FLAREWALK_SOCKET";
/// When set, an agent with no collector stays loaded and listens for one.
pub const RESIDENT_VARIABLE: &str = "FLAREWALK_RESIDENT";

/// Samples per CPU-second. Up to this rate, the agent needs no perf events.
pub const DEFAULT_RATE_HZ: u32 = 250;
/// Up to this rate in a process, every exception, sampled allocation and wait is sent with its stack.
pub const EVENT_STACKS_PER_SECOND: u64 = 500;
/// `--calls` keeps the start and end of this many calls in a process.
pub const MAX_CALL_SPANS: u64 = 500_000;

/// The file name, in the target's temp folder, of the socket on which an idle agent listens.
/// `pid` is the one that the target sees.
pub fn listener_name(pid: u32) -> String {
    format!("flarewalk-agent-{pid}.sock")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Allocations {
    Off,
    Sampled,
    Exact,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exceptions {
    Off,
    /// All are counted, and within a budget they have their stacks.
    Auto,
    /// All have their stacks, and the program waits for the collector if need be.
    Exact,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub rate_hz: u32,
    pub safepoint: bool,
    /// Whether to record the runtime's collections, compilations and waits.
    pub events: bool,
    pub exceptions: Exceptions,
    pub allocations: Allocations,
    pub live: bool,
    pub call_patterns: Vec<String>,
    /// Whether to ask the JIT what it inlines, which only a starting runtime can tell.
    pub inlines: bool,
    /// Whether to follow awaits.
    pub awaits: bool,
    /// Whether the managed hook is to tell of requests.
    pub requests: bool,
    /// Whether to end with a heap snapshot.
    pub heap: bool,
    /// Whether to sample `malloc` and its kin.
    pub native_allocations: bool,
}

/// What the collector has found out about the process. A seccomp filter can kill it for a system
/// call, so the agent cannot find out by trying.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Terms {
    pub avoid_process_vm_readv: bool,
    pub avoid_timers: bool,
    /// Why the collector cannot have perf events signal its threads.
    pub perf_errno: Option<i32>,
}

/// The collector's first words: its [`STAMP`], what to record, and on what terms.
pub type Opening = (u64, Settings, Terms);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sampler {
    CpuTimer,
    PerfEvents,
    Safepoint,
    /// Each running thread is suspended in turn, as on Windows.
    Suspend,
    /// No signal is safe to send, so running threads have no stacks.
    None,
}

/// The session that the agent started. It comes with the descriptor of `/proc/self/mem`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    /// The agent's clock, which a time namespace sets apart from the collector's.
    pub time_ns: u64,
    pub runtime_version: [u16; 3],
    pub sampler: Sampler,
    pub rate_hz: u32,
    /// Why the rate is below the one asked for: the error that perf events gave.
    pub perf_errno: Option<i32>,
    /// Whether the session began with the runtime.
    pub from_start: bool,
    /// Whether sampled allocations come from the runtime's biased tick.
    pub rough_allocations: bool,
    /// An old runtime may give less than was asked for.
    pub allocations: Allocations,
    /// Whether the names of some code have to be asked for, even after a launch.
    pub undescribed: bool,
    pub hears_exceptions: bool,
}

/// The agent's first words: its [`Hello`], or the reason why it cannot record, with the cure.
pub type Greeting = Result<Hello, String>;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Which method is at this address? The answer is an `Option<Code>`.
    Locate(u64),
    /// Write the last messages, then hang up.
    Stop,
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).unwrap_or_default()
}

/// `None` if it does not fit.
pub fn encode_into<'a>(value: &impl Serialize, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    postcard::to_slice(value, buffer).ok().map(|used| &*used)
}

pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<T> {
    postcard::from_bytes(bytes).ok()
}
