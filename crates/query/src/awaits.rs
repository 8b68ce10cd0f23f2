//! Awaits by the line that awaits.

use crate::requests::percentile;
use crate::{Chain, Place, Selection, add};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Its times leave out what a callee's own awaits explain.
#[derive(Clone, Serialize)]
pub struct AwaitSite<'a> {
    /// The program's own method that awaits, or that calls the library which does.
    pub method: &'a str,
    #[serde(flatten)]
    pub place: Place<'a>,
    pub count: u64,
    pub await_us: u64,
    pub p50_us: u64,
    pub p99_us: u64,
    pub max_us: u64,
    /// That of the longest.
    pub stack: Chain<'a>,
}

impl<'a> Selection<'a> {
    /// Those that ended in the range, with the program's own first, by their 99th percentile.
    pub fn awaits(&self) -> Vec<AwaitSite<'a>> {
        let (recording, mut sites) = (self.recording, FxHashMap::default());
        for awaits in &recording.awaits {
            let end_us = awaits.time_us.saturating_add(awaits.span_us);
            let stack = Chain::new(recording, awaits.stack);
            let entry = stack.own_entry().or(recording.walk(stack.id).next());
            let is_selected = self.has_time(end_us) && self.has_site(awaits.thread, stack.id, None);
            let Some(entry) = entry.filter(|_| is_selected) else { continue };
            let (method, place) =
                (recording.frames[entry.frame as usize].name.as_str(), stack.own_place());
            let new = AwaitSite {
                method,
                place,
                count: 0,
                await_us: 0,
                p50_us: 0,
                p99_us: 0,
                max_us: 0,
                stack,
            };
            let (site, durations) =
                sites.entry((method, place.line)).or_insert((new, BTreeMap::new()));
            let mean_us = awaits.duration_us / awaits.count.max(1);
            add(&mut site.count, awaits.count);
            add(&mut site.await_us, awaits.duration_us);
            add(durations.entry(mean_us).or_default(), awaits.count);
            if awaits.max_us.max(mean_us) > site.max_us {
                (site.max_us, site.stack) = (awaits.max_us.max(mean_us), stack);
            }
        }
        let finish = |(site, durations)| AwaitSite {
            p50_us: percentile(&durations, 50),
            p99_us: percentile(&durations, 99),
            ..site
        };
        let mut sites: Vec<_> = sites.into_values().map(finish).collect();
        sites.sort_by_cached_key(|it| {
            (it.stack.own_entry().is_none(), Reverse((it.p99_us, it.max_us)), it.stack.id)
        });
        sites
    }
}
