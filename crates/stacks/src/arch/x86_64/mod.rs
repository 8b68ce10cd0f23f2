//! x86-64.

pub mod hijack;
pub mod instructions;
pub mod pdata;
pub mod unwind_codes;

use super::{Registers, StackCopy};
use object::elf;

pub const ELF_MACHINE: u16 = elf::EM_X86_64;
/// The relocations that bind a word to a function.
pub const SLOT_RELOCATIONS: [u32; 2] = [elf::R_X86_64_JUMP_SLOT, elf::R_X86_64_GLOB_DAT];
/// The registers that a call leaves as they were, and that a frame can be found by.
pub const CALLEE_SAVED: [u8; 6] = [3, Registers::FP, 12, 13, 14, 15];
/// Where a call puts the return address, if not on the stack.
pub const LINK: Option<u8> = None;
/// How far above the stack pointer a signal's frame has the registers, and in which order.
pub const SIGNAL_FRAME: (i64, [u8; 17]) =
    (40, [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16]);
pub const USER_ADDRESS_END: u64 = 1 << 47;

/// Whether the runtime has forged the frame just left, above a faulting instruction that made no call.
pub fn left_forged_frame(caller: &Registers, stack: &StackCopy) -> bool {
    stack.word(caller.sp.wrapping_sub(8)) != Some(caller.pc)
}
