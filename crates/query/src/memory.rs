//! Resident memory by part.

use crate::rank::RankBy;
use crate::{Selection, sum};
use flarewalk_recording::{Footprint, Parts, ProcessId};
use serde::Serialize;

pub const NO_FOOTPRINTS: &str = "the file does not divide memory into parts; `flarewalk record` does for a program that runs for over 0.1 s";
const GENERATIONS: [&str; 5] =
    ["generation 0", "generation 1", "generation 2", "large objects", "pinned objects"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct MemoryPart {
    pub name: &'static str,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct GenerationRow {
    pub name: &'static str,
    pub used_bytes: u64,
    pub committed_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct MemoryRow {
    pub time_us: u64,
    pub process: ProcessId,
    pub pid: u32,
    pub resident_bytes: u64,
    /// Always the same, in the same order. They add up to `resident_bytes`.
    pub parts: [MemoryPart; 9],
    /// The last is what the GC has committed for no generation.
    pub generations: Vec<GenerationRow>,
    pub limit_bytes: Option<u64>,
    /// What counts toward the limit, of all the container's processes.
    pub container_bytes: Option<u64>,
}

impl Selection<'_> {
    /// Of the selected processes, in order of time. One that has none in the range has its last before.
    pub(crate) fn footprints(&self) -> Vec<&Footprint> {
        let mut all: Vec<_> = self
            .recording
            .footprints
            .iter()
            .filter(|it| self.has_process(it.process) && it.time_us < self.to_us)
            .collect();
        all.rank_by(|it| it.time_us);
        let mut is_last = vec![true; self.recording.processes.len()];
        let has_ended = |id: ProcessId| {
            self.recording.processes[id as usize].end_us.is_some_and(|end| end < self.from_us)
        };
        all.reverse();
        all.retain(|it| {
            std::mem::take(&mut is_last[it.process as usize]) && !has_ended(it.process)
                || it.time_us >= self.from_us
        });
        all.reverse();
        all
    }

    pub fn memory(&self) -> Vec<MemoryRow> {
        let row = |footprint: &Footprint| MemoryRow {
            time_us: footprint.time_us,
            process: footprint.process,
            pid: self.recording.processes[footprint.process as usize].pid,
            resident_bytes: footprint.resident_bytes,
            parts: parts(footprint),
            generations: generations(footprint),
            limit_bytes: footprint.container.map(|it| it.limit_bytes),
            container_bytes: footprint.container.map(|it| it.used_bytes),
        };
        self.footprints().into_iter().map(row).collect()
    }
}

pub(crate) fn parts(footprint: &Footprint) -> [MemoryPart; 9] {
    let Parts { gc_heap, runtime, stacks, malloc, malloc_free, files, profiler, .. } =
        footprint.parts.unwrap_or_default();
    let mut left = footprint.resident_bytes;
    let parts = [
        ("GC heap", gc_heap),
        ("JIT code and runtime", runtime),
        ("thread stacks", stacks),
        ("malloc, used", malloc_free.map_or(0, |free| malloc.saturating_sub(free))),
        ("malloc, free", malloc_free.unwrap_or(0)),
        ("malloc, used or free", malloc_free.map_or(malloc, |_| 0)),
        ("mapped files", files),
        ("profiler", profiler),
        ("other", u64::MAX),
    ];
    parts.map(|(name, bytes)| {
        let bytes = bytes.min(left);
        left -= bytes;
        MemoryPart { name, bytes }
    })
}

fn generations(Footprint { generations, parts, .. }: &Footprint) -> Vec<GenerationRow> {
    let named = GENERATIONS.into_iter().zip(generations);
    let rows = named.map(|(name, it)| GenerationRow {
        name,
        used_bytes: it.used_bytes,
        committed_bytes: it.committed_bytes,
    });
    let spare = parts.filter(|_| !generations.is_empty()).map(|parts| GenerationRow {
        name: "kept for later",
        used_bytes: 0,
        committed_bytes: parts
            .gc_committed
            .saturating_sub(sum(generations.iter().map(|it| it.committed_bytes))),
    });
    rows.chain(spare).collect()
}
