//! Resident memory by part, over time.

use crate::page::wire::{Memory, MemoryReading, ProcessMemory};
use crate::rank::RankBy;
use crate::{MemoryRow, Selection};
use std::cmp::Reverse;

const MAX_READINGS: usize = 600;

pub fn memory(selection: &Selection) -> Memory {
    let mut rows = selection.memory();
    rows.rank_by(|row| row.process);
    let peak = |rows: &[MemoryRow]| rows.iter().map(|row| row.resident_bytes).max();
    let mut processes: Vec<_> = rows.chunk_by(|a, b| a.process == b.process).collect();
    processes.rank_by(|rows| Reverse(peak(rows)));
    let process = |rows: &[MemoryRow]| {
        let reading = |row: &MemoryRow| MemoryReading {
            time_us: row.time_us,
            parts: row.parts.map(|part| part.bytes).into(),
        };
        let peaks = rows
            .chunks(rows.len().div_ceil(MAX_READINGS))
            .filter_map(|it| it.iter().max_by_key(|row| row.resident_bytes));
        let last = &rows[rows.len() - 1];
        let mut readings: Vec<_> =
            [&rows[0]].into_iter().chain(peaks).chain([last]).map(reading).collect();
        readings.dedup();
        let generations = rows
            .iter()
            .rev()
            .map(|row| &row.generations)
            .find(|it| !it.is_empty())
            .into_iter()
            .flatten();
        ProcessMemory {
            pid: last.pid,
            readings,
            generations: generations
                .map(|it| (it.name.into(), it.used_bytes, it.committed_bytes))
                .collect(),
            limit_bytes: last.limit_bytes,
            container_bytes: last.container_bytes,
        }
    };
    Memory {
        part_names: rows
            .iter()
            .take(1)
            .flat_map(|row| row.parts)
            .map(|part| part.name.into())
            .collect(),
        processes: processes.into_iter().map(process).collect(),
    }
}
