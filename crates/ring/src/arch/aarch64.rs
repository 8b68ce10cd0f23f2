//! ARM64, on Linux.

use crate::Capture;
use core::arch::asm;

pub const REGISTERS: usize = 32;
pub const FRAME_POINTER: usize = 29;
pub const STACK_POINTER: usize = 31;
pub const FIRST_ARGUMENT: usize = 0;
pub const RED_ZONE: u64 = 0;
/// How far before the pc a capture's instructions start.
pub const CODE_BEFORE_PC: u64 = 4;

/// 4, 16 or 64 KiB, as the kernel was built.
pub fn page_bytes() -> u64 {
    // SAFETY: the call only reads a table that never changes.
    unsafe { libc::getauxval(libc::AT_PAGESZ) }
}

/// A return address without the signature that pointer authentication puts into its top bits.
#[inline]
pub fn code_address(mut word: u64) -> u64 {
    // SAFETY: this is `xpaclri`, which changes x30 alone, and does nothing on an older processor.
    unsafe { asm!("hint #7", inout("x30") word, options(pure, nomem, nostack, preserves_flags)) };
    word
}

pub fn follows_system_call(capture: &Capture) -> bool {
    const SVC: u32 = 0xD400_0001;
    capture.code.starts_with(&SVC.to_le_bytes())
}

/// Good only while the function that it is inlined into has not returned.
#[inline(always)]
pub fn capture_here() -> Capture {
    let (pc, sp, frame_pointer): (u64, u64, u64);
    // SAFETY: this only reads registers. To name x30 makes the function save it first.
    unsafe {
        asm!("adr {}, .", "mov {}, sp", "mov {}, x29", out(reg) pc, out(reg) sp, out(reg) frame_pointer, out("x30") _, options(nomem, preserves_flags))
    };
    let mut capture = Capture::at(pc, sp);
    capture.set(FRAME_POINTER, frame_pointer);
    capture
}

/// The pc and the registers that the kernel saves for a signal handler.
pub(crate) fn interrupted(saved: &libc::mcontext_t) -> (u64, [u64; REGISTERS]) {
    (saved.pc, core::array::from_fn(|number| saved.regs.get(number).copied().unwrap_or(saved.sp)))
}

/// Calls `work` with the first two arguments, on the stack that ends at `top`.
///
/// # Safety
/// `work` is a C function that takes them. The stack is aligned, unused and large enough for it.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn call_on_stack(
    _: *mut (),
    _: *mut (),
    work: *const (),
    top: *mut u8,
) {
    core::arch::naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, #-16]!; .cfi_adjust_cfa_offset 16",
        ".cfi_rel_offset x29, 0; .cfi_rel_offset x30, 8",
        "mov x29, sp; .cfi_def_cfa_register x29",
        "mov sp, x3",
        "blr x2",
        "mov sp, x29",
        "ldp x29, x30, [sp], #16; .cfi_def_cfa sp, 0; .cfi_restore x29; .cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}
