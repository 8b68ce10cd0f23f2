//! The clock and the reads of memory on Windows x64.

use crate::Capture;
use core::ptr::null_mut;
use windows_sys::Win32::System::Diagnostics::Debug::ReadProcessMemory;
use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, GetCurrentThreadId};

/// The most of one stack that is copied.
pub const MAX_STACK_BYTES: usize = 8 << 20;

/// The time that entries carry.
pub fn now_ns() -> u64 {
    let (mut ticks, mut per_second) = (0, 1);
    // SAFETY: both pointers are valid for writes.
    unsafe {
        QueryPerformanceCounter(&mut ticks);
        QueryPerformanceFrequency(&mut per_second);
    }
    (ticks as u128 * 1_000_000_000 / per_second as u128) as u64
}

pub fn current_thread() -> u32 {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { GetCurrentThreadId() }
}

/// Copies this process's memory, all of it or none, and returns the length.
///
/// It must not be aimed below the used part of a stack: a read disarms the guard page there.
pub fn read_own_memory(address: u64, out: &mut [u8]) -> usize {
    let (from, to) = (address as *const _, out.as_mut_ptr().cast());
    // SAFETY: the kernel writes only to `out`, and checks the address that it reads.
    let read = unsafe { ReadProcessMemory(GetCurrentProcess(), from, to, out.len(), null_mut()) };
    if read != 0 { out.len() } else { 0 }
}

/// How many bytes to copy for a capture, given the top of the thread's stack.
pub fn stack_bytes(capture: &Capture, stack: &core::ops::Range<u64>) -> usize {
    let top = stack.end;
    let len = top.checked_sub(capture.stack_start()).filter(|&len| len < 1 << 30);
    (len.unwrap_or(0) as usize).min(MAX_STACK_BYTES)
}

/// Writes a capture that is not on its thread's stack, and so has nothing that is safe to copy.
pub fn write_capture(capture: &Capture, out: &mut [u8]) -> usize {
    out.first_chunk_mut().map_or(0, |head| {
        capture.encode(head);
        Capture::BYTES
    })
}
