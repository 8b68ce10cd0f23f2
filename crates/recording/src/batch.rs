//! What one chunk of a file holds.
//!
//! The field tags are the file format. Add tags; never change or reuse one.

use crate::events::*;
use crate::footprint::*;
use crate::outline::Outline;
use crate::requests::*;
use crate::snapshot::Snapshot;
use crate::source::{Location, SourceFile};
use crate::tables::*;
use prost::Message;

/// The records of one chunk. Modules, frames, stacks, texts, files, locations and labels are numbered
/// in order of arrival since the segment began.
#[derive(Clone, PartialEq, Message)]
pub struct Batch {
    #[prost(message, optional, tag = "1")]
    pub run: Option<Run>,
    #[prost(message, repeated, tag = "2")]
    pub processes: Vec<Process>,
    #[prost(message, repeated, tag = "3")]
    pub threads: Vec<Thread>,
    #[prost(message, repeated, tag = "4")]
    pub modules: Vec<Module>,
    #[prost(message, repeated, tag = "5")]
    pub frames: Vec<Frame>,
    #[prost(message, repeated, tag = "6")]
    pub stacks: Vec<Stack>,
    #[prost(string, repeated, tag = "7")]
    pub texts: Vec<String>,
    #[prost(message, repeated, tag = "8")]
    pub samples: Vec<Sample>,
    #[prost(message, repeated, tag = "9")]
    pub allocations: Vec<Allocation>,
    #[prost(message, repeated, tag = "10")]
    pub survivors: Vec<Survivor>,
    #[prost(message, repeated, tag = "11")]
    pub exceptions: Vec<Exception>,
    #[prost(message, repeated, tag = "12")]
    pub collections: Vec<Collection>,
    #[prost(message, repeated, tag = "13")]
    pub compilations: Vec<Compilation>,
    #[prost(message, repeated, tag = "14")]
    pub waits: Vec<Wait>,
    #[prost(message, repeated, tag = "15")]
    pub calls: Vec<Calls>,
    #[prost(message, repeated, tag = "16")]
    pub call_spans: Vec<CallSpan>,
    #[prost(message, repeated, tag = "17")]
    pub readings: Vec<Reading>,
    #[prost(message, repeated, tag = "18")]
    pub losses: Vec<Loss>,
    /// Sentences for the reader about how far the recording can be trusted.
    #[prost(string, repeated, tag = "19")]
    pub notes: Vec<String>,
    #[prost(message, optional, tag = "20")]
    pub end: Option<End>,
    #[prost(message, repeated, tag = "21")]
    pub files: Vec<SourceFile>,
    #[prost(message, repeated, tag = "22")]
    pub locations: Vec<Location>,
    #[prost(message, repeated, tag = "23")]
    pub awaits: Vec<Awaits>,
    #[prost(message, repeated, tag = "24")]
    pub snapshots: Vec<Snapshot>,
    /// Set in the first batch of a segment.
    #[prost(message, optional, tag = "25")]
    pub segment: Option<Segment>,
    #[prost(message, repeated, tag = "26")]
    pub costs: Vec<Cost>,
    #[prost(message, repeated, tag = "27")]
    pub labels: Vec<Labels>,
    #[prost(message, repeated, tag = "28")]
    pub requests: Vec<Request>,
    #[prost(message, repeated, tag = "29")]
    pub served: Vec<Served>,
    /// Parts of the waits for locks, each with the thread and the stack of the holder.
    /// Only an exported page's recording has any.
    #[prost(message, repeated, tag = "30")]
    pub holds: Vec<Wait>,
    /// Their type is the function that was called, such as `malloc`.
    #[prost(message, repeated, tag = "31")]
    pub native_allocations: Vec<Allocation>,
    #[prost(message, repeated, tag = "32")]
    pub footprints: Vec<Footprint>,
    /// In the last batch of a rotated file.
    #[prost(message, optional, tag = "33")]
    pub outline: Option<Outline>,
}

/// A stretch of time whose batches refer to nothing before them.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Segment {
    /// Since the start of the run, like all times in a batch.
    #[prost(uint64, tag = "1")]
    pub start_us: u64,
}

impl Batch {
    /// When the earliest of the records that last some time began.
    pub fn earliest_us(&self) -> u64 {
        (self.samples.iter().map(|it| it.time_us))
            .chain(self.collections.iter().map(|it| it.time_us))
            .chain(self.compilations.iter().map(|it| it.time_us))
            .chain(self.waits.iter().map(|it| it.time_us))
            .chain(self.awaits.iter().map(|it| it.time_us))
            .chain(self.exceptions.iter().map(|it| it.time_us))
            .chain(self.allocations.iter().chain(&self.native_allocations).map(|it| it.time_us))
            .chain(self.requests.iter().map(|it| it.end_us.saturating_sub(it.duration_us)))
            .min()
            .unwrap_or(u64::MAX)
    }

    /// What later batches may need of it.
    pub(crate) fn without_events(self) -> Self {
        let Self { segment, run, processes, threads, survivors, readings, notes, .. } = self;
        let Self { modules, texts, files, locations, frames, labels, stacks, .. } = self;
        Self {
            segment,
            run,
            processes,
            threads,
            survivors,
            readings,
            notes,
            modules,
            texts,
            files,
            locations,
            frames,
            labels,
            stacks,
            ..Self::default()
        }
    }

    /// The latest moment that it covers.
    pub fn latest_us(&self) -> u64 {
        let samples = self.samples.iter().map(|s| s.time_us.saturating_add(s.wall_us.into()));
        samples
            .chain(self.allocations.iter().chain(&self.native_allocations).map(|a| a.time_us))
            .chain(self.exceptions.iter().map(|e| e.time_us))
            .chain(self.collections.iter().map(|c| c.time_us.saturating_add(c.duration_us)))
            .chain(self.compilations.iter().map(|c| c.time_us.saturating_add(c.duration_us)))
            .chain(self.waits.iter().map(|w| w.time_us.saturating_add(w.duration_us)))
            .chain(self.calls.iter().map(|c| c.time_us))
            .chain(self.awaits.iter().map(|a| a.time_us))
            .chain(self.requests.iter().map(|r| r.end_us))
            .chain(self.readings.iter().map(|r| r.time_us))
            .chain(self.end.map(|end| end.time_us))
            .max()
            .unwrap_or(0)
    }
}
