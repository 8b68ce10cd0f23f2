//! ARM64.

pub mod instructions;
pub mod pdata;
#[cfg(test)]
mod tests;
pub mod unwind_codes;

pub mod hijack {
    /// Here the unwind data of the function in which the runtime stops a thread is right.
    pub const ELF_PROLOGUE: Option<&[u8]> = None;
}

use super::{Registers, StackCopy};
use object::elf;

pub const ELF_MACHINE: u16 = elf::EM_AARCH64;
/// The relocations that bind a word to a function.
pub const SLOT_RELOCATIONS: [u32; 2] = [elf::R_AARCH64_JUMP_SLOT, elf::R_AARCH64_GLOB_DAT];
/// The registers that a call leaves as they were, and that a frame can be found by.
pub const CALLEE_SAVED: [u8; 1] = [Registers::FP];
/// Where a call puts the return address, if not on the stack.
pub const LINK: Option<u8> = Some(30);
/// How far above the stack pointer a signal's frame has the registers, and in which order.
pub const SIGNAL_FRAME: (i64, std::ops::RangeInclusive<u8>) = (312, 0..=Registers::PC);
pub const USER_ADDRESS_END: u64 = 1 << 48;

/// The frame that the runtime forges above a faulting instruction looks like that of a call. The
/// instruction before is in the same frame, so the stack comes out right.
pub fn left_forged_frame(_caller: &Registers, _stack: &StackCopy) -> bool {
    false
}
