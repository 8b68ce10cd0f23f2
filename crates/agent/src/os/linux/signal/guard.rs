//! Keeps the agent's signal off signal stacks that are in use.
//!
//! A signal stack is often just large enough for its handler: the runtime's, on which it starts to
//! handle a null dereference, has 12 KB. A second signal's frame could overflow it, and the kernel
//! would then kill the process. The runtime's handler also moves to the thread's own stack for a while,
//! and a signal would then overwrite what it has left behind. So the agent's signal is added to the mask
//! of every handler that asks for such a stack, and one that falls due inside is taken after it.

use super::action;
use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering};

/// The agent's signal.
static KEPT_OUT: AtomicI32 = AtomicI32::new(libc::SIGURG);
/// Each signal and handler whose mask has the agent's signal only because it was added here.
static CHANGED: Mutex<Vec<(c_int, usize)>> = Mutex::new(Vec::new());

pub fn kept_out() -> c_int {
    KEPT_OUT.load(Ordering::Relaxed)
}

fn wants_signal_stack(action: &libc::sigaction) -> bool {
    action.sa_flags & libc::SA_ONSTACK != 0
        && ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction)
}

pub fn raise(ours: c_int) {
    if kept_out() != ours {
        lower();
        KEPT_OUT.store(ours, Ordering::Relaxed);
    }
    for signal in 1..=libc::SIGRTMAX() {
        if let Some(found) = action(signal).filter(wants_signal_stack)
            && !holds(&found.sa_mask, ours)
        {
            change_mask(signal, found, libc::sigaddset);
            let mut changed = crate::lock(&CHANGED);
            changed.retain(|&(other, _)| other != signal);
            changed.push((signal, found.sa_sigaction));
        }
    }
}

/// Puts the masks back as the program set them.
pub fn lower() {
    for (signal, handler) in std::mem::take(&mut *crate::lock(&CHANGED)) {
        if let Some(found) = action(signal).filter(|found| found.sa_sigaction == handler) {
            change_mask(signal, found, libc::sigdelset);
        }
    }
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

fn change_mask(
    signal: c_int,
    mut action: libc::sigaction,
    change: unsafe extern "C" fn(*mut libc::sigset_t, c_int) -> c_int,
) {
    // SAFETY: all zeros is a valid `sigaction`. Only the program's own handlers are installed.
    unsafe {
        let mut replaced: libc::sigaction = std::mem::zeroed();
        change(&mut action.sa_mask, kept_out());
        // The program may have installed another since this one was read, and that one must win.
        if libc::sigaction(signal, &action, &mut replaced) == 0
            && replaced.sa_sigaction != action.sa_sigaction
        {
            libc::sigaction(signal, &replaced, std::ptr::null_mut());
        }
    }
}
