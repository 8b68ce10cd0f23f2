//! Trees made from a tree: turned upside down, or gathered round one function.

use crate::tree_builder::Draft;
use crate::{Label, Node, Tree, sum};

/// A stack being read towards its root: the next node to read, and the stack's value.
type Climber = (u32, u64);

impl Tree {
    /// The same stacks from their leaves to their roots. Threads stay on top.
    ///
    /// A whole inverted tree can be far larger than the recording, so nodes lighter than
    /// `min_value` are never built.
    pub fn inverted(&self, min_value: u64) -> Tree {
        let ends_below = |top: usize| {
            (top as u32 + 1..self.nodes[top].end)
                .map(|at| (at, self.nodes[at as usize].self_value))
                .filter(|&(_, value)| value > 0)
                .collect()
        };
        let mut draft = Draft::new(Label::Root);
        if self.nodes.get(1).is_some_and(|first| !first.label.is_frame()) {
            for thread in self.children(0) {
                let node = &self.nodes[thread];
                if node.total_value < min_value {
                    draft.add_pruned(0, node.total_value);
                } else {
                    let top = draft.push(0, node.label);
                    self.climb(&mut draft, top, ends_below(thread), min_value);
                }
            }
        } else {
            self.climb(&mut draft, 0, ends_below(0), min_value);
        }
        draft.finish().0
    }

    /// The paths that lead to `label`, which is the root. Recursion counts at its outermost call.
    pub fn callers_of(&self, label: Label, min_value: u64) -> Tree {
        let nodes = self.outermost(label).map(|at| &self.nodes[at]);
        let climbers = nodes.map(|node| (node.parent, node.total_value)).collect();
        let mut draft = Draft::new(label);
        self.climb(&mut draft, 0, climbers, min_value);
        draft.finish().0
    }

    /// Everything below `label`, which is the root, merged over all the places that call it.
    pub fn callees_of(&self, label: Label) -> Tree {
        let mut draft = Draft::new(label);
        let mut places = vec![0; self.nodes.len()];
        for top in self.outermost(label) {
            draft.add(0, self.nodes[top].self_value);
            for at in top + 1..self.nodes[top].end as usize {
                let node = &self.nodes[at];
                places[at] = draft.merge(places[node.parent as usize], *node);
            }
        }
        draft.finish().0
    }

    /// A node and all below it.
    pub fn subtree(&self, top: usize) -> Tree {
        let Node { depth, end, .. } = self.nodes[top];
        let nodes = self.nodes[top..end as usize].iter().map(|node| Node {
            parent: node.parent.saturating_sub(top as u32),
            depth: node.depth - depth,
            end: node.end - top as u32,
            ..*node
        });
        Tree { nodes: nodes.collect() }
    }

    /// The tree under other labels. Siblings that get the same label become one node.
    pub fn relabelled(&self, mut relabel: impl FnMut(Label) -> Label) -> Tree {
        let mut draft = Draft::new(self.nodes[0].label);
        let mut places = vec![0; self.nodes.len()];
        for (at, node) in self.nodes.iter().enumerate().skip(1) {
            let label = relabel(node.label);
            places[at] = draft.merge(places[node.parent as usize], Node { label, ..*node });
        }
        draft.finish().0
    }

    fn outermost(&self, label: Label) -> impl Iterator<Item = usize> {
        let find = move |from| (from..self.nodes.len()).find(|&at| self.nodes[at].label == label);
        std::iter::successors(find(0), move |&at| find(self.nodes[at].end as usize))
    }

    fn climb(&self, draft: &mut Draft, top: u32, climbers: Vec<Climber>, min_value: u64) {
        let node = |climber: &Climber| &self.nodes[climber.0 as usize];
        let mut pending = vec![(top, climbers)];
        while let Some((parent, mut climbers)) = pending.pop() {
            climbers.sort_unstable_by_key(|climber| node(climber).label);
            for group in climbers.chunk_by(|a, b| node(a).label == node(b).label) {
                let label = node(&group[0]).label;
                let value = sum(group.iter().map(|climber| climber.1));
                if !label.is_frame() {
                    draft.add(parent, value);
                } else if value < min_value {
                    draft.add_pruned(parent, value);
                } else {
                    let callers = group.iter().map(|climber| (node(climber).parent, climber.1));
                    let child = draft.push(parent, label);
                    for climber in group {
                        // A node does not know which of its stacks were marked, so each gets its share.
                        let Node { total_value, inlined_value, awaiting_value, .. } =
                            *node(climber);
                        let share = |part: u64| {
                            (u128::from(part) * u128::from(climber.1)
                                / u128::from(total_value.max(1))) as u64
                        };
                        if inlined_value > 0 || awaiting_value > 0 {
                            draft.mark(child, share(inlined_value), share(awaiting_value));
                        }
                    }
                    pending.push((child, callers.collect()));
                }
            }
        }
    }
}
