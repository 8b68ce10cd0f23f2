//! All that the signal handlers and a capture know of x86-64. Registers go by their DWARF numbers.

#[cfg(target_os = "linux")]
mod call_number;
#[cfg(target_os = "linux")]
mod signal;

#[cfg(target_os = "linux")]
pub use call_number::{Place, call_number};
#[cfg(target_os = "linux")]
pub(crate) use signal::{Interrupted, chain_handler};

pub const REGISTERS: usize = 16;
pub const FRAME_POINTER: usize = 6;
pub const STACK_POINTER: usize = 7;
pub const FIRST_ARGUMENT: usize = 5;
/// `syscall` leaves the address of the next instruction in this one.
pub const SYSTEM_CALL_RETURN: usize = 2;
/// Leaf functions and epilogues keep live data this far below the stack pointer.
pub const RED_ZONE: u64 = 128;
