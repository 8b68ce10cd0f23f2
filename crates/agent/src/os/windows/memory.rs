//! Maps the ring, and reads this process's memory without risk of a fault.

use flarewalk_protocol::Listener;
use flarewalk_ring::{Ring, os};
use std::fs::File;
use std::ops::Deref;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::ptr::{NonNull, null};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{PoisonError, RwLock, RwLockReadGuard};
use windows_sys::Win32::System::LibraryLoader::*;
use windows_sys::Win32::System::Memory::*;
use windows_sys::Win32::System::Threading::CreateEventW;

const RING_BYTES: usize = Ring::memory_bytes(Ring::CAPACITY);

/// A view cannot be swapped for blank memory in one step, so it is unmapped once no writer has it.
static VIEW: RwLock<Option<View>> = RwLock::new(None);
static RECORDING: AtomicBool = AtomicBool::new(false);

struct View {
    ring: Ring,
    address: usize,
    /// Tells another collector that this process is being recorded.
    _sign: Option<OwnedHandle>,
}

impl Drop for View {
    fn drop(&mut self) {
        // SAFETY: `map_ring` mapped this, and the ring was reached only through the lock.
        unsafe { UnmapViewOfFile(MEMORY_MAPPED_VIEW_ADDRESS { Value: self.address as *mut _ }) };
    }
}

/// Keeps the ring mapped.
pub struct Writer {
    ring: Ring,
    _view: RwLockReadGuard<'static, Option<View>>,
}

impl Deref for Writer {
    type Target = Ring;

    fn deref(&self) -> &Ring {
        &self.ring
    }
}

/// It never waits: the lock is refused only as a session starts or ends.
pub fn ring() -> Option<Writer> {
    let view = VIEW.try_read().ok()?;
    Some(Writer { ring: view.as_ref()?.ring, _view: view })
}

fn set_view(view: Option<View>) {
    let mut current = VIEW.write().unwrap_or_else(PoisonError::into_inner);
    RECORDING.store(view.is_some(), Ordering::Relaxed);
    *current = view;
}

/// `section` holds the handle of a section, and not of a file.
pub fn map_ring(section: &File, _: flarewalk_protocol::Terms) -> Result<(), String> {
    // SAFETY: this maps fresh memory, and fails if the section is too small.
    let view = unsafe { MapViewOfFile(section.as_raw_handle(), FILE_MAP_WRITE, 0, 0, RING_BYTES) };
    let memory = NonNull::new(view.Value.cast()).ok_or_else(|| {
        let error = std::io::Error::last_os_error();
        format!("it cannot map the shared memory ({error}); free some memory, or restart it")
    })?;
    let name = Listener::name_of_recording(std::process::id());
    // SAFETY: the memory is page-aligned and of the right size, and the ring goes with the view.
    // The name ends with a zero, and the event's handle is owned at once.
    let (ring, sign) = unsafe {
        let sign = HandleOrNull::from_raw_handle(CreateEventW(null(), 0, 0, name.as_ptr()));
        (Ring::new(memory, Ring::CAPACITY), sign.try_into().ok())
    };
    set_view(Some(View { ring, address: view.Value as usize, _sign: sign }));
    Ok(())
}

pub fn unmap_ring() {
    set_view(None);
}

pub fn is_recording() -> bool {
    RECORDING.load(Ordering::Relaxed)
}

pub fn read_memory(address: u64, len: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; len];
    (os::read_own_memory(address, &mut bytes) == len).then_some(bytes)
}

/// What the library or program that holds the address `code` exports under a name.
pub fn export_beside(code: usize, name: &std::ffi::CStr) -> Option<u64> {
    let flags =
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    let mut module = std::ptr::null_mut();
    // SAFETY: with these flags the address is only looked up, and the name ends in a zero.
    unsafe {
        (GetModuleHandleExW(flags, code as _, &mut module) != 0).then_some(())?;
        GetProcAddress(module, name.as_ptr().cast()).map(|found| found as usize as u64)
    }
}
