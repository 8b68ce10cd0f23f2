//! One sort for the tables of results.
//!
//! The standard sorts are compiled anew for each key, at some 5 kB of the exported page each. They
//! stay where records are sorted, and speed counts for more.

pub(crate) trait RankBy<T> {
    /// As `sort_by_key`.
    fn rank_by<K: Ord>(&mut self, key: impl Fn(&T) -> K);
}

impl<T> RankBy<T> for [T] {
    fn rank_by<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        let places = places(self.len(), &|a, b| key(&self[a]).cmp(&key(&self[b])));
        permute(places, &mut |a, b| self.swap(a, b));
    }
}

/// For each place, the one whose row belongs there.
#[inline(never)]
fn places(len: usize, compare: &dyn Fn(usize, usize) -> std::cmp::Ordering) -> Vec<usize> {
    let mut places = Vec::from_iter(0..len);
    places.sort_by(|&a, &b| compare(a, b));
    places
}

#[inline(never)]
fn permute(mut sources: Vec<usize>, swap: &mut dyn FnMut(usize, usize)) {
    for start in 0..sources.len() {
        let mut at = start;
        while sources[at] != start {
            let source = std::mem::replace(&mut sources[at], at);
            if source == at {
                break;
            }
            swap(at, source);
            at = source;
        }
        sources[at] = at;
    }
}

#[cfg(test)]
mod tests {
    use super::RankBy;

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        fn it_is_a_stable_sort(mut rows: Vec<u8>) {
            let mut expected = rows.clone();
            expected.sort_by_key(|row| row % 7);
            rows.rank_by(|row| row % 7);
            assert_eq!(rows, expected);
        }
    }
}
