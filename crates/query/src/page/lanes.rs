//! What each thread was doing, bucket by bucket.

use crate::Category;
use crate::page::wire::{Lane, Lanes};
use crate::{Metric, Selection};
use flarewalk_recording::{Recording, Sample, Stack};

/// The page asks only for the lanes on screen.
const MAX_LANES: usize = 256;

/// Equal buckets across the range. They may be shorter than a microsecond.
struct Grid {
    from_us: f64,
    per_us: f64,
    len: usize,
}

impl Grid {
    fn place(&self, time_us: u64) -> f64 {
        ((time_us as f64 - self.from_us) * self.per_us).clamp(0.0, self.len as f64)
    }

    /// Adds to each bucket the share of it that the span covers.
    fn cover(&self, shares: &mut [f64], time_us: u64, duration_us: u64) {
        self.each_share(time_us, duration_us, |bucket, share| shares[bucket] += share);
    }

    #[inline]
    fn add_sample(&self, draft: &mut Draft, sample: Sample, is_waiting: bool) {
        if sample.blocked && is_waiting {
            self.cover(&mut draft.waiting, sample.time_us, sample.wall_us.into());
        }
        let state = if sample.blocked { &mut draft.blocked } else { &mut draft.running };
        let busy = f64::from(sample.cpu_us) / f64::from(sample.wall_us.max(1));
        self.each_share(sample.time_us, sample.wall_us.into(), |bucket, share| {
            state[bucket] += share;
            draft.on_cpu[bucket] += busy * share;
        });
    }

    #[inline]
    fn each_share(&self, time_us: u64, duration_us: u64, mut visit: impl FnMut(usize, f64)) {
        let (from, to) = (self.place(time_us), self.place(time_us.saturating_add(duration_us)));
        let mut bucket = from as u32;
        while f64::from(bucket) < to {
            visit(bucket as usize, to.min(f64::from(bucket) + 1.0) - from.max(bucket.into()));
            bucket += 1;
        }
    }
}

#[derive(Clone)]
struct Draft {
    on_cpu: Vec<f64>,
    running: Vec<f64>,
    blocked: Vec<f64>,
    lock: Vec<f64>,
    waiting: Vec<f64>,
    jit: Vec<f64>,
    exceptions: Vec<u32>,
}

pub fn lanes(selection: &Selection, buckets: u16) -> Lanes {
    let (recording, range) = (selection.recording(), selection.range_us());
    let len = usize::from(buckets.max(1));
    let per_us = len as f64 / selection.duration_us().max(1) as f64;
    let grid = Grid { from_us: range.start as f64, per_us, len };
    let zeros = || vec![0.0; len];

    let chosen = recording.threads.iter().filter(|thread| selection.has_thread(thread.id));
    let mut drafts = vec![None; recording.threads.len()];
    let mut paused = vec![None; recording.processes.len()];
    for thread in chosen.take(MAX_LANES) {
        let [on_cpu, running, blocked, lock, waiting, jit] = [(); 6].map(|()| zeros());
        let draft =
            Draft { on_cpu, running, blocked, lock, waiting, jit, exceptions: vec![0; len] };
        drafts[thread.id as usize] = Some(Box::new(draft));
        paused[thread.process as usize].get_or_insert_with(zeros);
    }

    let waits = own_waits(recording);
    let parts = selection.scan(
        || drafts.clone(),
        |drafts, sample| {
            if let Some(draft) = &mut drafts[sample.thread as usize]
                && selection.has_site(sample.thread, sample.stack, None)
            {
                grid.add_sample(draft, sample, waits[sample.stack as usize]);
            }
        },
    );
    for (all, part) in parts.into_iter().flat_map(|part| part.into_iter().enumerate()) {
        let Some((all, part)) = drafts[all].as_mut().zip(part) else { continue };
        let pairs = [
            (&mut all.on_cpu, part.on_cpu),
            (&mut all.running, part.running),
            (&mut all.blocked, part.blocked),
            (&mut all.waiting, part.waiting),
        ];
        for (sums, shares) in pairs {
            sums.iter_mut().zip(shares).for_each(|(sum, share)| *sum += share);
        }
    }
    selection.weigh(Metric::Lock, |wait| {
        if let Some(draft) = &mut drafts[wait.thread as usize] {
            grid.cover(&mut draft.lock, wait.time_us, wait.duration_us);
        }
    });
    for compilation in &recording.compilations {
        if let Some(draft) = &mut drafts[compilation.thread as usize] {
            grid.cover(&mut draft.jit, compilation.time_us, compilation.duration_us.max(1));
        }
    }
    for throw in selection.throws() {
        if let Some(draft) = &mut drafts[throw.thread as usize] {
            let count = &mut draft.exceptions[(grid.place(throw.time_us) as usize).min(len - 1)];
            *count = count.saturating_add(throw.count().try_into().unwrap_or(u32::MAX));
        }
    }
    // A pause holds the whole process, whichever thread set it off.
    for collection in &recording.collections {
        let process = recording.threads[collection.thread as usize].process;
        if let Some(shares) = &mut paused[process as usize] {
            for pause in &collection.pauses {
                grid.cover(shares, pause.time_us, pause.duration_us);
            }
        }
    }

    let cpu_us = selection.thread_totals(Metric::Cpu);
    let lanes = recording.threads.iter().zip(drafts).filter_map(|(thread, draft)| {
        let draft = draft?;
        Some(Lane {
            thread: thread.id,
            cpu_us: cpu_us[thread.id as usize],
            on_cpu: percentages(&draft.on_cpu),
            running: percentages(&draft.running),
            blocked: percentages(&draft.blocked),
            lock: percentages(&draft.lock),
            waiting: percentages(&draft.waiting),
            paused: percentages(paused[thread.process as usize].as_ref()?),
            jit: percentages(&draft.jit),
            exceptions: draft.exceptions,
        })
    });
    Lanes { from_us: range.start, to_us: range.end, lanes: lanes.collect() }
}

/// For each stack, whether the program's own code waits in it for something that another thread must let go.
fn own_waits(recording: &Recording) -> Vec<bool> {
    const WAITS: [&str; 4] =
        ["SemaphoreSlim.Wait(", "ReaderWriterLockSlim.", "ReaderWriterLock.", "WaitHandle.Wait"];
    let is_wait = |name: &str| {
        name.strip_prefix("System.Threading.")
            .is_some_and(|rest| WAITS.iter().any(|it| rest.starts_with(it)))
    };
    let is_own = |frame| Category::of_frame(recording, frame) == Category::Own;
    let (frames, mut waits): (Vec<_>, _) =
        (recording.frames.iter().map(|it| is_wait(&it.name)).collect(), vec![false]);
    for &Stack { parent, frame, .. } in &recording.stacks[1..] {
        let begins = frames[frame as usize]
            && parent != 0
            && is_own(recording.stacks[parent as usize].frame);
        waits.push(begins || waits[parent as usize]);
    }
    waits
}

/// Rounded up, so that a short event still leaves a mark.
fn percentages(shares: &[f64]) -> Vec<u8> {
    shares.iter().map(|share| (share * 100.0 - 1e-6).ceil().clamp(0.0, 100.0) as u8).collect()
}
