//! Who holds the memory in a heap snapshot.
//!
//! An object retains itself and all that would be freed with it: the objects that it dominates.

mod by_type;
mod compare;
mod dominators;
mod events;
mod paths;
mod telling;

pub use compare::{ComparedType, HeapComparison, compare_heaps};
pub(crate) use events::subscribers;
pub use paths::{RootPath, Step};
pub use telling::ToldStep;

use crate::rank::RankBy;
use crate::scan::join;
use crate::{Selection, add, sum};
use dominators::Dominators;
use flarewalk_recording::{ObjectId, Recording, RootKind, Snapshot, TextId};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Why there is no snapshot, and how to get one.
pub const NO_SNAPSHOT: &str =
    "the recording has no heap snapshot; record a .NET program with `--heap`";

/// In place of an object: the roots.
const ROOTS: ObjectId = u32::MAX;
/// In place of an object: nothing that the snapshot knows of.
const UNROOTED: ObjectId = u32::MAX - 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HeapType {
    pub type_name: TextId,
    pub objects: u64,
    pub bytes: u64,
    /// What would be freed if all of them were.
    pub retained_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holder {
    pub object: ObjectId,
    pub type_name: TextId,
    pub bytes: u64,
    pub retained_bytes: u64,
}

/// What one snapshot's objects retain. Its methods take that same snapshot.
pub struct Retention {
    pub objects: u64,
    pub bytes: u64,
    /// Objects that no listed root reaches. Each is taken to retain only itself.
    pub unrooted_objects: u64,
    pub unrooted_bytes: u64,
    /// By retained size.
    pub types: Vec<HeapType>,
    /// This and the following are by object.
    retained_bytes: Vec<u64>,
    dominators: Vec<ObjectId>,
    /// Whether another object of its type retains it.
    nested: Vec<bool>,
    referrers: paths::Referrers,
}

impl<'a> Selection<'a> {
    /// The snapshots of the selected processes, whenever they were taken.
    pub fn snapshots(&self) -> impl Iterator<Item = &'a Snapshot> {
        self.recording.snapshots.iter().filter(|snapshot| self.has_process(snapshot.process))
    }
}

/// What a snapshot cannot show, because of when it was taken.
pub fn snapshot_note(recording: &Recording, snapshot: &Snapshot) -> Option<&'static str> {
    let names = snapshot
        .roots
        .iter()
        .filter(|root| root.kind() == RootKind::Stack)
        .filter_map(|root| root.name);
    let mut methods = names.map(|name| crate::plumbing::bare_name(&recording.texts[name as usize]));
    (snapshot.at_exit && !methods.any(|name| name.ends_with(".Main"))).then_some(
        "The snapshot was taken as the program exited, so it cannot show what only the local variables of \
         `Main` held. To see that, end the recording while `Main` runs: with `-d`, or with SIGTERM to Flarewalk.",
    )
}

impl Retention {
    pub fn new(snapshot: &Snapshot) -> Self {
        let graph = Graph::new(snapshot);
        let roots: Vec<_> = paths::best_roots(snapshot).iter().map(|root| root.object).collect();
        let others = || {
            (paths::shortest(snapshot, &graph), by_type::retained_bytes(snapshot, &graph, &roots))
        };
        let (found, (referrers, by_type)) = join(|| dominators::find(&graph, &roots), others);
        drop(graph);

        let nested = nested(snapshot, &found);
        let mut retained_bytes = snapshot.bytes.clone();
        let mut dominators = vec![UNROOTED; retained_bytes.len()];
        for (&object, &place) in found.objects.iter().zip(&found.dominators).skip(1).rev() {
            let dominator = if place == 0 { ROOTS } else { found.objects[place as usize] };
            dominators[object as usize] = dominator;
            if dominator != ROOTS {
                let bytes = retained_bytes[object as usize];
                add(&mut retained_bytes[dominator as usize], bytes);
            }
        }
        let unrooted = || snapshot.bytes.iter().zip(&dominators).filter(|(_, d)| **d == UNROOTED);
        Self {
            objects: snapshot.bytes.len() as u64,
            bytes: sum(snapshot.bytes.iter().copied()),
            unrooted_objects: unrooted().count() as u64,
            unrooted_bytes: sum(unrooted().map(|(bytes, _)| *bytes)),
            types: types(snapshot, &retained_bytes, &nested, by_type.unwrap_or_default()),
            retained_bytes,
            dominators,
            nested,
            referrers,
        }
    }

    /// The objects that `under` retains directly, or for `None` those that no other object retains,
    /// by retained size. No byte counts for two of them.
    pub fn holders(
        &self,
        snapshot: &Snapshot,
        under: Option<ObjectId>,
        limit: usize,
    ) -> Vec<Holder> {
        let mut largest = BinaryHeap::new();
        for (object, &dominator) in (0..).zip(&self.dominators) {
            if Some(dominator).filter(|&dominator| dominator < UNROOTED) == under {
                let rank: (_, ObjectId) = (Reverse(self.retained_bytes[object as usize]), object);
                if largest.len() < limit {
                    largest.push(rank);
                } else if let Some(mut least) = largest.peek_mut().filter(|least| rank < **least) {
                    *least = rank;
                }
            }
        }
        let holder = |(Reverse(retained_bytes), object): (_, ObjectId)| Holder {
            object,
            type_name: snapshot.type_names[object as usize],
            bytes: snapshot.bytes[object as usize],
            retained_bytes,
        };
        largest.into_sorted_vec().into_iter().map(holder).collect()
    }
}

/// Finds an object's references without a search. They may name objects that are not listed.
struct Graph<'a> {
    starts: Vec<u32>,
    references: &'a [ObjectId],
}

impl<'a> Graph<'a> {
    fn new(snapshot: &'a Snapshot) -> Self {
        let mut starts = [snapshot.reference_counts.as_slice(), &[0]].concat();
        starts_from_counts(&mut starts);
        Self { starts, references: &snapshot.references }
    }

    fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// Where an object's references are among all.
    fn places(&self, object: ObjectId) -> std::ops::Range<usize> {
        self.starts[object as usize] as usize..self.starts[object as usize + 1] as usize
    }

    fn references(&self, object: ObjectId) -> &'a [ObjectId] {
        &self.references[self.places(object)]
    }
}

/// A bit for each listed object, which stays in the cache where an array of ids would not.
struct Unseen(Vec<u64>);

impl Unseen {
    fn new(objects: usize) -> Self {
        let mut words = vec![u64::MAX; objects / 64];
        words.push((1 << (objects % 64)) - 1);
        Self(words)
    }

    fn has(&self, object: ObjectId) -> bool {
        self.0.get(object as usize / 64).is_some_and(|word| word >> (object % 64) & 1 == 1)
    }

    /// Whether the object is listed and was not seen before.
    fn take(&mut self, object: ObjectId) -> bool {
        let bit = 1 << (object % 64);
        let word = self.0.get_mut(object as usize / 64);
        word.is_some_and(|word| std::mem::replace(word, *word & !bit) & bit != 0)
    }
}

/// Replaces each count by the sum of those before it, and returns the sum of all.
fn starts_from_counts(counts: &mut [u32]) -> u32 {
    counts.iter_mut().fold(0, |start, count| start.saturating_add(std::mem::replace(count, start)))
}

fn type_count(snapshot: &Snapshot) -> usize {
    snapshot.type_names.iter().max().map_or(0, |&last| last as usize + 1)
}

fn nested(snapshot: &Snapshot, found: &Dominators) -> Vec<bool> {
    // Lay the dominator tree out depth first, so that a subtree is a range.
    let dominators = &found.dominators;
    let (mut sizes, mut starts) = (vec![1u32; dominators.len()], vec![0; dominators.len()]);
    for (place, &dominator) in dominators.iter().enumerate().skip(1).rev() {
        starts[place] = sizes[dominator as usize];
        sizes[dominator as usize] += sizes[place];
    }
    let mut order = vec![0; dominators.len()];
    for (place, &dominator) in dominators.iter().enumerate().skip(1) {
        starts[place] += starts[dominator as usize];
        order[starts[place] as usize] = place as u32;
    }

    let mut covered_to = vec![0; type_count(snapshot)];
    let mut nested = vec![false; snapshot.type_names.len()];
    for (start, &place) in (0..).zip(&order).skip(1) {
        let object = found.objects[place as usize] as usize;
        let covered_to = &mut covered_to[snapshot.type_names[object] as usize];
        nested[object] = start < *covered_to;
        *covered_to = (start + sizes[place as usize]).max(*covered_to);
    }
    nested
}

/// A type retains at least what its objects do one by one, which serves where `by_type` falls short.
fn types(
    snapshot: &Snapshot,
    retained_bytes: &[u64],
    nested: &[bool],
    by_type: Vec<u64>,
) -> Vec<HeapType> {
    let mut types = vec![HeapType::default(); type_count(snapshot)];
    for (object, &type_name) in snapshot.type_names.iter().enumerate() {
        let row = &mut types[type_name as usize];
        (row.type_name, row.objects) = (type_name, row.objects + 1);
        add(&mut row.bytes, snapshot.bytes[object]);
        if !nested[object] {
            add(&mut row.retained_bytes, retained_bytes[object]);
        }
    }
    types
        .iter_mut()
        .zip(by_type)
        .for_each(|(row, bytes)| row.retained_bytes = row.retained_bytes.max(bytes));
    types.retain(|row| row.objects > 0);
    types.rank_by(|row| (Reverse((row.retained_bytes, row.bytes)), row.type_name));
    types
}
