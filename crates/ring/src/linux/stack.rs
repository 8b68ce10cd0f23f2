//! Where a thread's stack lies, found without a system call of its own.
//!
//! glibc puts a thread's descriptor at the top of its stack. It starts with the ABI's pointer to
//! itself, and further on holds the start and the size of the stack.

use super::{current_process, read_own_memory};
use crate::Capture;
use core::ffi::c_void;
use core::ops::Range;

/// The most of one stack that is copied: the default size of a whole stack.
const MAX_STACK_BYTES: u64 = 8 << 20;
/// How much is copied of a stack whose end is unknown, such as a signal stack or a coroutine's.
const FOREIGN_STACK_BYTES: u64 = 64 << 10;
/// The kernel maps nothing this close below the top of the main thread's stack.
const MAIN_STACK_BYTES: u64 = 128 << 20;

/// Every version's descriptor is longer, and has the stack's bounds within this many words.
pub const DESCRIPTOR_WORDS: usize = 256;
const DESCRIPTOR_ALIGNMENT: usize = 64;
/// The word whose lower half is the thread's id.
const ID_WORD: u64 = 0x2D0 / 8;

unsafe extern "C" {
    /// glibc's note of where the main thread's stack began.
    static __libc_stack_end: *const c_void;
}

fn main_stack() -> Range<u64> {
    // SAFETY: glibc sets it before `main` and never again.
    let top = unsafe { __libc_stack_end } as u64 + 64;
    top.saturating_sub(MAIN_STACK_BYTES)..top
}

/// The stack of the thread whose descriptor starts with these words. Empty if they do not tell.
pub fn stack_below(descriptor: u64, words: &[u64]) -> Range<u64> {
    let ends_above = |pair: &&[u64]| {
        let above = pair[0].wrapping_add(pair[1]).wrapping_sub(descriptor);
        pair[1] < pair[0] && pair[0] < descriptor && (2048..16384).contains(&above)
    };
    words.windows(2).find(ends_above).map_or(0..0, |pair| pair[0]..descriptor)
}

/// The stack that the calling thread, whose id is `thread`, was started with.
pub fn own_stack(thread: u32) -> Range<u64> {
    if thread == current_process() as u32 {
        return main_stack();
    }
    // SAFETY: the descriptor is this thread's own, and longer than what is read.
    unsafe {
        let descriptor = libc::pthread_self() as *const [u64; DESCRIPTOR_WORDS];
        stack_below(descriptor as u64, &descriptor.read_volatile())
    }
}

/// The stack of any thread of this process, if `sp` is on it.
pub fn find_stack(thread: u32, sp: u64) -> Option<Range<u64>> {
    if thread == current_process() as u32 {
        return Some(main_stack());
    }
    let word = |bytes: &[u8]| bytes.first_chunk().map(|word| u64::from_ne_bytes(*word));
    let mut piece = [0; 16 << 10];
    let from = sp.next_multiple_of(DESCRIPTOR_ALIGNMENT as u64);
    for start in (from..from.checked_add(MAX_STACK_BYTES)?).step_by(piece.len()) {
        let len = read_own_memory(start, &mut piece);
        let places =
            (start..).step_by(DESCRIPTOR_ALIGNMENT).zip(piece[..len].chunks(DESCRIPTOR_ALIGNMENT));
        for (place, _) in places.filter(|&(place, bytes)| word(bytes) == Some(place)) {
            let mut bytes = [[0; 8]; DESCRIPTOR_WORDS];
            read_own_memory(place, bytes.as_flattened_mut());
            let words = bytes.map(u64::from_ne_bytes);
            if words[ID_WORD as usize] as u32 == thread {
                return Some(stack_below(place, &words));
            }
        }
        if len < piece.len() {
            break;
        }
    }
    None
}

/// How many bytes to copy for a capture, given the thread's own stack.
pub fn stack_bytes(capture: &Capture, stack: &Range<u64>) -> usize {
    if stack.contains(&capture.sp()) {
        (stack.end - capture.stack_start()).min(MAX_STACK_BYTES) as usize
    } else {
        FOREIGN_STACK_BYTES as usize
    }
}
