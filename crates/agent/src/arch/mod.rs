//! All that the agent knows of x86-64: registers, the layout of frames, and the JIT's conventions.

#[cfg_attr(unix, path = "linux_frames.rs")]
#[cfg_attr(windows, path = "windows_frames.rs")]
mod frames;
#[cfg_attr(unix, path = "linux_hooks.rs")]
#[cfg_attr(windows, path = "windows_hooks.rs")]
mod hooks;

pub use frames::*;
pub(crate) use hooks::{hook, hooks};

use flarewalk_ring::Capture;
use std::arch::asm;

/// Good only while the function that it is inlined into has not returned.
#[inline(always)]
pub fn capture_here() -> Capture {
    let (pc, sp, frame_pointer): (u64, u64, u64);
    // SAFETY: this only reads registers.
    unsafe {
        asm!("lea {}, [rip]", "mov {}, rsp", "mov {}, rbp", out(reg) pc, out(reg) sp, out(reg) frame_pointer, options(nomem, preserves_flags))
    };
    let mut capture = Capture::at(pc, sp);
    capture.set(flarewalk_ring::arch::FRAME_POINTER, frame_pointer);
    capture
}

/// The registers that a caller may keep a value in, on either system, but for the frame pointer.
#[inline(always)]
pub fn callee_saved() -> [u64; 7] {
    let mut values = [0; 7];
    // SAFETY: this only reads registers.
    unsafe {
        asm!(
            "mov rax, rbx",
            out("rax") values[0], out("rsi") values[1], out("rdi") values[2], out("r12") values[3],
            out("r13") values[4], out("r14") values[5], out("r15") values[6],
            options(nomem, nostack, preserves_flags)
        )
    };
    values
}

#[inline(always)]
pub fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}
