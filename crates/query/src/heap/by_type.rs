//! What would be freed if all objects of a type were.
//!
//! That is each object to which every path from a root passes through the type, though not through
//! any one object of it. So each object gets the set of types that lie on all its paths. Few sets
//! differ, and they are kept in a trie.

use super::{Graph, type_count};
use crate::add;
use flarewalk_recording::{ObjectId, Snapshot, TextId};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

const EMPTY: u32 = 0;
const UNREACHED: u32 = u32::MAX;
/// Past either limit, a figure can only come out too small.
const MAX_TYPES_IN_SET: usize = 128;
const MAX_REMEMBERED: usize = 4_000_000;

#[derive(Default)]
struct Sets {
    /// Each is a smaller set, by its index plus one, and one more type.
    nodes: Vec<(u32, TextId)>,
    unions: FxHashMap<(u32, TextId), u32>,
    intersections: FxHashMap<(u32, u32), u32>,
}

impl Sets {
    fn types(&self, set: u32) -> impl Iterator<Item = TextId> {
        let node = |set: u32| self.nodes.get(set.checked_sub(1)? as usize);
        std::iter::successors(node(set), move |(smaller, _)| node(*smaller)).map(|node| node.1)
    }

    fn with(&mut self, set: u32, type_name: TextId) -> u32 {
        if let Some(&known) = self.unions.get(&(set, type_name)) {
            return known;
        }
        let stays =
            (1..).zip(self.types(set)).any(|(len, it)| it == type_name || len == MAX_TYPES_IN_SET);
        self.nodes.extend((!stays).then_some((set, type_name)));
        let union = if stays { set } else { self.nodes.len() as u32 };
        *self.unions.entry((set, type_name)).or_insert(union)
    }

    /// It is `one` itself if that has nothing more than the other.
    fn common(&mut self, one: u32, other: u32) -> u32 {
        if let Some(&known) = self.intersections.get(&(one, other)) {
            return known;
        }
        let others: Vec<_> = self.types(other).collect();
        let kept: Vec<_> = self.types(one).filter(|it| others.contains(it)).collect();
        let common = kept.into_iter().rev().fold(EMPTY, |set, it| self.with(set, it));
        *self.intersections.entry((one, other)).or_insert(common)
    }
}

/// By type. `None` for a heap that is too tangled.
pub(super) fn retained_bytes(
    snapshot: &Snapshot,
    graph: &Graph,
    roots: &[ObjectId],
) -> Option<Vec<u64>> {
    let (mut sets, mut set_of) = (Sets::default(), vec![UNREACHED; graph.len()]);
    let mut changed = VecDeque::new();
    let (mut from, mut objects) = (EMPTY, roots);
    loop {
        for &object in objects {
            let Some(old) = set_of.get_mut(object as usize) else { continue };
            let offered = sets.with(from, snapshot.type_names[object as usize]);
            let new = if *old == UNREACHED || *old == offered {
                offered
            } else {
                sets.common(*old, offered)
            };
            changed.extend((std::mem::replace(old, new) != new).then_some(object));
            (sets.unions.len() + sets.intersections.len() < MAX_REMEMBERED).then_some(())?;
        }
        let Some(object) = changed.pop_front() else { break };
        (from, objects) = (set_of[object as usize], graph.references(object));
    }
    let (mut by_set, mut by_type) = (vec![0; sets.nodes.len() + 1], vec![0; type_count(snapshot)]);
    for ((&set, &bytes), &type_name) in set_of.iter().zip(&snapshot.bytes).zip(&snapshot.type_names)
    {
        add(by_set.get_mut(set as usize).unwrap_or(&mut by_type[type_name as usize]), bytes);
    }
    for (index, &(smaller, type_name)) in sets.nodes.iter().enumerate().rev() {
        let bytes = by_set[index + 1];
        add(&mut by_type[type_name as usize], bytes);
        add(&mut by_set[smaller as usize], bytes);
    }
    Some(by_type)
}
