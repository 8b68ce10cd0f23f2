//! The registers and the stack of the calling thread.

use flarewalk_ring::{Capture, linux};
use std::arch::asm;
use std::cell::OnceCell;
use std::marker::PhantomData;
use std::ops::Range;

thread_local! {
    /// The thread's id, and the addresses of its stack.
    static BOUNDS: OnceCell<(u32, Range<u64>)> = const { OnceCell::new() };
}

/// Good only while the function that it is inlined into has not returned.
#[inline(always)]
pub fn capture_here() -> Capture {
    let (pc, sp, frame_pointer): (u64, u64, u64);
    // SAFETY: this only reads registers.
    unsafe {
        asm!("lea {}, [rip]", "mov {}, rsp", "mov {}, rbp", out(reg) pc, out(reg) sp, out(reg) frame_pointer, options(nomem, preserves_flags))
    };
    let mut capture = Capture::at(pc, sp);
    capture.set(Capture::FRAME_POINTER, frame_pointer);
    capture
}

fn bounds() -> Range<u64> {
    let (mut start, mut len) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read only after they were filled, and are then destroyed.
    unsafe {
        let mut attributes = std::mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut len);
            libc::pthread_attr_destroy(&mut attributes);
        }
    }
    start as u64..start as u64 + len as u64
}

/// Must stay on the thread that made it.
pub struct OwnStack {
    pub thread: u32,
    bounds: Range<u64>,
    len: usize,
}

impl OwnStack {
    pub fn above(capture: &Capture) -> Self {
        let (thread, bounds) = BOUNDS.with(|cell| {
            let find = || {
                let (thread, bounds) = (linux::current_thread(), bounds());
                (thread, bounds.start..bounds.end.min(linux::stack_top(thread)))
            };
            cell.get_or_init(find).clone()
        });
        Self { thread, len: linux::stack_bytes(capture, bounds.end), bounds }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Writes the capture and its stack into `out`, which has room for both, and returns the length.
    pub fn write(&self, capture: &Capture, out: &mut [u8]) -> usize {
        let start = capture.stack_start();
        match out.split_first_chunk_mut() {
            Some((head, stack))
                if self.bounds.contains(&start)
                    && start + stack.len() as u64 <= self.bounds.end =>
            {
                capture.encode(head);
                // SAFETY: this is the live part of the calling thread's stack. libc does the copy,
                // because much of it is uninitialized as far as Rust knows.
                unsafe { libc::memmove(stack.as_mut_ptr().cast(), start as *const _, stack.len()) };
                out.len()
            }
            _ => linux::write_capture(capture, out),
        }
    }

    /// The part of the stack that is in use, less its last two words. It is empty on a foreign stack.
    #[inline(always)]
    fn live(&self) -> Range<u64> {
        let sp = capture_here().sp();
        if self.bounds.contains(&sp) { sp..self.bounds.end - 16 } else { 0..0 }
    }

    /// Visits the place and the value of each return address along the chain of frame pointers.
    #[inline(always)]
    pub fn follow_frame_pointers(&self, mut visit: impl FnMut(u64, u64)) {
        let mut live = self.live();
        let mut frame = capture_here().registers[Capture::FRAME_POINTER];
        while live.contains(&frame) {
            // SAFETY: both words are within the live stack.
            let [next, address] = unsafe { (frame as *const [u64; 2]).read_unaligned() };
            visit(frame + 8, address);
            (live.start, frame) = (frame + 16, next);
        }
    }

    /// Those of `places` that are in the live stack from `sp` up, and hold their value.
    pub fn returns(&self, sp: u64, places: impl IntoIterator<Item = (u64, u64)>) -> Returns {
        let live = self.live();
        let holds = |&(place, value): &(u64, u64)| {
            // SAFETY: the word is within the live stack.
            live.contains(&place) && place >= sp && unsafe { word(place) } == value
        };
        let mut places: Vec<_> = places.into_iter().filter(holds).collect();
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
