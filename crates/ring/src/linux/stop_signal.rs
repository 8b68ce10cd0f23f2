//! The handler in front of the runtime's, for stop signals that a timer brings.
//!
//! The runtime takes a signal only if its own process has sent it, and a timer's has no sender. So
//! this fills one in. Any other signal is passed on as it came.

use super::{clock_ns, current_process, current_thread};
use crate::arch::chain_handler;
use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

static RUNTIME_HANDLER: AtomicUsize = AtomicUsize::new(0);
static IS_WANTED: AtomicUsize = AtomicUsize::new(0);
/// By the low bits of a thread's id.
static ARRIVALS_NS: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];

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

/// The value that marks a timer as one for [`handler`].
pub fn mark() -> usize {
    (&raw const RUNTIME_HANDLER).addr()
}

fn arrival(thread: u32) -> &'static AtomicU64 {
    &ARRIVALS_NS[thread as usize % ARRIVALS_NS.len()]
}

/// The CPU clock of a thread when a timer last brought it the signal. Seldom, it is another thread's.
pub fn arrival_ns(thread: u32) -> u64 {
    arrival(thread).load(Ordering::Relaxed)
}

/// A timer's signal is dropped unless `is_wanted`, which must be fit for a signal handler, agrees.
pub fn pass_on_to(runtime_handler: usize, is_wanted: fn() -> bool) {
    IS_WANTED.store(is_wanted as usize, Ordering::Release);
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
    extern "C" fn ignore() {}
    let next = RUNTIME_HANDLER.load(Ordering::Acquire);
    if origin.code != libc::SI_TIMER || origin.value != mark() {
        return next;
    }
    // SAFETY: `pass_on_to` has stored such a function.
    let is_wanted: fn() -> bool =
        unsafe { core::mem::transmute(IS_WANTED.load(Ordering::Acquire)) };
    if !is_wanted() {
        return ignore as *const () as usize;
    }
    let cpu_ns = clock_ns(libc::CLOCK_THREAD_CPUTIME_ID).unwrap_or(0);
    arrival(current_thread()).store(cpu_ns, Ordering::Relaxed);
    (origin.code, origin.id) = (libc::SI_TKILL, current_process());
    next
}
