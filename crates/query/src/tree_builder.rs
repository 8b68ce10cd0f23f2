//! Turns weighted stacks into a tree.

use crate::scan::summed;
use crate::shape::Shaper;
use crate::{Label, Metric, Node, Selection, Shape, Tree, Weight, add, stacks_without_plumbing};
use flarewalk_recording::{EMPTY_STACK, FrameId, Recording, Stack, StackId, TextId, ThreadId};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::cmp::Reverse;

/// Some of what one metric has at one node of a tree.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub node: u32,
    pub thread: ThreadId,
    pub endpoint: Option<TextId>,
    /// Or 0.
    pub request: u64,
    /// The metric's place in the list that was asked for.
    pub column: u32,
    pub value: u64,
}

type Site = (ThreadId, StackId, Option<TextId>);

impl Selection<'_> {
    pub fn tree(&self, metric: Metric, shape: &Shape) -> Tree {
        self.tree_of(metric, shape, |weight| weight.value)
    }

    /// The tree of some figure of a metric's events.
    pub(crate) fn tree_of(
        &self,
        metric: Metric,
        shape: &Shape,
        figure: impl Fn(&Weight) -> u64 + Sync,
    ) -> Tree {
        let mut builder = TreeBuilder::new(self.recording, shape);
        for ((thread, stack, type_name), value) in self.sums(metric, shape.by_thread, figure) {
            builder.add(thread, stack, type_name, value);
        }
        builder.finish().0
    }

    /// One tree for the stacks of several metrics, and what ends at each node, in the tree's order.
    /// The tree has no nodes for threads; `shape` says whether the shares keep them apart.
    pub fn shares(&self, metrics: &[Metric], shape: &Shape) -> (Tree, Vec<Share>) {
        let without_threads = Shape { by_thread: false, ..shape.clone() };
        let (mut builder, mut shares) =
            (TreeBuilder::new(self.recording, &without_threads), Vec::new());
        for (column, &metric) in (0..).zip(metrics) {
            let sums = self.sums(metric, shape.by_thread, |weight| weight.value);
            shares.extend(sums.into_iter().map(|((thread, stack, type_name), value)| Share {
                node: builder.add(0, stack, type_name, 0),
                thread,
                endpoint: self.recording.labels_of(stack).endpoint,
                request: self.recording.labels_of(stack).request,
                column,
                value,
            }));
        }
        let (tree, places) = builder.finish();
        shares.iter_mut().for_each(|share| share.node = places[share.node as usize]);
        shares.sort_unstable_by_key(|share| {
            (share.node, share.thread, share.endpoint, share.request)
        });
        (tree, shares)
    }

    /// In order of their sites. A site may come once for each core.
    fn sums(
        &self,
        metric: Metric,
        by_thread: bool,
        figure: impl Fn(&Weight) -> u64 + Sync,
    ) -> Vec<(Site, u64)> {
        if !by_thread && !metric.has_types() {
            let start = || vec![0; self.recording.stacks.len()];
            let parts =
                self.fold(metric, start, |sums, w| add(&mut sums[w.stack as usize], figure(&w)));
            let sums = (0..).zip(summed(parts)).filter(|&(_, value)| value > 0);
            return sums.map(|(stack, value)| ((0, stack, None), value)).collect();
        }
        let parts = self.fold(metric, FxHashMap::default, |sums, weight| {
            let site = (if by_thread { weight.thread } else { 0 }, weight.stack, weight.type_name);
            add(sums.entry(site).or_default(), figure(&weight));
        });
        let mut sums: Vec<_> = parts.into_iter().flatten().collect();
        sums.sort_unstable_by_key(|&((thread, stack, type_name), _)| {
            (u64::from(thread) << 32 | u64::from(stack), type_name)
        });
        sums
    }
}

/// Adds a recording's stacks to a draft, visiting each once if they come thread by thread.
pub(crate) struct TreeBuilder<'a> {
    draft: Draft,
    recording: &'a Recording,
    stacks: Cow<'a, [Stack]>,
    shape: &'a Shape,
    shaper: Shaper<'a>,
    /// For each stack, where it was last placed.
    placed: Vec<Placement>,
    unplaced: Vec<StackId>,
    /// Entry 0 stands for none.
    marked: Vec<Marked>,
    lines: FxHashMap<LineKey, StackId>,
}

/// A frame, its file and line, and whether it was inlined.
type LineKey = (FrameId, Option<(u32, u32)>, bool);

#[derive(Clone, Copy)]
struct Placement {
    heading: u32,
    node: u32,
    /// The nearest inlined or awaiting entry from here to the root.
    marked: u32,
}

/// An inlined or awaiting entry, which may share its node with entries that are not.
#[derive(Clone, Copy, Default)]
struct Marked {
    above: u32,
    node: u32,
    value: u64,
    inlined: bool,
    awaiting: bool,
}

impl<'a> TreeBuilder<'a> {
    pub(crate) fn new(recording: &'a Recording, shape: &'a Shape) -> Self {
        Self {
            draft: Draft::new(Label::Root),
            recording,
            stacks: match shape.fold_tasks {
                true => stacks_without_plumbing(recording).into(),
                false => recording.stacks.as_slice().into(),
            },
            shape,
            shaper: Shaper::new(recording, shape),
            placed: vec![
                Placement { heading: u32::MAX, node: 0, marked: 0 };
                recording.stacks.len()
            ],
            unplaced: Vec::new(),
            marked: vec![Marked::default()],
            lines: FxHashMap::default(),
        }
    }

    /// Returns the draft's node that got the value.
    pub(crate) fn add(
        &mut self,
        thread: ThreadId,
        leaf: StackId,
        type_name: Option<TextId>,
        value: u64,
    ) -> u32 {
        let top = if self.shape.by_thread { self.draft.child(0, Label::Thread(thread)) } else { 0 };
        self.placed[EMPTY_STACK as usize] = Placement { heading: top, node: top, marked: 0 };
        let mut stack = leaf;
        while self.placed[stack as usize].heading != top {
            self.unplaced.push(stack);
            stack = self.stacks[stack as usize].parent;
        }
        let Placement { mut node, mut marked, .. } = self.placed[stack as usize];
        while let Some(stack) = self.unplaced.pop() {
            let entry @ Stack { inlined, awaiting, .. } = self.stacks[stack as usize];
            if let Some(label) = self.shaper.label(&entry, self.draft.label(node)) {
                let is_frame = matches!(label, Label::Frame(_));
                let label = if is_frame { self.label(stack) } else { label };
                node = self.draft.child(node, label);
                if is_frame && (inlined || awaiting) {
                    self.marked.push(Marked { above: marked, node, value: 0, inlined, awaiting });
                    marked = self.marked.len() as u32 - 1;
                }
            }
            self.placed[stack as usize] = Placement { heading: top, node, marked };
        }
        if node == top {
            node = self.draft.child(node, self.shaper.stand_in(leaf));
        }
        if let Some(type_name) = type_name.filter(|_| self.shape.shows_types()) {
            node = self.draft.child(node, Label::Type(type_name));
        }
        self.draft.add(node, value);
        add(&mut self.marked[marked as usize].value, value);
        node
    }

    /// The tree, and the index in it of each of the draft's nodes.
    pub(crate) fn finish(mut self) -> (Tree, Vec<u32>) {
        while let Some(Marked { above, node, value, inlined, awaiting }) = self.marked.pop() {
            self.draft.mark(node, u64::from(inlined) * value, u64::from(awaiting) * value);
            if let Some(above) = self.marked.get_mut(above as usize) {
                add(&mut above.value, value);
            }
        }
        self.draft.finish()
    }

    fn label(&mut self, id: StackId) -> Label {
        let Stack { frame, inlined, location, .. } = self.recording.stacks[id as usize];
        if !self.shape.by_line || (location.is_none() && !inlined) {
            return Label::Frame(frame);
        }
        let location = location.map(|id| self.recording.locations[id as usize]);
        let key = (frame, location.map(|at| (at.file, at.line)), inlined);
        Label::Line(*self.lines.entry(key).or_insert(id))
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
        self.nodes.push(Node { label, parent, depth, ..Node::default() });
        self.nodes.len() as u32 - 1
    }

    fn label(&self, node: u32) -> Label {
        self.nodes[node as usize].label
    }

    pub(crate) fn add(&mut self, node: u32, value: u64) {
        add(&mut self.nodes[node as usize].self_value, value);
        self.add_pruned(node, value);
    }

    /// Adds another tree's node, without what is below it.
    pub(crate) fn merge(&mut self, parent: u32, node: Node) -> u32 {
        let child = self.child(parent, node.label);
        self.add(child, node.self_value);
        self.mark(child, node.inlined_value, node.awaiting_value);
        child
    }

    pub(crate) fn mark(&mut self, node: u32, inlined_value: u64, awaiting_value: u64) {
        let node = &mut self.nodes[node as usize];
        add(&mut node.inlined_value, inlined_value);
        add(&mut node.awaiting_value, awaiting_value);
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
