//! A file's time at a glance, so that a folder can be shown and searched without opening its files.
//!
//! The field tags are the file format. Add tags; never change or reuse one.

use crate::batch::Batch;
use crate::tables::ProcessId;
use prost::Message;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

pub const SECOND_US: u64 = 1_000_000;
/// What lasts longer is counted in its first minute.
const LONGEST_SPREAD_US: u64 = 60 * SECOND_US;

/// Its times count from 1970.
#[derive(Clone, PartialEq, Message)]
pub struct Outline {
    /// The start of the run, which tells it from others.
    #[prost(uint64, tag = "1")]
    pub run_unix_us: u64,
    #[prost(uint64, tag = "2")]
    pub start_unix_us: u64,
    #[prost(uint64, tag = "3")]
    pub end_unix_us: u64,
    /// When its earliest record began. A wait is in the file in which it ends.
    #[prost(uint64, tag = "4")]
    pub earliest_unix_us: u64,
    /// As in the run.
    #[prost(string, tag = "5")]
    pub target: String,
    #[prost(message, repeated, tag = "6")]
    pub seconds: Vec<Second>,
}

/// Of all processes together.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Second {
    #[prost(uint64, tag = "1")]
    pub unix_s: u64,
    #[prost(uint64, tag = "2")]
    pub cpu_us: u64,
    #[prost(uint64, tag = "3")]
    pub pause_us: u64,
    /// Without rethrows.
    #[prost(uint64, tag = "4")]
    pub exceptions: u64,
    /// The most.
    #[prost(uint64, tag = "5")]
    pub resident_bytes: u64,
}

impl Second {
    pub fn add(&mut self, more: &Self) {
        self.cpu_us = self.cpu_us.saturating_add(more.cpu_us);
        self.pause_us = self.pause_us.saturating_add(more.pause_us);
        self.exceptions = self.exceptions.saturating_add(more.exceptions);
        self.resident_bytes = self.resident_bytes.max(more.resident_bytes);
    }
}

/// Draws the outline of the batches of one file.
#[derive(Default)]
pub struct Outliner {
    outline: Option<Outline>,
    seconds: BTreeMap<u64, Second>,
    resident: FxHashMap<ProcessId, u64>,
    resident_bytes: u64,
}

impl Outliner {
    pub fn add(&mut self, batch: &Batch) {
        let outline = self.outline.get_or_insert_with(|| {
            let run = batch.run.clone().unwrap_or_default();
            let start =
                run.started_unix_us.saturating_add(batch.segment.map_or(0, |it| it.start_us));
            Outline {
                run_unix_us: run.started_unix_us,
                start_unix_us: start,
                end_unix_us: start,
                earliest_unix_us: start,
                target: run.target,
                seconds: Vec::new(),
            }
        });
        let (run_us, start_us) = (outline.run_unix_us, outline.start_unix_us);
        outline.end_unix_us = outline.end_unix_us.max(run_us.saturating_add(batch.latest_us()));
        outline.earliest_unix_us =
            outline.earliest_unix_us.min(run_us.saturating_add(batch.earliest_us()));

        let mut add = |time_us: u64, more: Second| {
            let unix_s = run_us.saturating_add(time_us).max(start_us) / SECOND_US;
            self.seconds.entry(unix_s).or_insert(Second { unix_s, ..Second::default() }).add(&more);
        };
        let none = Second::default();
        for sample in batch.samples.iter().filter(|sample| sample.cpu_us > 0) {
            spread(run_us, sample.time_us, sample.wall_us.into(), sample.cpu_us.into())
                .for_each(|(time_us, cpu_us)| add(time_us, Second { cpu_us, ..none }));
        }
        for pause in batch.collections.iter().flat_map(|collection| &collection.pauses) {
            spread(run_us, pause.time_us, pause.duration_us, pause.duration_us)
                .for_each(|(time_us, pause_us)| add(time_us, Second { pause_us, ..none }));
        }
        for throw in batch.exceptions.iter().filter(|throw| !throw.is_rethrow) {
            add(throw.time_us, Second { exceptions: throw.count(), ..none });
        }
        for reading in &batch.readings {
            let before = self.resident.insert(reading.process, reading.resident_bytes);
            self.resident_bytes = (self.resident_bytes.saturating_sub(before.unwrap_or(0)))
                .saturating_add(reading.resident_bytes);
            add(reading.time_us, Second { resident_bytes: self.resident_bytes, ..none });
        }
        for ended in batch.processes.iter().filter(|process| process.end_us.is_some()) {
            let bytes = self.resident.remove(&ended.id).unwrap_or(0);
            self.resident_bytes = self.resident_bytes.saturating_sub(bytes);
        }
    }

    /// `None` before the first batch.
    pub fn finish(self) -> Option<Outline> {
        Some(Outline { seconds: self.seconds.into_values().collect(), ..self.outline? })
    }
}

/// A time in each second that a stretch reaches, with that second's part of the value.
fn spread(run_us: u64, time_us: u64, span_us: u64, value: u64) -> impl Iterator<Item = (u64, u64)> {
    let span_us = span_us.clamp(1, LONGEST_SPREAD_US);
    let before = move |us: u64| (u128::from(value) * u128::from(us) / u128::from(span_us)) as u64;
    let mut done_us = 0;
    std::iter::from_fn(move || {
        let (from_us, now_us) = (done_us, time_us.saturating_add(done_us));
        done_us = (done_us + SECOND_US - run_us.wrapping_add(now_us) % SECOND_US).min(span_us);
        (from_us < span_us).then(|| (now_us, before(done_us) - before(from_us)))
    })
}
