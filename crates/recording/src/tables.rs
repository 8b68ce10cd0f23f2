//! What events refer to: the run, its processes, threads, modules, frames and stacks.
//!
//! The field tags are the file format. Add tags; never change or reuse one.
//! Times count from the start of the recording.

use crate::runtime_work::RuntimeWork;
use prost::{Enumeration, Message};

/// An index into [`Recording::processes`](crate::Recording::processes).
pub type ProcessId = u32;
/// An index into [`Recording::threads`](crate::Recording::threads).
pub type ThreadId = u32;
/// An index into [`Recording::modules`](crate::Recording::modules).
pub type ModuleId = u32;
/// An index into [`Recording::frames`](crate::Recording::frames).
pub type FrameId = u32;
/// An index into [`Recording::stacks`](crate::Recording::stacks).
pub type StackId = u32;
/// An index into [`Recording::texts`](crate::Recording::texts).
pub type TextId = u32;
/// An index into [`Recording::files`](crate::Recording::files).
pub type FileId = u32;
/// An index into [`Recording::locations`](crate::Recording::locations).
pub type LocationId = u32;
/// An index into [`Recording::labels`](crate::Recording::labels).
pub type LabelsId = u32;

/// The stack with no frames, which is the parent of every root frame.
pub const EMPTY_STACK: StackId = 0;

/// How the recording was made.
#[derive(Clone, PartialEq, Message)]
pub struct Run {
    /// The launched command, or that of the process attached to.
    #[prost(string, repeated, tag = "1")]
    pub command: Vec<String>,
    #[prost(uint64, tag = "2")]
    pub started_unix_us: u64,
    /// The program that wrote the recording, with its version.
    #[prost(string, tag = "3")]
    pub recorder: String,
    /// Such as `linux x86_64`.
    #[prost(string, tag = "4")]
    pub platform: String,
    #[prost(uint32, tag = "5")]
    pub cores: u32,
    #[prost(bool, tag = "6")]
    pub attached: bool,
    /// Whether survivors were tracked.
    #[prost(bool, tag = "7")]
    pub live: bool,
    /// The globs whose methods were traced exactly.
    #[prost(string, repeated, tag = "8")]
    pub call_patterns: Vec<String>,
    #[prost(bool, tag = "9")]
    pub messages_withheld: bool,
    /// Whether awaits were followed.
    #[prost(bool, tag = "10")]
    pub awaits: bool,
    /// If the source had only counts of samples, how many microseconds stand for one. Otherwise 0.
    #[prost(uint32, tag = "11")]
    pub sample_us: u32,
    /// Whether requests were followed, and with them awaits.
    #[prost(bool, tag = "12")]
    pub requests: bool,
    /// Whether `malloc` and its kin were sampled.
    #[prost(bool, tag = "13")]
    pub native_allocations: bool,
    /// It tells the process that was attached to from every other, also one with the same id. It may be empty.
    #[prost(string, tag = "14")]
    pub target: String,
    /// The source had only sums, so the times of its records mean nothing.
    #[prost(bool, tag = "15")]
    pub timeless: bool,
    /// For a recording that was joined from files: the only part of it that counts.
    #[prost(message, optional, tag = "16")]
    pub shown: Option<Span>,
    /// The times within that which no file covers, in order.
    #[prost(message, repeated, tag = "17")]
    pub gaps: Vec<Gap>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Span {
    #[prost(uint64, tag = "1")]
    pub start_us: u64,
    #[prost(uint64, tag = "2")]
    pub end_us: u64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Gap {
    #[prost(uint64, tag = "1")]
    pub start_us: u64,
    #[prost(uint64, tag = "2")]
    pub end_us: u64,
    /// Another process is recorded after it than before.
    #[prost(bool, tag = "3")]
    pub restarted: bool,
}

/// Where a process's running samples come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Enumeration)]
pub enum Engine {
    /// An imported file that does not say.
    Unknown = 0,
    CpuTimer = 1,
    PerfEvents = 2,
    /// Stacks seen only where the runtime can stop a thread, which is biased.
    Safepoint = 3,
    Ptrace = 4,
    /// Each running thread is suspended in turn, wherever it is.
    Suspend = 5,
    /// Running threads could not be sampled, so only blocked ones have stacks.
    None = 6,
}

/// How far a process's allocation figures can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Enumeration)]
pub enum AllocationMode {
    Off = 0,
    /// An unbiased estimate.
    Sampled = 1,
    /// The total is right, but the split by type and stack is biased.
    Rough = 2,
    Exact = 3,
}

/// A later record with the same id replaces the earlier one.
#[derive(Clone, PartialEq, Message)]
pub struct Process {
    #[prost(uint32, tag = "1")]
    pub id: ProcessId,
    #[prost(uint32, tag = "2")]
    pub pid: u32,
    #[prost(string, repeated, tag = "3")]
    pub command: Vec<String>,
    /// Such as `10.0.0`; absent for a native program.
    #[prost(string, optional, tag = "4")]
    pub runtime_version: Option<String>,
    #[prost(string, optional, tag = "5")]
    pub app_domain: Option<String>,
    #[prost(uint32, repeated, tag = "6")]
    pub modules: Vec<ModuleId>,
    #[prost(uint64, tag = "7")]
    pub start_us: u64,
    /// When the process or its recording ended.
    #[prost(uint64, optional, tag = "8")]
    pub end_us: Option<u64>,
    #[prost(enumeration = "Engine", tag = "9")]
    pub engine: i32,
    /// The samples per CPU-second that the engine was set to.
    #[prost(uint32, tag = "10")]
    pub rate_hz: u32,
    #[prost(enumeration = "AllocationMode", tag = "11")]
    pub allocation_mode: i32,
    /// Whether exceptions, collections, compilations and waits were recorded.
    #[prost(bool, tag = "12")]
    pub runtime_events: bool,
    /// Sentences that hold for as long as it runs, and so belong in each of its segments.
    #[prost(string, repeated, tag = "13")]
    pub notes: Vec<String>,
    /// Exceptions were left out of the runtime's events.
    #[prost(bool, tag = "14")]
    pub exceptions_off: bool,
}

impl Process {
    /// The highest rate that a recorder takes.
    pub const MAX_RATE_HZ: u32 = 10_000;
}

/// A later record with the same id replaces the earlier one.
#[derive(Clone, PartialEq, Message)]
pub struct Thread {
    #[prost(uint32, tag = "1")]
    pub id: ThreadId,
    #[prost(uint32, tag = "2")]
    pub process: ProcessId,
    #[prost(uint32, tag = "3")]
    pub os_id: u32,
    /// The managed name if there is one, else the OS's. Names are not unique.
    #[prost(string, tag = "4")]
    pub name: String,
    #[prost(uint64, tag = "5")]
    pub start_us: u64,
    #[prost(uint64, optional, tag = "6")]
    pub end_us: Option<u64>,
}

/// Whose code a module holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Enumeration)]
pub enum Origin {
    /// The program's own code, with any package that is not known to be one.
    Own = 0,
    /// The managed class libraries that ship with .NET.
    Framework = 1,
    /// The runtime itself: host, GC, JIT and their shims.
    Runtime = 2,
    /// Any other native library.
    Native = 3,
    /// An assembly from a package.
    Library = 4,
}

/// An assembly, an executable or a shared library.
#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Module {
    /// `System.Private.CoreLib` or `libc.so.6`.
    #[prost(string, tag = "1")]
    pub name: String,
    /// Empty for a module that has no file.
    #[prost(string, tag = "2")]
    pub path: String,
    #[prost(enumeration = "Origin", tag = "3")]
    pub origin: i32,
    /// The ELF build id or the assembly's MVID, in hexadecimal.
    #[prost(string, tag = "4")]
    pub build_id: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Enumeration)]
pub enum FrameKind {
    Managed = 0,
    Native = 1,
    /// Not code but a bracketed remark, such as `[too short to sample]`.
    Remark = 2,
    /// The root of a stack that could not be walked to its end. The name gives the reason.
    Broken = 3,
}

/// A function. Every tier of a method is the same frame.
#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Frame {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(uint32, optional, tag = "2")]
    pub module: Option<ModuleId>,
    #[prost(enumeration = "FrameKind", tag = "3")]
    pub kind: i32,
    /// For an instantiation of a generic method or type, the name with the type parameters.
    #[prost(string, optional, tag = "4")]
    pub definition: Option<String>,
    /// For a lambda, a hash of what it does, which stays when its number changes. Otherwise 0.
    #[prost(uint32, tag = "5")]
    pub fingerprint: u32,
    /// How many of the name's dotted parts are the namespace.
    #[prost(uint32, tag = "6")]
    pub namespace_parts: u32,
    /// How many of those after them are the type, or 0 if neither is known.
    #[prost(uint32, tag = "7")]
    pub type_parts: u32,
}

/// A call chain: its leaf frame, and the stack of its callers.
///
/// Two stacks may have the same frames and differ in other fields, so group by frames, not by id.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
pub struct Stack {
    #[prost(uint32, tag = "1")]
    pub parent: StackId,
    #[prost(uint32, tag = "2")]
    pub frame: FrameId,
    /// The compiler inlined this frame into its parent.
    #[prost(bool, tag = "3")]
    pub inlined: bool,
    /// The line that was running, or that made the call.
    #[prost(uint32, optional, tag = "4")]
    pub location: Option<LocationId>,
    /// This frame was not on the thread's stack: it was suspended, and awaited its child.
    #[prost(bool, tag = "5")]
    pub awaiting: bool,
    /// For a `catch`, `finally` or filter, how many entries up its method's own frame is. Otherwise 0.
    #[prost(uint32, tag = "6")]
    pub handler_of: u32,
    /// They are those of the records that name this very stack, which is the parent of no other.
    #[prost(uint32, optional, tag = "7")]
    pub labels: Option<LabelsId>,
    #[prost(enumeration = "RuntimeWork", tag = "8")]
    pub work: i32,
}

/// Written last. A file without one was cut short, or is still being written.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct End {
    #[prost(uint64, tag = "1")]
    pub time_us: u64,
    /// The launched command's exit code, or 128 plus the signal that killed it.
    #[prost(int32, optional, tag = "2")]
    pub exit_code: Option<i32>,
}

/// Why Windows would not start a program that ended with this code.
pub fn load_failure(exit_code: i32) -> Option<&'static str> {
    match exit_code.cast_unsigned() {
        0xC000_0135 => Some("a DLL that it needs is missing"),
        0xC000_0138 | 0xC000_0139 => Some("a DLL lacks a function that it needs"),
        0xC000_007B => Some("one of its DLLs is damaged, or for another processor"),
        0xC000_0142 => Some("one of its DLLs failed to start"),
        _ => None,
    }
}

/// An exit code as its system writes it, with the meaning of Windows' common ones.
pub fn exit_code_words(code: i32) -> String {
    let meaning = match code.cast_unsigned() {
        0xC000_0005 => Some("an access violation"),
        0xC000_00FD => Some("a stack overflow"),
        0xC000_013A => Some("Ctrl-C"),
        0xC000_0374 => Some("a corrupt heap"),
        0xC000_0409 => Some("an abort"),
        0xE043_4352 => Some("an unhandled exception"),
        _ => load_failure(code),
    };
    match meaning {
        Some(meaning) => format!("{code:#X} ({meaning})"),
        None if code < -255 => format!("{code:#X}"),
        None => code.to_string(),
    }
}
