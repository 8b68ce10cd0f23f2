//! Garbage collections and their pauses.

use crate::rank::RankBy;
use crate::{Selection, add, percent, sum};
use flarewalk_recording::{Collection, CollectionKind, StackId, ThreadId};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CollectionRow<'a> {
    pub number: u32,
    pub pid: u32,
    pub time_us: u64,
    pub generation: Option<u32>,
    pub reason: &'a str,
    /// `blocking`, `background` or `foreground`.
    pub kind: &'static str,
    pub duration_us: u64,
    /// Within the range.
    pub pause_us: u64,
    pub heap_before_bytes: Option<u64>,
    pub heap_after_bytes: Option<u64>,
    /// Sizes afterwards of generations 0, 1 and 2, the large object heap and the pinned object heap.
    pub generation_bytes: &'a [u64],
    pub promoted_bytes: u64,
    #[serde(skip)]
    pub thread: ThreadId,
    #[serde(skip)]
    pub stack: StackId,
}

/// The collections whose oldest generation was this one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct GenerationTotal {
    pub generation: Option<u32>,
    pub count: u64,
    pub pause_us: u64,
    pub max_pause_us: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Gc<'a> {
    pub count: u64,
    pub pause_us: u64,
    /// The longest single pause.
    pub max_pause_us: u64,
    /// The pauses' share of the range, or with several .NET processes of their summed lifetimes.
    pub pause_percent: f64,
    pub generations: Vec<GenerationTotal>,
    /// In order of time.
    pub collections: Vec<CollectionRow<'a>>,
}

impl<'a> Selection<'a> {
    /// The collections that reach into the range and that a selected thread and stack set off.
    pub fn collections(&self) -> impl Iterator<Item = &'a Collection> {
        (self.recording.collections.iter()).filter(|c| {
            self.clip(c.time_us, c.duration_us).is_some() && self.has_site(c.thread, c.stack, None)
        })
    }

    pub fn gc(&self) -> Gc<'a> {
        let mut generations = BTreeMap::<Option<u32>, GenerationTotal>::new();
        let mut collections = Vec::new();
        for collection in self.collections() {
            let row = self.collection_row(collection);
            let total = generations.entry(row.generation).or_default();
            total.generation = row.generation;
            total.count += 1;
            add(&mut total.pause_us, row.pause_us);
            let pauses =
                collection.pauses.iter().map(|it| self.overlap_us(it.time_us, it.duration_us));
            total.max_pause_us = pauses.fold(total.max_pause_us, u64::max);
            collections.push(row);
        }
        collections.rank_by(|row| row.time_us);
        let pause_us = sum(generations.values().map(|total| total.pause_us));
        Gc {
            count: collections.len() as u64,
            pause_us,
            max_pause_us: generations.values().map(|total| total.max_pause_us).max().unwrap_or(0),
            pause_percent: percent(pause_us, self.managed_lifetime_us()),
            generations: generations.into_values().collect(),
            collections,
        }
    }

    fn managed_lifetime_us(&self) -> u64 {
        let managed = self.recording.processes.iter().filter(|p| p.runtime_events);
        let range = self.range_us();
        let lifetimes = managed.filter(|p| self.has_process(p.id)).map(|process| {
            let end_us = process.end_us.unwrap_or(u64::MAX).min(range.end);
            self.recorded_us(process.start_us.max(range.start)..end_us)
        });
        match sum(lifetimes) {
            0 => self.duration_us(),
            lifetime_us => lifetime_us,
        }
    }

    pub(crate) fn collection_row(&self, c: &'a Collection) -> CollectionRow<'a> {
        let process = self.recording.threads[c.thread as usize].process;
        let sizes = c.generation_bytes.as_slice();
        CollectionRow {
            number: c.number,
            pid: self.recording.processes[process as usize].pid,
            time_us: c.time_us,
            generation: c.known_generation(),
            reason: &c.reason,
            kind: match c.kind() {
                CollectionKind::Blocking => "blocking",
                CollectionKind::Background => "background",
                CollectionKind::Foreground => "foreground",
            },
            duration_us: c.duration_us,
            pause_us: sum(c.pauses.iter().map(|it| self.overlap_us(it.time_us, it.duration_us))),
            heap_before_bytes: c.heap_before_bytes,
            heap_after_bytes: (!sizes.is_empty()).then(|| sum(sizes.iter().copied())),
            generation_bytes: sizes,
            promoted_bytes: c.promoted_bytes,
            thread: c.thread,
            stack: c.stack,
        }
    }
}
