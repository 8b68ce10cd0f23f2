//! How many events of one kind may cost a stack.

use std::sync::atomic::{AtomicU64, Ordering};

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

    fn spend_if(&self, now_ns: u64, granted: bool) -> bool {
        if granted {
            self.spent_ns.fetch_max(now_ns, Ordering::Relaxed);
            self.spent_ns.fetch_add(self.interval_ns, Ordering::Relaxed);
        }
        granted
    }

    /// Whether the rate is so modest that this event is taken for certain.
    #[inline]
    pub fn take(&self, now_ns: u64) -> bool {
        self.spend_if(now_ns, self.debt_ns(now_ns) < self.burst * self.interval_ns)
    }

    /// Takes an event by chance, so that the picks keep no step with the program.
    #[inline]
    pub fn pick(&self, now_ns: u64, random: u64) -> bool {
        let excess = (self.debt_ns(now_ns) / self.interval_ns).saturating_sub(self.burst);
        self.spend_if(now_ns, u64::from(random.leading_zeros()) >= excess / PICKS_PER_HALVING)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    /// The numbers of the events that are taken, of ten seconds' worth at a steady rate.
    fn taken(per_second: u64) -> Vec<u64> {
        let (budget, mut random) = (Budget::new(500, 1000), Random::new(1));
        let is_taken = |number: &u64| {
            let now_ns = number * (1_000_000_000 / per_second);
            budget.take(now_ns) || budget.pick(now_ns, random.next())
        };
        (0..10 * per_second).filter(is_taken).collect()
    }

    #[test]
    fn a_modest_rate_is_taken_whole_and_a_storm_is_thinned_without_rhythm() {
        assert_eq!(taken(500).len(), 5000);
        let storm = taken(200_000);
        assert!(matches!(storm.len(), 6800..7400), "{}", storm.len());
        for period in [2, 3, 10, 400] {
            let hits = storm.iter().filter(|&number| number % period == 0).count() as f64;
            let expected = storm.len() as f64 / period as f64;
            assert!((hits - expected).abs() < 4.0 * expected.sqrt(), "{hits} for {expected}");
        }
    }
}
