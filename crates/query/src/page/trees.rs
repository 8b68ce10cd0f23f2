//! The call tree of each of the page's metrics.

use super::select_busy;
use crate::page::wire::{self, Metric};
use crate::{self as query, Label, Node, Shape, Tree};
use flarewalk_recording::Recording;

impl Metric {
    pub const ALL: [Self; 14] = {
        use Metric::*;
        [
            Cpu,
            Wall,
            Lock,
            Blocking,
            Wait,
            Alloc,
            Objects,
            Live,
            NativeAlloc,
            NativeLive,
            Exceptions,
            Calls,
            CallTime,
            Await,
        ]
    };

    /// The query layer's metric that counts the same events.
    pub fn events(self) -> query::Metric {
        match self {
            Self::Cpu => query::Metric::Cpu,
            Self::Wall => query::Metric::Wall,
            Self::Lock => query::Metric::Lock,
            Self::Blocking => query::Metric::Blocking,
            Self::Wait => query::Metric::Wait,
            Self::Alloc => query::Metric::Alloc,
            Self::Objects => query::Metric::Objects,
            Self::Live => query::Metric::Live,
            Self::NativeAlloc => query::Metric::NativeAlloc,
            Self::NativeLive => query::Metric::NativeLive,
            Self::Exceptions => query::Metric::Exceptions,
            Self::Await => query::Metric::Await,
            Self::Calls | Self::CallTime => query::Metric::Calls,
        }
    }
}

/// With how much idleness is set aside.
pub fn build(recording: &Recording, wanted: &wire::Selection) -> (Tree, u64) {
    let (selection, idle) = select_busy(recording, wanted);
    if wanted.metric == Metric::CallTime {
        return (traced_time(&selection.calls(&Shape { fold_tasks: false, ..shape(wanted) })), 0);
    }
    (selection.tree(wanted.metric.events(), &shape(wanted)), idle)
}

pub fn shape(wanted: &wire::Selection) -> Shape {
    let wire::Selection { own_code, fold_tasks, group_by, .. } = *wanted;
    Shape { own_code, fold_tasks, group_by, ..Shape::default() }
}

fn traced_time(calls: &query::Calls) -> Tree {
    let end = calls.paths.len() as u32 + 1;
    let total_value = calls.total_ns;
    let root = Node { label: Label::Root, end, total_value, ..Node::default() };
    let mut nodes = vec![root];
    let mut open = vec![0];
    for (at, path) in (1..).zip(&calls.paths) {
        for closed in open.drain(path.depth as usize + 1..) {
            nodes[closed as usize].end = at;
        }
        nodes.push(Node {
            label: path.label,
            parent: open[path.depth as usize],
            depth: path.depth + 1,
            end,
            self_value: path.self_ns,
            total_value: path.total_ns,
            ..Node::default()
        });
        open.push(at);
    }
    Tree { nodes }
}
