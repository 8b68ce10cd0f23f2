//! What grew and what shrank since a baseline recording.

use super::labels;
use super::paging::{self, Key};
use super::{flame, lines, select, trees};
use crate::page::wire::{self, Change, ChangeRow, Changes, Filter, Page, TreeView};
use crate::{self as query, Comparison, Label, Node, Tree};
use flarewalk_recording::Recording;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::hash::BuildHasher;

/// A comparison that owns its names.
pub struct Compared {
    /// The union of both call trees, with the values of the baseline and then of the recording.
    trees: [Tree; 2],
    /// The changes of each node's self value and total.
    nodes: Vec<(Change, Change)>,
    rows: Vec<ChangeRow>,
    /// The index in `rows` of each label.
    places: FxHashMap<Label, usize>,
}

impl Compared {
    pub fn new(baseline: &Recording, recording: &Recording, wanted: &wire::Selection) -> Self {
        let [before, after] = [baseline, recording]
            .map(|side| select(side, &same_in(side, recording, &wanted.filter), None));
        let shape = trees::shape(wanted);
        let comparison = Comparison::new(&before, &after, wanted.metric.events(), &shape);

        let (mut places, mut by_name) = (FxHashMap::default(), FxHashMap::default());
        let located = lines::located(recording).into_iter();
        let located: FxHashMap<_, _> =
            located.map(|id| (&*recording.frames[id as usize - 1].name, id)).collect();
        let mut rows = Vec::new();
        for function in &comparison.functions {
            // An id that comes from the name keeps a zoom in place when the filters change.
            let first = FxBuildHasher.hash_one(&function.name) as u32 >> 4;
            let mut candidates = (first..).map(Label::Frame);
            let label = candidates.find(|label| !places.contains_key(label)).unwrap_or(Label::Root);
            places.insert(label, rows.len());
            by_name.insert(&*function.name, label);
            rows.push(ChangeRow {
                label: wire::Label {
                    id: labels::id(label),
                    name: function.name.to_string(),
                    module: function.module.map(|module| module.name.clone()).unwrap_or_default(),
                    category: function.category,
                },
                method: located.get(&*function.name).copied(),
                own: change(function.self_change),
                total: change(function.total_change),
            });
        }

        let side = |value: fn(query::Change) -> u64| {
            let nodes = comparison.nodes.iter().map(|node| Node {
                label: match by_name.get(&*node.compared.name) {
                    Some(&label) if node.depth > 0 => label,
                    _ => Label::Root,
                },
                parent: node.parent,
                depth: node.depth,
                end: node.end,
                self_value: value(node.compared.self_change),
                total_value: value(node.compared.total_change),
                ..Node::default()
            });
            Tree { nodes: nodes.collect() }
        };
        let mut nodes: Vec<_> = (comparison.nodes.iter())
            .map(|node| (change(node.compared.self_change), change(node.compared.total_change)))
            .collect();
        nodes[0].1 = change(comparison.total);
        Self { trees: [side(|c| c.before), side(|c| c.after)], nodes, rows, places }
    }

    /// The flame graph has the widths of the baseline if `before`, or else of the recording.
    pub fn changes(&self, before: bool, view: &TreeView, page: &Page) -> Changes {
        let label = |label| match self.places.get(&label) {
            Some(&place) => self.rows[place].label.clone(),
            None => labels::label(&Recording::default(), Label::Root),
        };
        let view = TreeView { inverted: false, ..view.clone() };
        let (tree, shown) = flame::visible(&self.trees[usize::from(!before)], &view, &label);
        let size = |change: Change| change.before.abs_diff(change.after).into();
        let name = |row: &&ChangeRow| row.label.name.clone();
        let key = |row: &&ChangeRow, column: &str| match column {
            "name" => row.label.name.as_str().into(),
            "before" => row.own.before.into(),
            "after" => row.own.after.into(),
            "own" => size(row.own),
            "total" => size(row.total),
            _ => Key::Absent,
        };
        let (rows, count) = paging::page(self.rows.iter().collect(), page, name, key);
        let method = |label: &wire::Label| {
            self.rows[*self.places.get(&Label::Frame(label.id.checked_sub(1)?))?].method
        };
        Changes {
            methods: tree.labels.iter().map(method).collect(),
            tree,
            nodes: shown.into_iter().map(|at| self.nodes[at as usize]).collect(),
            rows: rows.into_iter().cloned().collect(),
            count,
        }
    }
}

pub fn change(query::Change { before, after, noise, .. }: query::Change) -> Change {
    Change { before, after, noise }
}

/// The same times since the start, and all threads of the same names. One of a pool's threads has no
/// counterpart in another run, nor has a request.
fn same_in(side: &Recording, recording: &Recording, filter: &Filter) -> Filter {
    let threads = filter.threads.as_ref().map(|ids| {
        let chosen = ids.iter().filter_map(|&id| recording.threads.get(id as usize));
        let names: FxHashSet<_> = chosen.map(|thread| &thread.name).collect();
        side.threads.iter().filter(|t| names.contains(&t.name)).map(|t| t.id).collect()
    });
    Filter { threads, request: None, ..filter.clone() }
}
