//! The agent's one signal, which timers send for samples and for stops.

mod guard;

pub use guard::fault_handled;
pub use guard::lower as release_signal;

use flarewalk_ring::linux::on_signal;
use std::ffi::c_int;

fn action(signal: c_int) -> Option<libc::sigaction> {
    // SAFETY: all zeros is a valid `sigaction`, and the call only fills it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (libc::sigaction(signal, std::ptr::null(), &mut action) == 0).then_some(action)
    }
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

/// Whether the agent has this signal now.
fn take(signal: c_int) -> bool {
    let ours = on_signal as *const () as usize;
    match action(signal).map(|found| found.sa_sigaction) {
        // SAFETY: all zeros is a valid `sigaction`, and `on_signal` is a handler for `SA_SIGINFO`.
        Some(libc::SIG_DFL) => unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = ours;
            // A coroutine's stack may have no room for a signal. The runtime gives each of its threads one that has.
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
            libc::sigfillset(&mut action.sa_mask);
            libc::sigaction(signal, &action, std::ptr::null_mut()) == 0
        },
        found => found == Some(ours),
    }
}
