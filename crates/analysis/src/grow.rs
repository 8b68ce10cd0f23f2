//! Turns weighted stacks into a tree.

use crate::{Label, Metric, Node, Selection, Tree, Weight, add};
use flarewalk_recording::{EMPTY_STACK, FrameId, Origin, Recording, StackId, TextId, ThreadId};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    /// Put each thread's stacks under a node of its own.
    pub by_thread: bool,
    /// A run of frames from modules of these origins becomes its first frame alone.
    pub fold: Vec<Origin>,
}

impl Selection<'_> {
    pub fn tree(&self, metric: Metric, shape: &Shape) -> Tree {
        self.tree_of(metric, shape, |weight| weight.value)
    }

    /// The tree of some figure of a metric's events.
    pub(crate) fn tree_of(
        &self,
        metric: Metric,
        shape: &Shape,
        figure: impl Fn(&Weight) -> u64,
    ) -> Tree {
        let mut planter = Planter::new(self.recording, shape);
        if shape.by_thread || metric.has_types() {
            let mut sums = FxHashMap::default();
            self.weigh(metric, |weight| {
                let thread = if shape.by_thread { weight.thread } else { 0 };
                add(
                    sums.entry((thread, weight.stack, weight.type_name)).or_default(),
                    figure(&weight),
                );
            });
            let mut sums: Vec<_> = sums.into_iter().collect();
            sums.sort_unstable();
            for ((thread, stack, type_name), value) in sums {
                planter.plant(thread, stack, type_name, value);
            }
        } else {
            let mut sums = vec![0; self.recording.stacks.len()];
            self.weigh(metric, |weight| add(&mut sums[weight.stack as usize], figure(&weight)));
            for (stack, value) in (0..).zip(sums).filter(|&(_, value)| value > 0) {
                planter.plant(0, stack, None, value);
            }
        }
        planter.draft.finish().0
    }
}

/// Adds a recording's stacks to a draft, visiting each once if they come thread by thread.
pub(crate) struct Planter<'a> {
    pub(crate) draft: Draft,
    recording: &'a Recording,
    shape: &'a Shape,
    /// For each stack, the last heading under which it was placed, and its node there.
    placed: Vec<(u32, u32)>,
    unplaced: Vec<StackId>,
}

impl<'a> Planter<'a> {
    pub(crate) fn new(recording: &'a Recording, shape: &'a Shape) -> Self {
        let placed = vec![(u32::MAX, 0); recording.stacks.len()];
        Self { draft: Draft::new(Label::Root), recording, shape, placed, unplaced: Vec::new() }
    }

    /// Returns the draft's node that got the value.
    pub(crate) fn plant(
        &mut self,
        thread: ThreadId,
        mut stack: StackId,
        type_name: Option<TextId>,
        value: u64,
    ) -> u32 {
        let stacks = &self.recording.stacks;
        let top = if self.shape.by_thread { self.draft.child(0, Label::Thread(thread)) } else { 0 };
        self.placed[EMPTY_STACK as usize] = (top, top);
        while self.placed[stack as usize].0 != top {
            self.unplaced.push(stack);
            stack = stacks[stack as usize].parent;
        }
        let mut node = self.placed[stack as usize].1;
        while let Some(stack) = self.unplaced.pop() {
            let frame = stacks[stack as usize].frame;
            let in_run = self.folds(frame)
                && matches!(self.draft.label(node), Label::Frame(caller) if self.folds(caller));
            if !in_run {
                node = self.draft.child(node, Label::Frame(frame));
            }
            self.placed[stack as usize] = (top, node);
        }
        if node == top {
            node = self.draft.child(node, Label::NoStack);
        }
        if let Some(type_name) = type_name {
            node = self.draft.child(node, Label::Type(type_name));
        }
        self.draft.add(node, value);
        node
    }

    fn folds(&self, frame: FrameId) -> bool {
        !self.shape.fold.is_empty()
            && Label::Frame(frame)
                .module(self.recording)
                .is_some_and(|module| self.shape.fold.contains(&module.origin()))
    }
}

/// A tree in the making. Nodes are in any order that has parents first, and have no totals yet.
pub(crate) struct Draft {
    nodes: Vec<Node>,
    children: FxHashMap<(u32, Label), u32>,
}

impl Draft {
    pub(crate) fn new(root: Label) -> Self {
        let mut draft = Self { nodes: Vec::new(), children: FxHashMap::default() };
        draft.push(0, root);
        draft
    }

    pub(crate) fn child(&mut self, parent: u32, label: Label) -> u32 {
        let fresh = self.nodes.len() as u32;
        let child = *self.children.entry((parent, label)).or_insert(fresh);
        if child == fresh {
            self.push(parent, label);
        }
        child
    }

    /// Adds a child that the parent is known not to have.
    pub(crate) fn push(&mut self, parent: u32, label: Label) -> u32 {
        let depth = self.nodes.get(parent as usize).map_or(0, |parent| parent.depth + 1);
        self.nodes.push(Node { label, parent, depth, end: 0, self_value: 0, total_value: 0 });
        self.nodes.len() as u32 - 1
    }

    fn label(&self, node: u32) -> Label {
        self.nodes[node as usize].label
    }

    pub(crate) fn add(&mut self, node: u32, value: u64) {
        add(&mut self.nodes[node as usize].self_value, value);
        self.add_pruned(node, value);
    }

    /// Counts the value of a child that is left out.
    pub(crate) fn add_pruned(&mut self, node: u32, value: u64) {
        add(&mut self.nodes[node as usize].total_value, value);
    }

    /// The tree, and the index in it of each of the draft's nodes.
    pub(crate) fn finish(self) -> (Tree, Vec<u32>) {
        let mut drafts = self.nodes;
        let mut sizes = vec![1; drafts.len()];
        for at in (1..drafts.len()).rev() {
            let Node { parent, total_value, .. } = drafts[at];
            add(&mut drafts[parent as usize].total_value, total_value);
            sizes[parent as usize] += sizes[at];
        }

        // Sorted by parent, each family comes after the one that holds its parent.
        let mut order: Vec<_> = (drafts.iter().zip(0..).skip(1))
            .map(|(node, at): (_, u32)| (node.parent, Reverse(node.total_value), node.label, at))
            .collect();
        order.sort_unstable();
        let mut places = vec![0; drafts.len()];
        for family in order.chunk_by(|a, b| a.0 == b.0) {
            let mut next = places[family[0].0 as usize] + 1;
            for &(.., at) in family {
                places[at as usize] = next;
                next += sizes[at as usize];
            }
        }

        let mut nodes = drafts.clone();
        for ((draft, &place), size) in drafts.into_iter().zip(&places).zip(sizes) {
            let parent = places[draft.parent as usize];
            nodes[place as usize] = Node { parent, end: place + size, ..draft };
        }
        (Tree { nodes }, places)
    }
}
