//! The modules that are loaded, as the loader lists them.

use flarewalk_clr::bytes::Bytes;
use flarewalk_clr::image::HEADER_BYTES;
use flarewalk_protocol::Library;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering};
use windows_sys::Win32::Foundation::HMODULE;
use windows_sys::Win32::System::LibraryLoader::GetModuleFileNameW;
use windows_sys::Win32::System::ProcessStatus::K32EnumProcessModules;
use windows_sys::Win32::System::Threading::GetCurrentProcess;

/// Goes up at each load and unload.
static CHANGES: AtomicU64 = AtomicU64::new(1);

type Notify = extern "system" fn(u32, *const c_void, *mut c_void);

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    fn LdrRegisterDllNotification(_: u32, _: Notify, _: *mut c_void, _: *mut *mut c_void) -> i32;
}

extern "system" fn changed(_reason: u32, _module: *const c_void, _: *mut c_void) {
    CHANGES.fetch_add(1, Ordering::Relaxed);
}

#[derive(Default)]
pub struct Libraries {
    seen: u64,
}

impl Libraries {
    pub fn if_changed(&mut self) -> Option<Vec<Library>> {
        static LISTENING: Once = Once::new();
        // SAFETY: the callback only counts, and this library is never unloaded.
        LISTENING.call_once(|| unsafe {
            LdrRegisterDllNotification(0, changed, null_mut(), &mut null_mut());
        });
        let changes = CHANGES.load(Ordering::Relaxed);
        let modules = (changes != self.seen).then(modules)??;
        self.seen = changes;
        let mut path = vec![0; 1 << 15];
        Some(modules.into_iter().filter_map(|module| describe(module, &mut path)).collect())
    }
}

/// It takes no lock, and so fails if the list changes under it. The program comes first.
fn modules() -> Option<Vec<HMODULE>> {
    let mut modules = vec![null_mut(); 512];
    loop {
        let (room, mut needed) = (size_of_val(modules.as_slice()) as u32, 0);
        // SAFETY: the buffer has the size that is given.
        let listed = unsafe {
            K32EnumProcessModules(GetCurrentProcess(), modules.as_mut_ptr(), room, &mut needed)
        };
        (listed != 0).then_some(())?;
        modules.resize(needed as usize / size_of::<HMODULE>(), null_mut());
        if needed <= room {
            return Some(modules);
        }
    }
}

fn describe(module: HMODULE, path: &mut [u16]) -> Option<Library> {
    // SAFETY: the loader looks the module up, and the buffer has the length that is given.
    let len = unsafe { GetModuleFileNameW(module, path.as_mut_ptr(), path.len() as u32) };
    let base = module as u64;
    let headers = super::read_memory(base, HEADER_BYTES).filter(|_| len > 0)?;
    let signature = Bytes::at(&headers, 0x3C)?.u32()? as usize;
    let time_stamp = Bytes::at(&headers, signature + 8)?.u32()?;
    let size = Bytes::at(&headers, signature + 80)?.u32()?;
    Some(Library {
        path: String::from_utf16_lossy(&path[..len as usize]),
        bias: base,
        start: base,
        end: base + u64::from(size),
        build_id: [time_stamp, size].map(u32::to_le_bytes).concat(),
    })
}
