//! Exactly traced calls.

use crate::rank::RankBy;
use crate::tree_builder::TreeBuilder;
use crate::{Label, Selection, Shape, Weight, add, sum};
use flarewalk_recording::Calls as Record;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::borrow::Cow;
use std::cmp::Reverse;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CalledMethod<'a> {
    pub name: Cow<'a, str>,
    pub count: u64,
    /// Recursion counts once.
    pub total_ns: u64,
    pub self_ns: u64,
    #[serde(skip)]
    pub label: Label,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CallPath<'a> {
    pub name: Cow<'a, str>,
    /// From 0. The caller is the nearest row above that is less deep.
    pub depth: u32,
    pub count: u64,
    pub total_ns: u64,
    pub self_ns: u64,
    #[serde(skip)]
    pub label: Label,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Calls<'a> {
    pub count: u64,
    pub total_ns: u64,
    pub methods: Vec<CalledMethod<'a>>,
    /// A tree in depth-first order.
    pub paths: Vec<CallPath<'a>>,
}

impl<'a> Selection<'a> {
    /// A call counts when it is told of. Its time lies before that.
    fn part_of(&self, calls: &Record) -> Option<Record> {
        let Record { time_us: end_us, thread, stack, self_ns: value, .. } = *calls;
        let duration_us = (value / 1000).min(end_us);
        let whole = Weight {
            time_us: end_us - duration_us,
            duration_us,
            thread,
            stack,
            value,
            ..Weight::EMPTY
        };
        let self_ns = self.clip(whole.time_us, duration_us).map(|span| whole.within(span).value);
        let count = self.has_time(end_us).then_some(calls.count);
        count.or(self_ns).map(|_| Record {
            count: count.unwrap_or(0),
            self_ns: self_ns.unwrap_or(0),
            ..*calls
        })
    }

    /// In a shape by thread, the paths at depth 0 are threads.
    pub fn calls(&self, shape: &Shape) -> Calls<'a> {
        let selected =
            self.recording.calls.iter().filter(|c| self.has_site(c.thread, c.stack, None));
        let mut records: Vec<_> = selected.filter_map(|c| self.part_of(c)).collect();
        records.sort_by_key(|c| c.thread);
        let mut builder = TreeBuilder::new(self.recording, shape);
        let added: Vec<_> =
            records.iter().map(|c| builder.add(c.thread, c.stack, None, c.self_ns)).collect();
        let (tree, places) = builder.finish();

        let mut path_counts = vec![0; tree.nodes.len()];
        let mut method_counts = FxHashMap::default();
        for (record, node) in records.iter().zip(added) {
            let at = places[node as usize] as usize;
            add(&mut path_counts[at], record.count);
            add(method_counts.entry(tree.nodes[at].label).or_default(), record.count);
        }
        let mut methods: Vec<_> = (tree.functions().into_iter())
            .map(|function| CalledMethod {
                name: function.label.name(self.recording),
                count: method_counts.get(&function.label).copied().unwrap_or(0),
                total_ns: function.total_value,
                self_ns: function.self_value,
                label: function.label,
            })
            .collect();
        methods.rank_by(|method| Reverse(method.total_ns));
        let paths = tree.nodes.iter().zip(path_counts).skip(1).map(|(node, count)| CallPath {
            name: node.label.name(self.recording),
            depth: node.depth - 1,
            count,
            total_ns: node.total_value,
            self_ns: node.self_value,
            label: node.label,
        });
        let count = sum(records.iter().map(|c| c.count));
        Calls { count, total_ns: tree.total(), methods, paths: paths.collect() }
    }
}
