//! Every route to a process's own memory gives the same bytes, and stops at a page that is gone.

#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

use flarewalk_ring::linux::{Route, read_own_memory, set_route};
use std::os::fd::AsRawFd;

#[test]
fn each_route_reads_up_to_the_first_missing_page() {
    const LEN: usize = 40 * 4096;
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    let file = std::fs::File::open("/proc/self/mem").unwrap();
    let mut out = vec![0; 2 * LEN];
    // SAFETY: the mapping is fresh, and only its last page is given back.
    let memory = unsafe {
        let start = libc::mmap(std::ptr::null_mut(), LEN + 4096, access, flags, -1, 0);
        libc::munmap(start.byte_add(LEN), 4096);
        std::slice::from_raw_parts_mut(start.cast::<u8>(), LEN)
    };
    memory.iter_mut().enumerate().for_each(|(index, byte)| *byte = (index % 251) as u8);
    for route in [Route::ProcessVmReadv, Route::File(file.as_raw_fd()), Route::Pipe] {
        set_route(route);
        for skipped in [0, 1, 4095, 5000, LEN - 1, LEN] {
            let len = read_own_memory(memory.as_ptr() as u64 + skipped as u64, &mut out);
            assert!(out[..len] == memory[skipped..], "{len} bytes from {skipped}");
        }
    }
}
