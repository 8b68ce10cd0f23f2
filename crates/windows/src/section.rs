//! Memory that processes share.

use crate::{own, wide};
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::ptr::{NonNull, null};
use windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE;
use windows_sys::Win32::System::Memory::*;

pub struct Section {
    handle: OwnedHandle,
    memory: NonNull<u8>,
}

// SAFETY: a view belongs to the process, and not to the thread that made it.
unsafe impl Send for Section {}

impl Section {
    /// It starts as zeros.
    pub fn create(name: Option<&str>, len: usize) -> io::Result<Self> {
        let (name, size) = (name.map(wide), len.try_into().map_err(io::Error::other)?);
        let name = name.as_ref().map_or(null(), Vec::as_ptr);
        // SAFETY: the name is null or ends with a zero, and the handle is owned at once.
        let handle = unsafe {
            own(CreateFileMappingW(INVALID_HANDLE_VALUE, null(), PAGE_READWRITE, 0, size, name))?
        };
        Self::map(handle, len)
    }

    pub fn map(handle: OwnedHandle, len: usize) -> io::Result<Self> {
        // SAFETY: this maps fresh addresses, and fails for a handle of anything else or of less.
        let view = unsafe { MapViewOfFile(handle.as_raw_handle(), FILE_MAP_WRITE, 0, 0, len) };
        let memory = NonNull::new(view.Value.cast()).ok_or_else(io::Error::last_os_error)?;
        Ok(Self { handle, memory })
    }

    /// It is page-aligned, and stays mapped for as long as `self` lives.
    pub fn memory(&self) -> NonNull<u8> {
        self.memory
    }

    pub fn handle(&self) -> BorrowedHandle<'_> {
        self.handle.as_handle()
    }
}

impl Drop for Section {
    fn drop(&mut self) {
        let view = MEMORY_MAPPED_VIEW_ADDRESS { Value: self.memory.as_ptr().cast() };
        // SAFETY: `map` mapped exactly this.
        unsafe { UnmapViewOfFile(view) };
    }
}
