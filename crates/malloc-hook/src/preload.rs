//! The start in a native program, which has no agent. All its processes write into one ring.

use flarewalk_protocol::{BLOCKS_VARIABLE, RING_NAME};
use flarewalk_ring::Ring;
use flarewalk_ring::linux::{self, Route};
use std::ffi::{CStr, c_char, c_int};
use std::ptr::NonNull;

unsafe extern "C" {
    static environ: *const *const c_char;
}

pub type Constructor = unsafe extern "C" fn(c_int, usize, *const *const c_char);

/// That of the preloaded library. Under glibc it runs before every other, even the C library's.
///
/// # Safety
/// Only for the dynamic linker to call.
pub unsafe extern "C" fn at_load(_: c_int, _: usize, variables: *const *const c_char) {
    // SAFETY: the linker passes the environment, which is C strings up to a null. `errno` is this thread's.
    unsafe {
        let errno = *libc::__errno_location();
        // musl passes no arguments, and glibc may not have set `environ` yet.
        let variables = if environ.is_null() { variables } else { environ };
        let variables = (0..).map(|at| *variables.add(at)).take_while(|text| !text.is_null());
        let path =
            variables.map(|text| CStr::from_ptr(text).to_bytes_with_nul()).find_map(|text| {
                CStr::from_bytes_with_nul(
                    text.strip_prefix(BLOCKS_VARIABLE.as_bytes())?.strip_prefix(b"=")?,
                )
                .ok()
            });
        if path.and_then(map_ring).is_some() {
            // It takes no system call that a seccomp filter is likely to forbid.
            linux::set_route(Route::Pipe);
            _ = crate::install();
        }
        *libc::__errno_location() = errno;
    }
}

#[unsafe(no_mangle)]
extern "C" fn flarewalk_malloc_hook_leave() {
    crate::stop();
}

/// Has the preloaded library take its hooks out, if there is one.
pub fn dismiss() {
    // SAFETY: the symbol is the function above, in that library or in this one.
    unsafe {
        let leave = libc::dlsym(libc::RTLD_DEFAULT, c"flarewalk_malloc_hook_leave".as_ptr());
        std::mem::transmute::<*mut _, Option<extern "C" fn()>>(leave).inspect(|leave| leave());
    }
}

/// The path is that of a descriptor of the collector's, whose id another process may have by now.
fn map_ring(path: &CStr) -> Option<()> {
    let mut target = [0u8; 64];
    // SAFETY: the calls write only to the local, and map fresh memory, which is never unmapped.
    unsafe {
        libc::readlink(path.as_ptr(), target.as_mut_ptr().cast(), target.len());
        target.strip_prefix(b"/memfd:")?.starts_with(RING_NAME.as_bytes()).then_some(())?;
        let file = libc::open(path.as_ptr(), libc::O_RDWR | libc::O_CLOEXEC);
        let len = libc::lseek(file, 0, libc::SEEK_END);
        let mapped = Ring::capacity_of(len as u64).map(|capacity| {
            let (rights, place) = (libc::PROT_READ | libc::PROT_WRITE, std::ptr::null_mut());
            (libc::mmap(place, len as usize, rights, libc::MAP_SHARED, file, 0), capacity)
        });
        libc::close(file);
        let (memory, capacity) = mapped.filter(|(memory, _)| *memory != libc::MAP_FAILED)?;
        libc::madvise(memory, len as usize, libc::MADV_DONTDUMP);
        linux::set_ring(Some((NonNull::new(memory.cast())?, capacity)));
    }
    Some(())
}
