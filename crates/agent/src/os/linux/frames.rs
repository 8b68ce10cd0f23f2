//! The bounds of the calling thread's stack, and the return addresses in it.

use crate::os::capture_here;
use flarewalk_ring::{Capture, linux};
use std::cell::OnceCell;
use std::ops::Range;

thread_local! {
    static BOUNDS: OnceCell<(u32, Range<u64>)> = const { OnceCell::new() };
}

/// The thread's id, and the addresses of its stack.
pub fn own_stack() -> (u32, Range<u64>) {
    let find = || {
        let thread = linux::current_thread();
        (thread, linux::own_stack(thread))
    };
    BOUNDS.with(|cell| cell.get_or_init(find).clone())
}

/// Visits the place and the value of each return address along the chain of frame pointers.
///
/// # Safety
/// `live` is in the used part of the calling thread's stack, and two words short of its end.
#[inline(always)]
pub unsafe fn glance_at_frames(mut live: Range<u64>, mut visit: impl FnMut(u64, u64)) {
    let mut frame = capture_here().registers[Capture::FRAME_POINTER];
    while live.contains(&frame) {
        // SAFETY: both words are within the live stack.
        let [next, address] = unsafe { (frame as *const [u64; 2]).read_unaligned() };
        visit(frame + 8, address);
        (live.start, frame) = (frame + 16, next);
    }
}

pub use glance_at_frames as walk_frames;
