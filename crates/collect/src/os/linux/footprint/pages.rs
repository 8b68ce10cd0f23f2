//! Which pages of a process are resident, by its `pagemap`.
//!
//! `smaps` would tell by mapping, but holds up the process's own calls of `mmap` for as long as it
//! takes to walk one, which can be a tenth of a second.

use flarewalk_ring::arch::page_bytes;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// In pages. A larger range is estimated from so many windows, spread over it.
const WINDOW: u64 = 512;
const WINDOWS: u64 = 512;

pub struct Pages(File);

impl Pages {
    pub fn open(task: &Path) -> Option<Self> {
        File::open(task.join("pagemap")).ok().map(Self)
    }

    /// The addresses of those in a range that is not large.
    pub fn resident(&self, range: Range<u64>) -> impl Iterator<Item = u64> + use<> {
        const PRESENT: u64 = 1 << 63;
        // A page that is neither is the kernel's page of zeros, or still shared after a fork.
        const OF_FILE_OR_EXCLUSIVE: u64 = 1 << 61 | 1 << 56;
        let page = page_bytes();
        let mut entries = vec![[0; 8]; ((range.end - range.start) / page) as usize];
        _ = self.0.read_exact_at(entries.as_flattened_mut(), range.start / page * 8);
        let pages = range.step_by(page as usize).zip(entries.into_iter().map(u64::from_ne_bytes));
        pages.filter(|(_, it)| it & PRESENT != 0 && it & OF_FILE_OR_EXCLUSIVE != 0).map(|it| it.0)
    }

    pub fn estimates(range: &Range<u64>) -> bool {
        range.end - range.start > WINDOW * WINDOWS * page_bytes()
    }

    pub fn resident_bytes(&self, range: Range<u64>) -> u64 {
        let page = page_bytes();
        let pages = (range.end - range.start) / page;
        if !Self::estimates(&range) {
            return self.resident(range).count() as u64 * page;
        }
        let step = pages / WINDOWS;
        let window = |index: u64| {
            // Not at the same place in each step, which could keep time with the blocks there.
            let first = index * step
                + (index.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 24) % (step - WINDOW + 1);
            let start = range.start + first * page;
            self.resident(start..start + WINDOW * page).count() as u64
        };
        ((0..WINDOWS).map(window).sum::<u64>() as f64 / (WINDOW * WINDOWS) as f64 * pages as f64)
            as u64
            * page
    }
}
