//! All that is particular to Windows on x86-64.

mod frames;
mod hijack;
mod libraries;
mod loads;
mod memory;
mod sampling;
mod tasks;

pub use flarewalk_windows::prepare_to_watch;
pub use frames::own_stack;
pub use libraries::Libraries;
pub use memory::{export_beside, is_recording, map_ring, read_memory, ring, unmap_ring};
pub use sampling::{
    Sampling, ThreadSampler, fault_handled, release_signal, with_large_signal_stack,
};
pub use tasks::{Task, Tasks};

use flarewalk_protocol::{Channel, Listener};
use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;
use windows_sys::Win32::System::LibraryLoader::*;

/// A thread's description holds its whole name.
pub const THREAD_NAME_BYTES: Option<usize> = None;
/// Nothing but the rounds of polls takes samples.
pub const ROUNDS_SAMPLE: bool = true;

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    safe fn RtlDllShutdownInProgress() -> u8;
}

/// The loader calls this under its lock.
#[unsafe(no_mangle)]
extern "system" fn DllMain(module: *mut c_void, reason: u32, _: *mut c_void) -> i32 {
    const PROCESS_ATTACH: u32 = 1;
    const THREAD_ATTACH: u32 = 2;
    if reason == THREAD_ATTACH {
        tasks::thread_started();
    } else if reason == PROCESS_ATTACH {
        // The runtime frees the library after a detach, and its callbacks from the loader and its
        // thread-local destructors must outlive that.
        let pin = GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS;
        // SAFETY: the address is in this library, and the result is written to a local.
        return unsafe { GetModuleHandleExW(pin, module.cast(), &mut std::ptr::null_mut()) };
    }
    1
}

pub fn spawn<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> std::io::Result<JoinHandle<T>> {
    std::thread::Builder::new().name("flarewalk".into()).spawn(work)
}

pub fn reading() -> flarewalk_protocol::Message<'static> {
    flarewalk_windows::Process::current().reading()
}

pub fn prepare_stops(_: flarewalk_protocol::Terms) {}

pub fn stop_period() -> Option<std::time::Duration> {
    None
}

pub fn told_to_stop_ns(_: u32) -> Option<u64> {
    None
}

pub fn await_stop_moment(_: std::time::Duration) {}

/// The runtime stops threads here at once, and without cutting their waits short.
pub fn stopping<T>(_: flarewalk_clr::profiling::Info, work: impl FnOnce() -> T) -> T {
    work()
}

/// `ExitProcess` kills the other threads, with the locks that they hold, and then runs destructors.
pub fn other_threads_were_killed() -> bool {
    RtlDllShutdownInProgress() != 0
}

/// The collector opens the process itself.
pub fn own_memory() -> Option<std::fs::File> {
    None
}

pub fn listening_path() -> Option<PathBuf> {
    Some(Listener::path_of_agent(std::process::id()))
}

pub fn reach_collector(path: &Path) -> Option<Channel> {
    Channel::connect(path).ok().filter(may_profile)
}

pub fn may_profile(channel: &Channel) -> bool {
    channel.is_trusted()
}

/// The loader's lock has threads end one at a time.
pub fn raised_event() {}

pub fn end_exit_turn() {}

/// A job limits committed memory, and not addresses.
pub fn spare_address_space() {}

pub fn hook_malloc() -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}

pub fn unhook_malloc() {}

pub fn stop_sampling_malloc() {}
