//! Every query against a slow and obvious way to the same figure, on random recordings.

use flarewalk_analysis::*;
use flarewalk_recording::{
    Allocation, Builder, FrameKind, Process, Recording, Sample, Survivor, Thread, Wait,
};
use proptest::collection::vec;
use proptest::prelude::*;
use std::collections::BTreeMap;

const NAMES: [&str; 4] = ["a", "b", "c", "d"];
const METRICS: [Metric; 5] = [Metric::Cpu, Metric::Wall, Metric::Lock, Metric::Alloc, Metric::Live];

/// So few names make for much recursion.
fn recordings() -> impl Strategy<Value = Recording> {
    let event = (vec(0..4u32, 0..7), 0..3u32, 0..1000u64, 0..300u32, 0..300u32);
    vec(event, 0..30).prop_map(|events| {
        let mut builder = Builder::default();
        for name in NAMES {
            builder.frame(name, None, FrameKind::Managed);
        }
        let process = builder.process(Process::default()).id;
        for os_id in 0..3 {
            builder.thread(Thread { process, os_id, ..Thread::default() });
        }
        for (frames, thread, time_us, cpu_us, wall_us) in events {
            let stack = builder.stack_of(frames);
            let type_name = builder.text(["T", "U"][cpu_us as usize % 2]);
            let allocation = Allocation {
                time_us,
                thread,
                stack,
                type_name,
                bytes: cpu_us.into(),
                objects: 1,
                heap: 0,
            };
            let survivor = builder.survivor(allocation);
            let freed_us = (wall_us % 2 == 0).then_some(time_us + u64::from(wall_us));
            let batch = &mut builder.batch;
            batch.survivors.push(Survivor { freed_us, ..survivor });
            batch.allocations.push(allocation);
            batch.samples.push(Sample { time_us, thread, stack, cpu_us, wall_us, blocked: false });
            batch.waits.push(Wait { time_us, thread, stack, duration_us: wall_us.into(), kind: 0 });
        }
        builder.finish().unwrap()
    })
}

fn metrics() -> impl Strategy<Value = Metric> {
    prop::sample::select(&METRICS[..])
}

/// Stacks, leaf first, with their weights.
type Stacks = BTreeMap<Vec<Label>, u64>;

fn stacks_of_events(selection: &Selection, metric: Metric) -> Stacks {
    let mut stacks = Stacks::new();
    selection.weigh(metric, |weight| {
        let frames =
            selection.recording().walk(weight.stack).map(|stack| Label::Frame(stack.frame));
        let none = (weight.stack == 0).then_some(Label::NoStack);
        let labels = weight.type_name.map(Label::Type).into_iter().chain(frames).chain(none);
        *stacks.entry(labels.collect()).or_default() += weight.value;
    });
    stacks.retain(|_, value| *value > 0);
    stacks
}

fn stacks_of_tree(tree: &Tree) -> Stacks {
    tree.stacks()
        .into_iter()
        .map(|at| (tree.path(at).collect(), tree.nodes[at].self_value))
        .collect()
}

fn weight_where(stacks: &Stacks, wanted: impl Fn(&[Label]) -> bool) -> u64 {
    stacks.iter().filter(|(stack, _)| wanted(stack)).map(|(_, value)| value).sum()
}

fn assert_well_formed(tree: &Tree) {
    for (at, node) in tree.nodes.iter().enumerate() {
        let children: Vec<_> = tree.children(at).map(|child| tree.nodes[child]).collect();
        assert!(children.iter().all(|c| c.parent as usize == at && c.depth == node.depth + 1));
        assert!(children.is_sorted_by(|a, b| a.total_value >= b.total_value));
        let below: u64 = children.iter().map(|child| child.total_value).sum();
        assert_eq!(node.total_value, node.self_value + below);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_query_has_the_same_total(recording in recordings(), metric in metrics(), from_us in 0..700u64, length in 1..900u64, steps in 1..40usize) {
        let filter = Filter { from_us, to_us: Some(from_us + length), ..Filter::default() };
        let selection = Selection::new(&recording, &filter);
        let total = selection.total(metric);
        for by_thread in [false, true] {
            let shape = Shape { by_thread, ..Shape::default() };
            let tree = selection.tree(metric, &shape);
            for tree in [tree.inverted(0), selection.timeline(metric, &shape).tree, tree] {
                assert_well_formed(&tree);
                prop_assert_eq!(tree.total(), total);
            }
        }
        prop_assert_eq!(selection.thread_totals(metric).iter().sum::<u64>(), total);
        let values = selection.series(metric, steps).values;
        prop_assert!(values.len() <= steps);
        let in_series = if metric == Metric::Live { values[values.len() - 1] } else { values.iter().sum() };
        prop_assert_eq!(in_series, total);
        prop_assert_eq!(selection.locks().locks.wait_us, selection.total(Metric::Lock));
        prop_assert_eq!(selection.allocations().amounts.bytes, selection.total(Metric::Alloc));
        prop_assert_eq!(selection.summary().cpu_us, selection.total(Metric::Cpu));
    }

    #[test]
    fn the_parts_of_a_recording_add_up_to_it(recording in recordings(), split_us in 0..1000u64) {
        let split_us = split_us % recording.duration_us.max(1);
        let whole: u64 = recording.samples.iter().map(|sample| u64::from(sample.cpu_us)).sum();
        let [all, a] = [Filter::default(), Filter { keep: vec!["A".into()], ..Filter::default() }];
        let mut splits = vec![
            [a.clone(), Filter { drop: a.keep, ..all.clone() }],
            [vec![0], vec![1, 2]].map(|ids| Filter { threads: Some(ids), ..all.clone() }),
        ];
        if recording.duration_us > 0 {
            splits.push([Filter { to_us: Some(split_us), ..all.clone() }, Filter { from_us: split_us, ..all }]);
        }
        for parts in splits {
            let [first, second] = parts.map(|part| Selection::new(&recording, &part).total(Metric::Cpu));
            prop_assert_eq!(first + second, whole);
        }
    }

    #[test]
    fn trees_hold_the_stacks_of_the_events(recording in recordings(), metric in metrics(), least in 0..400u64) {
        let selection = Selection::all(&recording);
        let (stacks, tree) = (stacks_of_events(&selection, metric), selection.tree(metric, &Shape::default()));
        prop_assert_eq!(&stacks_of_tree(&tree), &stacks);
        let reversed = stacks.into_iter().map(|(stack, value)| (stack.into_iter().rev().collect(), value));
        prop_assert_eq!(stacks_of_tree(&tree.inverted(0)), reversed.collect::<Stacks>());
        prop_assert_eq!(tree.inverted(least), tree.inverted(0).pruned(least));
    }

    #[test]
    fn recursion_counts_once(recording in recordings(), metric in metrics()) {
        let selection = Selection::all(&recording);
        let (stacks, tree) = (stacks_of_events(&selection, metric), selection.tree(metric, &Shape::default()));
        for Function { label, self_value, total_value } in tree.functions() {
            prop_assert_eq!(self_value, weight_where(&stacks, |stack| stack[0] == label));
            prop_assert_eq!(total_value, weight_where(&stacks, |stack| stack.contains(&label)));
            prop_assert_eq!(tree.callers_of(label, 0).total(), total_value);
            prop_assert_eq!(tree.callees_of(label).total(), total_value);
            let holding = |call: [Label; 2]| weight_where(&stacks, |stack| stack.windows(2).any(|pair| pair == call));
            let Neighbours { callers, callees } = tree.neighbours(label);
            prop_assert!(callers.iter().all(|row| row.total_value == holding([label, row.label])));
            prop_assert!(callees.iter().all(|row| row.total_value == holding([row.label, label])));
        }
    }

    #[test]
    fn a_comparison_holds_both_sides(before in recordings(), after in recordings(), metric in metrics(), by_thread: bool) {
        let [before, after] = [&before, &after].map(Selection::all);
        let comparison = Comparison::new(&before, &after, metric, &Shape { by_thread, ..Shape::default() });
        let nodes: Vec<_> = comparison.nodes.into_iter().map(|node| node.compared).collect();
        for rows in [comparison.functions, nodes] {
            let sums = rows.iter().map(|row| row.self_change).fold((0, 0), |sum, c| (sum.0 + c.before, sum.1 + c.after));
            prop_assert_eq!(sums, (before.total(metric), after.total(metric)));
        }
    }
}

#[test]
fn figures_are_rounded_to_the_unit_that_fits() {
    let shown =
        [999, 1_000, 9_996, 999_499, 999_500, 7_200_000_000].map(|us| Unit::Microseconds.show(us));
    assert_eq!(shown, ["999 µs", "1.00 ms", "10.0 ms", "999 ms", "1.00 s", "7200 s"]);
    assert_eq!([999, 1_000, 1_234_567].map(|n| Unit::Count.show(n)), ["999", "1,000", "1,234,567"]);
}
