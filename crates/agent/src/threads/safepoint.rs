//! The safepoint engine: holds every managed thread, and has the runtime walk the wanted ones.

use super::Watched;
use crate::os::{self, Tasks};
use crate::output::send_about;
use crate::{lock, runtime};
use flarewalk_clr::profiling::Info;
use flarewalk_protocol::{Clocks, Message};
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

type Shared = Arc<Mutex<Watched>>;

/// About how long it takes to wake up and begin a stop, and to read one thread's state before it.
const TO_BEGIN: Duration = Duration::from_micros(350);
const PER_THREAD: Duration = Duration::from_micros(25);
/// The CPU time in which a thread that is told to stop usually does.
const LATE_NS: u64 = 150_000;
/// The threads that stop first wait for the last. That is to take about a tenth of their time at most.
const REST_FACTOR: u32 = 10;
const LONGEST_REST: Duration = Duration::from_millis(200);

/// The rate that can be had, for the one that is wanted.
pub fn rate_hz(wanted_hz: u32) -> u32 {
    let possible = os::stop_period().map(|period| period.as_secs_f64().recip().round() as u32);
    wanted_hz.clamp(1, possible.unwrap_or(u32::MAX).min(os::MAX_ROUND_HZ))
}

/// Returns how long the program is then to be left alone.
pub(super) fn sample(threads: &[Shared], tasks: &Tasks) -> Duration {
    os::await_stop_moment(TO_BEGIN + PER_THREAD * threads.len() as u32);
    let state = |thread: &Shared| {
        let mut watched = lock(thread);
        let state = (!watched.left).then(|| watched.task.state(tasks))??;
        Some((watched.id, (state, thread.clone())))
    };
    let states: FxHashMap<_, _> = threads.iter().filter_map(state).collect();
    let is_wanted = |id| {
        states
            .get(&id)
            .is_some_and(|((clocks, _), thread)| stopped_in_time(&mut lock(thread), clocks))
    };
    // The runtime refuses a stop during a collection.
    let held = runtime::with(|info| snapshots(info, is_wanted)).flatten();
    threads.iter().for_each(|thread| lock(thread).is_owed_a_walk = held.is_none());
    let Some((waited, mut stacks)) = held else { return Duration::ZERO };
    for (&id, &((clocks, activity), ref thread)) in &states {
        let snapshot = stacks.remove(&id).unwrap_or(Some(Vec::new()));
        send_about(id, &Message::Observed { clocks, activity, snapshot });
        lock(thread).task.resumed(tasks);
    }
    (REST_FACTOR * waited).min(LONGEST_REST)
}

/// A thread that waits for its signal runs on, to its next call of native code or its next
/// allocation. Its stack there would tell of the wrong place, so the next sample gets its time.
fn stopped_in_time(thread: &mut Watched, before: &Clocks) -> bool {
    let Some(told_ns) = os::told_to_stop_ns(thread.id) else { return true };
    let held_ns = thread.task.cpu_ns().unwrap_or(0);
    [before.cpu_ns, told_ns].iter().any(|&from_ns| held_ns.wrapping_sub(from_ns) < LATE_NS)
}

/// A managed thread that is not wanted has `None`.
type Stacks = FxHashMap<u32, Option<Vec<u64>>>;

fn snapshots(info: Info, is_wanted: impl Fn(u32) -> bool) -> Option<(Duration, Stacks)> {
    let pcs = |thread| info.snapshot(Some(thread)).iter().flatten().map(|frame| frame.pc).collect();
    let walk = |thread| info.os_thread(thread).map(|id| (id, is_wanted(id).then(|| pcs(thread))));
    let began = Instant::now();
    let walk_all = || (began.elapsed(), info.threads().into_iter().filter_map(walk).collect());
    os::stopping(info, || info.suspended(walk_all))
}
