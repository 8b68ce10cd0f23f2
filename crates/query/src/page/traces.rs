//! Single stacks, with the line of each frame.

use super::labels::{label, mark};
use crate::Label;
use crate::page::wire::{Site, Trace};
use flarewalk_recording::{EMPTY_STACK, Recording, Stack, StackId};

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
