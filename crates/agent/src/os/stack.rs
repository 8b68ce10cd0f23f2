//! The registers and the stack of the calling thread.

use super::system;
use crate::arch::{self, capture_here};
use flarewalk_clr::profiling::Info;
use flarewalk_ring::{Capture, os};
use std::marker::PhantomData;
use std::ops::Range;

/// Must stay on the thread that made it.
pub struct OwnStack {
    pub thread: u32,
    bounds: Range<u64>,
    len: usize,
}

impl OwnStack {
    pub fn above(capture: &Capture) -> Self {
        let (thread, bounds) = system::own_stack();
        Self { thread, len: os::stack_bytes(capture, &bounds), bounds }
    }

    pub fn within(self, limit: usize) -> Self {
        Self { len: self.len.min(limit), ..self }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Writes the capture and its stack into `out`, which has room for both, and returns the length.
    pub fn write(&self, capture: &Capture, out: &mut [u8]) -> usize {
        // SAFETY: this has stayed on the thread whose bounds it holds.
        unsafe { capture.write_with_own_stack(&self.bounds, out) }
    }

    /// The part of the stack that is in use, less its last two words. It is empty on a foreign stack.
    #[inline(always)]
    fn live(&self) -> Range<u64> {
        let sp = capture_here().sp();
        if self.bounds.contains(&sp) { sp..self.bounds.end - 16 } else { 0..0 }
    }

    /// Visits places and values that are quick to find, and that mostly tell one stack from another.
    #[inline(always)]
    pub fn glance(&self, visit: impl FnMut(u64, u64)) {
        // SAFETY: the range is the one that it asks for.
        unsafe { arch::glance_at_frames(self.live(), visit) }
    }

    /// The return addresses from `sp` up, by two real walks. The runtime's finds every managed method
    /// but dynamic ones. The system's adds those, and the runtime's own frames.
    #[cold]
    pub fn returns(&self, info: Info, sp: u64) -> Returns {
        let frames = info.snapshot(None).unwrap_or_default();
        let mut places: Vec<_> =
            frames.iter().map(|frame| (frame.sp.wrapping_sub(8), frame.pc)).collect();
        // SAFETY: the range is the one that it asks for.
        unsafe { arch::walk_frames(self.live(), |place, address| places.push((place, address))) };
        let live = self.live();
        let holds = |&(place, value): &(u64, u64)| {
            // SAFETY: the word is within the live stack.
            live.contains(&place) && place >= sp && unsafe { word(place) } == value
        };
        places.retain(holds);
        places.sort_unstable();
        places.dedup();
        Returns { sp, places: places.into(), _same_thread: PhantomData }
    }
}

/// # Safety
/// The word is in the live part of the calling thread's stack.
#[inline(always)]
unsafe fn word(place: u64) -> u64 {
    // SAFETY: as the caller promises.
    unsafe { (place as *const u64).read_unaligned() }
}

/// The return addresses of one stack, each after the address of its place.
pub struct Returns {
    sp: u64,
    places: Box<[(u64, u64)]>,
    _same_thread: PhantomData<*const ()>,
}

impl Returns {
    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// Whether the stack, whose pointer is `sp`, is this one again.
    #[inline(always)]
    pub fn hold(&self, sp: u64) -> bool {
        // SAFETY: each place lies between this same pointer and the top of this thread's stack.
        self.sp == sp
            && self
                .places
                .iter()
                .fold(0, |differs, &(place, value)| differs | unsafe { word(place) } ^ value)
                == 0
    }
}
