//! Hears from the loader of each library that comes or goes.
//!
//! The loader calls under its own lock, and perhaps while a library is half set up. So the callback
//! neither waits nor allocates.

use flarewalk_clr::image::HEADER_BYTES;
use flarewalk_protocol::Library;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::slice;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, Once};
use windows_sys::Win32::Foundation::UNICODE_STRING;

const LOADS: usize = 8;
const PATH_UNITS: usize = 512;

static CHANGES: AtomicU64 = AtomicU64::new(1);
/// The distinct loads since they were last taken. Both sides only try the lock.
static RECENT: Mutex<[Option<Load>; LOADS]> = Mutex::new([const { None }; LOADS]);
static MISSED: AtomicBool = AtomicBool::new(false);

#[derive(PartialEq)]
struct Load {
    base: u64,
    /// Padded with zeros.
    path: [u16; PATH_UNITS],
    headers: [u8; HEADER_BYTES],
}

/// The start of `LDR_DLL_NOTIFICATION_DATA`.
#[repr(C)]
struct Notice {
    flags: u32,
    path: *const UNICODE_STRING,
    name: *const UNICODE_STRING,
    base: *const [u8; HEADER_BYTES],
}

type Notify = unsafe extern "system" fn(u32, *const Notice, *mut c_void);

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    fn LdrRegisterDllNotification(_: u32, _: Notify, _: *mut c_void, _: *mut *mut c_void) -> i32;
}

/// Goes up at each load and unload after the first call.
pub fn changes() -> u64 {
    static LISTENING: Once = Once::new();
    // SAFETY: the callback has the loader's signature, and this library is never unloaded.
    LISTENING.call_once(|| unsafe {
        LdrRegisterDllNotification(0, changed, null_mut(), &mut null_mut());
    });
    CHANGES.load(Ordering::Relaxed)
}

/// What was loaded since the last call, whether it still is or not. It is nothing if a load was
/// missed, since that one may have had the addresses of any other.
pub fn take() -> Vec<Library> {
    let recent = RECENT.try_lock().map(|mut recent| std::mem::take(&mut *recent)).ok();
    let whole = recent.filter(|_| !MISSED.swap(false, Ordering::Relaxed));
    let describe = |Load { base, path, headers }| {
        let path = String::from_utf16_lossy(path.split(|&unit| unit == 0).next()?);
        flarewalk_windows::describe_library(base, path, &headers)
    };
    whole.into_iter().flatten().flatten().filter_map(describe).collect()
}

unsafe extern "system" fn changed(reason: u32, notice: *const Notice, _: *mut c_void) {
    const LOADED: u32 = 1;
    if reason == LOADED {
        // SAFETY: during the call the notice is valid, and the image's page of headers is mapped.
        let (base, path, headers) = unsafe {
            let (base, path) = ((*notice).base, *(*notice).path);
            (base, slice::from_raw_parts(path.Buffer, usize::from(path.Length / 2)), *base)
        };
        if remember(Load { base: base as u64, path: [0; _], headers }, path).is_none() {
            MISSED.store(true, Ordering::Relaxed);
        }
    }
    CHANGES.fetch_add(1, Ordering::Relaxed);
}

fn remember(mut load: Load, path: &[u16]) -> Option<()> {
    load.path.get_mut(..path.len())?.copy_from_slice(path);
    let mut recent = RECENT.try_lock().ok()?;
    let slot = recent.iter_mut().find(|slot| slot.as_ref().is_none_or(|held| *held == load))?;
    *slot = Some(load);
    Some(())
}
