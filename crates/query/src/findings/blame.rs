//! Which method, and which of its stacks, is behind some events.

use super::{Inquiry, fold_stacks, is_managed, is_own};
use crate::add;
use crate::names::{is_mechanism, is_middleware};
use flarewalk_recording::{Allocation, FrameId, ProcessId, Recording, StackId, TextId, ThreadId};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// An event's thread, stack and type, and its weight.
pub(super) type Deed = (ThreadId, StackId, Option<TextId>, u64);

/// The events of one process that have the same method to blame, and the same type.
#[derive(Clone, Copy, Default)]
pub(super) struct Suspect {
    pub type_name: Option<TextId>,
    /// The heaviest.
    pub stack: StackId,
    pub value: u64,
    pub events: u64,
    pub threads: u64,
}

/// A process's heaviest suspect, and the sums over all its events.
#[derive(Clone, Copy, Default)]
pub(super) struct Blame {
    pub suspect: Suspect,
    pub value: u64,
    pub events: u64,
}

pub(super) fn culprits(recording: &Recording) -> Vec<Option<FrameId>> {
    let fitness = |frame: FrameId| {
        let name = &recording.frames[frame as usize].name;
        let fitness = if is_own(recording, frame) { 2 } else { u8::from(!is_mechanism(name)) };
        (is_managed(recording, frame).then_some((fitness, frame)), is_middleware(name))
    };
    let deepest_fittest = |above: Option<(u8, FrameId)>, (own, is_passed_on): (_, bool)| {
        above.filter(|_| !is_passed_on).into_iter().chain(own).max_by_key(|(fitness, _)| *fitness)
    };
    let found = fold_stacks(recording, fitness, deepest_fittest);
    found.into_iter().map(|found| found.map(|(_, frame)| frame)).collect()
}

impl<'a> Inquiry<'_, 'a> {
    pub(super) fn blame(&self, deeds: impl Iterator<Item = Deed>) -> BTreeMap<ProcessId, Blame> {
        let mut sums = FxHashMap::<_, (u64, u64)>::default();
        for (thread, stack, type_name, value) in deeds {
            let (sum, events) = sums.entry((thread, stack, type_name)).or_default();
            add(sum, value);
            *events += 1;
        }
        let mut rows: Vec<_> = (sums.into_iter())
            .map(|((thread, stack, type_name), sums)| {
                let group = (self.process_of(thread), self.culprits[stack as usize], type_name);
                (group, thread, stack, sums)
            })
            .collect();
        rows.sort_unstable();

        let mut blames = BTreeMap::<ProcessId, Blame>::new();
        for group in rows.chunk_by(|a, b| a.0 == b.0) {
            let (process, _, type_name) = group[0].0;
            let threads = group.chunk_by(|a, b| a.1 == b.1).count() as u64;
            let mut suspect = Suspect { type_name, threads, ..Suspect::default() };
            let mut stacks = BTreeMap::new();
            for &(_, _, stack, (value, events)) in group {
                add(stacks.entry(stack).or_default(), value);
                add(&mut suspect.value, value);
                suspect.events += events;
            }
            suspect.stack = stacks.into_iter().max_by_key(|row| row.1).map_or(0, |row| row.0);
            let blame = blames.entry(process).or_default();
            add(&mut blame.value, suspect.value);
            blame.events += suspect.events;
            if suspect.value >= blame.suspect.value {
                blame.suspect = suspect;
            }
        }
        blames
    }

    pub(super) fn blame_bytes<'b>(
        &self,
        allocations: impl Iterator<Item = &'b Allocation>,
    ) -> BTreeMap<ProcessId, Blame> {
        self.blame(allocations.map(|a| (a.thread, a.stack, Some(a.type_name), a.bytes)))
    }

    /// For events that each have a stack of their own: the deepest caller of a third of them, or
    /// else the caller of the most.
    pub(super) fn common_caller(&self, stacks: impl Iterator<Item = StackId>) -> Suspect {
        let mut counts = vec![0u64; self.recording.stacks.len()];
        stacks.for_each(|stack| counts[stack as usize] += 1);
        for (id, stack) in self.recording.stacks.iter().enumerate().skip(1).rev() {
            counts[stack.parent as usize] += counts[id];
        }
        // A callee has a higher id than its caller.
        let callers = (0..counts.len()).filter(|&id| self.culprits[id].is_some());
        let id = callers.max_by_key(|&id| counts[id].min(counts[0].div_ceil(3))).unwrap_or(0);
        Suspect { stack: id as StackId, events: counts[id], ..Suspect::default() }
    }

    pub(super) fn allocations(&self) -> impl Iterator<Item = &'a Allocation> {
        let selection = self.selection;
        (self.recording.allocations.iter()).filter(move |a| {
            selection.has_time(a.time_us)
                && selection.has_site(a.thread, a.stack, Some(a.type_name))
        })
    }

    pub(super) fn type_of(&self, suspect: Suspect) -> &'a str {
        suspect.type_name.map_or("", |id| self.selection.text(id))
    }
}
