//! The bounds of the calling thread's stack.

use flarewalk_ring::os::current_thread;
use std::ops::Range;
use windows_sys::Win32::System::Threading::GetCurrentThreadStackLimits;

/// The thread's id, and the addresses of its stack, which change when it switches fibers.
pub fn own_stack() -> (u32, Range<u64>) {
    let (mut low, mut high) = (0, 0);
    // SAFETY: both pointers are valid for writes.
    unsafe { GetCurrentThreadStackLimits(&mut low, &mut high) };
    (current_thread(), low as u64..high as u64)
}
