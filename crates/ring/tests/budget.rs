//! Which events a budget takes.

use flarewalk_ring::{Budget, Random};

/// The numbers of the events that are taken, of ten seconds' worth at a steady rate.
fn taken(per_second: u64) -> Vec<u64> {
    let (budget, mut random) = (Budget::new(500, 1000), Random::new(1));
    let is_taken = |number: &u64| {
        let now_ns = number * (1_000_000_000 / per_second);
        budget.take(now_ns) || budget.pick(now_ns, random.draw())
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
