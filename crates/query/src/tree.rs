//! A call tree as one flat array.

use crate::Label;
use serde::Serialize;
use std::cmp::Reverse;

/// Values are in the unit of the tree's metric.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Node {
    pub label: Label,
    /// The root is its own parent.
    pub parent: u32,
    pub depth: u32,
    /// The index after the last descendant.
    pub end: u32,
    pub self_value: u64,
    pub total_value: u64,
    /// The part of the total in which the frame was inlined into its caller.
    pub inlined_value: u64,
    /// The part of the total in which the frame was suspended, and awaited its callee.
    pub awaiting_value: u64,
}

/// How a frame differs from one that was called and is on the thread's stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    Inlined,
    Awaiting,
}

impl Mark {
    pub fn name(self) -> &'static str {
        match self {
            Self::Inlined => "inlined",
            Self::Awaiting => "awaiting",
        }
    }
}

impl Node {
    /// What holds for most of the node's total. A method that is inlined once it is hot is one node.
    pub fn mark(&self) -> Option<Mark> {
        let parts = [(Mark::Awaiting, self.awaiting_value), (Mark::Inlined, self.inlined_value)];
        parts.into_iter().find(|&(_, value)| value > self.total_value / 2).map(|(mark, _)| mark)
    }
}

/// Nodes in depth-first order from the root at index 0, siblings heaviest first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Tree {
    pub nodes: Vec<Node>,
}

impl Tree {
    pub fn total(&self) -> u64 {
        self.nodes[0].total_value
    }

    pub fn children(&self, parent: usize) -> impl Iterator<Item = usize> {
        let end = self.nodes[parent].end as usize;
        let within = move |index: usize| (index < end).then_some(index);
        std::iter::successors(within(parent + 1), move |&at| within(self.nodes[at].end as usize))
    }

    /// The labels from a node up to the root, which is left out.
    pub fn path(&self, node: usize) -> impl Iterator<Item = Label> {
        std::iter::successors(Some(node), |&at| Some(self.nodes[at].parent as usize))
            .take_while(|&at| at != 0)
            .map(|at| self.nodes[at].label)
    }

    /// The node where each distinct stack ends, heaviest first.
    pub fn stacks(&self) -> Vec<usize> {
        let mut ends: Vec<_> =
            (0..self.nodes.len()).filter(|&at| self.nodes[at].self_value > 0).collect();
        ends.sort_by_key(|&at| Reverse(self.nodes[at].self_value));
        ends
    }

    /// The tree without nodes lighter than `min_value`. The values of the others stay as they are.
    pub fn pruned(&self, min_value: u64) -> Tree {
        let mut kept_before = vec![0];
        let mut nodes = Vec::new();
        for node in &self.nodes {
            if nodes.is_empty() || node.total_value >= min_value {
                nodes.push(*node);
            }
            kept_before.push(nodes.len() as u32);
        }
        for node in &mut nodes {
            node.parent = kept_before[node.parent as usize];
            node.end = kept_before[node.end as usize];
        }
        Tree { nodes }
    }
}
