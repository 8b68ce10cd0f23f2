//! Which branches the parsers have taken. `cargo xtask fuzz` has LLVM count them.

use std::sync::Mutex;

/// The address and the length of the counters, a byte for each branch.
static COUNTERS: Mutex<(usize, usize)> = Mutex::new((0, 0));

/// Each instrumented crate calls this before `main`, and all with the same range.
#[unsafe(no_mangle)]
extern "C" fn __sanitizer_cov_8bit_counters_init(start: *mut u8, end: *mut u8) {
    if let Ok(mut counters) = COUNTERS.try_lock() {
        *counters = (start as usize, end as usize - start as usize);
    }
}

pub struct Coverage {
    counters: *mut u8,
    /// For each branch, a bit for each power of two that its count has reached.
    seen: Vec<u8>,
}

impl Coverage {
    pub fn new() -> Self {
        let (start, len) = *COUNTERS.lock().unwrap();
        let is_expected = std::env::var_os("FLAREWALK_TEST_GUIDED").is_some();
        assert!(len > 0 || !is_expected, "the build has no counters");
        Self { counters: start as *mut u8, seen: vec![0; len] }
    }

    pub fn is_counted(&self) -> bool {
        !self.seen.is_empty()
    }

    /// Also returns whether `work` took a branch that nothing before it did, or far more often.
    pub fn watch<T>(&mut self, work: impl FnOnce() -> T) -> (T, bool) {
        let mut counts = vec![0; self.seen.len()];
        if !self.is_counted() {
            return (work(), false);
        }
        // SAFETY: the range is the linker's, and writable. Any byte is a valid count.
        unsafe { self.counters.write_bytes(0, counts.len()) };
        let outcome = work();
        // SAFETY: as above.
        unsafe { self.counters.copy_to(counts.as_mut_ptr(), counts.len()) };
        let mut is_new = false;
        let blocks = self.seen.chunks_mut(256).zip(counts.chunks(256));
        for (seen, counts) in blocks.filter(|(_, counts)| *counts != [0; 256]) {
            for (seen, count) in seen.iter_mut().zip(counts) {
                let bit = count.checked_ilog2().map_or(0, |power| 1 << power);
                is_new |= *seen & bit != bit;
                *seen |= bit;
            }
        }
        (outcome, is_new)
    }

    pub fn branches(&self) -> usize {
        self.seen.iter().filter(|&&bits| bits != 0).count()
    }
}
