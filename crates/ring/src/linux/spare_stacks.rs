//! Stacks for the signal handler, so that it needs no more of a thread's than the kernel's frame takes.
//!
//! That frame alone can all but fill a signal stack. In a thread that has used Intel's matrix
//! registers, it leaves some 700 bytes of the one that the runtime provides.

use crate::arch::call_on_stack;
use core::sync::atomic::{AtomicBool, Ordering};

/// The first free one is taken, so most are never touched. A thread keeps its own while it waits for a core.
const COUNT: usize = 256;
/// The handler uses about a fifth of this.
const BYTES: usize = 16 << 10;

#[repr(C, align(16))]
struct Stack([u8; BYTES]);

static mut STACKS: [Stack; COUNT] = [const { Stack([0; BYTES]) }; COUNT];
static TAKEN: [AtomicBool; COUNT] = [const { AtomicBool::new(false) }; COUNT];

/// Calls `work` on a spare stack. Returns whether one was free.
///
/// # Safety
/// `work` may be called with these arguments, and every signal is blocked.
#[inline(always)]
pub(super) unsafe fn call<A, B>(
    work: unsafe extern "C" fn(*mut A, *mut B),
    a: *mut A,
    b: *mut B,
) -> bool {
    let Some(index) = TAKEN.iter().position(|taken| !taken.swap(true, Ordering::Acquire)) else {
        return false;
    };
    // SAFETY: the flag gives this thread that stack, whose top is the start of the next.
    unsafe {
        let top = (&raw mut STACKS).cast::<Stack>().add(index + 1);
        call_on_stack(a.cast(), b.cast(), work as *const (), top.cast());
    }
    TAKEN[index].store(false, Ordering::Release);
    true
}
