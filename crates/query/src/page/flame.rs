//! The part of a call tree that is wide enough to see.
//!
//! Nodes are opened from the root down, so an inverted tree, which can be far larger than the
//! recording, is never built whole, however far the user zooms.

use super::labels::{self, LabelTable};
use crate::add;
use crate::page::wire::{self, TreeView};
use crate::{Label, Mark, Node, Pattern, Tree};

use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;

/// Nodes narrower than this fraction of a zoom are left out: under a pixel on most screens.
const DETAIL: u64 = 2500;
/// Of nodes that are there only for a search.
const MAX_REVEALED: usize = 20_000;
const MAX_NODES: usize = 150_000;

struct Branch {
    label: Label,
    total: u64,
    inlined: u64,
    awaiting: u64,
    /// The nodes of the call tree that it stands for, with the value that each brings.
    members: Vec<(u32, u64)>,
}

struct Pending<'a> {
    branch: Branch,
    depth: u32,
    start: u64,
    least: u64,
    /// What is left of the zooms that pass through it.
    zooms: Vec<&'a [u32]>,
}

/// The visible tree and, unless it is inverted, the index in `tree` of each of its nodes.
type Visible = (wire::Tree, Vec<u32>);
type Describe<'a> = &'a dyn Fn(Label) -> wire::Label;

pub fn visible(tree: &Tree, view: &TreeView, describe: Describe) -> Visible {
    let hits = hits(tree, &view.search, describe);
    let leads = if view.reveal { leads(tree, &hits, view.inverted) } else { Vec::new() };
    let mut details = std::iter::successors(Some(DETAIL), |detail| Some(detail / 2));
    let found = details.find_map(|detail| open(tree, view, (&hits, &leads), describe, detail));
    let (visible, sources) = found.unwrap_or_default();
    (wire::Tree { matched: matched(tree, &hits), ..visible }, sources)
}

/// `None` if there are too many nodes, unless no detail is left to give up.
fn open(
    tree: &Tree,
    view: &TreeView,
    (hits, leads): (&[bool], &[bool]),
    describe: Describe,
    detail: u64,
) -> Option<Visible> {
    let floor = (tree.total() as f64 * view.min_share) as u64;
    let members = if view.inverted {
        let ends = (0..).zip(&tree.nodes).filter(|(_, node)| node.self_value > 0);
        ends.map(|(at, node)| (at, node.self_value)).collect()
    } else {
        vec![(0, tree.total())]
    };
    let mut pending = vec![Pending {
        branch: Branch {
            label: Label::Root,
            total: tree.total(),
            inlined: 0,
            awaiting: 0,
            members,
        },
        depth: 0,
        start: 0,
        least: 0,
        zooms: view.zooms.iter().map(Vec::as_slice).chain([&[][..]]).collect(),
    }];
    let (mut out, mut table) = (wire::Tree::default(), LabelTable::default());
    let (mut sources, mut revealed) = (Vec::new(), 0);
    let found = hits.iter().zip(&tree.nodes).filter(|it| *it.0 && !leads.is_empty());
    let found: FxHashSet<_> = found.map(|it| it.1.label).collect();
    while let Some(Pending { branch, depth, mut start, mut least, zooms }) = pending.pop() {
        if out.label.len() == MAX_NODES && detail > 1 {
            return None;
        }
        if zooms.iter().any(|rest| rest.is_empty()) {
            least = (branch.total / detail).max(floor).max(1);
        }
        sources.extend(branch.members.first().map(|&(at, _)| at));
        out.label.push(table.place(branch.label, describe));
        out.depth.push(depth);
        out.start.push(start);
        out.total.push(branch.total);
        out.inlined.push(branch.inlined);
        out.awaiting.push(branch.awaiting);

        let mut own = branch.total;
        let first = pending.len();
        let children = if view.inverted { callers(tree, branch) } else { callees(tree, &branch) };
        for branch in children {
            let (id, total) = (labels::id(branch.label), branch.total);
            let zooms: Vec<_> = zooms.iter().filter_map(|rest| rest.strip_prefix(&[id])).collect();
            let is_wanted = total >= least || !zooms.is_empty();
            let goes_on = |&(at, _): &(u32, u64)| leads.get(at as usize) == Some(&true);
            let is_revealed = !is_wanted
                && revealed < MAX_REVEALED
                && (found.contains(&branch.label) || branch.members.iter().any(goes_on));
            revealed += usize::from(is_revealed);
            if is_wanted || is_revealed {
                pending.push(Pending { branch, depth: depth + 1, start, least, zooms });
            }
            add(&mut start, total);
            own = own.saturating_sub(total);
        }
        pending[first..].reverse();
        out.own.push(own);
    }
    Some((wire::Tree { labels: table.labels, ..out }, sources))
}

fn callees(tree: &Tree, parent: &Branch) -> Vec<Branch> {
    let branch = |at: usize| {
        let Node { label, total_value: total, inlined_value, awaiting_value, .. } = tree.nodes[at];
        let members = vec![(at as u32, total)];
        Branch { label, total, inlined: inlined_value, awaiting: awaiting_value, members }
    };
    tree.children(parent.members[0].0 as usize).map(branch).collect()
}

/// The members of an inverted branch are the nodes to be read next on the way to the root.
fn callers(tree: &Tree, parent: Branch) -> Vec<Branch> {
    let mut branches = FxHashMap::default();
    for (at, value) in parent.members.into_iter().filter(|&(at, _)| at != 0) {
        let node = &tree.nodes[at as usize];
        let fresh =
            Branch { label: node.label, total: 0, inlined: 0, awaiting: 0, members: Vec::new() };
        let branch = branches.entry(node.label).or_insert(fresh);
        add(&mut branch.total, value);
        match node.mark() {
            Some(Mark::Inlined) => add(&mut branch.inlined, value),
            Some(Mark::Awaiting) => add(&mut branch.awaiting, value),
            None => {}
        }
        match branch.members.last_mut() {
            Some((last, sum)) if *last == node.parent => add(sum, value),
            _ => branch.members.push((node.parent, value)),
        }
    }
    let mut branches: Vec<_> = branches.into_values().collect();
    branches.sort_unstable_by_key(|branch| (Reverse(branch.total), branch.label));
    branches
}

/// For each node, whether it matches. Empty without a search.
fn hits(tree: &Tree, search: &str, describe: Describe) -> Vec<bool> {
    let (pattern, mut known) = (Pattern::new(search.trim()), FxHashMap::default());
    let hit = |node: &Node| {
        let matches = || node.depth > 0 && pattern.matches(&describe(node.label).name);
        *known.entry(node.label).or_insert_with(matches)
    };
    if search.trim().is_empty() { Vec::new() } else { tree.nodes.iter().map(hit).collect() }
}

/// For each node, whether a match is at it or further on, in the direction of reading.
fn leads(tree: &Tree, hits: &[bool], inverted: bool) -> Vec<bool> {
    let mut leads = hits.to_vec();
    let links = (0..hits.len()).map(|at| (at, tree.nodes[at].parent as usize));
    match inverted {
        true => links.for_each(|(at, parent)| leads[at] |= leads[parent]),
        false => links.rev().for_each(|(at, parent)| leads[parent] |= leads[at]),
    }
    leads
}

fn matched(tree: &Tree, hits: &[bool]) -> u64 {
    let (mut sum, mut at) = (0, 1);
    while let Some(&is_hit) = hits.get(at) {
        add(&mut sum, u64::from(is_hit) * tree.nodes[at].total_value);
        at = if is_hit { tree.nodes[at].end as usize } else { at + 1 };
    }
    sum
}
