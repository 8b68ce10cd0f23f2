// The memory that `flarewalk order` shares with every process that it starts. It is sparse, so it
// costs only the pages that are written. `flarewalk-order` includes this file instead of linking
// this crate, whose exports would take effect in the profiler itself.

use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

/// Holds the path of the log, or on Windows its name.
pub const VARIABLE: &str = "FLAREWALK_ORDER_LOG";
pub const MAGIC: u64 = u64::from_le_bytes(*b"fworder1");
pub const MOST_FUNCTIONS: usize = 1 << 21;
pub const MOST_MODULES: usize = 1 << 12;
pub const LONGEST_PATH: usize = 4096;

#[repr(C)]
pub struct Log {
    pub magic: AtomicU64,
    /// Zero for no limit.
    pub max_calls: AtomicU64,
    pub ended: AtomicBool,
    /// Whether any process has loaded the hook.
    pub loaded: AtomicBool,
    /// First calls that found no room, or no file behind their address.
    pub lost: AtomicU64,
    pub module_count: AtomicU64,
    pub first_call_count: AtomicU64,
    pub modules: [Module; MOST_MODULES],
    /// Counted only if there is a limit. It is kept far from the fields that every call reads.
    pub calls: AtomicU64,
    /// Packed [`FirstCall`]s, in order. One is zero if its writer was killed.
    pub first_calls: [AtomicU64; MOST_FUNCTIONS],
    /// The same as a hash set, so that a thousand children do not log a function a thousand times.
    pub logged: [AtomicU64; 2 * MOST_FUNCTIONS],
}

#[repr(C)]
pub struct Module {
    /// Set once the rest is written.
    pub ready: AtomicBool,
    /// The file's device, inode, size, and time of change in seconds and nanoseconds.
    /// On Windows: the image's time stamp, size and checksum, and a hash of its path.
    pub stamp: [AtomicU64; 5],
    /// Ends at the first zero.
    pub path: [AtomicU8; LONGEST_PATH],
}

/// A function's first call, packed so that one store logs it.
#[derive(Clone, Copy)]
pub struct FirstCall(pub u64);

// Each side uses its own half.
#[allow(dead_code)]
impl FirstCall {
    pub fn new(module: usize, caller_module: usize, offset: u64) -> Self {
        Self(1 << 63 | (module as u64) << 51 | (caller_module as u64) << 39 | offset)
    }

    /// The module that the function's address is in.
    pub fn module(self) -> usize {
        (self.0 >> 51) as usize % MOST_MODULES
    }

    /// The module that called the hook. It differs if the address is a PLT entry's.
    pub fn caller_module(self) -> usize {
        (self.0 >> 39) as usize % MOST_MODULES
    }

    /// The function's offset in its module's file, or on Windows its RVA.
    pub fn offset(self) -> u64 {
        self.0 % (1 << 39)
    }
}
