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

/// Good only while the function that it is inlined into has not returned.
#[inline(always)]
pub fn capture_here() -> crate::Capture {
    let (pc, sp, frame_pointer): (u64, u64, u64);
    // SAFETY: this only reads registers.
    unsafe {
        core::arch::asm!("lea {}, [rip]", "mov {}, rsp", "mov {}, rbp", out(reg) pc, out(reg) sp, out(reg) frame_pointer, options(nomem, preserves_flags))
    };
    let mut capture = crate::Capture::at(pc, sp);
    capture.set(FRAME_POINTER, frame_pointer);
    capture
}
