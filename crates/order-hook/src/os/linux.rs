//! The entry points, thread-local storage and system calls of Linux.
//!
//! System calls are made directly: the C library's wrappers set `errno`, are cancellation points,
//! and may be replaced by instrumented ones.

#[cfg_attr(target_arch = "aarch64", path = "../arch/aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "../arch/x86_64.rs")]
mod arch;

use crate::layout::{LONGEST_PATH, Log, VARIABLE};
use crate::modules::Mapping;
use arch::{enter, system_call};
use core::arch::global_asm;
use core::cell::Cell;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::MaybeUninit;
use core::num::NonZeroUsize;
use core::sync::atomic::AtomicU64;

/// How many calls a thread counts by itself before it adds them to the shared count.
pub const BATCH: u32 = 64;

/// Called by code built with `-finstrument-functions`.
#[unsafe(naked)]
#[unsafe(no_mangle)]
pub extern "C" fn __cyg_profile_func_enter(_function: *const c_void, _caller: *const c_void) {
    enter!()
}

/// Called by code built with `-finstrument-function-entry-bare`. It passes no function, but the
/// return address is inside one.
#[unsafe(naked)]
#[unsafe(no_mangle)]
pub extern "C" fn __cyg_profile_func_enter_bare() {
    enter!(return_address)
}

/// # Safety
/// As for the C library's `dlclose`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    type Dlclose = unsafe extern "C" fn(*mut c_void) -> c_int;
    // SAFETY: the next `dlclose` is the C library's, which has this type; null becomes `None`.
    let next: Option<Dlclose> =
        unsafe { core::mem::transmute(libc::dlsym(libc::RTLD_NEXT, c"dlclose".as_ptr())) };
    // SAFETY: the caller vouches for the handle.
    let result = next.map_or(-1, |next| unsafe { next(handle) });
    crate::forget();
    result
}

/// Opens the log before the program can clear its environment or give up its rights.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn at_load() {
        crate::log::open_for_good();
    }
    at_load
};

/// Gives `work` the thread's calls that are not yet in the shared count.
#[inline]
pub fn unnoticed(work: impl FnOnce(&Cell<u32>)) {
    let thread = ThreadState::current();
    // A signal handler may enter once more. Beyond that, the program's own `memcpy` is looping.
    let depth = thread.depth.get();
    if depth < 2 {
        thread.depth.set(depth + 1);
        work(&thread.calls);
        thread.depth.set(depth);
    }
}

/// The memory has the size of a [`Log`].
pub fn map_log() -> Option<*const c_void> {
    let path = variable(VARIABLE)?;
    let [_, _, size, ..] = stamp(path)?;
    (size == size_of::<Log>() as u64).then_some(())?;
    File::open(path, libc::O_RDWR)?.map_shared(size_of::<Log>())
}

/// This reads `/proc`, because asking the loader takes its lock.
pub fn mapping_at<T>(address: u64, take: impl FnOnce(Mapping) -> Option<T>) -> Option<T> {
    // Unlike `self`, this still lists the mappings after the main thread has exited.
    let maps = File::open(c"/proc/thread-self/maps", libc::O_RDONLY)?;
    let mut buffer = [0; LONGEST_PATH + 128];
    let mut filled = 0;
    loop {
        let Some(length) = buffer[..filled].iter().position(|&byte| byte == b'\n') else {
            filled += maps.read(&mut buffer[filled..])?.get();
            continue;
        };
        buffer[length] = 0;
        let mut fields = buffer[..=length].split(|&byte| byte == b' ' || byte == b'-');
        let addresses = hex(fields.next()?)?..hex(fields.next()?)?;
        if addresses.contains(&address) {
            let line = &buffer[..=length];
            let offset = hex(line.split(|&byte| byte == b' ').nth(2)?)?;
            let path = &line[line.iter().position(|&byte| byte == b'/')?..];
            let path = CStr::from_bytes_until_nul(path).ok()?;
            return take(Mapping { addresses, offset, path: path.to_bytes(), stamp: stamp(path)? });
        }
        buffer.copy_within(length + 1..filled, 0);
        filled -= length + 1;
    }
}

fn hex(digits: &[u8]) -> Option<u64> {
    u64::from_str_radix(core::str::from_utf8(digits).ok()?, 16).ok()
}

#[repr(C)]
struct ThreadState {
    /// Calls not yet added to the shared count.
    calls: Cell<u32>,
    /// How many times this thread is inside the hook.
    depth: Cell<u32>,
}

// Rust's own thread-locals go through `__tls_get_addr` in a library, and that can call `malloc`.
global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".p2align 3",
    ".globl flarewalk_order_thread",
    ".hidden flarewalk_order_thread",
    "flarewalk_order_thread: .zero {size}",
    ".popsection",
    size = const size_of::<ThreadState>(),
);

impl ThreadState {
    fn current<'thread>() -> &'thread Self {
        // SAFETY: this is the zeroed storage above, which lives as long as the thread. `Cell` keeps
        // the reference from reaching another thread.
        unsafe { &*arch::thread_storage().cast() }
    }
}

const WORKING_FOLDER: usize = libc::AT_FDCWD as usize;

struct File(usize);

impl File {
    fn open(path: &CStr, access: c_int) -> Option<Self> {
        let flags = (access | libc::O_CLOEXEC) as usize;
        // SAFETY: the path ends in a zero.
        unsafe {
            system_call(libc::SYS_openat, [WORKING_FOLDER, path.as_ptr() as usize, flags, 0, 0])
        }
        .map(Self)
    }

    fn read(&self, buffer: &mut [u8]) -> Option<NonZeroUsize> {
        let arguments = [self.0, buffer.as_mut_ptr() as usize, buffer.len(), 0, 0];
        // SAFETY: the kernel writes within the buffer.
        NonZeroUsize::new(unsafe { system_call(libc::SYS_read, arguments) }?)
    }

    /// The mapping stays out of core dumps, where its holes would be written in full.
    fn map_shared(&self, size: usize) -> Option<*const c_void> {
        let access = (libc::PROT_READ | libc::PROT_WRITE) as usize;
        // SAFETY: the kernel picks a free address, and the advice changes no content.
        unsafe {
            let at =
                system_call(libc::SYS_mmap, [0, size, access, libc::MAP_SHARED as usize, self.0])?;
            system_call(libc::SYS_madvise, [at, size, libc::MADV_DONTDUMP as usize, 0, 0]);
            Some(at as *const c_void)
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        unsafe { system_call(libc::SYS_close, [self.0, 0, 0, 0, 0]) };
    }
}

/// What tells one build of a file from another; see [`crate::layout::Module::stamp`].
fn stamp(path: &CStr) -> Option<[u64; 5]> {
    let mut found = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: the path ends in a zero, and a call that succeeds fills the structure.
    let found = unsafe {
        system_call(
            libc::SYS_newfstatat,
            [WORKING_FOLDER, path.as_ptr() as usize, found.as_mut_ptr() as usize, 0, 0],
        )?;
        found.assume_init_ref()
    };
    let (seconds, nanoseconds) = (found.st_mtime as u64, found.st_mtime_nsec as u64);
    Some([found.st_dev, found.st_ino, found.st_size as u64, seconds, nanoseconds])
}

/// Gives whole pages of zero-initialized memory back. This fails if they are locked.
pub fn zero_pages(words: &[AtomicU64]) -> bool {
    let arguments =
        [words.as_ptr() as usize, size_of_val(words), libc::MADV_DONTNEED as usize, 0, 0];
    // SAFETY: to other threads this is a store of zero to each atomic.
    unsafe { system_call(libc::SYS_madvise, arguments) }.is_some()
}

/// Not `getenv`, which shells replace with their own.
fn variable(name: &str) -> Option<&'static CStr> {
    unsafe extern "C" {
        static environ: *const *const c_char;
    }
    // SAFETY: `environ` is null before the C library starts, and then a null-ended list of
    // strings. This runs while libraries load, before the program can change it.
    unsafe {
        let mut entry = environ;
        while !entry.is_null() && !(*entry).is_null() {
            let text = CStr::from_ptr(*entry).to_bytes_with_nul();
            if let Some([b'=', value @ ..]) = text.strip_prefix(name.as_bytes()) {
                return CStr::from_bytes_with_nul(value).ok();
            }
            entry = entry.add(1);
        }
    }
    None
}
