//! The enter, leave and tail-call hooks, in the convention that the JIT uses on Windows x64.
//!
//! Each gets the function in rcx, and must keep every register. It keeps the thread's last error
//! too, which reading a thread-local can clear.

/// The frame is 32 bytes for the callee, six vector registers, seven general ones, and the error.
macro_rules! hook {
    ($name:ident, $target:path) => {
        $crate::arch::hook!($name, $target, ["rax" at 0, "rcx" at 1, "rdx" at 2, "r8" at 3, "r9" at 4, "r10" at 5, "r11" at 6], [0, 1, 2, 3, 4, 5]);
    };
    ($name:ident, $target:path, [$($general:literal at $slot:literal),*], [$($vector:literal),*]) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".seh_proc {this}",
                "sub rsp, 200",
                ".seh_stackalloc 200",
                ".seh_endprologue",
                $(concat!("mov [rsp + 128 + 8 * ", $slot, "], ", $general),)*
                $(concat!("movups [rsp + 32 + 16 * ", $vector, "], xmm", $vector),)*
                "mov eax, gs:[0x68]",
                "mov [rsp + 184], eax",
                "call {target}",
                "mov eax, [rsp + 184]",
                "mov gs:[0x68], eax",
                $(concat!("mov ", $general, ", [rsp + 128 + 8 * ", $slot, "]"),)*
                $(concat!("movups xmm", $vector, ", [rsp + 32 + 16 * ", $vector, "]"),)*
                "add rsp, 200",
                "ret",
                ".seh_endproc",
                this = sym $name,
                target = sym $target,
            )
        }
    };
}

/// Defines `HOOKS`, which call these two functions, and `call_hooks`.
macro_rules! hooks {
    ($enter:path, $leave:path) => {
        pub const HOOKS: [flarewalk_clr::profiling::Hook; 3] = [enter_hook, leave_hook, leave_hook];

        $crate::arch::hook!(enter_hook, $enter);
        $crate::arch::hook!(leave_hook, $leave);

        /// Calls both hooks as compiled code would, to time them.
        fn call_hooks(function: flarewalk_clr::profiling::Function) {
            // SAFETY: the hooks clobber no more than a C function does.
            unsafe {
                std::arch::asm!("call {}", "call {}", sym enter_hook, sym leave_hook, in("rcx") function.get(), clobber_abi("C"))
            };
        }
    };
}

pub(crate) use {hook, hooks};
