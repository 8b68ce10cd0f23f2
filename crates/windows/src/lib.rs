//! Reads and samples a Windows process: the agent's own, or another for the collector.

#![cfg(windows)]
#![allow(unsafe_code)]

mod clock;
mod process;
mod programs;
mod section;
mod suspension;
mod thread;

pub use process::{Process, describe_library};
pub use programs::find_program;
pub use section::Section;
pub use suspension::{Context, Copied, capture_of};
pub use thread::{Thread, prepare_names, prepare_to_watch, thread_name};

use std::ffi::{CStr, OsStr};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{FromRawHandle, OwnedHandle};
use windows_sys::Win32::Foundation::{FARPROC, HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};

/// With a zero at the end.
pub fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// # Safety
/// `handle` is the result of the last call, which makes a handle or fails.
pub unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: as the caller promises.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// A function of a loaded library that not every Windows has, and so must not be imported.
/// This takes the loader's lock.
pub fn optional_function(library: &str, name: &CStr) -> FARPROC {
    // SAFETY: both names end with a zero.
    unsafe { GetProcAddress(GetModuleHandleW(wide(library).as_ptr()), name.as_ptr().cast()) }
}
