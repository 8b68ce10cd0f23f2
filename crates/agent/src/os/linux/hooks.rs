//! The enter, leave and tail-call hooks, in the convention that the JIT uses on Linux x86-64.
//!
//! The enter hook gets the function in r14, and must keep every argument register. The other two
//! get it in rdi, and must keep the result registers.

use crate::calls;
use flarewalk_clr::profiling::{Function, Hook};
use std::arch::{asm, naked_asm};

pub const HOOKS: [Hook; 3] = [enter, leave, leave];

/// A hook that saves the given registers around a call of `$target`.
macro_rules! hook {
    ($name:ident, $target:path, $function:literal, [$($general:literal at $slot:literal),*], [$($vector:literal),*]) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                "push rbp",
                ".cfi_def_cfa_offset 16",
                ".cfi_offset rbp, -16",
                "mov rbp, rsp",
                ".cfi_def_cfa_register rbp",
                "sub rsp, 176",
                "and rsp, -16",
                $(concat!("mov [rsp + 128 + 8 * ", $slot, "], ", $general),)*
                $(concat!("movaps [rsp + 16 * ", $vector, "], xmm", $vector),)*
                concat!("mov rdi, ", $function),
                "call {target}",
                $(concat!("mov ", $general, ", [rsp + 128 + 8 * ", $slot, "]"),)*
                $(concat!("movaps xmm", $vector, ", [rsp + 16 * ", $vector, "]"),)*
                "leave",
                ".cfi_def_cfa rsp, 8",
                "ret",
                ".cfi_endproc",
                target = sym $target,
            )
        }
    };
}

hook!(enter, calls::enter, "r14", ["rdi" at 0, "rsi" at 1, "rdx" at 2, "rcx" at 3, "r8" at 4, "r9" at 5], [0, 1, 2, 3, 4, 5, 6, 7]);
hook!(leave, calls::leave, "rdi", ["rax" at 0, "rdx" at 1], [0, 1]);

/// Calls both hooks as compiled code would, to time them.
pub fn call_hooks(function: Function) {
    // SAFETY: the hooks clobber no more than a C function does.
    unsafe {
        asm!("call {}", "mov rdi, r14", "call {}", sym enter, sym leave, in("r14") function.get(), clobber_abi("C"))
    };
}
