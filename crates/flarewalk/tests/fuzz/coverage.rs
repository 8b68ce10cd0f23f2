//! In a build with LLVM's coverage counters, tells which inputs reach new code. In any other, none do.

use std::sync::Mutex;

/// The address and length of each module's counters.
static COUNTERS: Mutex<Vec<(usize, usize)>> = Mutex::new(Vec::new());

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_cov_8bit_counters_init(start: usize, end: usize) {
    let mut counters = COUNTERS.lock().unwrap();
    if !counters.contains(&(start, end - start)) {
        counters.push((start, end - start));
    }
}

/// For each counter, a bit for each power of two that it has reached.
#[derive(Default)]
pub struct Coverage(Vec<u8>);

impl Coverage {
    /// Whether the code that ran since the last call did something new.
    pub fn grew(&mut self) -> bool {
        let (mut first, mut grew) = (0, false);
        for &(start, len) in COUNTERS.lock().unwrap().iter() {
            self.0.resize(self.0.len().max(first + len), 0);
            for (seen, counter) in self.0[first..first + len].iter_mut().zip(start..) {
                // SAFETY: the counters are static bytes, which nothing borrows.
                let count = unsafe { (counter as *mut u8).replace(0) };
                let bit = count.checked_ilog2().map_or(0, |power| 1 << power);
                grew |= bit & !*seen != 0;
                *seen |= bit;
            }
            first += len;
        }
        grew
    }
}
