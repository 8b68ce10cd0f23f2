//! Stacks for the signal handler, where it cannot tell that the one in use has room for it.
//!
//! The kernel's frame alone can all but fill a signal stack. In a thread that has used Intel's matrix
//! registers, it leaves some 700 bytes of the one that the runtime provides.

use crate::arch::{call_on_stack, page_bytes};
use core::sync::atomic::{AtomicBool, Ordering};

/// The first free one is taken, so most are never touched. A thread keeps its own while it waits for a core.
const COUNT: usize = 256;
/// The handler uses less than two thirds of this.
const BYTES: usize = 7 << 10;

#[repr(C, align(16))]
struct Stack([u8; BYTES]);

static mut STACKS: [Stack; COUNT] = [const { Stack([0; BYTES]) }; COUNT];
static TAKEN: [AtomicBool; COUNT] = [const { AtomicBool::new(false) }; COUNT];

/// Calls `work` where there is room for it. Returns whether there was any.
///
/// # Safety
/// The arguments are those of a running handler with every signal in its mask, and `work` takes them.
#[inline(always)]
pub(super) unsafe fn call(
    work: unsafe extern "C" fn(*mut libc::siginfo_t, *mut libc::ucontext_t),
    info: *mut libc::siginfo_t,
    context: *mut libc::ucontext_t,
) -> bool {
    // SAFETY: the kernel has filled it in.
    let signal_stack = unsafe { (*context).uc_stack };
    // Both arguments lie at the bottom of the kernel's frame. The stack's lowest page may be a guard.
    let room = info.addr().min(context.addr()).wrapping_sub(signal_stack.ss_sp.addr());
    if (page_bytes() as usize + BYTES..signal_stack.ss_size).contains(&room) {
        // SAFETY: as the caller promises.
        unsafe { work(info, context) };
        return true;
    }
    let Some(index) = TAKEN.iter().position(|taken| !taken.swap(true, Ordering::Acquire)) else {
        return false;
    };
    // SAFETY: the flag gives this thread that stack, whose top is the start of the next.
    unsafe {
        let top = (&raw mut STACKS).cast::<Stack>().add(index + 1);
        call_on_stack(info.cast(), context.cast(), work as *const (), top.cast());
    }
    TAKEN[index].store(false, Ordering::Release);
    true
}
