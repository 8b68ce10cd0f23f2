//! The instructions for Linux on x86-64.

use core::arch::asm;
use core::ffi::c_long;

/// Returns at once if the function in rdi is in its home slot of [`crate::SEEN`].
macro_rules! enter {
    (return_address) => { enter!("mov rdi, [rsp]") };
    ($($first:literal)?) => {
        core::arch::naked_asm!(
            $($first,)?
            "mov eax, edi",
            "shr eax, {shift}",
            "and eax, {mask}",
            "lea rdx, [rip + {seen}]",
            "cmp rdi, [rdx + rax * 8]",
            "jne 2f",
            "ret",
            "2:",
            "mov rsi, [rsp]",
            "jmp {entered}",
            // Raises the alignment of this function's section, so the path above is one fetch.
            ".p2align 6",
            shift = const crate::Seen::SHIFT,
            mask = const crate::Seen::SLOTS - 1,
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
            "mov {0}, fs:0",
            "add {0}, [rip + flarewalk_order_thread@GOTTPOFF]",
            out(reg) storage,
            options(nostack, readonly),
        );
    }
    storage
}

/// # Safety
/// The arguments must be valid for the call.
pub unsafe fn system_call(number: c_long, arguments: [usize; 5]) -> Option<usize> {
    let result: isize;
    // SAFETY: the kernel changes only rax, rcx and r11, and the memory that the caller vouches for.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number as isize => result,
            in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2],
            in("r10") arguments[3], in("r8") arguments[4], in("r9") 0,
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result.try_into().ok()
}
