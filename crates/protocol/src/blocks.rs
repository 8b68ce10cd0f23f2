//! What the malloc hook says of blocks of native memory.

use serde::{Deserialize, Serialize};

/// The mean number of bytes between two samples, before any thinning.
pub const BLOCK_DISTANCE_BYTES: u64 = 64 << 10;
/// Holds the path of the ring that a preloaded hook writes into.
pub const BLOCKS_VARIABLE: &str = "FLAREWALK_BLOCKS";
/// The name under which a ring shows in `/proc`.
pub const RING_NAME: &str = "flarewalk-ring";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Allocator {
    Malloc,
    Calloc,
    Realloc,
    Aligned,
    New,
    Mmap,
}

impl Allocator {
    pub fn name(self) -> &'static str {
        match self {
            Self::Malloc => "malloc",
            Self::Calloc => "calloc",
            Self::Realloc => "realloc",
            Self::Aligned => "aligned_alloc",
            Self::New => "operator new",
            Self::Mmap => "mmap",
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Block {
    /// The hooks are in place. Any earlier blocks were those of another program.
    Began,
    /// A sample, with its stack.
    Taken {
        address: u64,
        bytes: u64,
        call: Allocator,
        /// How often its chance was halved.
        halvings: u8,
        /// An address in the allocator's library, whose own calls are no allocations, or 0.
        allocator: u64,
    },
    Freed(u64),
    /// This and the next are told of all mappings, sampled or not.
    Unmapped {
        address: u64,
        bytes: u64,
    },
    Remapped {
        old: u64,
        old_bytes: u64,
        address: u64,
        bytes: u64,
    },
}
