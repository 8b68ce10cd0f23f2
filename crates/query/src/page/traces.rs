//! Single stacks, with the line of each frame.

use super::labels::{label, mark};
use crate::page::wire::{Site, Trace};
use crate::{Label, Selection};
use flarewalk_recording::{EMPTY_STACK, Recording, Stack, StackId};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

const MAX_FRAMES: usize = 200;

#[derive(Clone, Copy)]
pub struct Tracer<'a> {
    pub recording: &'a Recording,
    /// Its stacks without task plumbing.
    pub folded: &'a [Stack],
}

/// The entries of a stack in either table, leaf first.
pub fn walk(stacks: &[Stack], leaf: StackId) -> impl Iterator<Item = (StackId, &Stack)> {
    std::iter::successors(Some(leaf), |&id| Some(stacks[id as usize].parent))
        .take_while(|&id| id != EMPTY_STACK)
        .map(|id| (id, &stacks[id as usize]))
}

impl Tracer<'_> {
    pub fn trace(&self, stack: StackId) -> Trace {
        let recording = self.recording;
        let mut kept = walk(self.folded, stack).peekable();
        let frames = walk(&recording.stacks, stack).take(MAX_FRAMES).map(|(id, entry)| {
            let folded = kept.next_if(|&(next, _)| next == id);
            let location = entry.location.map(|id| recording.locations[id as usize]);
            let site = Site {
                place: location.map(|at| (at.file, at.line)),
                mark: mark(entry),
                plumbing: folded.is_none(),
                folded_mark: folded.and_then(|(_, entry)| mark(entry)),
            };
            (label(recording, Label::Frame(entry.frame)), site)
        });
        let (frames, sites) = frames.unzip();
        Trace { frames, sites, depth: recording.walk(stack).count() }
    }
}

/// A table's row gathers the stacks that have the same frames, whatever their lines. This gives
/// for each row's stack the one that most of `events` had.
pub fn commonest(
    selection: &Selection,
    events: impl Iterator<Item = StackId>,
) -> FxHashMap<StackId, StackId> {
    let mut counts = FxHashMap::<StackId, u64>::default();
    events.for_each(|stack| *counts.entry(stack).or_default() += 1);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_unstable_by_key(|&(stack, count)| (count, Reverse(stack)));
    counts.into_iter().map(|(stack, _)| (selection.chain(stack).id, stack)).collect()
}
