//! A metric's events in order of time, each tied to its place in the tree.

use crate::grow::Planter;
use crate::{Metric, Selection, Shape, Tree, Weight};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stretch {
    pub weight: Weight,
    /// Zero unless the metric is CPU or wall time.
    pub cpu_us: u64,
    /// The index of the stack's leaf in the timeline's tree.
    pub node: usize,
}

pub struct Timeline {
    pub tree: Tree,
    /// Thread by thread, and within each in order of time.
    pub stretches: Vec<Stretch>,
}

impl Timeline {
    pub fn threads(&self) -> impl Iterator<Item = &[Stretch]> {
        self.stretches.chunk_by(|a, b| a.weight.thread == b.weight.thread)
    }
}

impl Selection<'_> {
    /// For CPU time, blocked samples are there too, with no weight, so that threads have no gaps.
    pub fn timeline(&self, metric: Metric, shape: &Shape) -> Timeline {
        let mut stretches = Vec::new();
        if matches!(metric, Metric::Cpu | Metric::Wall) {
            for s in
                self.recording.samples.iter().filter(|s| self.has_site(s.thread, s.stack, None))
            {
                let Some(span) = self.clip(s.time_us, s.wall_us.into()) else { continue };
                let [cpu, wall] = [s.cpu_us, s.wall_us].map(|value| {
                    let (time_us, thread, stack) = (s.time_us, s.thread, s.stack);
                    let (duration_us, value) = (s.wall_us.into(), value.into());
                    Weight { time_us, duration_us, thread, stack, type_name: None, value }
                        .within(span.clone())
                });
                let weight = if metric == Metric::Cpu { cpu } else { wall };
                stretches.push(Stretch { weight, cpu_us: cpu.value, node: 0 });
            }
        } else {
            self.weigh(metric, |weight| stretches.push(Stretch { weight, cpu_us: 0, node: 0 }));
        }
        stretches.sort_by_key(|stretch| (stretch.weight.thread, stretch.weight.time_us));

        let mut planter = Planter::new(self.recording, shape);
        for Stretch { weight, node, .. } in &mut stretches {
            *node =
                planter.plant(weight.thread, weight.stack, weight.type_name, weight.value) as usize;
        }
        let (tree, places) = planter.finish();
        stretches.iter_mut().for_each(|stretch| stretch.node = places[stretch.node] as usize);
        Timeline { tree, stretches }
    }
}
