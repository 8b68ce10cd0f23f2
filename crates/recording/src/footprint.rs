//! What a process's resident memory is made of.
//!
//! The field tags are the file format. Add tags; never change or reuse one.

use crate::tables::ProcessId;
use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub struct Footprint {
    #[prost(uint64, tag = "1")]
    pub time_us: u64,
    #[prost(uint32, tag = "2")]
    pub process: ProcessId,
    /// The kernel's figure.
    #[prost(uint64, tag = "3")]
    pub resident_bytes: u64,
    #[prost(message, optional, tag = "4")]
    pub parts: Option<Parts>,
    /// Generations 0, 1 and 2, the large object heap and the pinned one, or none if they are unknown.
    #[prost(message, repeated, tag = "5")]
    pub generations: Vec<Generation>,
    #[prost(message, optional, tag = "6")]
    pub container: Option<Container>,
}

/// Resident bytes. What they leave of the whole is of no known kind.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Parts {
    #[prost(uint64, tag = "1")]
    pub gc_heap: u64,
    /// JIT code, and the runtime's own heaps.
    #[prost(uint64, tag = "2")]
    pub runtime: u64,
    #[prost(uint64, tag = "3")]
    pub stacks: u64,
    #[prost(uint64, tag = "4")]
    pub malloc: u64,
    /// The part of `malloc` that is in no block, if that is known.
    #[prost(uint64, optional, tag = "5")]
    pub malloc_free: Option<u64>,
    #[prost(uint64, tag = "6")]
    pub files: u64,
    #[prost(uint64, tag = "7")]
    pub profiler: u64,
    /// No part, but all that the GC has committed, in a generation or kept for later.
    #[prost(uint64, tag = "8")]
    pub gc_committed: u64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Generation {
    /// Objects, dead or alive, and the gaps between them.
    #[prost(uint64, tag = "1")]
    pub used_bytes: u64,
    #[prost(uint64, tag = "2")]
    pub committed_bytes: u64,
}

/// Of the process's control groups, the one with the lowest limit on memory.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Container {
    #[prost(uint64, tag = "1")]
    pub limit_bytes: u64,
    /// By all of its processes, without the cache of files.
    #[prost(uint64, tag = "2")]
    pub used_bytes: u64,
}
