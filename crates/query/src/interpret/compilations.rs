//! Leaves the JIT's list with what the program caused, and with the JIT's own time.

use super::stacks_with;
use crate::sum;
use flarewalk_recording::Recording;

/// An event source builds its descriptions when someone starts to listen, as a recording does.
const LISTENED_TO: [&str; 2] = [
    "System.Diagnostics.Tracing.EventSource.DoCommand(",
    "System.Diagnostics.Tracing.EventPipeEventProvider.Callback(",
];
const OWN_LISTENER: &str = "System.Diagnostics.Tracing.EventListener.";

pub fn correct(recording: &mut Recording) {
    if recording.compilations.is_empty() {
        return;
    }
    let listened_to =
        stacks_with(recording, |name| LISTENED_TO.iter().any(|it| name.starts_with(it)));
    let own_listener = stacks_with(recording, |name| name.starts_with(OWN_LISTENER));
    let Recording { compilations, collections, threads, .. } = recording;
    compilations.retain(|it| !listened_to[it.stack as usize] || own_listener[it.stack as usize]);

    let process = |thread: u32| threads[thread as usize].process;
    let pauses = collections.iter().flat_map(|collection| {
        let pauses = collection.pauses.iter();
        pauses.map(|it| {
            (process(collection.thread), it.time_us.saturating_add(it.duration_us), it.time_us)
        })
    });
    let mut pauses: Vec<_> = pauses.collect();
    pauses.sort_unstable();
    let mut paused_before = vec![0u64];
    pauses.iter().for_each(|it| {
        paused_before.push(sum([paused_before[paused_before.len() - 1], it.1 - it.2]))
    });
    // The JIT runs beside a collection until it needs the runtime. So only one that outlasts a pause was held.
    for compilation in compilations {
        let (process, start_us) = (process(compilation.thread), compilation.time_us);
        let up_to = |time_us| pauses.partition_point(|it| (it.0, it.1) <= (process, time_us));
        let (first, end) =
            (up_to(start_us), up_to(start_us.saturating_add(compilation.duration_us)));
        if first < end {
            let held_us = (paused_before[end] - paused_before[first])
                .saturating_sub(start_us.saturating_sub(pauses[first].2));
            compilation.duration_us = compilation.duration_us.saturating_sub(held_us);
        }
    }
}
