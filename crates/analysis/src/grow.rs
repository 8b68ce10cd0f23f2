//! Turns weighted stacks into a tree.

use crate::{Label, Metric, Node, Selection, Tree, Weight, add, stacks_without_plumbing};
use flarewalk_recording::{
    EMPTY_STACK, FrameId, Origin, Recording, Stack, StackId, TextId, ThreadId,
};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::cmp::Reverse;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    /// Put each thread's stacks under a node of its own.
    pub by_thread: bool,
    /// A run of frames from modules of these origins becomes its first frame alone.
    pub fold: Vec<Origin>,
    /// Leave out task plumbing, as [`stacks_without_plumbing`] does.
    pub fold_tasks: bool,
    /// Keep a method's lines apart, as [`Label::Line`]s.
    pub by_line: bool,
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
        planter.finish().0
    }
}

/// Adds a recording's stacks to a draft, visiting each once if they come thread by thread.
pub(crate) struct Planter<'a> {
    draft: Draft,
    recording: &'a Recording,
    stacks: Cow<'a, [Stack]>,
    shape: &'a Shape,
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

impl<'a> Planter<'a> {
    pub(crate) fn new(recording: &'a Recording, shape: &'a Shape) -> Self {
        Self {
            draft: Draft::new(Label::Root),
            recording,
            stacks: match shape.fold_tasks {
                true => stacks_without_plumbing(recording).into(),
                false => recording.stacks.as_slice().into(),
            },
            shape,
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
    pub(crate) fn plant(
        &mut self,
        thread: ThreadId,
        mut stack: StackId,
        type_name: Option<TextId>,
        value: u64,
    ) -> u32 {
        let top = if self.shape.by_thread { self.draft.child(0, Label::Thread(thread)) } else { 0 };
        self.placed[EMPTY_STACK as usize] = Placement { heading: top, node: top, marked: 0 };
        while self.placed[stack as usize].heading != top {
            self.unplaced.push(stack);
            stack = self.stacks[stack as usize].parent;
        }
        let Placement { mut node, mut marked, .. } = self.placed[stack as usize];
        while let Some(stack) = self.unplaced.pop() {
            let Stack { frame, inlined, awaiting, .. } = self.stacks[stack as usize];
            if !(self.folds(Label::Frame(frame)) && self.folds(self.draft.label(node))) {
                let label = self.label(stack);
                node = self.draft.child(node, label);
                if inlined || awaiting {
                    self.marked.push(Marked { above: marked, node, value: 0, inlined, awaiting });
                    marked = self.marked.len() as u32 - 1;
                }
            }
            self.placed[stack as usize] = Placement { heading: top, node, marked };
        }
        if node == top {
            node = self.draft.child(node, Label::NoStack);
        }
        if let Some(type_name) = type_name {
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

    fn folds(&self, label: Label) -> bool {
        !self.shape.fold.is_empty()
            && label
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
