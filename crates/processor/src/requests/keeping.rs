//! Which requests keep their detail.

use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;

/// Up to this rate, after a first burst, every request does.
const PER_SECOND: u64 = 200;
const BURST: u64 = 5000;
/// Beyond it, each endpoint keeps at least so many of its slowest in each window, and about so many by chance.
const SLOWEST: usize = 20;
const BY_CHANCE: u64 = 30;
const WINDOW_US: u64 = 10_000_000;

#[derive(Default)]
struct Window {
    count: u64,
    slowest: BinaryHeap<Reverse<u64>>,
}

#[derive(Default)]
pub(super) struct Keeper {
    /// The time until which requests have been kept in advance.
    spent_us: u64,
    number: u64,
    windows: FxHashMap<u16, Window>,
}

impl Keeper {
    /// For a request that is to be kept, how many it stands for in the fair sample.
    pub fn keep(&mut self, time_us: u64, endpoint: u16, duration_us: u64) -> Option<f32> {
        const INTERVAL_US: u64 = 1_000_000 / PER_SECOND;
        if self.number < time_us / WINDOW_US {
            (self.number, self.windows) = (time_us / WINDOW_US, FxHashMap::default());
        }
        self.spent_us = self.spent_us.max(time_us);
        if self.spent_us - time_us < BURST * INTERVAL_US {
            self.spent_us = self.spent_us.saturating_add(INTERVAL_US);
            return Some(1.0);
        }
        let Window { count, slowest } = self.windows.entry(endpoint).or_default();
        *count += 1;
        let is_slow =
            slowest.len() < SLOWEST || slowest.peek().is_some_and(|it| duration_us > it.0);
        if is_slow {
            slowest.push(Reverse(duration_us));
            (slowest.len() > SLOWEST).then(|| slowest.pop());
        }
        let odds = count.div_ceil(BY_CHANCE);
        let random = FxBuildHasher.hash_one(FxBuildHasher.hash_one((time_us, *count)));
        (random >> 8).is_multiple_of(odds).then_some(odds as f32).or(is_slow.then_some(0.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_keeps_few_with_the_slowest_and_a_fair_sample() {
        let (mut keeper, count) = (Keeper::default(), 3_000_000u64);
        let duration_us =
            |number: u64| if number % 500_000 == 77_777 { 9000 } else { 100 + number % 10 };
        let keep =
            |number| Some((duration_us(number), keeper.keep(number * 20, 1, duration_us(number))?));
        let kept: Vec<_> = (0..count).filter_map(keep).collect();
        assert!(kept.len() < 21_000, "{}", kept.len());
        assert_eq!(kept.iter().filter(|it| it.0 == 9000).count(), 6);
        // Each of six windows has some 60 picks that weigh much, for a deviation of 6%.
        let weight = kept.iter().map(|it| f64::from(it.1)).sum::<f64>() / count as f64;
        assert!((weight - 1.0).abs() < 0.24, "{weight}");
    }
}
