//! Endpoints, and the requests that kept their detail.

mod parts;
mod tail;

pub use parts::{Breakdowns, Part, PartKind, Piece};
pub use tail::{Difference, Tail};

use crate::rank::RankBy;
use crate::{Metric, Selection, add};
use flarewalk_recording::{Recording, Request, TextId};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

#[derive(Clone, Default, Serialize)]
pub struct Endpoint<'a> {
    pub name: &'a str,
    pub count: u64,
    pub errors: u64,
    pub p50_us: u64,
    pub p99_us: u64,
    pub max_us: u64,
    pub cpu_us: u64,
    pub alloc_bytes: u64,
    pub exceptions: u64,
}

#[derive(Clone, Serialize)]
pub struct RequestRow<'a> {
    pub id: u64,
    pub trace_id: Option<&'a str>,
    pub endpoint: &'a str,
    pub status: Option<u32>,
    pub failed: bool,
    pub unfinished: bool,
    pub start_us: u64,
    pub duration_us: u64,
}

impl<'a> RequestRow<'a> {
    pub fn new(recording: &'a Recording, request: &'a Request) -> Self {
        Self {
            id: request.id,
            trace_id: Some(request.trace_id.as_str()).filter(|id| !id.is_empty()),
            endpoint: &recording.texts[request.endpoint as usize],
            status: Some(request.status).filter(|&status| status != 0),
            failed: request.failed,
            unfinished: request.unfinished,
            start_us: request.end_us.saturating_sub(request.duration_us),
            duration_us: request.duration_us,
        }
    }
}

/// Why a recording has no requests, and how to get them.
pub fn missing_requests(recording: &Recording) -> Option<&'static str> {
    (recording.requests.is_empty() && recording.served.is_empty()).then_some(
        match recording.run.requests {
            true => "no request or span was seen to end; the summary has a note if none could be",
            false => "requests were not followed; record with `--requests`",
        },
    )
}

/// The least value that this many hundredths of all are at or below. `counts` has each value's number.
pub(crate) fn percentile(counts: &BTreeMap<u64, u64>, hundredths: u64) -> u64 {
    let rank =
        (u128::from(crate::sum(counts.values().copied())) * u128::from(hundredths)).div_ceil(100);
    let mut seen = 0;
    let reaches = |&(_, &count): &(&u64, &u64)| {
        seen += u128::from(count);
        seen >= rank
    };
    counts.iter().find(reaches).map_or(0, |(&value, _)| value)
}

impl<'a> Selection<'a> {
    /// Those that ended in the range, or that pass through it if one was asked for. Slowest first.
    pub fn requests(&self) -> Vec<&'a Request> {
        let is_selected = |request: &&Request| {
            self.has_process(request.process)
                && (self.has_time(request.end_us) || self.labels.is_one_request())
                && self.labels.has_request(request)
        };
        let mut requests: Vec<_> = self.recording.requests.iter().filter(is_selected).collect();
        requests.rank_by(|request| Reverse(request.duration_us));
        requests
    }

    /// With most CPU time first.
    pub fn endpoints(&self) -> Vec<Endpoint<'a>> {
        let mut rows = BTreeMap::<TextId, (Endpoint, BTreeMap<u64, u64>)>::new();
        for request in self.requests().into_iter().filter(|request| !request.unfinished) {
            let (row, durations) = rows.entry(request.endpoint).or_default();
            (row.errors, row.max_us) =
                (row.errors + u64::from(request.failed), row.max_us.max(request.duration_us));
            *durations.entry(request.duration_us).or_default() += 1;
        }
        for served in &self.recording.served {
            if self.has_process(served.process)
                && self.has_time(served.time_us)
                && self.labels.has_all_of(served.endpoint)
            {
                let (row, durations) = rows.entry(served.endpoint).or_default();
                add(&mut row.errors, served.failures);
                let counts = served.durations_us.iter().zip(&served.counts);
                counts.for_each(|(&us, &count)| add(durations.entry(us).or_default(), count));
            }
        }
        for metric in [Metric::Cpu, Metric::Alloc, Metric::Exceptions] {
            self.weigh(metric, |weight| {
                let Some(endpoint) = self.recording.labels_of(weight.stack).endpoint else {
                    return;
                };
                let row = &mut rows.entry(endpoint).or_default().0;
                let total = match metric {
                    Metric::Cpu => &mut row.cpu_us,
                    Metric::Alloc => &mut row.alloc_bytes,
                    _ => &mut row.exceptions,
                };
                add(total, weight.value);
            });
        }
        let finish = |(name, (row, durations)): (TextId, (Endpoint<'a>, BTreeMap<u64, u64>))| {
            // The slowest are kept, so only rounding can put another above them.
            let last_us = durations.keys().next_back().copied().unwrap_or(0);
            let max_us = if last_us - last_us / 32 > row.max_us { last_us } else { row.max_us };
            let [p50_us, p99_us] = [50, 99].map(|rank| percentile(&durations, rank).min(max_us));
            let count = crate::sum(durations.into_values());
            Endpoint { name: self.text(name), count, p50_us, p99_us, max_us, ..row }
        };
        let mut rows: Vec<_> = rows.into_iter().map(finish).collect();
        rows.rank_by(|row| Reverse((row.cpu_us, row.count)));
        rows
    }
}
