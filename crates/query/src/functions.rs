//! Figures per function, from a tree that is not inverted. Recursion counts once.

use crate::interpret::{is_system, is_thread_root};
use crate::rank::RankBy;
use crate::{Label, Node, Tree, add};
use flarewalk_recording::Recording;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use std::cmp::Reverse;

/// Values are in the unit of the tree's metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Function {
    pub label: Label,
    /// Of the stacks that end in it.
    pub self_value: u64,
    /// Of the stacks that hold it.
    pub total_value: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Neighbour {
    pub label: Label,
    /// Of the stacks that hold this call.
    pub total_value: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Neighbours {
    pub callers: Vec<Neighbour>,
    pub callees: Vec<Neighbour>,
}

#[derive(Default)]
struct Tally {
    self_value: u64,
    total_value: u64,
    /// Nodes before this index are inside one that is already in the total.
    counted_to: u32,
}

impl Tally {
    fn count(&mut self, at: u32, node: &Node) {
        add(&mut self.self_value, node.self_value);
        if at >= self.counted_to {
            add(&mut self.total_value, node.total_value);
            self.counted_to = node.end;
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sort {
    #[default]
    BySelf,
    ByTotal,
}

impl Tree {
    /// The functions for a reader's table. It has no rows for the frames with which threads start,
    /// unless it is by self value and they have one.
    pub fn rows(&self, recording: &Recording, sort: Sort) -> Vec<Function> {
        let is_start = |label: Label| match label {
            Label::Frame(id) => {
                let frame = &recording.frames[id as usize];
                frame.name == "_start"
                    || is_thread_root(frame)
                    || label.module(recording).is_some_and(is_system)
            }
            _ => !label.is_frame(),
        };
        let mut starts = Vec::new();
        let mut at = 0;
        while let Some(node) = self.nodes.get(at) {
            let goes_on = at == 0 || is_start(node.label);
            starts.extend((goes_on && node.self_value < node.total_value).then_some(node.label));
            at = if goes_on { at + 1 } else { node.end as usize };
        }
        let starts = FxHashSet::from_iter(starts);
        let mut rows = self.functions();
        rows.retain(|it| !starts.contains(&it.label) || sort == Sort::BySelf && it.self_value > 0);
        if sort == Sort::ByTotal {
            rows.rank_by(|it| Reverse(it.total_value));
        }
        rows
    }

    /// Every frame and type, by self value and then by total.
    pub fn functions(&self) -> Vec<Function> {
        let mut tallies = FxHashMap::<Label, Tally>::default();
        for (at, node) in (0..).zip(&self.nodes).filter(|(_, node)| node.label.is_frame()) {
            tallies.entry(node.label).or_default().count(at, node);
        }
        let mut functions: Vec<_> = (tallies.into_iter())
            .map(|(label, Tally { self_value, total_value, .. })| Function {
                label,
                self_value,
                total_value,
            })
            .collect();
        functions.sort_unstable_by_key(|f| (Reverse((f.self_value, f.total_value)), f.label));
        functions
    }

    /// The direct callers and callees of a function.
    pub fn neighbours(&self, label: Label) -> Neighbours {
        let mut callers = FxHashMap::<Label, Tally>::default();
        let mut callees = FxHashMap::<Label, Tally>::default();
        for (at, node) in (0..).zip(&self.nodes).skip(1) {
            let caller = self.nodes[node.parent as usize].label;
            if node.label == label && caller.is_frame() {
                callers.entry(caller).or_default().count(at, node);
            }
            if caller == label {
                callees.entry(node.label).or_default().count(at, node);
            }
        }
        let [callers, callees] = [callers, callees].map(|tallies| {
            let mut rows: Vec<_> = (tallies.into_iter())
                .map(|(label, tally)| Neighbour { label, total_value: tally.total_value })
                .collect();
            rows.rank_by(|row| (Reverse(row.total_value), row.label));
            rows
        });
        Neighbours { callers, callees }
    }
}
