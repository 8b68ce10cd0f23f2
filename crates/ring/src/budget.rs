//! How many events of one kind may cost a stack.

use core::sync::atomic::{AtomicU64, Ordering};

/// Beyond the burst, the chance of an event halves with each so many that were picked.
const PICKS_PER_HALVING: u64 = 128;

pub struct Budget {
    interval_ns: u64,
    burst: u64,
    /// The time until which events have been taken in advance.
    spent_ns: AtomicU64,
}

impl Budget {
    pub const fn new(per_second: u64, burst: u64) -> Self {
        Self { interval_ns: 1_000_000_000 / per_second, burst, spent_ns: AtomicU64::new(0) }
    }

    pub fn reset(&self) {
        self.spent_ns.store(0, Ordering::Relaxed);
    }

    fn debt_ns(&self, now_ns: u64) -> u64 {
        self.spent_ns.load(Ordering::Relaxed).saturating_sub(now_ns)
    }

    pub fn spend(&self, now_ns: u64) {
        self.spent_ns.fetch_max(now_ns, Ordering::Relaxed);
        self.spent_ns.fetch_add(self.interval_ns, Ordering::Relaxed);
    }

    fn spend_if(&self, now_ns: u64, granted: bool) -> bool {
        granted.then(|| self.spend(now_ns)).is_some()
    }

    /// How often the chance of an event is halved just now.
    #[inline]
    pub fn halvings(&self, now_ns: u64) -> u32 {
        let excess = (self.debt_ns(now_ns) / self.interval_ns).saturating_sub(self.burst);
        (excess / PICKS_PER_HALVING) as u32
    }

    /// Whether the rate is so modest that this event is taken for certain.
    #[inline]
    pub fn take(&self, now_ns: u64) -> bool {
        self.spend_if(now_ns, self.debt_ns(now_ns) < self.burst * self.interval_ns)
    }

    /// Takes an event by chance, so that the picks keep no step with the program.
    #[inline]
    pub fn pick(&self, now_ns: u64, random: u64) -> bool {
        self.spend_if(now_ns, random.leading_zeros() >= self.halvings(now_ns))
    }
}
