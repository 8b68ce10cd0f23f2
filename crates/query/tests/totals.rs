//! Every query against a slow and obvious way to the same figure, on random recordings.

use flarewalk_query::*;
use flarewalk_recording::{
    Allocation, Awaits, Builder, Calls, Collection, Compilation, Exception, FrameKind, Location,
    Pause, Process, Recording, Sample, SourceFile, Stack, Survivor, Thread, Wait,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::BTreeMap;

const NAMES: [&str; 6] = [
    "a",
    "b",
    "c",
    "d",
    "System.Threading.ExecutionContext.Run()",
    "System.Runtime.CompilerServices.AsyncMethodBuilderCore.Start<T>(ref T)",
];
const METRICS: [Metric; 6] =
    [Metric::Cpu, Metric::Wall, Metric::Lock, Metric::Alloc, Metric::Live, Metric::Await];
/// Two files, with two lines each, in two tiers.
const LOCATIONS: u32 = 8;

/// So few names and lines make for much recursion. The events are in no order of time.
fn recordings() -> impl Strategy<Value = Recording> {
    let rare = || prop::bool::weighted(0.2);
    let entry = (0..NAMES.len() as u32, prop::option::of(0..LOCATIONS), rare(), rare());
    let event = (vec(entry, 0..7), 0..3u32, 0..1000u64, 0..300u32, 0..300u32);
    vec(event, 0..30).prop_map(|events| {
        let mut builder = Builder::default();
        for name in NAMES {
            builder.frame(name, None, FrameKind::Managed);
        }
        for id in 0..LOCATIONS {
            let file =
                builder.file(SourceFile { path: (id / 4).to_string(), ..SourceFile::default() });
            let tier = Some(builder.text(["tier 0", "tier 1"][id as usize % 2]));
            builder.location(Location { file, line: 1 + id / 2 % 2, tier, method: 0 });
        }
        let process = builder.process(Process { runtime_events: true, ..Process::default() }).id;
        for os_id in 0..3 {
            builder.thread(Thread { process, os_id, ..Thread::default() });
        }
        for (frames, thread, time_us, cpu_us, wall_us) in events {
            let stack =
                frames.into_iter().fold(0, |parent, (frame, location, inlined, awaiting)| {
                    builder.stack(Stack {
                        handler_of: if inlined { frame } else { 0 },
                        parent,
                        frame,
                        location,
                        inlined,
                        awaiting,
                        ..Stack::default()
                    })
                });
            let type_name = builder.text(["T", "U"][cpu_us as usize % 2]);
            let allocation = Allocation {
                time_us,
                thread,
                stack,
                type_name,
                bytes: cpu_us.into(),
                objects: 1,
                heap: 0,
                ..Allocation::default()
            };
            let survivor = builder.survivor(allocation);
            let freed_us = (wall_us % 2 == 0).then_some(time_us + u64::from(wall_us));
            let batch = &mut builder.batch;
            batch.survivors.push(Survivor { freed_us, ..survivor });
            batch.allocations.push(allocation);
            batch.awaits.push(Awaits {
                span_us: cpu_us.into(),
                time_us,
                thread,
                stack,
                count: 1,
                duration_us: wall_us.into(),
                ..Awaits::default()
            });
            let duration_us = wall_us.into();
            let pauses = vec![Pause { time_us, duration_us }];
            batch.collections.push(Collection {
                time_us,
                thread,
                duration_us,
                pauses,
                ..Collection::default()
            });
            batch.compilations.push(Compilation {
                time_us,
                thread,
                duration_us,
                ..Compilation::default()
            });
            batch.calls.push(Calls {
                time_us,
                thread,
                stack,
                count: 2,
                self_ns: duration_us * 999,
            });
            batch.exceptions.push(Exception {
                time_us,
                thread,
                stack,
                type_name,
                counted: u64::from(cpu_us % 4),
                ..Exception::default()
            });
            batch.samples.push(Sample { time_us, thread, stack, cpu_us, wall_us, blocked: false });
            batch.waits.push(Wait {
                spinning: cpu_us % 5 == 0,
                borrowed_stack: false,
                time_us,
                thread,
                stack,
                duration_us: wall_us.into(),
                kind: 0,
                ..Wait::default()
            });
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

/// The weight of the events whose stack, leaf first, is wanted.
fn weight_of_entries(
    selection: &Selection,
    metric: Metric,
    wanted: impl Fn(&[Stack]) -> bool,
) -> u64 {
    let mut sum = 0;
    selection.weigh(metric, |weight| {
        let entries: Vec<_> = selection.recording().walk(weight.stack).copied().collect();
        sum += if wanted(&entries) { weight.value } else { 0 };
    });
    sum
}

fn values_where(
    selection: &Selection,
    metric: Metric,
    wanted: impl Fn(Location) -> bool,
) -> LineValues {
    let is_it = |entry: &Stack| {
        entry.location.is_some_and(|id| wanted(selection.recording().locations[id as usize]))
    };
    let innermost =
        |entries: &[Stack]| entries.iter().find(|e| e.location.is_some()).is_some_and(is_it);
    LineValues {
        self_value: weight_of_entries(selection, metric, |entries| {
            entries.first().is_some_and(is_it)
        }),
        innermost_value: weight_of_entries(selection, metric, innermost),
        total_value: weight_of_entries(selection, metric, |entries| entries.iter().any(is_it)),
    }
}

fn assert_well_formed(tree: &Tree) {
    for (at, node) in tree.nodes.iter().enumerate() {
        let children: Vec<_> = tree.children(at).map(|child| tree.nodes[child]).collect();
        assert!(children.iter().all(|c| c.parent as usize == at && c.depth == node.depth + 1));
        assert!(children.is_sorted_by(|a, b| a.total_value >= b.total_value));
        let below: u64 = children.iter().map(|child| child.total_value).sum();
        assert_eq!(node.total_value, node.self_value + below);
        assert!(node.inlined_value.max(node.awaiting_value) <= node.total_value);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_query_has_the_same_total(recording in recordings(), metric in metrics(), from_us in 0..700u64, length in 1..900u64, steps in 1..40usize) {
        let filter = Filter { from_us, to_us: Some(from_us + length), ..Filter::default() };
        let selection = Selection::new(&recording, &filter);
        let total = selection.total(metric);
        for (by_thread, fold_tasks, by_line) in [(false, false, false), (true, false, true), (true, true, false), (false, true, true)] {
            let shape = Shape { by_thread, fold_tasks, by_line, ..Shape::default() };
            let tree = selection.tree(metric, &shape);
            for tree in [tree.inverted(0), selection.timeline(metric, &shape).tree, tree] {
                assert_well_formed(&tree);
                prop_assert_eq!(tree.total(), total);
            }
        }
        prop_assert_eq!(selection.lines(metric).total, total);
        prop_assert_eq!(selection.summary().await_us, selection.total(Metric::Await));
        prop_assert!(selection.findings().is_empty());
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
    fn adjacent_ranges_add_up_for_every_figure(recording in recordings(), split_us in 0..1000u64) {
        prop_assume!(split_us < recording.duration_us);
        let figures = |from_us, to_us| {
            let selection = Selection::new(&recording, &Filter { from_us, to_us, ..Filter::default() });
            // What is alive is a level, and no sum.
            let totals = Metric::ALL.into_iter().filter(|&it| it != Metric::Live).map(|it| selection.total(it));
            let others = [selection.gc().pause_us, selection.jit().duration_us, selection.calls(&Shape::default()).total_ns];
            Vec::from_iter(totals.chain(others))
        };
        let sums = figures(0, Some(split_us)).into_iter().zip(figures(split_us, None)).map(|(one, other)| one + other);
        prop_assert_eq!(Vec::from_iter(sums), figures(0, None));
    }

    #[test]
    fn interpreting_keeps_each_total_and_each_leaf(recording in recordings(), metric in metrics()) {
        let own = |recording| {
            let functions = Selection::all(recording).tree(metric, &Shape::default()).functions();
            BTreeMap::from_iter(functions.into_iter().map(|it| (it.label, it.self_value)).filter(|it| it.1 > 0))
        };
        let mut interpreted = recording.clone();
        interpret(&mut interpreted, &Grouping::default());
        prop_assert!(interpreted.stacks.iter().enumerate().skip(1).all(|(id, entry)| (entry.parent as usize) < id));
        prop_assert_eq!(own(&interpreted), own(&recording));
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
    fn a_line_counts_each_stack_once(recording in recordings(), metric in metrics(), from_us in 0..500u64) {
        let selection = Selection::new(&recording, &Filter { from_us, ..Filter::default() });
        let lines = selection.lines(metric);
        for row in &lines.files {
            prop_assert_eq!(row.values, values_where(&selection, metric, |at| at.file == row.file));
        }
        for row in &lines.lines {
            let is_it = |at: Location| (at.file, at.line) == (row.file, row.line);
            prop_assert_eq!(row.values, values_where(&selection, metric, is_it));
            for TierTotal { tier, values } in &row.tiers {
                let in_tier = |at: Location| is_it(at) && recording.texts[at.tier.unwrap() as usize] == *tier;
                prop_assert_eq!(*values, values_where(&selection, metric, in_tier));
            }
        }
        let innermost = |lines: Lines| lines.lines.iter().map(|row| row.values.innermost_value).sum::<u64>();
        let by_method: u64 = (0..NAMES.len() as u32).map(|frame| innermost(selection.lines_of(metric, frame))).sum();
        let located = values_where(&selection, metric, |_| true).total_value;
        prop_assert_eq!([lines.located_value, by_method, innermost(lines)], [located; 3]);
    }

    #[test]
    fn a_node_knows_how_much_of_it_was_inlined_or_awaiting(recording in recordings()) {
        let selection = Selection::all(&recording);
        let tree = selection.tree(Metric::Cpu, &Shape::default()).relabelled(|label| label);
        for (at, node) in tree.nodes.iter().enumerate().filter(|(_, node)| matches!(node.label, Label::Frame(_))) {
            let marked = |is_marked: fn(&Stack) -> bool| weight_of_entries(&selection, Metric::Cpu, |entries| {
                let upper = &entries[entries.len().saturating_sub(node.depth as usize)..];
                upper.iter().map(|entry| Label::Frame(entry.frame)).eq(tree.path(at)) && is_marked(&upper[0])
            });
            prop_assert_eq!([node.inlined_value, node.awaiting_value], [marked(|e| e.inlined), marked(|e| e.awaiting)]);
        }
    }

    #[test]
    fn folding_tasks_moves_no_time_to_another_method(recording in recordings(), metric in metrics()) {
        let [whole, folded] = [false, true].map(|fold_tasks| {
            let tree = Selection::all(&recording).tree(metric, &Shape { fold_tasks, ..Shape::default() });
            let figures = tree.functions().into_iter().map(|f| match f.label.name(&recording).starts_with("System.") {
                true => (f.label, (f.self_value, 0)),
                false => (f.label, (f.self_value, f.total_value)),
            });
            figures.filter(|(_, figures)| *figures != (0, 0)).collect::<BTreeMap<_, _>>()
        });
        prop_assert_eq!(folded, whole);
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
