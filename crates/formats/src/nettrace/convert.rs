//! Makes a recording of a trace.

use super::code::CodeMap;
use super::trace::{Entry, Facts, Trace, What};
use super::waiting::Contenders;
use flarewalk_clr::events::Event;
use flarewalk_events::{Folder, Site, Subject};
use flarewalk_recording::{
    AllocationMode, Builder, End, Engine, InvalidBatch, Loss, Process, Recording, Run, Sample,
    Thread,
};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

/// The sampler's usual interval, for a trace too short to show its own.
const DEFAULT_INTERVAL_US: u64 = 1_000;

pub(super) fn convert(mut trace: Trace, is_whole: bool) -> Result<Recording, InvalidBatch> {
    let mut entries = std::mem::take(&mut trace.entries);
    entries.sort_by_key(|entry| entry.time_us);
    let lacks_sizes = entries.iter().any(|entry| {
        matches!(&entry.what, What::Runtime(event) if matches!(&**event, Event::Allocation(a) if a.object_bytes == 0))
    });
    let end_us = entries.last().map_or(0, |entry| entry.time_us);
    let mut by_process: BTreeMap<_, Vec<_>> =
        trace.facts.keys().map(|&pid| (pid, Vec::new())).collect();
    for entry in entries {
        by_process.entry(trace.threads[entry.thread as usize].pid).or_default().push(entry);
    }

    let mut out = Builder::default();
    let no_facts = Facts::default();
    let mut run = Run {
        started_unix_us: trace.header.started_unix_us,
        cores: trace.header.cores,
        recorder: "EventPipe".into(),
        ..Run::default()
    };
    let mut lacks_names = false;
    for (pid, entries) in by_process {
        let facts = trace.facts.get(&pid).unwrap_or(&no_facts);
        let mut code = CodeMap::new(&mut out, facts);
        let process = out.process(describe(pid, facts, &code, &entries));
        if run.command.is_empty() {
            run.command.clone_from(&process.command);
            run.platform = facts.platform.clone().unwrap_or_default();
        }
        replay(&mut out, &trace, &process, &mut code, &entries);
        lacks_names |= code.met_unknown_code && !code.has_rundown;
    }

    let batch = &mut out.batch;
    let notes = [
        (true, "An EventPipe trace holds only the kinds of event that its session asked for."),
        (
            !batch.samples.is_empty(),
            "EventPipe has no CPU clock. CPU time here is wall time outside the framework's known \
             waits, so it includes any other blocking call and any wait for a core.",
        ),
        (
            lacks_names,
            "The trace lacks the list of methods that a session writes as it ends, so some frames \
             read `[unknown code]`.",
        ),
        (
            lacks_sizes,
            "This runtime does not give objects' sizes, so `objects` counts only samples.",
        ),
        (trace.header.pointer_bytes != 8, "Allocations are not read from a 32-bit trace."),
        (trace.has_kernel_samples, "The trace has events from the kernel, which are not read."),
    ];
    batch.notes.extend(notes.iter().filter(|note| note.0).map(|note| note.1.to_owned()));
    if trace.lost_events > 0 {
        batch.losses.push(Loss {
            time_us: end_us,
            what: "events".into(),
            count: trace.lost_events,
        });
    }
    batch.run = Some(run);
    batch.end = is_whole.then_some(End { time_us: end_us, exit_code: None });
    out.finish()
}

fn describe(pid: u32, facts: &Facts, code: &CodeMap, entries: &[Entry]) -> Process {
    let mut events = entries.iter().filter_map(|entry| match &entry.what {
        What::Runtime(event) => Some(&**event),
        What::Sample { .. } => None,
    });
    let runtime_events = events.clone().next().is_some();
    let allocation_mode = events.find_map(|event| match event {
        Event::Allocation(tick) if tick.tick_bytes.is_some() => Some(AllocationMode::Rough),
        Event::Allocation(_) => Some(AllocationMode::Sampled),
        _ => None,
    });
    let runtime_version = facts.module_paths.values().filter_map(|path| {
        let mut folders =
            path.split(['/', '\\']).skip_while(|&name| name != "Microsoft.NETCore.App");
        folders.nth(1).map(str::to_owned)
    });
    let words = facts
        .command_line
        .as_deref()
        .unwrap_or_default()
        .split('"')
        .zip([false, true].into_iter().cycle());
    let words = words.flat_map(|(part, quoted)| part.split(move |c| c == ' ' && !quoted));
    let rounds = rounds(entries);
    Process {
        pid,
        command: words.filter(|word| !word.is_empty()).map(str::to_owned).collect(),
        runtime_version: runtime_version.max(),
        modules: code.modules(),
        engine: if rounds.is_empty() { Engine::Unknown } else { Engine::Safepoint }.into(),
        rate_hz: if rounds.is_empty() {
            0
        } else {
            (1_000_000 / usual_interval_us(&rounds)) as u32
        },
        allocation_mode: allocation_mode.unwrap_or(AllocationMode::Off).into(),
        runtime_events,
        ..Process::default()
    }
}

/// When each of the sampler's rounds began. It takes every thread once in a round.
fn rounds(entries: &[Entry]) -> Vec<u64> {
    let (mut starts, mut seen) = (Vec::new(), FxHashSet::default());
    for entry in entries.iter().filter(|entry| matches!(entry.what, What::Sample { .. })) {
        if starts.is_empty() || seen.contains(&entry.thread) {
            starts.push(entry.time_us);
            seen.clear();
        }
        seen.insert(entry.thread);
    }
    starts
}

fn usual_interval_us(rounds: &[u64]) -> u64 {
    let mut intervals: Vec<_> = rounds.windows(2).map(|pair| pair[1] - pair[0]).collect();
    intervals.sort_unstable();
    intervals.get(intervals.len() / 2).map_or(DEFAULT_INTERVAL_US, |&median| median.max(1))
}

fn replay(
    out: &mut Builder,
    trace: &Trace,
    process: &Process,
    code: &mut CodeMap,
    entries: &[Entry],
) {
    let rounds = rounds(entries);
    let usual_us = usual_interval_us(&rounds);
    let (mut folder, mut contenders) = (Folder::default(), Contenders::default());
    let mut threads = BTreeMap::new();
    for entry in entries {
        let mut time_us = entry.time_us;
        let thread = threads.entry(entry.thread).or_insert_with(|| {
            let key = &trace.threads[entry.thread as usize];
            let (os_id, name) = (key.os_id, key.name.clone());
            out.thread(Thread {
                process: process.id,
                os_id,
                name,
                start_us: time_us,
                ..Thread::default()
            })
        });
        let addresses = &trace.stacks[entry.stack as usize];
        let stack = code.stack(out, entry.stack, addresses);
        match &entry.what {
            // A sample stands for its whole round, so that a late round loses no time.
            &What::Sample { in_managed_code } => {
                let next = rounds.partition_point(|&start| start <= time_us);
                let start_us = rounds[next - 1];
                let length_us = rounds.get(next).map_or(usual_us, |next_us| next_us - start_us);
                let wall_us = length_us.try_into().unwrap_or(u32::MAX);
                let in_wait = code.ends_in_wait(addresses).unwrap_or(!in_managed_code);
                let blocked = in_wait || contenders.contains(thread.id);
                let cpu_us = if blocked { 0 } else { wall_us };
                out.batch.samples.push(Sample {
                    time_us: start_us,
                    thread: thread.id,
                    stack,
                    cpu_us,
                    wall_us,
                    blocked,
                });
                thread.start_us = thread.start_us.min(start_us);
                time_us = start_us.saturating_add(length_us);
            }
            What::Runtime(event) => {
                let method = match &**event {
                    Event::MethodLoad(loaded) => Some(code.load(out, loaded)),
                    Event::CatchStart { address, .. } => code.method_at(*address),
                    _ => None,
                };
                contenders.note(thread.id, event);
                let site = Site { time_us, thread: thread.id, stack };
                folder.fold(out, site, event, Subject { method, ..Subject::default() });
            }
        }
        thread.end_us = thread.end_us.max(Some(time_us));
    }
    folder.finish(out, entries.last().map_or(0, |entry| entry.time_us), false);
    out.batch.threads.extend(threads.into_values());
}
