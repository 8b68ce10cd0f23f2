//! The handler in front of the runtime's for faults, which blocks the agent's signal.
//!
//! A handler that the program has just installed does not mask that signal yet. If it passes faults
//! on, as a crash reporter does, they come through here.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicI32, AtomicUsize, Ordering};

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// The `SA_SIGINFO` handler that faults go on to.
pub static NEXT: AtomicUsize = AtomicUsize::new(0);
static BLOCKED: AtomicI32 = AtomicI32::new(0);

pub fn set_blocked(signal: Option<c_int>) {
    BLOCKED.store(signal.unwrap_or(0), Ordering::Relaxed);
}

/// # Safety
/// Only for the kernel or another handler to call, once [`NEXT`] is set.
pub unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    block();
    // SAFETY: as the caller promises.
    unsafe {
        core::mem::transmute::<usize, Handler>(NEXT.load(Ordering::Acquire))(signal, info, context)
    }
}

/// Apart, so that its frame is gone from the small signal stack before the runtime's come.
#[inline(never)]
fn block() {
    let signal = BLOCKED.load(Ordering::Relaxed);
    if signal != 0 {
        // SAFETY: all zeros is an empty set, and the calls touch only that and this thread's mask.
        unsafe {
            let mut set: libc::sigset_t = core::mem::zeroed();
            libc::sigaddset(&mut set, signal);
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, core::ptr::null_mut());
        }
    }
}
