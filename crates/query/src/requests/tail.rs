//! What an endpoint's slow requests do that its typical ones don't.

use super::{Endpoint, Part};
use crate::Selection;
use crate::rank::RankBy;
use flarewalk_recording::Request;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::cmp::Reverse;

/// A slow request takes this many times the median, and this much longer.
const SLOW_FACTOR: u64 = 3;
const SLOW_MARGIN_US: u64 = 10_000;
const MOST_SLOW: usize = 20;
const MOST_TYPICAL: usize = 100;

/// The mean time of one part in each kind of request.
#[derive(Clone, Serialize)]
pub struct Difference<'a> {
    /// Its duration is that in the slow ones.
    #[serde(flatten)]
    pub part: Part<'a>,
    pub typical_us: u64,
    /// How many of the slow ones have most of their excess in it.
    pub explains: u64,
}

#[derive(Clone, Serialize)]
pub struct Tail<'a> {
    pub endpoint: &'a str,
    #[serde(skip)]
    pub slowest: &'a Request,
    /// How many slow requests were compared.
    pub slow: u64,
    pub slow_us: u64,
    /// The median.
    pub typical_us: u64,
    /// Those that take longer in the slow ones, by how much.
    pub differences: Vec<Difference<'a>>,
}

impl Difference<'_> {
    pub fn excess_us(&self) -> u64 {
        self.part.duration_us.saturating_sub(self.typical_us)
    }
}

impl<'a> Selection<'a> {
    /// For each of the endpoints that has slow requests. The requests that began before its first
    /// had ended are left out, since they wait for the JIT.
    pub fn tails(&self, endpoints: &[Endpoint<'a>]) -> Vec<Tail<'a>> {
        let mut first_ends = FxHashMap::default();
        for request in self.recording.requests.iter().filter(|_| !self.recording.run.attached) {
            let first = first_ends.entry((request.process, request.endpoint)).or_insert(u64::MAX);
            *first = request.end_us.min(*first);
        }
        let is_warm = |it: &&Request| {
            let first_end_us = first_ends.get(&(it.process, it.endpoint)).copied().unwrap_or(0);
            !it.unfinished && it.end_us.saturating_sub(it.duration_us) >= first_end_us
        };
        let mut by_name = FxHashMap::<&str, Vec<&Request>>::default();
        for request in self.requests().into_iter().filter(is_warm) {
            by_name.entry(self.text(request.endpoint)).or_default().push(request);
        }
        let choose = |endpoint: &Endpoint<'a>| {
            let (all, p50_us) = (by_name.get(endpoint.name)?, endpoint.p50_us);
            let slow_us =
                p50_us.saturating_mul(SLOW_FACTOR).max(p50_us.saturating_add(SLOW_MARGIN_US));
            let (slow, rest) = all.split_at(all.partition_point(|it| it.duration_us >= slow_us));
            let fair: Vec<_> = rest.iter().filter(|it| it.weight > 0.0).copied().collect();
            let typical = fair.iter().step_by(fair.len().div_ceil(MOST_TYPICAL).max(1)).copied();
            let groups = [slow[..slow.len().min(MOST_SLOW)].to_vec(), typical.collect()];
            groups
                .iter()
                .all(|group| !group.is_empty())
                .then_some(((endpoint.name, p50_us), groups))
        };
        let chosen: Vec<_> = endpoints.iter().filter_map(choose).collect();
        if chosen.is_empty() {
            return Vec::new();
        }
        let breakdowns =
            self.breakdowns(&Vec::from_iter(chosen.iter().flat_map(|it| it.1.concat())));
        let tail =
            |((endpoint, typical_us), [slow, typical]): ((&'a str, u64), [Vec<&'a Request>; 2])| {
                let mean = |group: &[&Request]| {
                    crate::sum(group.iter().map(|it| it.duration_us)) / group.len() as u64
                };
                let mut usual = FxHashMap::<_, u64>::default();
                for part in typical.iter().flat_map(|request| breakdowns.of(request).0) {
                    crate::add(
                        usual.entry((part.what, part.place.line)).or_default(),
                        part.duration_us,
                    );
                }
                let mut differences: Vec<Difference> = Vec::new();
                for request in &slow {
                    for part in breakdowns.of(request).0 {
                        let key = (part.what.clone(), part.place.line);
                        let own_typical_us =
                            usual.get(&key).map_or(0, |us| us / typical.len() as u64);
                        let excess_us = part.duration_us.saturating_sub(own_typical_us);
                        let explains = u64::from(
                            excess_us > request.duration_us.saturating_sub(typical_us) / 2,
                        );
                        match differences
                            .iter_mut()
                            .find(|it| (&it.part.what, it.part.place.line) == (&key.0, key.1))
                        {
                            Some(it) => {
                                crate::add(&mut it.part.duration_us, part.duration_us);
                                it.explains += explains;
                            }
                            None => differences.push(Difference {
                                part,
                                typical_us: own_typical_us,
                                explains,
                            }),
                        }
                    }
                }
                differences.iter_mut().for_each(|it| it.part.duration_us /= slow.len() as u64);
                let slow_us = mean(&slow);
                differences.retain(|it| it.excess_us() > slow_us / 100);
                differences.rank_by(|it| Reverse(it.excess_us()));
                Tail {
                    endpoint,
                    slowest: slow[0],
                    slow: slow.len() as u64,
                    slow_us,
                    typical_us,
                    differences,
                }
            };
        chosen.into_iter().map(tail).collect()
    }
}
