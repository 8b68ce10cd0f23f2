//! Finds what each lock's holder did while others waited for it.
//!
//! A wait tells who had the lock as it began, and its end tells that its thread has it now. So a long
//! wait is cut wherever another shows a new holder. Each stretch then goes to the holder's samples in
//! it, or to the stack that the holder was blocked on as the stretch began.
//!
//! Most short stretches have no sample. Their time is shared out as the samples that did fall in one
//! are, which is how a sampler treats any short work.

use flarewalk_recording::{
    Frame, FrameKind, Recording, Sample, Stack, StackId, ThreadId, Wait, WaitKind,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

const UNSEEN: &str = "[holder not seen]";
/// A stretch that is shorter than this has too few samples to tell of its own time.
const SHORT_US: u64 = 8000;
/// In a shorter one, the holder may have let go before it was looked at.
const LEAST_LOOKED_US: u64 = 1000;
/// A blocked sample is placed well enough for a stretch of this length, even if it reaches far beyond.
const LONG_US: u64 = 250_000;
/// A wait is cut no more often than this.
const MOST_CUTS: usize = 256;

/// That a thread had the lock at some moment.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Sighting {
    time_us: u64,
    holder: Option<ThreadId>,
    blocked_on: Option<StackId>,
}

struct Stretch<'a> {
    wait: &'a Wait,
    span_us: Range<u64>,
    holder: Option<ThreadId>,
    blocked_on: Option<StackId>,
}

fn end_us(wait: &Wait) -> u64 {
    wait.time_us.saturating_add(wait.duration_us)
}

fn sample_end_us(sample: &Sample) -> u64 {
    sample.time_us.saturating_add(sample.wall_us.into())
}

pub fn add(recording: &mut Recording) {
    let told = recording.waits.iter().filter(|it| it.kind() == WaitKind::Lock && it.lock != 0);
    let key = |wait: &Wait| (recording.threads[wait.thread as usize].process, wait.lock);
    let mut waits: Vec<_> = told.collect();
    if waits.is_empty() {
        return;
    }
    waits.sort_by_key(|wait| (key(wait), wait.time_us));
    let locks: Vec<_> = waits.chunk_by(|a, b| key(a) == key(b)).map(stretches).collect();
    let holders: FxHashSet<_> = locks.iter().flatten().filter_map(|it| it.holder).collect();
    let mut samples = FxHashMap::<ThreadId, Vec<Sample>>::default();
    for sample in recording.samples.iter().filter(|sample| holders.contains(&sample.thread)) {
        samples.entry(sample.thread).or_default().push(sample);
    }
    samples.values_mut().for_each(|own| own.sort_by_key(sample_end_us));

    let unseen = recording.stacks.len() as StackId;
    let holds: Vec<_> =
        locks.iter().flat_map(|stretches| share_out(stretches, &samples, unseen)).collect();
    recording.stacks.push(Stack { frame: recording.frames.len() as u32, ..Stack::default() });
    recording.frames.push(Frame {
        name: UNSEEN.into(),
        kind: FrameKind::Remark.into(),
        ..Frame::default()
    });
    recording.holds = holds;
}

/// `waits` are those for one lock.
fn stretches<'a>(waits: &[&'a Wait]) -> Vec<Stretch<'a>> {
    let began = |it: &Wait| Sighting {
        time_us: it.time_us,
        holder: it.holder,
        blocked_on: it.holder_stack,
    };
    let acquired = waits.iter().filter(|wait| !wait.unfinished);
    let acquired = acquired.map(|it| Sighting {
        time_us: end_us(it),
        holder: Some(it.thread),
        blocked_on: None,
    });
    let told = waits.iter().map(|wait| began(wait)).filter(|it| it.holder.is_some());
    let mut sightings: Vec<_> = told.chain(acquired).collect();
    sightings.sort_unstable();

    let mut stretches = Vec::new();
    for &wait in waits {
        let later = &sightings[sightings.partition_point(|it| it.time_us <= wait.time_us)..];
        let mut current = began(wait);
        let mut cut = |Sighting { time_us, holder, blocked_on }, until_us| {
            stretches.push(Stretch { wait, span_us: time_us..until_us, holder, blocked_on })
        };
        for &next in later.iter().take_while(|it| it.time_us < end_us(wait)).take(MOST_CUTS) {
            if next.holder == current.holder {
                current.blocked_on = current.blocked_on.or(next.blocked_on);
            } else if next.holder != Some(wait.thread) {
                cut(std::mem::replace(&mut current, next), next.time_us);
            }
        }
        cut(current, end_us(wait));
    }
    stretches
}

/// The results add up to the stretches. Each has the waiter as its `holder`.
fn share_out(
    stretches: &[Stretch],
    samples: &FxHashMap<ThreadId, Vec<Sample>>,
    unseen: StackId,
) -> Vec<Wait> {
    let (mut holds, mut hits, mut short) = (Vec::new(), Vec::new(), Vec::new());
    for Stretch { wait, span_us, holder, blocked_on } in stretches {
        let (length_us, thread) = (span_us.end - span_us.start, holder.unwrap_or(wait.thread));
        let hold = |stack, duration_us| Wait {
            time_us: span_us.start,
            thread,
            stack,
            duration_us,
            lock: wait.lock,
            holder: Some(wait.thread),
            unfinished: wait.unfinished && holder.is_some() && span_us.end == end_us(wait),
            ..Wait::default()
        };
        let own = holder.and_then(|holder| samples.get(&holder)).map_or(&[][..], Vec::as_slice);
        let later = &own[own.partition_point(|it| sample_end_us(it) <= span_us.start)..];
        let (inside, beyond) =
            later.split_at(later.partition_point(|it| sample_end_us(it) <= span_us.end));
        let blocked_on = blocked_on.filter(|_| length_us >= LEAST_LOOKED_US);
        if length_us < SHORT_US {
            let running = inside.iter().filter(|it| !it.blocked);
            hits.extend(
                running.map(|it| Wait { borrowed_stack: true, ..hold(it.stack, it.cpu_us.into()) }),
            );
            match blocked_on {
                Some(stack) => holds.push(hold(stack, length_us)),
                None => short.push(hold(unseen, length_us)),
            }
            continue;
        }
        let (mut seen, mut covered_us) = (Vec::<(StackId, u64)>::new(), 0);
        for sample in inside.iter().chain(beyond.iter().take(2).filter(|it| it.blocked)) {
            let overlap_us = sample_end_us(sample)
                .min(span_us.end)
                .saturating_sub(sample.time_us.max(span_us.start));
            let is_placed = overlap_us >= u64::from(sample.wall_us / 2) || overlap_us >= LONG_US;
            if sample.blocked && !is_placed {
                continue;
            }
            // A running sample's wall time may hold a block that no poll saw.
            let own_us =
                if sample.blocked { overlap_us } else { overlap_us.min(sample.cpu_us.into()) };
            covered_us += overlap_us;
            match seen.last_mut() {
                Some(last) if last.0 == sample.stack => last.1 += own_us,
                _ => seen.push((sample.stack, own_us)),
            }
        }
        let seen_us = crate::sum(seen.iter().map(|it| it.1));
        let rest = blocked_on
            .or((covered_us < length_us / 2 || seen_us <= length_us / 8).then_some(unseen));
        seen.extend(rest.map(|stack| (stack, length_us.saturating_sub(seen_us))));
        let mut time_us = span_us.start;
        for part in scaled(seen.into_iter().map(|(stack, us)| hold(stack, us)).collect(), length_us)
        {
            holds.push(Wait { time_us, ..part });
            time_us += part.duration_us;
        }
    }
    hits.retain(|hit| hit.duration_us > 0);
    let short_us = crate::sum(short.iter().map(|it| it.duration_us));
    // Holders that were blocked have no such samples, so those may stand for only so much.
    let is_covered = crate::sum(hits.iter().map(|it| it.duration_us)) >= short_us / 3;
    holds.extend(if is_covered && !hits.is_empty() { scaled(hits, short_us) } else { short });
    holds.retain(|hold| hold.duration_us > 0);
    holds
}

fn scaled(mut parts: Vec<Wait>, total_us: u64) -> Vec<Wait> {
    let all = parts.iter().map(|it| u128::from(it.duration_us)).sum::<u128>().max(1);
    let (mut so_far, mut given_us) = (0, 0);
    for part in &mut parts {
        so_far += u128::from(part.duration_us);
        let until_us = (so_far.saturating_mul(total_us.into()) / all) as u64;
        (part.duration_us, given_us) = (until_us.saturating_sub(given_us), until_us);
    }
    parts
}
