//! The enter, leave and tail-call hooks, in the convention that the JIT uses on Linux x86-64.
//!
//! The enter hook gets the function in r14, and must keep every argument register. The other two
//! get it in rdi, and must keep the result registers.

/// A hook that saves the given registers around a call of `$target`.
macro_rules! hook {
    ($name:ident, $target:path, $function:literal, [$($general:literal at $slot:literal),*], [$($vector:literal),*]) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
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

/// Defines `HOOKS`, which call these two functions, and `call_hooks`.
macro_rules! hooks {
    ($enter:path, $leave:path) => {
        pub const HOOKS: [flarewalk_clr::profiling::Hook; 3] = [enter_hook, leave_hook, leave_hook];

        $crate::arch::hook!(enter_hook, $enter, "r14", ["rdi" at 0, "rsi" at 1, "rdx" at 2, "rcx" at 3, "r8" at 4, "r9" at 5], [0, 1, 2, 3, 4, 5, 6, 7]);
        $crate::arch::hook!(leave_hook, $leave, "rdi", ["rax" at 0, "rdx" at 1], [0, 1]);

        /// Calls both hooks as compiled code would, to time them.
        fn call_hooks(function: flarewalk_clr::profiling::Function) {
            // SAFETY: the hooks clobber no more than a C function does.
            unsafe {
                std::arch::asm!("call {}", "mov rdi, r14", "call {}", sym enter_hook, sym leave_hook, in("r14") function.get(), clobber_abi("C"))
            };
        }
    };
}

pub(crate) use {hook, hooks};
