//! Retained sizes and paths against their definitions, on random heaps and on awkward shapes.

use flarewalk_query::{Retention, RootPath};
use flarewalk_recording::{ObjectId, Root, RootKind, Snapshot, TextId};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const TYPES: TextId = 4;

/// Each object is its type, its size and its references.
fn snapshot(
    roots: &[ObjectId],
    objects: impl IntoIterator<Item = (TextId, u64, Vec<ObjectId>)>,
) -> Snapshot {
    let root = |&object| Root { object, kind: RootKind::Static.into(), name: None };
    let mut heap = Snapshot { roots: roots.iter().map(root).collect(), ..Snapshot::default() };
    for (type_name, bytes, references) in objects {
        heap.type_names.push(type_name);
        heap.bytes.push(bytes);
        heap.reference_counts.push(references.len() as u32);
        heap.references.extend(references);
    }
    heap
}

/// Some roots and references name the one object past the end, as in a file that was cut.
fn heaps() -> impl Strategy<Value = Snapshot> {
    (1..40u32, 2..5usize).prop_flat_map(|(count, degree)| {
        let object = (0..TYPES, 1..1000u64, vec(0..=count, 0..=degree));
        (vec(0..=count, 0..4), vec(object, count as usize))
            .prop_map(|(roots, objects)| snapshot(&roots, objects))
    })
}

/// Each object's distance from a root, if some were freed.
fn distances(heap: &Snapshot, is_freed: impl Fn(usize) -> bool) -> Vec<Option<usize>> {
    let graph: Vec<Vec<_>> = heap.graph().map(Iterator::collect).collect();
    let mut distances = vec![None; graph.len()];
    let mut level: Vec<_> = heap.listed_roots().map(|root| root.object).collect();
    for distance in 0..graph.len() {
        for object in std::mem::take(&mut level) {
            if !is_freed(object as usize) && distances[object as usize].is_none() {
                distances[object as usize] = Some(distance);
                level.extend(&graph[object as usize]);
            }
        }
    }
    distances
}

/// For each object, whether each other is freed with it.
fn freed_with(heap: &Snapshot) -> Vec<Vec<bool>> {
    let alive = distances(heap, |_| false);
    let freed = |object: usize| {
        let after = distances(heap, |at| at == object);
        let is_freed = |at: usize| at == object || (alive[at].is_some() && after[at].is_none());
        (0..alive.len()).map(is_freed).collect()
    };
    (0..alive.len()).map(freed).collect()
}

fn bytes_where(heap: &Snapshot, wanted: impl Fn(usize) -> bool) -> u64 {
    (0..heap.bytes.len()).filter(|&object| wanted(object)).map(|object| heap.bytes[object]).sum()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000, failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..Default::default()
    })]

    #[test]
    fn an_object_retains_what_would_be_freed_with_it(heap in heaps()) {
        let (retention, freed) = (Retention::new(&heap), freed_with(&heap));
        for (object, freed) in freed.iter().enumerate() {
            let held = retention.holders(&heap, Some(object as ObjectId), usize::MAX);
            let below: u64 = held.iter().map(|holder| holder.retained_bytes).sum();
            prop_assert_eq!(heap.bytes[object] + below, bytes_where(&heap, |at| freed[at]));
            prop_assert!(held.iter().all(|holder| freed[holder.object as usize]));
        }
        for row in &retention.types {
            let is_it = |at: usize| heap.type_names[at] == row.type_name;
            let (alive, after) = (distances(&heap, |_| false), distances(&heap, is_it));
            let held = |at: usize| is_it(at) || alive[at].is_some() && after[at].is_none();
            prop_assert_eq!(row.retained_bytes, bytes_where(&heap, held));
        }
        let top = retention.holders(&heap, None, usize::MAX);
        prop_assert_eq!(top.iter().map(|holder| holder.retained_bytes).sum::<u64>(), retention.bytes);
        prop_assert_eq!(&retention.holders(&heap, None, 2), &top[..top.len().min(2)]);
    }

    #[test]
    fn paths_are_shortest_and_add_up_to_their_type(heap in heaps()) {
        let retention = Retention::new(&heap);
        for (object, distance) in (0..).zip(distances(&heap, |_| false)) {
            let path = retention.path_to(&heap, object);
            prop_assert_eq!(path.root.is_some(), distance.is_some());
            prop_assert_eq!(path.steps.last().unwrap().type_name, heap.type_names[object as usize]);
            // The objects of a loop that the path has left are at no step.
            prop_assert!(path.steps.iter().map(|step| step.objects).sum::<u64>() <= distance.unwrap_or(0) as u64 + 1);
        }
        for row in &retention.types {
            let paths = retention.paths(&heap, row.type_name, usize::MAX);
            let sum = |figure: fn(&RootPath) -> u64| paths.iter().map(figure).sum::<u64>();
            prop_assert_eq!([sum(|p| p.objects), sum(|p| p.bytes)], [row.objects, row.bytes]);
            prop_assert!(sum(|p| p.retained_bytes) <= row.retained_bytes);
        }
    }
}

const MANY: u32 = 300_000;

fn steps(path: &RootPath) -> Vec<(TextId, u64)> {
    path.steps.iter().map(|step| (step.type_name, step.objects)).collect()
}

fn chain(type_of: impl Fn(u32) -> TextId) -> Snapshot {
    snapshot(&[0], (0..MANY).map(|object| (type_of(object), 8, vec![object + 1])))
}

#[test]
fn a_long_list_is_one_step() {
    let heap = chain(|object| object.min(1));
    let retention = Retention::new(&heap);
    assert_eq!(retention.types[1].retained_bytes, 8 * u64::from(MANY - 1));
    let [path] = &retention.paths(&heap, 1, 10)[..] else { panic!("not one path") };
    assert_eq!(steps(path), [(0, 1), (1, u64::from(MANY - 1))]);
}

#[test]
fn a_list_of_two_types_in_turn_takes_few_steps() {
    let heap = chain(|object| object % 2);
    let [path] = &Retention::new(&heap).paths(&heap, 1, 10)[..] else { panic!("not one path") };
    assert_eq!(steps(path), [(0, 1), (1, u64::from(MANY / 2))]);
}

#[test]
fn a_path_through_very_many_types_has_a_gap() {
    let heap = chain(|object| object);
    let path = Retention::new(&heap).path_to(&heap, MANY - 1);
    let (last, others) = path.steps.split_last().unwrap();
    assert!(last.after_gap && last.type_name == MANY - 1);
    assert!(others.len() < 30 && others.iter().all(|step| !step.after_gap));
}

/// On this shape, climbing the dominator tree for each object would take hours.
#[test]
fn objects_held_by_an_array_and_by_the_end_of_a_list_belong_to_their_type_alone() {
    let items = || (MANY + 2..2 * MANY + 2).collect::<Vec<_>>();
    let list = (0..MANY).map(|object| (0, 8, vec![object + 1]));
    let arrays = [(1, 8, items()), (1, 8, items())];
    let leaves = (0..MANY).map(|_| (2, 100, Vec::new()));
    let heap = snapshot(&[0, MANY + 1], list.chain(arrays).chain(leaves));
    let retention = Retention::new(&heap);
    let retained: Vec<_> = retention.types.iter().map(|row| row.retained_bytes).collect();
    assert_eq!(
        retained,
        [100 * u64::from(MANY) + 16, 100 * u64::from(MANY), 8 * u64::from(MANY + 1)]
    );
}
