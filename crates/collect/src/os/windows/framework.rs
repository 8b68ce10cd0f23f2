//! Has a running .NET Framework load the agent, through the hosting interfaces of `metahost.h`.

use flarewalk_clr::hresult::{HResult, NO_FRAMEWORK};
use flarewalk_clr::profiling::{Guid, Interface};
use flarewalk_protocol::PROFILER_CLASS as AGENT;
use flarewalk_windows::wide;
use std::ffi::c_void;
use std::mem::{transmute, transmute_copy};
use std::ptr::{null, null_mut};
use windows_sys::Win32::System::LibraryLoader::*;
use windows_sys::{s, w};

/// That of the runtime of every .NET Framework 4.
pub const VERSION: &str = "4.0.30319";

const META_HOST: Guid = Guid::new(0x9280188D_0E8E_4867_B30C_7FA83884E8DE);
const I_META_HOST: Guid = Guid::new(0xD332DB9E_B9B3_4125_8207_A14884F53216);
const I_RUNTIME_INFO: Guid = Guid::new(0xBD39D1D2_BA2F_486A_89B0_B4B0CB466891);
const PROFILING: Guid = Guid::new(0xBD097ED8_733E_43FE_8ED7_A95FF9A8448C);
const I_PROFILING: Guid = Guid::new(0xB349ABE3_B56F_4689_BFCD_76BF39D888EA);
const TIMEOUT_MS: u32 = 10_000;

type Create = unsafe extern "system" fn(&Guid, &Guid, &mut Interface) -> HResult;
type Release = unsafe extern "system" fn(Interface) -> u32;
type GetRuntime =
    unsafe extern "system" fn(Interface, *const u16, &Guid, &mut Interface) -> HResult;
type GetInterface = unsafe extern "system" fn(Interface, &Guid, &Guid, &mut Interface) -> HResult;
type AttachProfiler = unsafe extern "system" fn(
    Interface,
    u32,
    u32,
    &Guid,
    *const u16,
    *const c_void,
    u32,
) -> HResult;

struct Object(Interface);

impl Object {
    fn made_by(make: impl FnOnce(&mut Interface) -> HResult) -> Result<Self, HResult> {
        let mut made = null();
        (make(&mut made) >= 0 && !made.is_null()).then(|| Self(made)).ok_or(NO_FRAMEWORK)
    }

    /// # Safety
    /// `F` is the type of the method at that place in the object's table.
    unsafe fn method<F>(&self, slot: usize) -> F {
        // SAFETY: as the caller promises.
        unsafe { transmute_copy(&*(*self.0).add(slot)) }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: every COM object has this method there.
        unsafe { self.method::<Release>(2)(self.0) };
    }
}

pub fn attach(pid: u32, library: &str) -> HResult {
    let path = wide(library);
    // SAFETY: the place and the type are those of the header, and the path ends with a zero.
    let attach = |profiling: Object| unsafe {
        let attach = profiling.method::<AttachProfiler>(3);
        attach(profiling.0, pid, TIMEOUT_MS, &AGENT, path.as_ptr(), null(), 0)
    };
    profiling().map_or_else(|error| error, attach)
}

fn profiling() -> Result<Object, HResult> {
    // SAFETY: the names end with a zero, and the places and types are those of the header.
    unsafe {
        let shim = LoadLibraryExW(w!("mscoree.dll"), null_mut(), LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
        let create = GetProcAddress(shim, s!("CLRCreateInstance")).ok_or(NO_FRAMEWORK)?;
        let create = transmute::<unsafe extern "system" fn() -> isize, Create>(create);
        let host = Object::made_by(|out| create(&META_HOST, &I_META_HOST, out))?;
        let version = wide(format!("v{VERSION}"));
        let runtime = Object::made_by(|out| {
            host.method::<GetRuntime>(3)(host.0, version.as_ptr(), &I_RUNTIME_INFO, out)
        })?;
        Object::made_by(|out| {
            runtime.method::<GetInterface>(9)(runtime.0, &PROFILING, &I_PROFILING, out)
        })
    }
}
