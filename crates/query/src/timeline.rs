//! A metric's events in order of time, each tied to its place in the tree.

use crate::tree_builder::TreeBuilder;
use crate::{Metric, Selection, Shape, Tree, Weight, add};
use flarewalk_recording::{Block, StackId, TextId, ThreadId};
use rustc_hash::FxHashMap;

/// Threads are gathered together up to this many events, or a part of all if that is more.
const GATHERED: (usize, usize) = (1 << 20, 24);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stretch {
    pub time_us: u64,
    /// Zero for an event that takes no time.
    pub duration_us: u64,
    pub value: u64,
    /// Zero unless the metric is CPU or wall time.
    pub cpu_us: u32,
    /// The index of the stack's leaf in the timeline's tree.
    pub node: u32,
}

pub struct Timeline<'a> {
    pub tree: Tree,
    selection: &'a Selection<'a>,
    metric: Metric,
    nodes: FxHashMap<(StackId, Option<TextId>), u32>,
    /// By thread.
    counts: Vec<usize>,
}

impl Selection<'_> {
    /// For CPU time, blocked samples are there too, with no value, so that threads have no gaps.
    /// The tree has no nodes for threads, whatever the shape.
    pub fn timeline(&self, metric: Metric, shape: &Shape) -> Timeline<'_> {
        let (mut sums, mut counts) = (FxHashMap::default(), vec![0; self.recording.threads.len()]);
        self.each_event(
            metric,
            |_| true,
            |weight, _| {
                add(sums.entry((weight.stack, weight.type_name)).or_default(), weight.value);
                counts[weight.thread as usize] += 1;
            },
        );
        let mut sums: Vec<_> = sums.into_iter().collect();
        sums.sort_unstable();
        let shape = Shape { by_thread: false, ..shape.clone() };
        let mut builder = TreeBuilder::new(self.recording, &shape);
        let added: Vec<_> = sums
            .into_iter()
            .map(|(site, value)| (site, builder.add(0, site.0, site.1, value)))
            .collect();
        let (tree, places) = builder.finish();
        let nodes = added.into_iter().map(|(site, node)| (site, places[node as usize])).collect();
        Timeline { tree, selection: self, metric, nodes, counts }
    }

    /// Each with its CPU time.
    fn each_event(
        &self,
        metric: Metric,
        wanted: impl Fn(ThreadId) -> bool,
        mut visit: impl FnMut(Weight, u32),
    ) {
        if !metric.is_sampled() {
            return self
                .weigh(metric, |weight| _ = wanted(weight.thread).then(|| visit(weight, 0)));
        }
        let blocks =
            self.blocks().filter(|block| block.threads().iter().any(|&thread| wanted(thread)));
        blocks.flat_map(Block::iter).filter(|sample| wanted(sample.thread)).for_each(|sample| {
            if let Some([cpu, wall]) = self.sample_weights(sample) {
                visit(if metric == Metric::Cpu { cpu } else { wall }, cpu.value as u32);
            }
        });
    }
}

impl Timeline<'_> {
    /// The stretches of each of these threads, in order of time. Only a few threads' are in memory at once.
    pub fn threads(&self, mut threads: &[ThreadId]) -> impl Iterator<Item = Vec<Stretch>> {
        let most = GATHERED.0.max(self.counts.iter().sum::<usize>() / GATHERED.1);
        let groups = std::iter::from_fn(move || {
            let mut held = 0;
            let fits = |&&thread: &&ThreadId| {
                held += self.counts[thread as usize];
                held <= most
            };
            threads.split_off(..threads.iter().take_while(fits).count().max(1))
        });
        groups.flat_map(|group| self.gather(group))
    }

    fn gather(&self, threads: &[ThreadId]) -> Vec<Vec<Stretch>> {
        let mut places = vec![None; self.counts.len()];
        threads
            .iter()
            .enumerate()
            .for_each(|(place, &thread)| places[thread as usize] = Some(place));
        let mut lists: Vec<_> = threads
            .iter()
            .map(|&thread| Vec::with_capacity(self.counts[thread as usize]))
            .collect();
        self.selection.each_event(
            self.metric,
            |thread| places[thread as usize].is_some(),
            |weight, cpu_us| {
                let Weight { time_us, duration_us, value, thread, stack, type_name, .. } = weight;
                let stretch = Stretch {
                    time_us,
                    duration_us,
                    value,
                    cpu_us,
                    node: self.nodes[&(stack, type_name)],
                };
                places[thread as usize].into_iter().for_each(|place| lists[place].push(stretch));
            },
        );
        lists.iter_mut().for_each(|list| list.sort_by_key(|stretch| stretch.time_us));
        lists
    }
}
