//! The instructions for Linux on ARM64.

use core::arch::asm;
use core::ffi::c_long;

/// Returns at once if the function in x0 is in its home slot of [`crate::SEEN`].
macro_rules! enter {
    (return_address) => { enter!("mov x0, x30") };
    ($($first:literal)?) => {
        core::arch::naked_asm!(
            $($first,)?
            "ubfx x9, x0, {shift}, {bits}",
            "adrp x10, {seen}",
            "add x10, x10, :lo12:{seen}",
            "ldr x9, [x10, x9, lsl 3]",
            "cmp x9, x0",
            "b.ne 2f",
            "ret",
            "2:",
            "mov x1, x30",
            "b {entered}",
            shift = const crate::Seen::SHIFT,
            bits = const crate::Seen::SLOTS.ilog2(),
            seen = sym crate::SEEN,
            entered = sym crate::entered,
        )
    };
}

pub(crate) use enter;

/// The calling thread's `flarewalk_order_thread`, by the initial-exec model.
#[inline]
pub fn thread_storage() -> *const () {
    let storage;
    // SAFETY: this only reads the thread pointer and the linker's table.
    unsafe {
        asm!(
            "mrs {0}, tpidr_el0",
            "adrp {1}, :gottprel:flarewalk_order_thread",
            "ldr {1}, [{1}, :gottprel_lo12:flarewalk_order_thread]",
            "add {0}, {0}, {1}",
            out(reg) storage,
            out(reg) _,
            options(nostack, readonly),
        );
    }
    storage
}

/// # Safety
/// The arguments must be valid for the call.
pub unsafe fn system_call(number: c_long, arguments: [usize; 5]) -> Option<usize> {
    let result: isize;
    // SAFETY: the kernel changes only x0, and the memory that the caller vouches for.
    unsafe {
        asm!(
            "svc 0",
            in("x8") number,
            inlateout("x0") arguments[0] => result,
            in("x1") arguments[1], in("x2") arguments[2], in("x3") arguments[3],
            in("x4") arguments[4], in("x5") 0_usize,
            options(nostack),
        );
    }
    result.try_into().ok()
}
