//! A recording as one batch, and back.

use crate::{Batch, InvalidBatch, Recording};

impl TryFrom<Batch> for Recording {
    type Error = InvalidBatch;

    fn try_from(batch: Batch) -> Result<Self, InvalidBatch> {
        let mut recording = Self::default();
        recording.append(batch)?;
        Ok(recording)
    }
}

impl From<Recording> for Batch {
    fn from(mut recording: Recording) -> Self {
        Self {
            run: Some(recording.run),
            processes: recording.processes,
            threads: recording.threads,
            modules: recording.modules,
            frames: recording.frames,
            stacks: recording.stacks.split_off(1),
            texts: recording.texts,
            samples: recording.samples,
            allocations: recording.allocations,
            survivors: recording.survivors,
            exceptions: recording.exceptions,
            collections: recording.collections,
            compilations: recording.compilations,
            waits: recording.waits,
            calls: recording.calls,
            call_spans: recording.call_spans,
            readings: recording.readings,
            losses: recording.losses,
            notes: recording.notes,
            end: recording.end,
            files: recording.files,
            locations: recording.locations,
            awaits: recording.awaits,
            snapshots: recording.snapshots,
        }
    }
}
