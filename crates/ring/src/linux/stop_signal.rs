//! Raises the runtime's signal to stop a thread, from inside the handler of the agent's.
//!
//! The raised signal is delivered as that handler returns, before the interrupted code goes on. So it
//! breaks no system call, and lands on the stack that was checked here.

use super::{clock_ns, current_process, own_stack};
use crate::arch::{STACK_POINTER, interrupted};
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

/// The value that tells the timer of a stop from one for samples.
pub const MARK: usize = 0x5709;

static IS_WANTED: AtomicUsize = AtomicUsize::new(0);
/// By the low bits of a thread's id.
static ARRIVALS_NS: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];

fn arrival(thread: u32) -> &'static AtomicU64 {
    &ARRIVALS_NS[thread as usize % ARRIVALS_NS.len()]
}

/// The CPU clock of a thread when a timer last brought it the signal. Seldom, it is another thread's.
pub fn arrival_ns(thread: u32) -> u64 {
    arrival(thread).load(Ordering::Relaxed)
}

/// `is_wanted` must be fit for a signal handler.
pub fn raise_only_if(is_wanted: fn() -> bool) {
    IS_WANTED.store(is_wanted as usize, Ordering::Release);
}

pub(super) fn raise(thread: u32, context: &libc::ucontext_t) {
    // SAFETY: this is zero, or else `raise_only_if` has stored such a function.
    let is_wanted: Option<fn() -> bool> =
        unsafe { core::mem::transmute(IS_WANTED.load(Ordering::Acquire)) };
    let signal = libc::SIGRTMIN();
    // SAFETY: the call only reads the set.
    let is_blocked = unsafe { libc::sigismember(&context.uc_sigmask, signal) } == 1;
    let sp = interrupted(&context.uc_mcontext).1[STACK_POINTER];
    if !is_blocked && own_stack(thread).contains(&sp) && is_wanted.is_some_and(|it| it()) {
        let cpu_ns = clock_ns(libc::CLOCK_THREAD_CPUTIME_ID).unwrap_or(0);
        arrival(thread).store(cpu_ns, Ordering::Relaxed);
        // SAFETY: the call takes no pointer.
        unsafe { libc::syscall(libc::SYS_tgkill, current_process(), thread, signal) };
    }
}
