//! Counts that outlive their writer's crash.
//!
//! A writer reports its tallies now and then, and between reports keeps them here. A tally has one
//! word, so it is never torn. Another may take its place, and then only the reports tell of it.

use core::sync::atomic::{AtomicU64, Ordering};

const ROWS: usize = 128;
const CELLS: usize = 64;
const TOTAL_BITS: u32 = 26;
const SITE_BITS: u32 = 16;
const THREAD_BITS: u32 = 64 - TOTAL_BITS - SITE_BITS;

/// A thread writes in one row, so that it seldom shares a cache line.
#[repr(C, align(128))]
pub struct Board([[AtomicU64; CELLS]; ROWS]);

impl Board {
    #[inline]
    pub fn post(&self, thread: u32, site: u32, total: u64) {
        if thread >> THREAD_BITS == 0 && site >> SITE_BITS == 0 && total >> TOTAL_BITS == 0 {
            let key = u64::from(thread) << SITE_BITS | u64::from(site);
            self.0[thread as usize % ROWS][site as usize % CELLS]
                .store(key << TOTAL_BITS | total, Ordering::Relaxed);
        }
    }

    /// For when a thread is about to use the numbers of its sites again.
    pub fn erase(&self, thread: u32) {
        for cell in &self.0[thread as usize % ROWS] {
            if unpack(cell.load(Ordering::Relaxed)).0 == thread {
                cell.store(0, Ordering::Relaxed);
            }
        }
    }

    /// The thread, the site and the total of each tally.
    pub fn read(&self) -> impl Iterator<Item = (u32, u32, u64)> {
        let words = self.0.iter().flatten().map(|cell| cell.load(Ordering::Relaxed));
        words.filter(|&word| word != 0).map(unpack)
    }
}

fn unpack(word: u64) -> (u32, u32, u64) {
    let key = word >> TOTAL_BITS;
    ((key >> SITE_BITS) as u32, key as u32 % (1 << SITE_BITS), word % (1 << TOTAL_BITS))
}
