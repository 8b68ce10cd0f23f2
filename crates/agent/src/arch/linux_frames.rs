//! The return addresses in the calling thread's stack.

use super::capture_here;
use std::ops::Range;

/// Visits the place and the value of each return address along the chain of frame pointers.
///
/// # Safety
/// `live` is in the used part of the calling thread's stack, and two words short of its end.
#[inline(always)]
pub unsafe fn glance_at_frames(mut live: Range<u64>, mut visit: impl FnMut(u64, u64)) {
    let mut frame = capture_here().registers[flarewalk_ring::arch::FRAME_POINTER];
    while live.contains(&frame) {
        // SAFETY: both words are within the live stack.
        let [next, address] = unsafe { (frame as *const [u64; 2]).read_unaligned() };
        visit(frame + 8, address);
        (live.start, frame) = (frame + 16, next);
    }
}

pub use glance_at_frames as walk_frames;
