//! Goes through the samples of a range, on every core.

use crate::Metric;
use crate::filter::{SampleTotals, Selection};
use flarewalk_recording::{Block, FrameKind, Sample, ThreadId};

/// A core is worth starting for this many blocks.
const BLOCKS_PER_CORE: usize = 32;

impl<'a> Selection<'a> {
    /// The blocks that may have a sample of a selected thread in the range.
    pub(crate) fn blocks(&self) -> impl Iterator<Item = &'a Block> {
        self.recording.samples.blocks().iter().filter(|block| {
            let span = block.span_us();
            span.start < self.to_us
                && span.end >= self.from_us
                && block.threads().iter().any(|&thread| self.has_thread(thread))
        })
    }

    /// Whether neither the range nor a pattern takes anything from the block.
    pub(crate) fn has_whole(&self, block: &Block) -> bool {
        let span = block.span_us();
        self.has_every_stack && self.from_us <= span.start && span.end < self.to_us
    }

    /// The CPU time or the wall time of the selected threads in a block, thread by thread.
    pub(crate) fn block_totals(
        &self,
        block: &Block,
        metric: Metric,
    ) -> impl Iterator<Item = (ThreadId, u64)> {
        let chosen = block.totals().filter(|&(thread, _)| self.has_thread(thread));
        chosen.map(move |(thread, sums)| (thread, sums[usize::from(metric == Metric::Wall)]))
    }

    /// Folds the samples of [`Self::blocks`] into one value for each core that took part.
    #[inline]
    pub(crate) fn scan<A: Send>(
        &self,
        start: impl Fn() -> A + Sync,
        step: impl Fn(&mut A, Sample) + Sync,
    ) -> Vec<A> {
        self.scan_blocks(start, |value, block| block.iter().for_each(|sample| step(value, sample)))
    }

    #[inline]
    pub(crate) fn scan_blocks<A: Send>(
        &self,
        start: impl Fn() -> A + Sync,
        step: impl Fn(&mut A, &Block) + Sync,
    ) -> Vec<A> {
        let fold = |blocks: &[&Block]| {
            let mut value = start();
            blocks.iter().for_each(|block| step(&mut value, block));
            value
        };
        let blocks: Vec<_> = self.blocks().collect();
        let cores = match blocks.len() / BLOCKS_PER_CORE {
            0 | 1 => 1,
            most => cores().min(most),
        };
        if cores == 1 {
            return vec![fold(&blocks)];
        }
        std::thread::scope(|scope| {
            let shares = blocks.chunks(blocks.len().div_ceil(cores));
            let workers: Vec<_> = shares.map(|share| scope.spawn(|| fold(share))).collect();
            let outcomes = workers.into_iter().map(|worker| worker.join());
            outcomes
                .map(|outcome| outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        })
    }

    pub(crate) fn sample_totals(&self) -> &SampleTotals {
        self.sample_totals.get_or_init(|| {
            let recording = self.recording;
            let mut broken = vec![false];
            for stack in &recording.stacks[1..] {
                let kind = recording.frames[stack.frame as usize].kind();
                broken.push(broken[stack.parent as usize] || kind == FrameKind::Broken);
            }
            let start =
                || SampleTotals { threads: vec![[0; 2]; recording.threads.len()], counts: [0; 3] };
            let parts = self.scan(start, |totals, sample| {
                let Some([cpu, wall]) = self.sample_weights(sample) else { return };
                let sums = &mut totals.threads[sample.thread as usize];
                *sums = [sums[0].wrapping_add(cpu.value), sums[1].wrapping_add(wall.value)];
                totals.counts[0] += 1;
                totals.counts[1] += u64::from(!sample.blocked);
                totals.counts[2] += u64::from(broken[sample.stack as usize]);
            });
            parts.into_iter().fold(start(), |mut all, part| {
                add_each(all.threads.as_flattened_mut(), part.threads.as_flattened());
                add_each(&mut all.counts, &part.counts);
                all
            })
        })
    }
}

/// One in WebAssembly, where starting a thread is fatal. So only this module starts any.
fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Does two things at once if there are cores for it.
pub(crate) fn join<A, B: Send>(
    first: impl FnOnce() -> A,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    if cores() == 1 {
        return (first(), second());
    }
    std::thread::scope(|scope| {
        let second = scope.spawn(second);
        (first(), second.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

fn add_each(totals: &mut [u64], more: &[u64]) {
    totals.iter_mut().zip(more).for_each(|(total, &value)| crate::add(total, value));
}

/// Adds up the lists that the cores have made, place by place.
pub(crate) fn summed(lists: impl IntoIterator<Item = Vec<u64>>) -> Vec<u64> {
    let sum = lists.into_iter().reduce(|mut all, part| {
        add_each(&mut all, &part);
        all
    });
    sum.unwrap_or_default()
}
