//! All that is particular to one system. Each system's module offers the same names.

#[cfg(target_os = "linux")]
mod linux;
mod messages;
mod stack;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
use linux as system;
#[cfg(windows)]
use windows as system;

pub use messages::{send, send_about};
pub use stack::{OwnStack, Returns};
pub use system::*;

pub fn read_word(address: u64) -> Option<u64> {
    Some(u64::from_le_bytes(read_memory(address, 8)?.try_into().ok()?))
}

pub const OTHER_VERSION: &str = "it holds the agent of another version of Flarewalk; use that version, or restart the program, with new variables if `flarewalk env` gave them";
/// Stopping every thread more often than this would leave the program no time to run.
pub const MAX_ROUND_HZ: u32 = 1000;

/// How much of the runtime's record of a thread, which its id points to, is searched for a field.
pub const RECORD_WORDS: usize = 192;
