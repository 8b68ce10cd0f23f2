//! x86-64.

#[cfg_attr(unix, path = "linux_hooks.rs")]
#[cfg_attr(windows, path = "windows_hooks.rs")]
mod hooks;

pub(crate) use hooks::{hook, hooks};

use std::arch::asm;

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

/// If this is the stub through which a method is called until its last tier is ready, the place of
/// the method's id. It is `jmp [target]`, `mov r10, [method]` and `jmp [fixup]`.
pub fn method_of_stub(address: u64, code: &[u8]) -> Option<u64> {
    let [0xFF, 0x25, _, _, _, _, 0x4C, 0x8B, 0x15, a, b, c, d, 0xFF, 0x25, ..] = *code else {
        return None;
    };
    address.checked_add_signed(13 + i64::from(i32::from_le_bytes([a, b, c, d])))
}
