//! All that is particular to Linux on x86-64.

mod hooks;
mod libraries;
mod memory;
mod sampling;
mod stack;
mod tasks;

pub use hooks::{HOOKS, call_hooks, ticks};
pub use libraries::Libraries;
pub use memory::{is_recording, map_ring, read_memory, unmap_ring};
pub use sampling::{Sampling, ThreadSampler, fault_handled};
pub use stack::{OwnStack, Returns, capture_here};
pub use tasks::{Tasks, cpu_ns, reading};

use flarewalk_protocol::PROFILER_ID;
use nix::sys::signal::{SigSet, SigmaskHow};
use std::thread::JoinHandle;

/// Starts a thread that takes none of the program's signals.
pub fn spawn<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> std::io::Result<JoinHandle<T>> {
    let before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let thread = std::thread::Builder::new().name("flarewalk".into()).spawn(work);
    before.thread_set_mask()?;
    thread
}

/// The collector reads images that have no file through this.
pub fn own_memory() -> Option<std::fs::File> {
    std::fs::File::open("/proc/self/mem").ok()
}

pub fn may_profile(user: u32) -> bool {
    user == 0 || user == nix::unistd::geteuid().as_raw()
}

pub fn loaded_beside_another_profiler() -> bool {
    ["CORECLR_NOTIFICATION_PROFILERS", "CORECLR_NOTIFICATION_PROFILERS_64"]
        .iter()
        .any(|name| std::env::var(name).is_ok_and(|list| list.contains(PROFILER_ID)))
}
