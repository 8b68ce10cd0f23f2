//! ARM64, on Linux.

use std::arch::asm;

/// The registers that a caller may keep a value in, but for the frame pointer.
#[inline(always)]
pub fn callee_saved() -> [u64; 10] {
    let mut values = [0; 10];
    // SAFETY: this only reads registers.
    unsafe {
        asm!(
            "mov x0, x19",
            out("x0") values[0], out("x20") values[1], out("x21") values[2], out("x22") values[3],
            out("x23") values[4], out("x24") values[5], out("x25") values[6], out("x26") values[7],
            out("x27") values[8], out("x28") values[9],
            options(nomem, nostack, preserves_flags)
        )
    };
    values
}

#[inline(always)]
pub fn ticks() -> u64 {
    let ticks;
    // SAFETY: Linux lets every program read the counter.
    unsafe { asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack, preserves_flags)) };
    ticks
}

/// If this is the stub through which a method is called until its last tier is ready, the place of
/// the method's id. It is `ldr x11, target`, `br x11`, perhaps a barrier, and `ldr x12, method`.
pub fn method_of_stub(address: u64, code: &[u8]) -> Option<u64> {
    let words: Vec<_> = code.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    let loads = |word: u32, register: u32| word & 0xFF00_001F == 0x5800_0000 | register;
    let &[target, 0xD61F_0160, ref rest @ ..] = &words[..] else { return None };
    let at = rest.iter().position(|&word| loads(target, 11) && loads(word, 12))?;
    let distance = (rest[at].cast_signed() << 8 >> 13) * 4;
    (address + 8 + 4 * at as u64).checked_add_signed(distance.into())
}

/// A hook that keeps every argument and result register around a call of `$target`. The JIT passes
/// the function in x10.
macro_rules! hook {
    ($name:ident, $target:path) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "stp x29, x30, [sp, #-224]!",
                ".cfi_def_cfa_offset 224",
                ".cfi_offset x29, -224",
                ".cfi_offset x30, -216",
                "mov x29, sp",
                "stp x0, x1, [sp, #16]", "stp x2, x3, [sp, #32]", "stp x4, x5, [sp, #48]",
                "stp x6, x7, [sp, #64]", "str x8, [sp, #80]",
                "stp q0, q1, [sp, #96]", "stp q2, q3, [sp, #128]",
                "stp q4, q5, [sp, #160]", "stp q6, q7, [sp, #192]",
                "mov x0, x10",
                "bl {target}",
                "ldp x0, x1, [sp, #16]", "ldp x2, x3, [sp, #32]", "ldp x4, x5, [sp, #48]",
                "ldp x6, x7, [sp, #64]", "ldr x8, [sp, #80]",
                "ldp q0, q1, [sp, #96]", "ldp q2, q3, [sp, #128]",
                "ldp q4, q5, [sp, #160]", "ldp q6, q7, [sp, #192]",
                "ldp x29, x30, [sp], #224",
                ".cfi_def_cfa_offset 0",
                ".cfi_restore x29",
                ".cfi_restore x30",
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

        $crate::arch::hook!(enter_hook, $enter);
        $crate::arch::hook!(leave_hook, $leave);

        /// Calls both hooks as compiled code would, to time them.
        fn call_hooks(function: flarewalk_clr::profiling::Function) {
            // SAFETY: the hooks clobber no more than a C function does.
            unsafe {
                std::arch::asm!("mov x10, x20", "bl {}", "mov x10, x20", "bl {}", sym enter_hook, sym leave_hook, in("x20") function.get(), clobber_abi("C"))
            };
        }
    };
}

pub(crate) use {hook, hooks};
