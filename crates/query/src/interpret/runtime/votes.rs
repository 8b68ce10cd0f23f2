//! What went on while each of the runtime's stacks was sampled.

use flarewalk_recording::{Recording, Sample};

/// A stack of the runtime's is so long that it seldom serves two ends. This many samples settle it.
const ENOUGH: u8 = 15;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Vote {
    #[default]
    Running,
    Blocked,
    /// Another thread had stopped the process for a collection.
    Paused,
    /// It ran on the thread that compiles hot methods again.
    Tiering,
    Jit,
    Gc,
}

/// Of those that tie, the last wins.
const VOTES: [Vote; 6] =
    [Vote::Paused, Vote::Running, Vote::Blocked, Vote::Tiering, Vote::Jit, Vote::Gc];

/// Spans of time, each of a thread or a process, in order of their starts.
struct Spans(Vec<(u32, u64, u64)>);

impl Spans {
    fn new(spans: impl Iterator<Item = (u32, u64, u64)>) -> Self {
        let mut spans: Vec<_> =
            spans.map(|(id, start_us, us)| (id, start_us, start_us.saturating_add(us))).collect();
        spans.sort_unstable();
        // One compilation can lie within another.
        spans.dedup_by(|inner, outer| inner.0 == outer.0 && inner.2 <= outer.2);
        Self(spans)
    }

    fn has(&self, id: u32, time_us: u64) -> bool {
        let before = &self.0[..self.0.partition_point(|it| (it.0, it.1) <= (id, time_us))];
        before.last().is_some_and(|it| it.0 == id && time_us <= it.2)
    }
}

/// The most common vote of each stack that is wanted.
pub fn count(recording: &Recording, wanted: &[bool]) -> Vec<Vote> {
    let Recording { threads, collections, compilations, samples, .. } = recording;
    if !wanted.contains(&true) {
        return vec![Vote::default(); wanted.len()];
    }
    let process = |thread: u32| threads[thread as usize].process;
    let pauses = || {
        let all = collections.iter().flat_map(|gc| gc.pauses.iter().map(|it| (gc.thread, it)));
        all.map(|(thread, pause)| (thread, pause.time_us, pause.duration_us))
    };
    let collecting = Spans::new(pauses());
    let paused = Spans::new(pauses().map(|(thread, at, us)| (process(thread), at, us)));
    let compiling =
        Spans::new(compilations.iter().map(|it| (it.thread, it.time_us, it.duration_us)));
    let vote = |Sample { thread, time_us, wall_us, blocked, .. }| {
        // A running sample was taken at its end.
        let time_us = time_us.saturating_add((wall_us >> u32::from(blocked)).into());
        let is = |role| !blocked && threads[thread as usize].name.starts_with(role);
        match () {
            _ if is(".NET Server GC") || is(".NET BGC") || collecting.has(thread, time_us) => {
                Vote::Gc
            }
            _ if compiling.has(thread, time_us) => Vote::Jit,
            _ if is(".NET Tiered") => Vote::Tiering,
            _ if paused.has(process(thread), time_us) => Vote::Paused,
            _ if blocked => Vote::Blocked,
            _ => Vote::Running,
        }
    };
    let mut left: Vec<_> = wanted.iter().map(|&it| u8::from(it) * ENOUGH).collect();
    // By time, since a long wait comes as one sample, and the waking from it as many.
    let mut tallies = vec![[0u32; VOTES.len()]; wanted.len()];
    for block in samples.blocks() {
        if block.iter().all(|sample| left[sample.stack as usize] == 0) {
            continue;
        }
        for sample in block.iter() {
            let at = sample.stack as usize;
            if let Some(rest) = left[at].checked_sub(1) {
                let tally = &mut tallies[at][vote(sample) as usize];
                (left[at], *tally) = (rest, tally.saturating_add(sample.wall_us.max(1)));
            }
        }
    }
    let winner = |tally: [u32; VOTES.len()]| {
        let cast = VOTES.into_iter().filter(|&vote| tally[vote as usize] > 0);
        cast.max_by_key(|&vote| tally[vote as usize]).unwrap_or_default()
    };
    tallies.into_iter().map(winner).collect()
}
