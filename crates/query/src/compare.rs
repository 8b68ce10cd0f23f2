//! Two recordings side by side, matched by name.
//!
//! A sampled figure is a sum of weights that arrive at random, so its variance is about the sum of
//! their squares. That sum is carried through the same trees as the weights themselves.

use crate::metric::SAMPLING_DISTANCE_BYTES;
use crate::tree_builder::Draft;
use crate::{Category, Label, Metric, Selection, Shape, Tree, Weight, add};
use flarewalk_recording::{AllocationMode, Engine, Module, Recording};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::borrow::Cow;
use std::cmp::Reverse;

/// Of hundreds of unchanged methods, about one strays by more than three standard deviations.
const DEVIATIONS: f64 = 3.0;
/// How exactly the ends of a blocked stretch are known, however long it is.
const BLOCKED_RESOLUTION_US: u64 = 10_000;

/// One figure in both recordings, in the metric's unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Change {
    pub before: u64,
    pub after: u64,
    /// The largest difference that sampling alone would explain.
    pub noise: u64,
}

impl Change {
    pub fn delta(self) -> i128 {
        i128::from(self.after) - i128::from(self.before)
    }

    pub fn is_noise(self) -> bool {
        self.before.abs_diff(self.after) <= self.noise
    }

    /// How many times as much must be recorded for a change of this size to stand clear of the noise.
    pub fn times_longer(self) -> u64 {
        (2.0 * (self.noise as f64 / self.delta() as f64).powi(2)).ceil() as u64
    }

    /// `None` if there was nothing before.
    pub fn percent(self) -> Option<f64> {
        (self.before > 0).then(|| self.delta() as f64 * 100.0 / self.before as f64)
    }

    /// `scale` applies to what was before.
    fn of([before, after, before_variance, after_variance]: Figures, scale: f64) -> Self {
        let deviation = (before_variance as f64 * scale.powi(2) + after_variance as f64).sqrt();
        let before = if scale == 1.0 { before } else { (before as f64 * scale).round() as u64 };
        Self { before, after, noise: (DEVIATIONS * deviation) as u64 }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Compared<'a> {
    pub name: Cow<'a, str>,
    pub module: Option<&'a Module>,
    pub category: Category,
    pub self_change: Change,
    pub total_change: Change,
}

/// Laid out as a [`Node`](crate::Node) is.
#[derive(Clone, Debug, PartialEq)]
pub struct ComparedNode<'a> {
    pub compared: Compared<'a>,
    pub parent: u32,
    pub depth: u32,
    pub end: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Comparison<'a> {
    pub total: Change,
    /// The largest change of self value first.
    pub functions: Vec<Compared<'a>>,
    /// The union of both call trees, for a differential flame graph.
    pub nodes: Vec<ComparedNode<'a>>,
}

/// The values before and after, then their variances.
type Figures = [u64; 4];

/// Gives the labels of both recordings new ids, the same for the same name.
#[derive(Default)]
struct Names<'a> {
    scale: f64,
    ids: FxHashMap<Cow<'a, str>, u32>,
    entries: Vec<(Cow<'a, str>, Option<&'a Module>, Category)>,
}

impl<'a> Names<'a> {
    fn share(&mut self, tree: &Tree, recording: &'a Recording) -> Tree {
        let mut shared = FxHashMap::default();
        tree.relabelled(|label| {
            *shared.entry(label).or_insert_with(|| {
                let id = *self.ids.entry(label.name(recording)).or_insert_with_key(|name| {
                    self.entries.push((
                        name.clone(),
                        label.module(recording),
                        label.category(recording),
                    ));
                    self.entries.len() as u32 - 1
                });
                if label.is_frame() { Label::Frame(id) } else { Label::Thread(id) }
            })
        })
    }

    fn compared(&self, label: Label, [own, total]: [Figures; 2]) -> Compared<'a> {
        let (name, module, category) = match label {
            Label::Frame(id) | Label::Thread(id) => self.entries[id as usize].clone(),
            _ => ("all".into(), None, Category::Unknown),
        };
        let [self_change, total_change] = [own, total].map(|it| Change::of(it, self.scale));
        Compared { name, module, category, self_change, total_change }
    }
}

impl<'a> Comparison<'a> {
    pub fn new(
        before: &Selection<'a>,
        after: &Selection<'a>,
        metric: Metric,
        shape: &Shape,
    ) -> Self {
        Self::scaled([before, after], 1.0, metric, shape)
    }

    /// With every figure of the earlier side multiplied by `scale`.
    pub fn scaled(
        [before, after]: [&Selection<'a>; 2],
        scale: f64,
        metric: Metric,
        shape: &Shape,
    ) -> Self {
        let mut names = Names { scale, ..Names::default() };
        let [a, b] =
            [before, after].map(|side| names.share(&side.tree(metric, shape), side.recording));
        let [c, d] = [before, after].map(|side| {
            let spins = side.recording.waits.iter().any(|wait| wait.spinning);
            let noisy_as = if metric == Metric::Lock && spins { Metric::Wall } else { metric };
            let variances = side.tree_of(metric, shape, |w| variance(side.recording, noisy_as, w));
            names.share(&variances, side.recording)
        });
        let trees = [a, b, c, d];

        let mut total = Change::of(trees.each_ref().map(Tree::total), scale);
        // Sampling only shares out time among stacks. The sum over all of them comes from a clock.
        let is_clocked = |side: &&Selection| {
            side.has_every_stack
                && side.recording.run.sample_us == 0
                && !side.recording.run.timeless
        };
        if metric.is_sampled() && [before, after].iter().all(is_clocked) {
            total.noise = 0;
        } else if [before, after].iter().all(is_clocked) && metric != Metric::Lock {
            // Nor does a total depend on which stack an event was given.
            let mut variances = [0; 2];
            for (sum, side) in variances.iter_mut().zip([before, after]) {
                side.weigh(metric, |weight| {
                    let weight = Weight { borrowed_stack: false, ..weight };
                    add(sum, variance(side.recording, metric, &weight))
                });
            }
            total = Change::of([trees[0].total(), total.after, variances[0], variances[1]], scale);
        }
        Self { total, functions: functions(&trees, &names), nodes: nodes(&trees, &names) }
    }
}

fn functions<'a>(trees: &[Tree; 4], names: &Names<'a>) -> Vec<Compared<'a>> {
    let mut figures = FxHashMap::<Label, [Figures; 2]>::default();
    for (which, tree) in trees.iter().enumerate() {
        for function in tree.functions() {
            let [own, total] = figures.entry(function.label).or_default();
            (own[which], total[which]) = (function.self_value, function.total_value);
        }
    }
    let mut rows: Vec<_> =
        figures.into_iter().map(|(label, figures)| names.compared(label, figures)).collect();
    let size =
        |row: &Compared| Reverse([row.self_change, row.total_change].map(|c| c.delta().abs()));
    rows.sort_unstable_by(|a, b| (size(a), &a.name).cmp(&(size(b), &b.name)));
    rows
}

fn nodes<'a>(trees: &[Tree; 4], names: &Names<'a>) -> Vec<ComparedNode<'a>> {
    let mut draft = Draft::new(Label::Root);
    let drafted = trees.each_ref().map(|tree| {
        let mut places = vec![0];
        for node in &tree.nodes[1..] {
            places.push(draft.child(places[node.parent as usize], node.label));
        }
        places
    });
    for (tree, places) in trees[..2].iter().zip(&drafted) {
        tree.nodes.iter().zip(places).for_each(|(node, &at)| draft.add(at, node.self_value));
    }
    let (union, places) = draft.finish();
    let mut figures = vec![[Figures::default(); 2]; union.nodes.len()];
    for (which, (tree, drafted)) in trees.iter().zip(drafted).enumerate() {
        for (node, at) in tree.nodes.iter().zip(drafted) {
            let [own, total] = &mut figures[places[at as usize] as usize];
            add(&mut own[which], node.self_value);
            add(&mut total[which], node.total_value);
        }
    }
    let nodes = union.nodes.iter().zip(figures).map(|(node, figures)| ComparedNode {
        compared: names.compared(node.label, figures),
        parent: node.parent,
        depth: node.depth,
        end: node.end,
    });
    nodes.collect()
}

fn variance(recording: &Recording, metric: Metric, weight: &Weight) -> u64 {
    const THINNED_BYTES: u64 = 4 << 20;
    let process = &recording.processes[recording.threads[weight.thread as usize].process as usize];
    let period_us = 1_000_000 / u64::from(process.rate_hz.max(1));
    let value = weight.value;
    let summed = u64::from(weight.summed);
    let square = |most: u64| (value / summed).min(most).saturating_pow(2).saturating_mul(summed);
    match metric {
        _ if weight.borrowed_stack => value.saturating_pow(2),
        // Imported stacks come as sums, of samples that are taken to weigh one each.
        Metric::Cpu | Metric::Wall if process.engine() == Engine::Unknown => {
            let each_us =
                if process.rate_hz > 0 { period_us } else { recording.run.sample_us.max(1).into() };
            value.saturating_mul(each_us)
        }
        // That engine takes fewer samples than its rate where stops are slow.
        Metric::Cpu if process.engine() == Engine::Safepoint => square(u64::MAX),
        Metric::Cpu | Metric::Wall => square(period_us.max(BLOCKED_RESOLUTION_US)),
        Metric::Alloc | Metric::Objects if process.allocation_mode() == AllocationMode::Exact => 0,
        Metric::Alloc | Metric::Live => square(SAMPLING_DISTANCE_BYTES),
        // A thinned sample weighs more, and a large block that is seen for certain is taken for one.
        Metric::NativeAlloc | Metric::NativeLive => value.saturating_mul(value.min(THINNED_BYTES)),
        Metric::Objects => square(u64::MAX),
        Metric::Lock | Metric::Wait | Metric::Blocking => 0,
        Metric::Exceptions | Metric::Calls | Metric::Await => 0,
    }
}
