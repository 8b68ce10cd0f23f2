//! The collector's end of a ring.

use super::own;
use flarewalk_ring::{Reader, Ring};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::windows::io::AsRawHandle;
use std::ptr::{NonNull, null};
use windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE;
use windows_sys::Win32::System::Memory::*;

const BYTES: usize = Ring::memory_bytes(Ring::CAPACITY);

pub(crate) struct SharedRing {
    view: MEMORY_MAPPED_VIEW_ADDRESS,
    reader: Reader,
}

impl SharedRing {
    /// The ring, and the handle to pass to the agent. It is of a section that has no name.
    pub fn create(_pid: u32) -> io::Result<(Self, File)> {
        // SAFETY: this is a fresh, zeroed and page-aligned mapping, which lives as long as the reader.
        let (section, view, ring) = unsafe {
            let (no_file, len) = (INVALID_HANDLE_VALUE, BYTES as u32);
            let section = own(CreateFileMappingW(no_file, null(), PAGE_READWRITE, 0, len, null()))?;
            let view = MapViewOfFile(section.as_raw_handle(), FILE_MAP_WRITE, 0, 0, BYTES);
            let memory = NonNull::new(view.Value.cast()).ok_or_else(io::Error::last_os_error)?;
            (section, view, Ring::new(memory, Ring::CAPACITY))
        };
        Ok((
            Self { view, reader: Reader::new(ring, RandomState::new().hash_one(0)) },
            section.into(),
        ))
    }

    pub fn reader(&mut self) -> &mut Reader {
        &mut self.reader
    }
}

impl Drop for SharedRing {
    fn drop(&mut self) {
        // SAFETY: `create` mapped exactly this, and the reader goes with it.
        unsafe { UnmapViewOfFile(self.view) };
    }
}
