//! x86-64.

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
/// Leaf functions and epilogues keep live data this far below the stack pointer.
pub const RED_ZONE: u64 = 128;
/// How far before the pc a capture's instructions start.
pub const CODE_BEFORE_PC: u64 = 0;

pub fn page_bytes() -> u64 {
    4096
}

/// A return address as the processor would jump to it.
#[inline]
pub fn code_address(word: u64) -> u64 {
    word
}

/// `syscall` leaves the address of the next instruction in `rcx`.
pub fn follows_system_call(capture: &crate::Capture) -> bool {
    capture.registers[2] == capture.pc
}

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
