//! The recent part of a recording that is still being made.

use crate::excerpt::Excerpt;
use crate::*;
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, VecDeque};

/// A thread's last events can come some time after its end.
const THREAD_LINGER_US: u64 = 60_000_000;

/// Takes the batches of one [`Builder`], and forgets old ones on request.
///
/// It is cut between batches and not at a moment, so an event that comes late is not lost: over
/// windows that follow each other, every record is in exactly one. Names, lines and stacks
/// are never forgotten, because the builder sends each only once. Heap snapshots are left out.
#[derive(Default)]
pub struct Window {
    /// The run, its names, its notes and its end.
    lasting: Batch,
    processes: BTreeMap<ProcessId, Process>,
    threads: BTreeMap<ThreadId, Thread>,
    survivors: BTreeMap<u32, Survivor>,
    /// Batches of events alone, each with the moment that it reaches.
    batches: VecDeque<(u64, Batch)>,
    events: usize,
    /// Each process's CPU time at the last reading that was forgotten.
    earlier_cpu_us: BTreeMap<ProcessId, u64>,
    start_us: u64,
    end_us: u64,
}

impl Window {
    /// The most events that its users let it hold. They fit one chunk, and about 200 MB of memory.
    pub const MAX_EVENTS: usize = 4_000_000;

    pub fn push(&mut self, mut batch: Batch) {
        use std::mem::take;
        if self.processes.is_empty() {
            self.start_us = batch.processes.iter().map(|p| p.start_us).min().unwrap_or(0);
        }
        self.end_us = self.end_us.max(self.start_us).max(batch.latest_us());
        let lasting = &mut self.lasting;
        lasting.run = batch.run.take().or(lasting.run.take());
        lasting.end = batch.end.or(lasting.end);
        lasting.modules.extend(take(&mut batch.modules));
        lasting.frames.extend(take(&mut batch.frames));
        lasting.stacks.extend(take(&mut batch.stacks));
        lasting.texts.extend(take(&mut batch.texts));
        lasting.files.extend(take(&mut batch.files));
        lasting.locations.extend(take(&mut batch.locations));
        lasting.notes.extend(take(&mut batch.notes));
        self.processes.extend(take(&mut batch.processes).into_iter().map(|p| (p.id, p)));
        self.threads.extend(take(&mut batch.threads).into_iter().map(|t| (t.id, t)));
        self.survivors.extend(take(&mut batch.survivors).into_iter().map(|s| (s.id, s)));
        self.events += events_in(&batch);
        // A clone has no spare capacity.
        self.batches.push_back((self.end_us, batch.clone()));
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.events > Self::MAX_EVENTS
    }

    pub fn duration_us(&self) -> u64 {
        self.end_us - self.start_us
    }

    /// Forgets the batches that the last `duration_us` do not need, and more while it is full.
    /// Returns whether that left it shorter than asked.
    pub fn keep_last(&mut self, duration_us: u64) -> bool {
        let mut shortened = false;
        while let Some((reach_us, oldest)) = self.batches.front() {
            let needed = self.end_us - reach_us < duration_us;
            if needed && (!self.is_full() || self.batches.len() == 1) {
                break;
            }
            shortened |= needed;
            self.events -= events_in(oldest);
            self.earlier_cpu_us.extend(oldest.readings.iter().map(|r| (r.process, r.cpu_us)));
            self.start_us = *reach_us;
            self.batches.pop_front();
        }
        let start_us = self.start_us;
        self.survivors.retain(|_, survivor| survivor.freed_us.is_none_or(|us| us >= start_us));
        let owners: FxHashSet<_> = self.survivors.values().map(|s| s.allocation.thread).collect();
        self.threads.retain(|id, thread| {
            owners.contains(id)
                || thread.end_us.is_none_or(|us| us.saturating_add(THREAD_LINGER_US) >= start_us)
        });
        shortened
    }

    /// A whole recording in one batch, with times from the window's start, and with only the names
    /// and stacks that it uses.
    pub fn excerpt(&self) -> Batch {
        let mut excerpt =
            Excerpt::new(&self.lasting, &self.processes, &self.threads, self.start_us);
        self.batches.iter().for_each(|(_, batch)| excerpt.add(batch));
        self.survivors.values().for_each(|survivor| excerpt.add_survivor(survivor));
        self.earlier_cpu_us.iter().for_each(|(&id, &cpu_us)| excerpt.count_cpu_from(id, cpu_us));
        excerpt.finish(self.end_us)
    }
}

fn events_in(batch: &Batch) -> usize {
    batch.samples.len()
        + batch.allocations.len()
        + batch.exceptions.len()
        + batch.collections.len()
        + batch.compilations.len()
        + batch.waits.len()
        + batch.calls.len()
        + batch.call_spans.len()
        + batch.awaits.len()
        + batch.readings.len()
        + batch.losses.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000;

    /// In second `n`, the thread runs `Step n` under `Main` and throws `Error n`.
    fn seconds(count: u64, mut each: impl FnMut(Batch)) {
        let mut out = Builder::default();
        out.batch.run = Some(Run { started_unix_us: 100 * SECOND, ..Run::default() });
        out.process(Process::default());
        out.thread(Thread { name: "early".into(), end_us: Some(1), ..Thread::default() });
        let thread = out.thread(Thread { name: "main".into(), ..Thread::default() }).id;
        for n in 0..count {
            let frames = ["Main", &format!("Step {n}")];
            let frames = frames.map(|name| out.frame(name, None, FrameKind::Managed));
            let (time_us, stack) = (n * SECOND, out.stack_of(frames));
            let (cpu_us, wall_us) = (7, SECOND as u32);
            let sample = Sample { time_us, thread, stack, cpu_us, wall_us, blocked: false };
            out.batch.samples.push(sample);
            let type_name = out.text(&format!("Error {n}"));
            let thrown = Exception { time_us, thread, stack, type_name, ..Exception::default() };
            out.batch.exceptions.push(thrown);
            each(out.take());
        }
    }

    fn opened(window: &Window) -> Recording {
        Recording::try_from(window.excerpt()).unwrap()
    }

    #[test]
    fn an_excerpt_has_the_last_events_and_only_their_names() {
        let mut window = Window::default();
        seconds(100, |batch| {
            window.push(batch);
            assert!(!window.keep_last(2 * SECOND));
        });
        let recording = opened(&window);
        let names: Vec<_> = recording.frames.iter().map(|frame| frame.name.as_str()).collect();
        assert_eq!(names, ["Main", "Step 98", "Step 99"]);
        assert_eq!(recording.texts, ["Error 98", "Error 99"]);
        assert_eq!(recording.run.started_unix_us, 198 * SECOND);
        assert_eq!((recording.duration_us, recording.samples[1].time_us), (2 * SECOND, SECOND));
        assert_eq!((recording.threads.len(), window.threads.len()), (1, 1));
        assert_eq!(recording.threads[0].name, "main");
    }

    #[test]
    fn late_events_are_kept_and_a_long_wait_is_clipped() {
        let mut window = Window::default();
        seconds(100, |batch| window.push(batch));
        window.keep_last(0);
        assert!(window.is_empty());
        window.push(Batch {
            samples: vec![Sample { thread: 0, cpu_us: 5, wall_us: 5, ..Sample::default() }],
            waits: vec![Wait { thread: 1, duration_us: 101 * SECOND, ..Wait::default() }],
            ..Batch::default()
        });
        let recording = opened(&window);
        assert_eq!((recording.samples[0].cpu_us, recording.waits[0].duration_us), (5, SECOND));
        assert_eq!(recording.duration_us, SECOND);
    }

    #[test]
    fn a_flood_of_events_shortens_the_window() {
        let (mut window, mut shortened) = (Window::default(), false);
        seconds(5, |mut batch| {
            batch.samples = vec![batch.samples[0]; Window::MAX_EVENTS / 4];
            window.push(batch);
            shortened |= window.keep_last(600 * SECOND);
        });
        assert!(shortened);
        assert_eq!(window.duration_us(), 3 * SECOND);
    }
}
