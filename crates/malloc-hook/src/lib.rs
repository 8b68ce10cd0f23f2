//! Samples a process's calls of `malloc` and its kin, and follows each sample to its `free`.
//!
//! The agent links it in, and a native program has it preloaded. Invariants:
//!
//! - A hook does just what the function that it replaces does, with or without a recording. So a
//!   pointer to either may be called at any time, and the library is never unloaded.
//! - Nothing that a hook reaches allocates, locks, has a thread-local or changes `errno`. That makes
//!   it safe in a signal handler, after a fork and while a thread ends.

#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

mod elf;
mod followed;
mod hooks;
mod preload;
mod redirect;
mod sampler;

pub use preload::{Constructor, at_load};
pub use redirect::redirect_import;
pub use sampler::stop as mute;

/// Starts to write samples into this process's ring. It takes over from a preloaded copy.
pub fn start() -> std::io::Result<()> {
    preload::dismiss();
    install()
}

fn install() -> std::io::Result<()> {
    followed::clear();
    let allocator = redirect::install().inspect_err(|_| stop())?;
    sampler::start(allocator);
    Ok(())
}

pub fn stop() {
    sampler::stop();
    redirect::remove();
}
