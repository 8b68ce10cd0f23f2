//! Keeps the agent's signal off signal stacks that are in use.
//!
//! A signal stack is often just large enough for its handler: the runtime's, on which it starts to
//! handle a null dereference, has 12 KB. A second signal's frame could overflow it, and the kernel
//! would then kill the process. The runtime's handler also moves to the thread's own stack for a while,
//! and a signal would then overwrite what it has left behind. So the agent's signal is added to the mask
//! of every handler that asks for such a stack, and one that falls due inside is taken after it.

use super::edit_action;
use crate::runtime;
use flarewalk_ring::linux::fault::{self, on_fault};
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

/// The agent's signal.
static KEPT_OUT: AtomicI32 = AtomicI32::new(libc::SIGURG);
/// Each signal and handler whose mask has the agent's signal only because it was added here.
static CHANGED: Mutex<BTreeMap<c_int, usize>> = Mutex::new(BTreeMap::new());
static IS_RAISED: AtomicBool = AtomicBool::new(false);

pub fn kept_out() -> c_int {
    KEPT_OUT.load(Ordering::Relaxed)
}

pub fn raise(ours: c_int) {
    if kept_out() != ours {
        lower();
        KEPT_OUT.store(ours, Ordering::Relaxed);
    }
    if !IS_RAISED.swap(true, Ordering::Relaxed) {
        fault::set_blocked(Some(ours));
        edit_action(libc::SIGSEGV, put_in_front);
    }
    for signal in 1..=libc::SIGRTMAX() {
        edit_action(signal, |it| {
            let is_exposed = it.sa_flags & libc::SA_ONSTACK != 0
                && ![libc::SIG_DFL, libc::SIG_IGN].contains(&it.sa_sigaction)
                && !holds(&it.sa_mask, ours);
            if is_exposed {
                crate::lock(&CHANGED).insert(signal, it.sa_sigaction);
                // SAFETY: the call only changes the set.
                unsafe { libc::sigaddset(&mut it.sa_mask, ours) };
            }
            is_exposed
        });
    }
}

/// Only in front of the runtime's own. Another handler might take itself for replaced, and install
/// itself again in front of this one, which would make a loop.
fn put_in_front(action: &mut libc::sigaction) -> bool {
    let image = |address: usize| {
        // SAFETY: all zeros is a valid `Dl_info`, and the call only fills it.
        unsafe {
            let mut found: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address as _, &mut found) != 0).then_some(found.dli_fbase)
        }
    };
    let runtimes = runtime::in_callback().and_then(|info| image(info.code_address()));
    let is_runtimes = runtimes.is_some()
        && image(action.sa_sigaction) == runtimes
        && action.sa_flags & libc::SA_SIGINFO != 0;
    if is_runtimes {
        let next = std::mem::replace(&mut action.sa_sigaction, on_fault as *const () as usize);
        fault::NEXT.store(next, Ordering::Release);
    }
    is_runtimes
}

/// Puts the handlers and their masks back as the program set them.
pub fn lower() {
    for (signal, handler) in std::mem::take(&mut *crate::lock(&CHANGED)) {
        edit_action(signal, |it| {
            // SAFETY: the call only changes the set.
            unsafe { libc::sigdelset(&mut it.sa_mask, kept_out()) };
            it.sa_sigaction == handler
        });
    }
    fault::set_blocked(None);
    edit_action(libc::SIGSEGV, |it| {
        let found = std::mem::replace(&mut it.sa_sigaction, fault::NEXT.load(Ordering::Acquire));
        found == on_fault as *const () as usize
    });
    IS_RAISED.store(false, Ordering::Relaxed);
}

/// The handler of a fault that became an exception never returns, so its mask is lifted here.
/// Returns whether it had to be.
pub fn fault_handled() -> bool {
    let ours = kept_out();
    // SAFETY: all zeros is an empty set, and the calls touch only those and this thread's mask.
    unsafe {
        let (mut blocked, mut lifted): (libc::sigset_t, libc::sigset_t) = std::mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut blocked);
        // A thread that blocks the usual profiling signal as well means to block them all.
        let is_masked = holds(&blocked, ours) && !holds(&blocked, libc::SIGPROF);
        if is_masked {
            libc::sigaddset(&mut lifted, ours);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &lifted, std::ptr::null_mut());
        }
        is_masked
    }
}

fn holds(set: &libc::sigset_t, signal: c_int) -> bool {
    // SAFETY: the call only reads the set.
    unsafe { libc::sigismember(set, signal) == 1 }
}
