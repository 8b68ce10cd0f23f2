//! The agent's one signal, which timers send for samples and for stops.

mod go;
mod guard;

pub use go::{take_stops_on_own_stack, with_large_signal_stack};
pub use guard::fault_handled;

use flarewalk_ring::linux::on_signal;
use std::ffi::c_int;

fn action(signal: c_int) -> Option<libc::sigaction> {
    // SAFETY: all zeros is a valid `sigaction`, and the call only fills it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (libc::sigaction(signal, std::ptr::null(), &mut action) == 0).then_some(action)
    }
}

/// Changes a signal's action, if `change` says that it has.
fn edit_action(signal: c_int, change: impl FnOnce(&mut libc::sigaction) -> bool) -> bool {
    let Some(mut edited) = action(signal) else { return false };
    let mut replaced = edited;
    let handler = edited.sa_sigaction;
    // SAFETY: each action is the program's own, or has a handler of the agent's of the same kind.
    unsafe {
        if !change(&mut edited) || libc::sigaction(signal, &edited, &mut replaced) != 0 {
            return false;
        }
        // The program may have installed another since this one was read, and that one must win.
        if replaced.sa_sigaction != handler {
            libc::sigaction(signal, &replaced, std::ptr::null_mut());
        }
    }
    replaced.sa_sigaction == handler
}

/// A signal that is safe to send until [`release_signal`]. Call it often: the program may take that
/// signal, or install a handler that must be guarded, at any time.
///
/// SIGURG comes first: a stray one is ignored by default, it never piles up on a thread that
/// blocks it, and few programs use it. The handler stays for good, so a late signal is harmless.
pub fn claim() -> Option<c_int> {
    let real_time = (libc::SIGRTMIN() + 8..libc::SIGRTMAX() - 2).rev();
    let signal =
        [guard::kept_out(), libc::SIGURG].into_iter().chain(real_time).find(|&it| take(it))?;
    guard::raise(signal);
    Some(signal)
}

/// Puts the program's handlers back as they were.
pub fn release_signal() {
    guard::lower();
    go::undo();
}

/// Whether the agent has this signal now.
fn take(signal: c_int) -> bool {
    let ours = on_signal as *const () as usize;
    action(signal).is_some_and(|found| found.sa_sigaction == ours)
        || edit_action(signal, |it| {
            // A coroutine's stack may have no room for a signal. The runtime gives each of its threads one that has.
            it.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
            // SAFETY: the call only fills the set.
            unsafe { libc::sigfillset(&mut it.sa_mask) };
            std::mem::replace(&mut it.sa_sigaction, ours) == libc::SIG_DFL
        })
}
