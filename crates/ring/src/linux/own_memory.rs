//! Reads this process's memory through the kernel, so that a bad address cannot fault.

use super::current_process;
use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicI32, Ordering};

/// The way through the kernel, the cheapest first. The later ones use only system calls that every
/// runtime makes itself.
#[derive(Clone, Copy)]
pub enum Route {
    ProcessVmReadv,
    /// A descriptor of this process's `mem` in `/proc`, which stays open.
    File(c_int),
    Pipe,
}

const PROCESS_VM_READV: c_int = -1;
const PIPE: c_int = -2;
static ROUTE: AtomicI32 = AtomicI32::new(PROCESS_VM_READV);

pub fn set_route(route: Route) {
    let code = match route {
        Route::ProcessVmReadv => PROCESS_VM_READV,
        Route::File(descriptor) => descriptor,
        Route::Pipe => PIPE,
    };
    ROUTE.store(code, Ordering::Relaxed);
}

/// Copies this process's memory up to the first page that cannot be read, and returns the length.
pub fn read_own_memory(address: u64, out: &mut [u8]) -> usize {
    let local = libc::iovec { iov_base: out.as_mut_ptr().cast(), iov_len: out.len() };
    let remote = libc::iovec { iov_base: address as *mut c_void, iov_len: out.len() };
    // SAFETY: the kernel writes only to `out`, and checks the address that it reads.
    let len = unsafe {
        match ROUTE.load(Ordering::Relaxed) {
            PROCESS_VM_READV => libc::process_vm_readv(current_process(), &local, 1, &remote, 1, 0),
            PIPE => return read_through_pipe(address as usize, out),
            file => libc::pread(file, local.iov_base, local.iov_len, address as i64),
        }
    };
    len.max(0) as usize
}

/// Each call has a pipe of its own, as a signal handler can wait for no lock.
fn read_through_pipe(address: usize, out: &mut [u8]) -> usize {
    let (mut ends, mut done, page) = ([0; 2], 0, crate::arch::page_bytes() as usize);
    // SAFETY: the kernel checks the address that it reads, and writes only to `ends` and `out`.
    unsafe {
        if libc::pipe2(ends.as_mut_ptr(), libc::O_CLOEXEC | libc::O_NONBLOCK) != 0 {
            return 0;
        }
        while done < out.len() {
            let (from, rest) = (address.wrapping_add(done), &mut out[done..]);
            // A pipe takes a page's worth whole or not at all, so the pieces follow the pages.
            let len =
                if from % page == 0 { rest.len() } else { rest.len().min(page - from % page) };
            let written = libc::write(ends[1], from as *const c_void, len);
            if written <= 0 || libc::read(ends[0], rest.as_mut_ptr().cast(), len) != written {
                break;
            }
            done += written as usize;
        }
        libc::close(ends[0]);
        libc::close(ends[1]);
    }
    done
}
