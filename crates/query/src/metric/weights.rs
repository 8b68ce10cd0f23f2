//! The events that each measure is made of.

use super::{Metric, SAMPLING_DISTANCE_BYTES};
use crate::{Selection, sum};
use flarewalk_recording::{Allocation, Block, Sample, StackId, TextId, ThreadId, Wait, WaitKind};
use std::ops::Range;

/// One event's part in a metric, clipped to the range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Weight {
    pub time_us: u64,
    /// The value is spread over this long. Zero for an event that takes no time.
    pub duration_us: u64,
    pub thread: ThreadId,
    pub stack: StackId,
    pub type_name: Option<TextId>,
    pub value: u64,
    /// About how many sampled allocations it is the sum of, or else 1.
    pub summed: u32,
    /// It stands for events whose stacks may have been others.
    pub borrowed_stack: bool,
}

impl Weight {
    pub(crate) const EMPTY: Self = Self {
        time_us: 0,
        duration_us: 0,
        thread: 0,
        stack: 0,
        type_name: None,
        value: 0,
        summed: 1,
        borrowed_stack: false,
    };

    #[inline(always)]
    pub(crate) fn within(self, span: Range<u64>) -> Self {
        let duration_us = span.end - span.start;
        if duration_us == self.duration_us {
            return self;
        }
        let value = self.before(span.end) - self.before(span.start);
        Self { time_us: span.start, duration_us, value, ..self }
    }

    /// The part of the value that falls before `time_us`. Differences of it add up exactly.
    pub(crate) fn before(&self, time_us: u64) -> u64 {
        let elapsed = time_us.saturating_sub(self.time_us).min(self.duration_us);
        (u128::from(self.value) * u128::from(elapsed) / u128::from(self.duration_us.max(1))) as u64
    }
}

impl Selection<'_> {
    /// Visits every selected event that adds to `metric`, roughly in order of time.
    #[inline]
    pub fn weigh(&self, metric: Metric, mut visit: impl FnMut(Weight)) {
        let recording = self.recording;
        let point = |time_us, thread, stack, type_name, value| Weight {
            time_us,
            thread,
            stack,
            type_name,
            value,
            ..Weight::EMPTY
        };
        let object = |a: &Allocation, value| Weight {
            summed: if a.summed {
                (a.bytes / SAMPLING_DISTANCE_BYTES).clamp(1, u32::MAX.into()) as u32
            } else {
                1
            },
            borrowed_stack: a.borrowed_stack,
            ..point(a.time_us, a.thread, a.stack, Some(a.type_name), value)
        };
        let mut offer = |weight: Weight| {
            if let Some(weight) = self.clipped(weight) {
                visit(weight);
            }
        };
        match metric {
            Metric::Cpu | Metric::Wall => {
                let samples = self.blocks().flat_map(Block::iter);
                samples.filter_map(|sample| self.sample_weight(metric, sample)).for_each(visit);
            }
            Metric::Lock | Metric::Wait | Metric::Blocking => {
                let kind = if metric == Metric::Wait { WaitKind::Handle } else { WaitKind::Lock };
                let waits =
                    if metric == Metric::Blocking { &recording.holds } else { &recording.waits };
                for wait in waits.iter().filter(|wait| wait.kind() == kind) {
                    let start =
                        point(wait.time_us, wait.thread, wait.stack, None, wait.duration_us);
                    let Wait { duration_us, borrowed_stack, .. } = *wait;
                    offer(Weight { duration_us, borrowed_stack, ..start });
                }
            }
            Metric::Alloc => recording.allocations.iter().for_each(|a| offer(object(a, a.bytes))),
            Metric::Objects => {
                recording.allocations.iter().for_each(|a| offer(object(a, a.objects)));
            }
            Metric::NativeAlloc => {
                recording.native_allocations.iter().for_each(|a| offer(object(a, a.bytes)))
            }
            Metric::Live | Metric::NativeLive => {
                self.alive(metric).for_each(|a| visit(object(a, a.bytes)))
            }
            Metric::Exceptions => (recording.exceptions.iter()).for_each(|e| {
                let throws = point(e.time_us, e.thread, e.stack, Some(e.type_name), e.count());
                offer(Weight { borrowed_stack: e.borrowed_stack, ..throws })
            }),
            Metric::Calls => (recording.calls.iter())
                .for_each(|c| offer(point(c.time_us, c.thread, c.stack, None, c.count))),
            Metric::Await => recording.awaits.iter().for_each(|a| {
                let start = point(a.time_us, a.thread, a.stack, None, a.duration_us);
                offer(Weight { duration_us: a.span_us, ..start })
            }),
        }
    }

    /// Like [`Self::weigh`], into one value for each core that took part.
    #[inline]
    pub(crate) fn fold<A: Send>(
        &self,
        metric: Metric,
        start: impl Fn() -> A + Sync,
        step: impl Fn(&mut A, Weight) + Sync,
    ) -> Vec<A> {
        if !metric.is_sampled() {
            let mut value = start();
            self.weigh(metric, |weight| step(&mut value, weight));
            return vec![value];
        }
        self.scan_blocks(start, |value, block| {
            self.weigh_block(block, metric, |it| step(value, it))
        })
    }

    #[inline(always)]
    pub(crate) fn weigh_block(&self, block: &Block, metric: Metric, mut visit: impl FnMut(Weight)) {
        if !self.has_whole(block) || !block.threads().iter().all(|&id| self.has_thread(id)) {
            return block.iter().filter_map(|it| self.sample_weight(metric, it)).for_each(visit);
        }
        // With nothing to test, only the columns that `visit` uses are unpacked.
        for Sample { time_us, thread, stack, cpu_us, wall_us, .. } in block.iter() {
            let value = u64::from(if metric == Metric::Cpu { cpu_us } else { wall_us });
            if value > 0 {
                let duration_us = wall_us.into();
                visit(Weight { time_us, duration_us, thread, stack, value, ..Weight::EMPTY });
            }
        }
    }

    /// A sample's CPU time and wall time within the range, if it is selected.
    #[inline(always)]
    pub(crate) fn sample_weights(&self, sample: Sample) -> Option<[Weight; 2]> {
        let Sample { time_us, thread, stack, .. } = sample;
        let duration_us = sample.wall_us.into();
        let span =
            self.clip(time_us, duration_us).filter(|_| self.has_site(thread, stack, None))?;
        let weight = |value: u32| {
            let whole = Weight {
                time_us,
                duration_us,
                thread,
                stack,
                value: value.into(),
                ..Weight::EMPTY
            };
            whole.within(span.clone())
        };
        Some([weight(sample.cpu_us), weight(sample.wall_us)])
    }

    #[inline(always)]
    fn sample_weight(&self, metric: Metric, sample: Sample) -> Option<Weight> {
        let [cpu, wall] = self.sample_weights(sample)?;
        Some(if metric == Metric::Cpu { cpu } else { wall }).filter(|weight| weight.value > 0)
    }

    pub fn total(&self, metric: Metric) -> u64 {
        sum(self.thread_totals(metric))
    }

    pub(crate) fn alive(&self, level: Metric) -> impl Iterator<Item = &Allocation> {
        (level.survivors(self.recording))
            .filter(|survivor| survivor.freed_us.is_none_or(|freed| freed >= self.to_us))
            .map(|survivor| &survivor.allocation)
            .filter(|a| a.time_us < self.to_us)
            .filter(|a| self.has_site(a.thread, a.stack, Some(a.type_name)))
    }

    #[inline(always)]
    fn clipped(&self, weight: Weight) -> Option<Weight> {
        let span = self.clip(weight.time_us, weight.duration_us)?;
        if !self.has_site(weight.thread, weight.stack, weight.type_name) {
            return None;
        }
        Some(weight.within(span)).filter(|part| part.value > 0)
    }
}
