//! The handler in front of the runtime's, for stop signals that a timer brings.
//!
//! The runtime takes a signal only if its own process has sent it, and a timer's has no sender. So
//! this fills one in. Any other signal is passed on as it came.

use super::current_process;
use crate::arch::chain_handler;
use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicUsize, Ordering};

static RUNTIME_HANDLER: AtomicUsize = AtomicUsize::new(0);

/// The start of the kernel's `siginfo_t`.
#[repr(C)]
struct Origin {
    _signal_and_error: [c_int; 2],
    code: c_int,
    _padding: c_int,
    /// A timer or a process, by the code.
    id: c_int,
    _overruns_or_user: c_int,
    value: usize,
}

/// The value that marks a timer as one for [`handler`], which deletes it when its signal arrives.
pub fn mark() -> usize {
    (&raw const RUNTIME_HANDLER).addr()
}

pub fn pass_on_to(runtime_handler: usize) {
    RUNTIME_HANDLER.store(runtime_handler, Ordering::Release);
}

/// Jumps on to the runtime's handler, so that no frame of this one lies under a stopped thread.
///
/// # Safety
/// Only for the kernel to call, after [`pass_on_to`] was given an `SA_SIGINFO` handler.
#[unsafe(naked)]
pub unsafe extern "C" fn handler(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    chain_handler!(adopt)
}

/// Returns the handler to go on to.
extern "C" fn adopt(_: c_int, origin: &mut Origin) -> usize {
    if origin.code == libc::SI_TIMER && origin.value == mark() {
        // SAFETY: the timer is the agent's, and `errno` is this thread's own.
        unsafe {
            let errno = *libc::__errno_location();
            libc::syscall(libc::SYS_timer_delete, origin.id);
            *libc::__errno_location() = errno;
        }
        (origin.code, origin.id) = (libc::SI_TKILL, current_process());
    }
    RUNTIME_HANDLER.load(Ordering::Acquire)
}
