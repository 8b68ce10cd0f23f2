//! Keeps the stops that the agent asks the runtime for from breaking the program's blocking calls.

use super::Libraries;
use super::sampling::action;
use flarewalk_ring::linux::{allow_restarts, on_stop_signal, prepare_restarts};
use std::sync::Once;

/// Call it just before the runtime is asked to stop its threads.
pub fn expect_stop() {
    // A handler that is installed later may pass on to this one, so this one stays, and a second
    // round of it would make a loop.
    static WRAP: Once = Once::new();
    WRAP.call_once(wrap_the_runtimes_handler);
    allow_restarts();
}

fn wrap_the_runtimes_handler() {
    let glibc: Vec<_> = (Libraries::default().list().into_iter())
        .filter(|library| is_glibc(&library.path))
        .map(|library| library.start..library.end)
        .collect();
    let Some(mut action) = action(libc::SIGRTMIN()).filter(|found| {
        found.sa_flags & libc::SA_SIGINFO != 0
            && ![libc::SIG_DFL, libc::SIG_IGN].contains(&found.sa_sigaction)
    }) else {
        return;
    };
    prepare_restarts(action.sa_sigaction, glibc.into_iter());
    action.sa_sigaction = on_stop_signal as *const () as usize;
    // SAFETY: the new handler is one for `SA_SIGINFO`, and has just been prepared.
    unsafe { libc::sigaction(libc::SIGRTMIN(), &action, std::ptr::null_mut()) };
}

/// Before glibc 2.34 the files have names such as `libc-2.31.so`.
fn is_glibc(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    ["libc.so.6", "libc-2.", "libpthread.so.0", "libpthread-2."]
        .iter()
        .any(|start| name.starts_with(start))
}
