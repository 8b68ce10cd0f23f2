//! What happened during the recording. Events are only roughly in order of time.
//!
//! The field tags are the file format. Add tags; never change or reuse one.

use crate::tables::{FrameId, ProcessId, StackId, TextId, ThreadId};
use prost::{Enumeration, Message};

/// A share of one thread's time, spent on one stack from about `time_us` for `wall_us`.
///
/// A thread's `wall_us` add up to its lifetime, and its `cpu_us` to its CPU clock.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Sample {
    #[prost(uint64, tag = "1")]
    pub time_us: u64,
    #[prost(uint32, tag = "2")]
    pub thread: ThreadId,
    #[prost(uint32, tag = "3")]
    pub stack: StackId,
    #[prost(uint32, tag = "4")]
    pub cpu_us: u32,
    /// For a running sample, this includes time spent waiting for a core.
    #[prost(uint32, tag = "5")]
    pub wall_us: u32,
    #[prost(bool, tag = "6")]
    pub blocked: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Enumeration)]
pub enum Heap {
    Small = 0,
    Large = 1,
    Pinned = 2,
    /// No heap of the GC's, but `malloc` and its kin.
    Native = 3,
}

/// Objects of one type from one stack: an estimate when sampled, a sum when exact.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Allocation {
    #[prost(uint64, tag = "1")]
    pub time_us: u64,
    #[prost(uint32, tag = "2")]
    pub thread: ThreadId,
    #[prost(uint32, tag = "3")]
    pub stack: StackId,
    #[prost(uint32, tag = "4")]
    pub type_name: TextId,
    #[prost(uint64, tag = "5")]
    pub bytes: u64,
    #[prost(uint64, tag = "6")]
    pub objects: u64,
    #[prost(enumeration = "Heap", tag = "7")]
    pub heap: i32,
    /// It is the sum of many samples, with the stack of an earlier one that was picked from their like.
    #[prost(bool, tag = "8")]
    pub summed: bool,
    /// Their own stacks may have differed from that one.
    #[prost(bool, tag = "9")]
    pub borrowed_stack: bool,
}

/// A sampled allocation that outlived a collection or, if native, its first moments. It is alive from its allocation until `freed_us`.
///
/// A later record with the same id replaces the earlier one.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Survivor {
    #[prost(uint32, tag = "1")]
    pub id: u32,
    #[prost(message, required, tag = "2")]
    pub allocation: Allocation,
    #[prost(uint64, optional, tag = "3")]
    pub freed_us: Option<u64>,
}

/// One throw, or some that were only counted.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Exception {
    #[prost(uint64, tag = "1")]
    pub time_us: u64,
    #[prost(uint32, tag = "2")]
    pub thread: ThreadId,
    #[prost(uint32, tag = "3")]
    pub stack: StackId,
    #[prost(uint32, tag = "4")]
    pub type_name: TextId,
    #[prost(uint32, optional, tag = "5")]
    pub message: Option<TextId>,
    /// Absent if it went unhandled, another exception replaced it, or the runtime itself caught it.
    #[prost(uint32, optional, tag = "6")]
    pub catcher: Option<FrameId>,
    #[prost(bool, tag = "7")]
    pub unhandled: bool,
    /// The same for each throw of one object in a process, or 0 if that is unknown.
    #[prost(uint64, tag = "8")]
    pub object: u64,
    /// It goes on from the object's last throw, as `throw;` and an `await` of a failed task do.
    /// With no `object`, it goes on from a throw that is among those that were only counted.
    #[prost(bool, tag = "9")]
    pub is_rethrow: bool,
    /// The catch is the one that the compiler puts round an async method.
    #[prost(bool, tag = "10")]
    pub passed_to_task: bool,
    /// How many rethrows have been merged into this record, which then tells how the last one ended.
    #[prost(uint64, tag = "11")]
    pub rethrows: u64,
    /// If not 0, so many throws of this type were counted on this thread shortly before `time_us`.
    /// All else is that of an earlier throw that was picked from their like.
    #[prost(uint64, tag = "12")]
    pub counted: u64,
    /// Their own stacks may have differed from that one's.
    #[prost(bool, tag = "13")]
    pub borrowed_stack: bool,
}

impl Exception {
    /// How many throws it stands for.
    pub fn count(&self) -> u64 {
        self.counted.max(1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Enumeration)]
pub enum CollectionKind {
    Blocking = 0,
    Background = 1,
    /// A blocking collection during a background one.
    Foreground = 2,
}

/// A time during which the runtime held all managed threads.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Pause {
    #[prost(uint64, tag = "1")]
    pub time_us: u64,
    #[prost(uint64, tag = "2")]
    pub duration_us: u64,
}

/// One garbage collection.
#[derive(Clone, PartialEq, Message)]
pub struct Collection {
    #[prost(uint64, tag = "1")]
    pub time_us: u64,
    /// The thread that started it.
    #[prost(uint32, tag = "2")]
    pub thread: ThreadId,
    #[prost(uint32, tag = "3")]
    pub stack: StackId,
    /// The runtime's own count, from 1.
    #[prost(uint32, tag = "4")]
    pub number: u32,
    /// Above 2 if the runtime did not tell.
    #[prost(uint32, tag = "5")]
    pub generation: u32,
    /// In words, such as `small allocation` or `induced`.
    #[prost(string, tag = "6")]
    pub reason: String,
    #[prost(enumeration = "CollectionKind", tag = "7")]
    pub kind: i32,
    #[prost(uint64, tag = "8")]
    pub duration_us: u64,
    /// No pause belongs to two collections.
    #[prost(message, repeated, tag = "9")]
    pub pauses: Vec<Pause>,
    /// Sizes afterwards of generations 0, 1 and 2, the large object heap and the pinned object heap.
    #[prost(uint64, repeated, tag = "10")]
    pub generation_bytes: Vec<u64>,
    #[prost(uint64, tag = "11")]
    pub promoted_bytes: u64,
    #[prost(uint64, optional, tag = "12")]
    pub heap_before_bytes: Option<u64>,
}

impl Collection {
    pub fn known_generation(&self) -> Option<u32> {
        Some(self.generation).filter(|&generation| generation <= 2)
    }
}

/// One run of the JIT.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Compilation {
    #[prost(uint64, tag = "1")]
    pub time_us: u64,
    #[prost(uint32, tag = "2")]
    pub thread: ThreadId,
    /// The code that needed the method.
    #[prost(uint32, tag = "3")]
    pub stack: StackId,
    #[prost(uint32, tag = "4")]
    pub method: FrameId,
    /// In words, such as `tier 0` or `tier 1 OSR`.
    #[prost(uint32, tag = "5")]
    pub tier: TextId,
    #[prost(uint64, tag = "6")]
    pub duration_us: u64,
    #[prost(uint32, tag = "7")]
    pub code_bytes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Enumeration)]
pub enum WaitKind {
    /// A contended `lock` or `System.Threading.Lock`.
    Lock = 0,
    /// A wait handle, or `Monitor.Wait`.
    Handle = 1,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Wait {
    #[prost(uint64, tag = "1")]
    pub time_us: u64,
    #[prost(uint32, tag = "2")]
    pub thread: ThreadId,
    #[prost(uint32, tag = "3")]
    pub stack: StackId,
    #[prost(uint64, tag = "4")]
    pub duration_us: u64,
    #[prost(enumeration = "WaitKind", tag = "5")]
    pub kind: i32,
    /// It is no wait of its own, but a sample of the spinning before one, or in place of one.
    #[prost(bool, tag = "6")]
    pub spinning: bool,
    /// The stack is that of an earlier wait, which was picked from those that end alike.
    #[prost(bool, tag = "7")]
    pub borrowed_stack: bool,
    /// It tells one lock of a process from another, and is 0 if that is unknown.
    #[prost(uint64, tag = "8")]
    pub lock: u64,
    /// The thread that had the lock when the wait began.
    #[prost(uint32, optional, tag = "9")]
    pub holder: Option<ThreadId>,
    /// Where that thread was then, if it was seen to be blocked.
    #[prost(uint32, optional, tag = "10")]
    pub holder_stack: Option<StackId>,
    /// It still went on when the recording ended.
    #[prost(bool, tag = "11")]
    pub unfinished: bool,
}

/// Awaits that began and ended at about the same times, in the async method at the leaf of `stack`.
///
/// What a directly awaited async method spends awaiting counts for that method alone, so a method's
/// whole time awaiting is the sum over the stacks that hold it.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Awaits {
    #[prost(uint64, tag = "1")]
    pub time_us: u64,
    /// The thread on which the method went on.
    #[prost(uint32, tag = "2")]
    pub thread: ThreadId,
    #[prost(uint32, tag = "3")]
    pub stack: StackId,
    #[prost(uint64, tag = "4")]
    pub count: u64,
    #[prost(uint64, tag = "5")]
    pub duration_us: u64,
    /// From the first one's start to the last one's end. If it is 0, `time_us` is just after the end.
    #[prost(uint64, tag = "6")]
    pub span_us: u64,
    /// The longest one's part of `duration_us`, or 0 if that is unknown.
    #[prost(uint64, tag = "7")]
    pub max_us: u64,
}

/// The traced calls along one path since the last such record. The path holds traced methods only.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Calls {
    #[prost(uint64, tag = "1")]
    pub time_us: u64,
    #[prost(uint32, tag = "2")]
    pub thread: ThreadId,
    #[prost(uint32, tag = "3")]
    pub stack: StackId,
    #[prost(uint64, tag = "4")]
    pub count: u64,
    /// Time outside traced callees, less the hooks' cost. A path's total time is the sum of this
    /// over the path and all that extend it.
    #[prost(uint64, tag = "5")]
    pub self_ns: u64,
}

/// One traced call.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct CallSpan {
    #[prost(uint64, tag = "1")]
    pub time_ns: u64,
    #[prost(uint32, tag = "2")]
    pub thread: ThreadId,
    #[prost(uint32, tag = "3")]
    pub stack: StackId,
    #[prost(uint64, tag = "4")]
    pub duration_ns: u64,
}

/// A process's gauges at one moment.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Reading {
    #[prost(uint64, tag = "1")]
    pub time_us: u64,
    #[prost(uint32, tag = "2")]
    pub process: ProcessId,
    /// CPU time used since the process joined the recording.
    #[prost(uint64, tag = "3")]
    pub cpu_us: u64,
    #[prost(uint64, tag = "4")]
    pub resident_bytes: u64,
    #[prost(uint64, optional, tag = "5")]
    pub heap_bytes: Option<u64>,
    #[prost(uint32, optional, tag = "6")]
    pub pool_threads: Option<u32>,
    /// The longest that a work item had waited for the pool, of those taken since the last reading.
    #[prost(uint64, tag = "7")]
    pub pool_delay_us: u64,
}

/// Records that could not be kept.
#[derive(Clone, PartialEq, Message)]
pub struct Loss {
    #[prost(uint64, tag = "1")]
    pub time_us: u64,
    /// A plural noun, such as `samples`.
    #[prost(string, tag = "2")]
    pub what: String,
    #[prost(uint64, tag = "3")]
    pub count: u64,
}

/// The CPU time that recording took since the last such record, as far as it can be measured.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Cost {
    #[prost(uint64, tag = "1")]
    pub time_us: u64,
    #[prost(uint64, tag = "2")]
    pub collector_us: u64,
    /// Inside the recorded processes.
    #[prost(uint64, tag = "3")]
    pub agent_us: u64,
    /// All that those used in the same time, the agent's part included.
    #[prost(uint64, tag = "4")]
    pub targets_us: u64,
}
