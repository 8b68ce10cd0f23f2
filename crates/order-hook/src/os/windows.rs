//! The entry points and system calls of Windows on x86-64.

use crate::layout::{LONGEST_PATH, Log, VARIABLE};
use crate::modules::{self, Mapping};
use crate::set::Seen;
use core::arch::naked_asm;
use core::cell::Cell;
use core::ffi::c_void;
use core::ptr::null_mut;
use core::sync::atomic::AtomicU64;
use windows_sys::Win32::Foundation::{CloseHandle, GetLastError, SetLastError};
use windows_sys::Win32::System::Diagnostics::Debug::RtlPcToFileHeader;
use windows_sys::Win32::System::Environment::GetEnvironmentVariableA;
use windows_sys::Win32::System::LibraryLoader::*;
use windows_sys::Win32::System::Memory::{FILE_MAP_WRITE, MapViewOfFile, OpenFileMappingA};

/// A thread keeps no count of its own here, since a thread-local would allocate.
pub const BATCH: u32 = 1;

/// Sets the zero flag if the function in rcx is in its home slot of [`crate::SEEN`]. It uses rax and rdx.
macro_rules! entry {
    ([$($before:literal),*], [$($after:literal),*]) => {
        naked_asm!(
            $($before,)*
            "mov eax, ecx",
            "shr eax, {shift}",
            "and eax, {mask}",
            "lea rdx, [rip + {seen}]",
            "cmp rcx, [rdx + rax * 8]",
            $($after,)*
            // Raises the alignment of this function's section, so the usual path is one fetch.
            ".p2align 6",
            shift = const Seen::SHIFT,
            mask = const Seen::SLOTS - 1,
            seen = sym crate::SEEN,
            entered = sym crate::entered,
        )
    };
}

/// Called by code built with `-finstrument-functions`.
#[unsafe(naked)]
#[unsafe(no_mangle)]
pub extern "C" fn __cyg_profile_func_enter(_function: *const c_void, _caller: *const c_void) {
    entry!([], ["jne 2f", "ret", "2:", "mov rdx, [rsp]", "jmp {entered}"])
}

/// Called by code built with `-finstrument-function-entry-bare`. It passes no function, but the
/// return address is inside one.
#[unsafe(naked)]
#[unsafe(no_mangle)]
pub extern "C" fn __cyg_profile_func_enter_bare() {
    entry!(["mov rcx, [rsp]"], ["jne 2f", "ret", "2:", "mov rdx, rcx", "jmp {entered}"])
}

/// Called by code built with MSVC's `/Gh`. The function's arguments are still in their registers, so
/// every register but the flags is kept, and the stack may have any alignment.
#[unsafe(naked)]
#[unsafe(no_mangle)]
pub extern "C" fn _penter() {
    entry!(
        ["push rax", "push rcx", "push rdx", "mov rcx, [rsp + 24]"],
        [
            "jne 3f",
            "2:",
            "pop rdx",
            "pop rcx",
            "pop rax",
            "ret",
            "3:",
            "push r8",
            "push r9",
            "push r10",
            "push r11",
            "push rbp",
            "mov rbp, rsp",
            // The callee's 32 bytes, and at 64 the vector registers. Their header, at 512 from there, starts as zeros.
            "sub rsp, 2048",
            "and rsp, -64",
            "xor edx, edx",
            ".irp at, 0, 8, 16, 24, 32, 40, 48, 56",
            "mov [rsp + 576 + \\at], rdx",
            ".endr",
            "mov eax, 0x46",
            "xsave [rsp + 64]",
            "mov rdx, rcx",
            "call {entered}",
            "xor edx, edx",
            "mov eax, 0x46",
            "xrstor [rsp + 64]",
            "mov rsp, rbp",
            "pop rbp",
            "pop r11",
            "pop r10",
            "pop r9",
            "pop r8",
            "jmp 2b"
        ]
    )
}

type Notify = unsafe extern "system" fn(u32, *const [u64; 4], *mut c_void);

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    fn LdrRegisterDllNotification(_: u32, _: Notify, _: *mut c_void, _: *mut *mut c_void) -> i32;
}

/// The loader calls this before any code of a module that links the hook.
#[unsafe(no_mangle)]
extern "system" fn DllMain(module: *mut c_void, reason: u32, _: *mut c_void) -> i32 {
    const PROCESS_ATTACH: u32 = 1;
    if reason == PROCESS_ATTACH {
        crate::log::open_for_good();
        let pin = GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS;
        // SAFETY: the address is in this library, which then outlives the callback's registration.
        unsafe {
            GetModuleHandleExW(pin, module.cast(), &mut null_mut());
            LdrRegisterDllNotification(0, library_changed, null_mut(), &mut null_mut());
        }
    }
    1
}

unsafe extern "system" fn library_changed(reason: u32, notice: *const [u64; 4], _: *mut c_void) {
    const UNLOADED: u32 = 2;
    // SAFETY: the notice is valid during the call, and its fourth word is the library's base.
    if reason == UNLOADED && modules::is_known(unsafe { (*notice)[3] }) {
        crate::forget();
    }
}

/// Leaves the thread's last error as it was.
pub fn unnoticed(work: impl FnOnce(&Cell<u32>)) {
    // SAFETY: this reads a field of the calling thread.
    let error = unsafe { GetLastError() };
    work(&Cell::new(0));
    // SAFETY: this writes that field.
    unsafe { SetLastError(error) };
}

/// The memory has the size of a [`Log`].
pub fn map_log() -> Option<*const c_void> {
    let (mut variable, mut name) = ([0; VARIABLE.len() + 1], [0; 128]);
    variable[..VARIABLE.len()].copy_from_slice(VARIABLE.as_bytes());
    // SAFETY: both names end with a zero. A view fails if the section is smaller, and outlives its handle.
    unsafe {
        GetEnvironmentVariableA(variable.as_ptr(), name.as_mut_ptr(), name.len() as u32 - 1);
        let section = (name[0] != 0).then(|| OpenFileMappingA(FILE_MAP_WRITE, 0, name.as_ptr()))?;
        (!section.is_null()).then_some(())?;
        let view = MapViewOfFile(section, FILE_MAP_WRITE, 0, 0, size_of::<Log>());
        CloseHandle(section);
        Some(view.Value.cast_const()).filter(|memory| !memory.is_null())
    }
}

pub fn mapping_at<T>(address: u64, take: impl FnOnce(Mapping) -> Option<T>) -> Option<T> {
    let (mut base, mut units) = (null_mut(), [0; LONGEST_PATH / 4]);
    // SAFETY: the buffer has the length that is given. The module runs, so its headers are mapped.
    let (len, [time_stamp, size, checksum]) = unsafe {
        (!RtlPcToFileHeader(address as *const _, &mut base).is_null()).then_some(())?;
        let field = |offset: u32| base.byte_add(offset as usize).cast::<u32>().read_unaligned();
        let len = GetModuleFileNameW(base, units.as_mut_ptr(), units.len() as u32) as usize;
        (len, [8, 80, 88].map(|offset| u64::from(field(field(0x3C) + offset))))
    };
    (1..units.len()).contains(&len).then_some(())?;
    let (mut path, mut filled) = ([0; LONGEST_PATH], 0);
    for letter in char::decode_utf16(units[..len].iter().copied()) {
        filled += letter.ok()?.encode_utf8(&mut path[filled..]).len();
    }
    let hash = path[..filled]
        .iter()
        .fold(0u64, |hash, &byte| hash.wrapping_mul(131).wrapping_add(byte.into()));
    let (start, stamp) = (base as u64, [time_stamp, size, checksum, hash, 0]);
    take(Mapping { addresses: start..start + size, offset: 0, path: &path[..filled], stamp })
}

/// An image's pages cannot be given back.
pub fn zero_pages(_: &[AtomicU64]) -> bool {
    false
}
