//! All that is particular to Linux.

mod exits;
mod frames;
mod libraries;
mod memory;
mod sampling;
mod signal;
mod stops;
mod tasks;
mod timer;

pub use exits::{end_exit_turn, raised_event};
pub use flarewalk_malloc_hook::{
    mute as stop_sampling_malloc, start as hook_malloc, stop as unhook_malloc,
};
pub use frames::own_stack;
pub use libraries::Libraries;
pub use memory::{
    export_beside, is_recording, map_ring, read_memory, ring, spare_address_space, unmap_ring,
};
pub use sampling::{Sampling, ThreadSampler};
pub use signal::{fault_handled, release_signal, with_large_signal_stack};
pub use stops::{await_stop_moment, prepare_stops, stop_period, stopping, told_to_stop_ns};
pub use tasks::{Task, Tasks, reading};

use flarewalk_protocol::{Channel, listener_name};
use nix::sys::signal::{SigSet, SigmaskHow};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

/// The kernel cuts a thread's name to this length.
pub const THREAD_NAME_BYTES: Option<usize> = Some(15);
/// Signals take the samples, and the rounds of polls find only the blocked threads.
pub const ROUNDS_SAMPLE: bool = false;

/// Starts a thread that takes none of the program's signals.
pub fn spawn<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> std::io::Result<JoinHandle<T>> {
    let before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let thread = std::thread::Builder::new().name("flarewalk".into()).spawn(work);
    before.thread_set_mask()?;
    thread
}

pub fn prepare_to_watch() {}

/// `exit` runs destructors while the other threads still run.
pub fn other_threads_were_killed() -> bool {
    false
}

/// The collector reads images that have no file through this.
pub fn own_memory() -> Option<std::fs::File> {
    std::fs::File::open("/proc/thread-self/mem").ok()
}

pub fn listening_path() -> Option<PathBuf> {
    std::path::absolute(std::env::temp_dir().join(listener_name(std::process::id()))).ok()
}

pub fn reach_collector(path: &Path) -> Option<Channel> {
    flarewalk_protocol::clearance::may_connect(path).then(|| Channel::connect(path).ok())?
}

pub fn may_profile(channel: &Channel) -> bool {
    channel.peer().is_ok_and(|(_, user)| user == 0 || user == nix::unistd::geteuid().as_raw())
}
