//! What the page needs to know about a recording whatever the filters.

use super::traces::Tracer;
use super::{Named, heap, lines};
use crate::page::wire::{Baseline, Metric, Overview, ProcessInfo, ThreadInfo};
use crate::{self as query, Selection};
use flarewalk_recording::Recording;

pub fn overview(name: &str, recording: &Recording, tracer: Tracer) -> Overview {
    let all = Selection::all(recording);
    let (summary, run) = (all.summary(), &recording.run);
    let mut traced = vec![false; recording.threads.len()];
    recording.call_spans.iter().for_each(|span| traced[span.thread as usize] = true);
    let cpu_us = all.thread_totals(query::Metric::Cpu);

    let threads = recording.threads.iter().zip(cpu_us).map(|(thread, cpu_us)| ThreadInfo {
        process: thread.process,
        os_id: thread.os_id,
        name: thread.name.clone(),
        start_us: thread.start_us,
        end_us: thread.end_us,
        cpu_us,
        traced: traced[thread.id as usize],
    });
    let processes = summary.processes.iter().map(|process| ProcessInfo {
        pid: process.pid,
        name: process.name.to_owned(),
        runtime_version: process.runtime_version.map(str::to_owned),
        engine: process.engine.to_owned(),
        rate_hz: process.rate_hz,
        allocation_mode: process.allocation_mode.to_owned(),
        runtime_events: process.runtime_events,
    });
    let present = |metric: &Metric| metric.events().missing(recording).is_none();
    let metrics: Vec<_> = Metric::ALL.into_iter().filter(present).collect();
    let caveat = |&metric: &Metric| Some((metric, metric.events().caveat(recording)?.to_owned()));
    Overview {
        name: name.to_owned(),
        baseline: None,
        command: run.command.clone(),
        recorder: run.recorder.clone(),
        platform: run.platform.clone(),
        cores: run.cores,
        attached: run.attached,
        live: run.live,
        messages_withheld: run.messages_withheld,
        sample_us: run.sample_us,
        call_patterns: run.call_patterns.clone(),
        started_unix_us: run.started_unix_us,
        from_us: all.range_us().start,
        to_us: all.range_us().end,
        joined: run.shown.is_some(),
        gaps: all.gaps().map(|gap| (&gap).into()).collect(),
        exit_code: summary.exit_code,
        processes: processes.collect(),
        threads: threads.collect(),
        caveats: metrics.iter().filter_map(caveat).collect(),
        metrics,
        samples: summary.samples,
        broken_samples: summary.broken_samples,
        collections: summary.collections,
        compilations: summary.compilations,
        losses: summary.losses.iter().map(|loss| (loss.what.to_owned(), loss.count)).collect(),
        profiling: summary.profiling.map(|cost| cost.words()),
        notes: summary.notes.iter().map(|&note| note.to_owned()).collect(),
        files: recording.files.iter().map(|file| file.path.clone()).collect(),
        located: lines::located(recording),
        no_lines: query::missing_lines(recording).map(str::to_owned),
        plumbing: tracer.folded != tracer.recording.stacks,
        snapshots: heap::snapshots(recording),
        has_memory: !recording.footprints.is_empty(),
        no_requests: query::missing_requests(recording).map(str::to_owned),
    }
}

pub fn baseline(baseline: &Named, recording: &Recording) -> Baseline {
    let in_both = |metric: &Metric| {
        let recorded = |recording| metric.events().is_recorded(recording);
        // The query layer compares the number of calls, but not their time.
        *metric != Metric::CallTime && recorded(&baseline.recording) && recorded(recording)
    };
    Baseline {
        name: baseline.name.clone(),
        metrics: Metric::ALL.into_iter().filter(in_both).collect(),
        snapshots: heap::snapshots(&baseline.recording),
    }
}
