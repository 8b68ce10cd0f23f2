//! All that is particular to Windows.

#![allow(unsafe_code)]

mod child;
mod command_line;
mod diagnostics_pipe;
mod memory;
mod process;
mod shared_ring;
mod signals;

pub(crate) use child::{exit_code, is_crash, spawn};
pub(crate) use diagnostics_pipe::RuntimeStream;
pub(crate) use process::Process;
pub use process::command_of;
pub(crate) use shared_ring::SharedRing;
pub use signals::release_signals;
pub(crate) use signals::{Heard, Signals};

use crate::problem::Check;
use flarewalk_stacks::{AddressSpace, ImageCache, Locator, Memory};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{FromRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};

/// Windows has no low limit on open files.
pub(crate) fn raise_file_limit() {}

/// The private folder is not a temporary one here, so there is no need for another.
pub(crate) fn data_folder() -> Option<PathBuf> {
    None
}

/// Where to listen, under a name that is unique in a folder of this user's. All users' pipes are
/// in one place, so the folder becomes part of the name.
pub(crate) fn socket_path(folder: &Path, name: &str) -> PathBuf {
    let folder = crc32fast::hash(folder.as_os_str().as_encoded_bytes());
    format!(r"\\.\pipe\flarewalk-{folder:08x}-{name}").into()
}

/// The code of a process. Its agent hands over nothing, since the collector can open it.
pub(crate) fn space(
    pid: u32,
    _: Option<File>,
    images: ImageCache,
    locator: Option<Locator>,
) -> AddressSpace {
    let memory = memory::Memory::open(pid).ok();
    let read = memory.map(|memory| -> Memory { Rc::new(move |at, out| memory.read(at, out)) });
    AddressSpace::with_memory(pid, read, images, locator)
}

/// The CPU time of this process.
pub(crate) fn own_cpu_ns() -> u64 {
    use windows_sys::Win32::System::Threading::{GetCurrentProcess, GetProcessTimes};
    let mut times = [windows_sys::Win32::Foundation::FILETIME::default(); 4];
    let [created, ended, kernel, user] = &mut times;
    // SAFETY: the handle stands for this process, and each time is written to a local.
    unsafe { GetProcessTimes(GetCurrentProcess(), created, ended, kernel, user) };
    let ticks = times.map(|it| u64::from(it.dwHighDateTime) << 32 | u64::from(it.dwLowDateTime));
    (ticks[2] + ticks[3]) * 100
}

pub(crate) fn optional_checks() -> Vec<Check> {
    Vec::new()
}

fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// # Safety
/// `handle` is the result of the last call, which makes a handle or fails.
unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: as the caller promises.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

pub(crate) fn terms(_pid: u32) -> Result<flarewalk_protocol::Terms, crate::Problem> {
    Ok(Default::default())
}

pub(crate) fn agent_limits(_pid: u32) -> Vec<Check> {
    Vec::new()
}

/// Here the agent takes its samples without signals.
pub(crate) struct Pacer;

impl Pacer {
    pub fn new(_pid: u32, _rate_hz: u32) -> Self {
        Self
    }

    pub fn pace(&mut self, _heard: Option<impl Iterator<Item = u32>>) {}
}

pub(crate) fn spare_address_space(_: &mut std::process::Command) {}

pub(crate) fn survives_attach(_pid: u32) -> Result<bool, crate::Problem> {
    Ok(true)
}

/// Windows does not get its resident memory sorted into parts.
pub(crate) fn footprint(
    _: u32,
    _: Option<Memory>,
    _: &[std::ops::Range<u64>],
) -> Option<flarewalk_recording::Footprint> {
    None
}
