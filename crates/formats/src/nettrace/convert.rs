//! Makes a recording of a trace, by playing it to a processor as an engine would.

use super::code::CodeMap;
use super::trace::{Entry, Facts, Trace, What};
use super::waiting::Contenders;
use flarewalk_clr::events::Event;
use flarewalk_processor::{self as processor, Body, Output, Processor, RawStack, Setup};
use flarewalk_protocol::{Clocks, Message};
use flarewalk_recording::{
    AllocationMode, End, Engine, InvalidBatch, Loss, Process, Recording, Run,
};
use flarewalk_stacks::{AddressSpace, ImageCache};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// The sampler's usual interval, for a trace too short to show its own.
const DEFAULT_INTERVAL_US: u64 = 1_000;

pub(super) fn convert(
    mut trace: Trace,
    is_whole: bool,
    withhold_messages: bool,
) -> Result<Recording, InvalidBatch> {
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

    let mut output = Output::default();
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
        let mut code = CodeMap::new(&mut output.builder, facts);
        let process = describe(pid, facts, &code, &entries);
        if run.command.is_empty() {
            run.command.clone_from(&process.command);
            run.platform = facts.platform.clone().unwrap_or_default();
        }
        let setup = Setup { process, withhold_messages, ..Setup::default() };
        replay(&mut output, &trace, setup, &mut code, &entries);
        lacks_names |= code.met_unknown_code && !code.has_rundown;
    }

    let batch = &mut output.builder.batch;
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
    output.builder.finish()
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

fn replay(output: &mut Output, trace: &Trace, setup: Setup, code: &mut CodeMap, entries: &[Entry]) {
    let space = AddressSpace::new(0, None, ImageCache::default(), None);
    let mut processor = Processor::new(output, setup, space);
    let rounds = rounds(entries);
    let usual_us = usual_interval_us(&rounds);
    let last_entries: FxHashMap<_, _> =
        entries.iter().enumerate().map(|(at, entry)| (entry.thread, at)).collect();
    let (mut contenders, mut ends_us) = (Contenders::default(), FxHashMap::default());
    for (at, entry) in entries.iter().enumerate() {
        let addresses = &trace.stacks[entry.stack as usize];
        let stack = RawStack::Named(code.stack(&mut output.builder, entry.stack, addresses));
        let (span_us, body) = match &entry.what {
            // A sample stands for its whole round, so that a late round loses no time.
            &What::Sample { in_managed_code } => {
                let next = rounds.partition_point(|&start| start <= entry.time_us);
                let start_us = rounds[next - 1];
                let end_us = rounds.get(next).copied().unwrap_or(start_us.saturating_add(usual_us));
                let in_wait = code.ends_in_wait(addresses).unwrap_or(!in_managed_code);
                let blocked = in_wait || contenders.contains(entry.thread);
                let wall_us = (end_us - start_us).try_into().unwrap_or(u32::MAX);
                (start_us..end_us, Body::Stayed { wall_us, blocked })
            }
            What::Runtime(event) => {
                let method = match &**event {
                    Event::MethodLoad(loaded) => Some(code.load(&mut output.builder, loaded)),
                    Event::CatchStart { address, .. } => code.method_at(*address),
                    _ => None,
                };
                contenders.note(entry.thread, event);
                (entry.time_us..entry.time_us, Body::Event { event, method })
            }
        };
        let key = &trace.threads[entry.thread as usize];
        let mut emit = |time_us, body| {
            processor.take(output, processor::Entry { thread: key.os_id, time_us, body, stack });
        };
        let end_us = ends_us.entry(entry.thread).or_insert_with(|| {
            emit(span_us.start, Body::ThreadFound { name: key.name.clone() });
            0
        });
        *end_us = span_us.end.max(*end_us);
        emit(span_us.start, body);
        if last_entries[&entry.thread] == at {
            emit(*end_us, Body::Message(Message::ThreadEnded(Some(Clocks::default()))));
        }
    }
    processor.finish(output, false);
}
