//! Figures over time.

use crate::rank::RankBy;
use crate::scan::summed;
use crate::{Metric, Selection, Weight, add};
use flarewalk_recording::{Block, ProcessId, Reading, ThreadId};
use serde::Serialize;
use std::collections::BTreeMap;

/// A metric in equal steps of time. The last step may reach past the range.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Series {
    pub from_us: u64,
    pub step_us: u64,
    /// In the metric's unit: the sum within each step, or for `live` the level at its end.
    pub values: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct ReadingRow {
    pub time_us: u64,
    pub process: ProcessId,
    pub pid: u32,
    /// Since the process's previous reading. One busy core is 100.
    pub cpu_percent: f64,
    pub resident_bytes: u64,
    pub heap_bytes: Option<u64>,
    pub pool_threads: Option<u32>,
}

impl Series {
    fn step_of(&self, time_us: u64) -> usize {
        let step = time_us.saturating_sub(self.from_us) / self.step_us;
        step.min(self.values.len() as u64 - 1) as usize
    }

    #[inline]
    fn spread(&mut self, weight: Weight) {
        let first = self.step_of(weight.time_us);
        let step_end_us =
            self.from_us.saturating_add((first as u64 + 1).saturating_mul(self.step_us));
        if weight.time_us.saturating_add(weight.duration_us) <= step_end_us {
            return add(&mut self.values[first], weight.value);
        }
        let last = self.step_of(weight.time_us.saturating_add(weight.duration_us));
        let mut given = 0;
        for step in first..last {
            let due = weight.before(self.from_us + (step as u64 + 1) * self.step_us);
            add(&mut self.values[step], due - given);
            given = due;
        }
        add(&mut self.values[last], weight.value - given);
    }
}

impl Selection<'_> {
    /// The range in at most `steps` steps.
    pub fn series(&self, metric: Metric, steps: usize) -> Series {
        let mut series = self.empty_series(steps);
        if metric.is_level() {
            self.levels(metric, &mut series);
        } else if metric.is_sampled() {
            let add_block = |part: &mut Series, block: &Block| {
                let step = part.step_of(block.span_us().start);
                if self.has_whole(block) && step == part.step_of(block.span_us().end) {
                    let totals = self.block_totals(block, metric);
                    totals.for_each(|(_, value)| add(&mut part.values[step], value));
                } else {
                    self.weigh_block(block, metric, |weight| part.spread(weight));
                }
            };
            let parts = self.scan_blocks(|| self.empty_series(steps), add_block);
            series.values = summed(parts.into_iter().map(|part| part.values));
        } else {
            self.weigh(metric, |weight| series.spread(weight));
        }
        series
    }

    /// A series for each thread that has any of the metric. For `live`, it shows when what is alive
    /// at the end was allocated.
    pub fn thread_series(&self, metric: Metric, steps: usize) -> BTreeMap<ThreadId, Series> {
        let mut rows = vec![None; self.recording.threads.len()];
        self.weigh(metric, |weight| {
            let row = &mut rows[weight.thread as usize];
            row.get_or_insert_with(|| self.empty_series(steps)).spread(weight);
        });
        (0..).zip(rows).filter_map(|(thread, row)| Some((thread, row?))).collect()
    }

    /// The gauges of the selected processes, in order of time.
    pub fn readings(&self) -> Vec<ReadingRow> {
        let processes = &self.recording.processes;
        let mut readings: Vec<&Reading> = self.recording.readings.iter().collect();
        readings.rank_by(|reading| reading.time_us);
        let mut previous: Vec<_> = processes.iter().map(|process| (process.start_us, 0)).collect();
        let rows = readings.into_iter().map(|reading| {
            let process = reading.process as usize;
            let (time_us, cpu_us) =
                std::mem::replace(&mut previous[process], (reading.time_us, reading.cpu_us));
            ReadingRow {
                time_us: reading.time_us,
                process: reading.process,
                pid: processes[process].pid,
                cpu_percent: crate::percent(
                    reading.cpu_us.saturating_sub(cpu_us),
                    reading.time_us.saturating_sub(time_us),
                ),
                resident_bytes: reading.resident_bytes,
                heap_bytes: reading.heap_bytes,
                pool_threads: reading.pool_threads,
            }
        });
        rows.filter(|row| self.has_process(row.process) && self.has_time(row.time_us)).collect()
    }

    fn empty_series(&self, steps: usize) -> Series {
        let duration_us = self.duration_us().max(1);
        let step_us = duration_us.div_ceil(steps.max(1) as u64);
        let values = vec![0; duration_us.div_ceil(step_us) as usize];
        Series { from_us: self.range_us().start, step_us, values }
    }

    fn levels(&self, metric: Metric, series: &mut Series) {
        let mut changes = vec![0i128; series.values.len()];
        for survivor in metric.survivors(self.recording) {
            let a = &survivor.allocation;
            if a.time_us < self.to_us && self.has_site(a.thread, a.stack, Some(a.type_name)) {
                changes[series.step_of(a.time_us)] += i128::from(a.bytes);
                if let Some(freed_us) = survivor.freed_us.filter(|&freed| freed < self.to_us) {
                    changes[series.step_of(freed_us.max(a.time_us))] -= i128::from(a.bytes);
                }
            }
        }
        let mut level = 0;
        for (value, change) in series.values.iter_mut().zip(changes) {
            level += change;
            *value = level.try_into().unwrap_or(u64::MAX);
        }
    }
}
