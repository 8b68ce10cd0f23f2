//! The safepoint engine: holds every managed thread, and has the runtime walk the wanted ones.

use super::Watched;
use crate::os::{self, Tasks};
use crate::output::send_about;
use crate::{lock, runtime};
use flarewalk_clr::profiling::Info;
use flarewalk_protocol::Message;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// About how long it takes to wake up and begin a stop, and to read one thread's state before it.
const TO_BEGIN: Duration = Duration::from_micros(200);
const PER_THREAD: Duration = Duration::from_micros(25);
/// The threads that stop first wait for the last. That is to take about a tenth of their time at most.
const REST_FACTOR: u32 = 10;
const LONGEST_REST: Duration = Duration::from_millis(200);

/// The rate that can be had, for the one that is wanted.
pub fn rate_hz(wanted_hz: u32) -> u32 {
    let possible = os::stop_period().map(|period| period.as_secs_f64().recip().round() as u32);
    wanted_hz.clamp(1, possible.unwrap_or(u32::MAX).min(os::MAX_ROUND_HZ))
}

/// Returns how long the program is then to be left alone.
pub(super) fn sample(threads: &[Arc<Mutex<Watched>>], tasks: &Tasks) -> Duration {
    os::await_stop_moment(TO_BEGIN + PER_THREAD * threads.len() as u32);
    let state = |thread: &Arc<Mutex<Watched>>| {
        let mut watched = lock(thread);
        let state = (!watched.left).then(|| watched.task.state(tasks))??;
        Some((watched.id, (state, thread.clone())))
    };
    let states: FxHashMap<_, _> = threads.iter().filter_map(state).collect();
    let held = runtime::with(|info| snapshots(info, |id| states.contains_key(&id)));
    let (waited, mut stacks) = held.flatten().unwrap_or_default();
    for (id, ((clocks, activity), thread)) in states {
        let snapshot = Some(stacks.remove(&id).unwrap_or_default());
        send_about(id, &Message::Observed { clocks, activity, snapshot });
        lock(&thread).task.resumed(tasks);
    }
    (REST_FACTOR * waited).min(LONGEST_REST)
}

type Stacks = FxHashMap<u32, Vec<u64>>;

fn snapshots(info: Info, is_wanted: impl Fn(u32) -> bool) -> Option<(Duration, Stacks)> {
    let walk = |thread| {
        let id = info.os_thread(thread).filter(|&id| is_wanted(id))?;
        Some((id, info.snapshot(Some(thread))?.iter().map(|frame| frame.pc).collect()))
    };
    let began = Instant::now();
    let walk_all = || (began.elapsed(), info.threads().into_iter().filter_map(walk).collect());
    os::stopping(info, || info.suspended(walk_all))
}
