//! Adds the time at locks that the runtime raises no event for, from the samples.
//!
//! A thread spins before it waits, and often gets the lock so. And where `EventSource` support is
//! off, a `System.Threading.Lock` tells nothing even of its waits.

use flarewalk_recording::{EMPTY_STACK, Recording, Stack, StackId, Wait, WaitKind};
use rustc_hash::FxHashSet;

const LOCK: &str = "System.Threading.Lock.TryEnterSlow(";
/// These run only while another thread has the lock.
const CONTENDED: [&str; 3] = [
    LOCK,
    "System.Threading.Monitor.Enter_Slowpath(",
    "System.Threading.SpinLock.ContinueTryEnter",
];
/// The runtime's code under these also takes a lock that is free.
const ENTERING: [&str; 2] =
    ["System.Threading.Monitor.Enter(", "System.Threading.Monitor.TryEnter("];
const NOTE: &str = "Waits for a `System.Threading.Lock` are estimated from samples, because the program raised no events for them.";

/// For each stack, its outermost entry at which a thread is known to be after a lock that is taken.
fn lock_entries(recording: &Recording) -> Vec<StackId> {
    let Recording { stacks, frames, waits, .. } = recording;
    let among = |names: &[&str]| -> Vec<bool> {
        frames.iter().map(|frame| names.iter().any(|name| frame.name.starts_with(name))).collect()
    };
    let (is_contended, is_entering) = (among(&CONTENDED), among(&ENTERING));
    let waits = waits.iter().filter(|wait| wait.kind() == WaitKind::Lock);
    let waited: FxHashSet<_> = waits.map(|wait| wait.stack).collect();
    let callers = waited.into_iter().filter_map(|stack| {
        recording
            .walk(stack)
            .find(|entry| !frames[entry.frame as usize].name.starts_with("System.Threading."))
    });
    let waiters: FxHashSet<_> = callers.map(|entry| entry.frame).collect();
    let mut entries = vec![EMPTY_STACK];
    for (id, stack) in (1..).zip(&stacks[1..]) {
        let has_waited = || {
            stack.parent != EMPTY_STACK && waiters.contains(&stacks[stack.parent as usize].frame)
        };
        let is_lock =
            is_contended[stack.frame as usize] || is_entering[stack.frame as usize] && has_waited();
        entries.push(match entries[stack.parent as usize] {
            EMPTY_STACK if is_lock => id,
            above => above,
        });
    }
    entries
}

pub fn add(recording: &mut Recording) {
    let entries = lock_entries(recording);
    if entries.iter().all(|&entry| entry == EMPTY_STACK) {
        return;
    }
    let in_lock = super::stacks_with(recording, |name| name.starts_with(LOCK));
    // The handle that it waits on inside may still be told of.
    let inside = recording.waits.iter_mut().filter(|wait| in_lock[wait.stack as usize]);
    inside.for_each(|wait| wait.set_kind(WaitKind::Lock));
    let Recording { waits, threads, samples, stacks, .. } = &*recording;
    let process = |thread: u32| threads[thread as usize].process;
    let told = || waits.iter().filter(|wait| wait.kind() == WaitKind::Lock);
    let with_events: FxHashSet<_> = told()
        .filter(|wait| in_lock[wait.stack as usize])
        .map(|wait| process(wait.thread))
        .collect();
    let mut spans: Vec<_> = told()
        .map(|it| (it.thread, it.time_us, it.time_us.saturating_add(it.duration_us)))
        .collect();
    spans.sort_unstable();
    let is_told = |thread, time_us| {
        let before =
            spans[..spans.partition_point(|span| (span.0, span.1) <= (thread, time_us))].last();
        before.is_some_and(|span| span.0 == thread && time_us <= span.2)
    };
    let at_locks = samples.iter().filter(|sample| entries[sample.stack as usize] != EMPTY_STACK);
    let untold = at_locks.filter(|sample| match sample.blocked {
        true => in_lock[sample.stack as usize] && !with_events.contains(&process(sample.thread)),
        false => !is_told(sample.thread, sample.time_us.saturating_add(sample.wall_us.into())),
    });
    let mut found: Vec<Wait> = Vec::new();
    let mut latest = rustc_hash::FxHashMap::<u32, usize>::default();
    let (mut labelled, mut added) = (rustc_hash::FxHashMap::default(), Vec::new());
    for sample in untold {
        let (mut stack, spinning) = (entries[sample.stack as usize], !sample.blocked);
        if let labels @ Some(_) = stacks[sample.stack as usize].labels {
            stack = *labelled.entry(Stack { labels, ..stacks[stack as usize] }).or_insert_with_key(
                |&entry| {
                    added.push(entry);
                    (stacks.len() + added.len() - 1) as StackId
                },
            );
        }
        // A running sample's wall time may hold a wait that was told.
        let duration_us = if spinning { sample.cpu_us } else { sample.wall_us }.into();
        // A long wait comes as a sample for each second.
        let goes_on = |wait: &&mut Wait| {
            !spinning
                && !wait.spinning
                && wait.stack == stack
                && sample.time_us <= crate::sum([wait.time_us, wait.duration_us, 1000])
        };
        match latest.get(&sample.thread).map(|&at| &mut found[at]).filter(goes_on) {
            Some(wait) => wait.duration_us = wait.duration_us.saturating_add(duration_us),
            None => {
                latest.insert(sample.thread, found.len());
                let (time_us, thread, kind) =
                    (sample.time_us, sample.thread, WaitKind::Lock.into());
                found.push(Wait {
                    time_us,
                    thread,
                    stack,
                    duration_us,
                    kind,
                    spinning,
                    ..Wait::default()
                });
            }
        }
    }
    recording.notes.extend(found.iter().any(|wait| !wait.spinning).then(|| NOTE.to_owned()));
    recording.waits.extend(found);
    recording.stacks.extend(added);
}
