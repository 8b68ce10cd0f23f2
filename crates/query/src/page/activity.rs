//! Everything that is charted over time. Each series but the heap's adds up to its total.

use crate::add;
use crate::page::wire::Activity;
use crate::rank::RankBy;
use crate::{Metric, Selection, Series};
use flarewalk_recording::{ProcessId, Recording};

pub fn activity(selection: &Selection, buckets: u16) -> Activity {
    let series = |metric| selection.series(metric, buckets.into());
    let cpu = series(Metric::Cpu);
    let empty = vec![0; cpu.values.len()];
    let (mut pause_us, mut jit_us) = (empty.clone(), empty);
    for pause in selection.collections().flat_map(|collection| &collection.pauses) {
        add(&mut pause_us[bucket_of(&cpu, pause.time_us)], pause.duration_us);
    }
    for compilation in selection.compilations() {
        add(&mut jit_us[bucket_of(&cpu, compilation.time_us)], compilation.duration_us);
    }
    Activity {
        from_us: cpu.from_us,
        to_us: end_of(&cpu, cpu.values.len() - 1),
        alloc_bytes: series(Metric::Alloc).values,
        heap_bytes: heap(selection, &cpu),
        pause_us,
        pause_percent: selection.gc().pause_percent,
        exceptions: series(Metric::Exceptions).values,
        jit_us,
        lock_us: series(Metric::Lock).values,
        wait_us: series(Metric::Wait).values,
        collections: selection.collections().count() as u64,
        compilations: selection.compilations().count() as u64,
        objects: selection.total(Metric::Objects),
        cpu_us: cpu.values,
    }
}

fn bucket_of(series: &Series, time_us: u64) -> usize {
    let bucket = time_us.saturating_sub(series.from_us) / series.step_us;
    (bucket as usize).min(series.values.len() - 1)
}

pub fn end_of(series: &Series, bucket: usize) -> u64 {
    series.from_us.saturating_add(series.step_us.saturating_mul(bucket as u64 + 1))
}

/// Every size of a heap that the recording knows, in order of time. A process that ends before the
/// recording does has a last size of zero.
fn heap_sizes(recording: &Recording) -> Vec<(u64, ProcessId, u64)> {
    let readings = recording.readings.iter();
    let mut sizes: Vec<_> =
        readings.filter_map(|r| Some((r.time_us, r.process, r.heap_bytes?))).collect();
    for c in &recording.collections {
        let process = recording.threads[c.thread as usize].process;
        let after = c.generation_bytes.iter().copied().reduce(u64::saturating_add);
        sizes.extend(c.heap_before_bytes.map(|bytes| (c.time_us, process, bytes)));
        sizes.extend(after.map(|bytes| (c.time_us.saturating_add(c.duration_us), process, bytes)));
    }
    sizes.rank_by(|&(time_us, ..)| time_us);
    let last_us = sizes.last().map_or(0, |&(time_us, ..)| time_us);
    for process in &recording.processes {
        if let Some(end_us) = process.end_us.filter(|&end_us| end_us < last_us) {
            sizes.insert(sizes.partition_point(|size| size.0 <= end_us), (end_us, process.id, 0));
        }
    }
    sizes
}

/// The summed heaps of the chosen threads' processes. The first and last buckets always carry the
/// size of their time, so that a line can span the chart.
fn heap(selection: &Selection, series: &Series) -> Vec<Option<(u64, u64)>> {
    let recording = selection.recording();
    let mut chosen = vec![false; recording.processes.len()];
    for thread in recording.threads.iter().filter(|thread| selection.has_thread(thread.id)) {
        chosen[thread.process as usize] = true;
    }
    let last = series.values.len() - 1;
    let mut buckets = vec![None; last + 1];
    let mut sizes = vec![0u64; chosen.len()];
    let mut total = None;
    for (time_us, process, bytes) in heap_sizes(recording) {
        if chosen[process as usize] && time_us < end_of(series, last) {
            let before = std::mem::replace(&mut sizes[process as usize], bytes);
            let now = total.unwrap_or(0u64).saturating_sub(before).saturating_add(bytes);
            let bucket = &mut buckets[bucket_of(series, time_us)];
            let earlier = bucket.filter(|_| time_us >= series.from_us);
            *bucket = Some((earlier.map_or(now, |(most, _)| now.max(most)), now));
            total = Some(now);
        }
    }
    buckets[last] = buckets[last].or(total.map(|now| (now, now)));
    buckets
}
