//! Where a thread's stack lies.
//!
//! glibc and musl both keep a thread's descriptor in the block that holds its stack, above the stack.
//! No layout is assumed, only that the descriptor has the start and the size of that block, side by side.

use super::{current_process, read_own_memory};
use crate::Capture;
use crate::arch::SMALLEST_PAGE;
use core::ops::Range;

/// The most of one stack that is copied: the default size of a whole stack.
const MAX_STACK_BYTES: u64 = 8 << 20;
/// How much is copied of a stack whose end is unknown, such as a signal stack or a coroutine's.
const FOREIGN_STACK_BYTES: u64 = 64 << 10;
/// The kernel maps nothing this close below the top of the main thread's stack.
const MAIN_STACK_BYTES: u64 = 128 << 20;

/// Every descriptor has the two within so many bytes.
const DESCRIPTOR_BYTES: u64 = 2048;
/// On ARM64 the thread-local variables lie between a descriptor and the end of its block.
const MOST_ABOVE_DESCRIPTOR: u64 = 256 << 10;

pub fn main_stack_below(top: u64) -> Range<u64> {
    top.saturating_sub(MAIN_STACK_BYTES)..top
}

/// That of this process. The kernel's random bytes lie just above it.
pub fn main_stack() -> Range<u64> {
    // SAFETY: the call only reads a table that never changes.
    main_stack_below(unsafe { libc::getauxval(libc::AT_RANDOM) } & !15)
}

/// The block that holds both `sp` and the two words that tell of it. `words` are those at `address`.
fn block_among(words: &[[u8; 8]], address: u64, sp: u64) -> Option<Range<u64>> {
    words.windows(2).zip((address..).step_by(8)).find_map(|(pair, place)| {
        let (start, size) = (u64::from_ne_bytes(pair[0]), u64::from_ne_bytes(pair[1]));
        let end = start.wrapping_add(size);
        let is_block = (size < start && start < sp && size.is_multiple_of(256))
            && (16..MOST_ABOVE_DESCRIPTOR).contains(&end.wrapping_sub(place));
        is_block.then_some(start..end)
    })
}

/// The stack that the calling thread, whose id is `thread`, was started with. Empty if nothing tells.
pub fn own_stack(thread: u32) -> Range<u64> {
    if thread == current_process() as u32 {
        return main_stack();
    }
    // SAFETY: the call cannot fail.
    let descriptor = unsafe { libc::pthread_self() };
    let page_end = (descriptor + 1).next_multiple_of(SMALLEST_PAGE);
    // A few at a time, since a caller of `malloc` may have little stack left.
    let mut words = [[0; 8]; 33];
    let bytes = size_of_val(&words) as u64;
    let mut starts = (descriptor..descriptor + DESCRIPTOR_BYTES).step_by(bytes as usize - 8);
    let block = starts.find_map(|start| {
        if start + bytes <= page_end {
            // SAFETY: these words are in the page in which the descriptor starts.
            words = unsafe { (start as *const [u64; 33]).read_volatile() }.map(u64::to_ne_bytes);
        } else {
            let len = read_own_memory(start, words.as_flattened_mut());
            words[len / 8..].fill([0; 8]);
        }
        block_among(&words, start, descriptor)
    });
    block.map_or(0..0, |block| block.start..descriptor)
}

/// Finds the stack of another thread, of this process or not, and remembers it.
#[derive(Default)]
pub struct StackFinder {
    known: Range<u64>,
    misses: u32,
}

impl StackFinder {
    /// The stack that `sp` is on, or else any other range. `read` copies up to the first missing page.
    pub fn around(
        &mut self,
        sp: u64,
        main: Range<u64>,
        read: impl Fn(u64, &mut [u8]) -> usize,
    ) -> Range<u64> {
        if main.contains(&sp) {
            return main;
        }
        if !self.known.contains(&sp) {
            self.misses = self.misses.wrapping_add(1);
            // A search from a coroutine's stack is long and finds nothing, so it is repeated ever less often.
            let is_due = self.misses.is_power_of_two() || self.misses.is_multiple_of(1024);
            if let Some(known) = is_due.then(|| search(sp, read)).flatten() {
                *self = Self { known, misses: 0 };
            }
        }
        self.known.clone()
    }
}

fn search(sp: u64, read: impl Fn(u64, &mut [u8]) -> usize) -> Option<Range<u64>> {
    let mut words = [[0; 8]; 2048];
    let bytes = size_of_val(&words);
    for start in (sp & !7..sp.checked_add(MAX_STACK_BYTES)?).step_by(bytes - 8) {
        let len = read(start, words.as_flattened_mut());
        let found = block_among(&words[..len / 8], start, sp);
        if found.is_some() || len < bytes {
            return found;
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
