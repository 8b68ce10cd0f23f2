//! The CPU time that is already in the recording for each process.
//!
//! A process keeps its clocks when it executes another program. If one engine hands it to another
//! then, the second must not count again what the first has.

use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// After this long, the same id is taken for another process.
const REMEMBERED: Duration = Duration::from_secs(5);

/// The process's CPU clock as far as it is counted, and since when. `None` while the counting goes on.
#[derive(Clone, Default)]
pub(crate) struct Total(Rc<Cell<Option<(u64, Instant)>>>);

impl Total {
    pub fn close(&self, clock_us: u64) {
        self.0.set(Some((clock_us, Instant::now())));
    }

    pub fn clock_us(&self) -> Option<u64> {
        self.0.get().map(|closed| closed.0)
    }
}

#[derive(Default)]
pub(crate) struct Ledger(FxHashMap<u32, Total>);

impl Ledger {
    /// Returns the total of the program before in the same process, and the new one.
    pub fn open(&mut self, pid: u32) -> (Option<Total>, Total) {
        self.0
            .retain(|_, total| total.0.get().is_none_or(|closed| closed.1.elapsed() < REMEMBERED));
        let total = Total::default();
        (self.0.insert(pid, total.clone()), total)
    }
}
