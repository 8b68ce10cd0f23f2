//! Turns what the machine did into what the program did.
//!
//! A file keeps physical stacks, each instantiation and each throw. Whoever opens one for a reader
//! calls [`interpret`] once, so every view agrees, and an old recording gains as a new one does.
//! Every id stays valid. An exported page holds the result.

mod compilations;
mod generics;
mod holders;
mod rethrows;
mod runtime;
mod spinning;
mod stacks;

use crate::Pattern;
use flarewalk_recording::{ChecksumKind, Origin, Recording};
use rustc_hash::FxHashMap;

pub(crate) use runtime::{is_shim, is_system};
pub(crate) use stacks::is_thread_root;

/// What counts as one method, and as the program's own.
#[derive(Clone, Debug, Default)]
pub struct Grouping {
    /// Each instantiation of a generic method keeps its own name.
    pub by_instantiation: bool,
    /// So do those that one of these patterns names, if it would miss the method as a whole.
    pub patterns: Vec<Pattern>,
    /// If there are any, the modules that they match are the only own code.
    pub own: Vec<Pattern>,
}

pub fn interpret(recording: &mut Recording, grouping: &Grouping) {
    forget_offsets(recording);
    compilations::correct(recording);
    rethrows::merge(recording);
    if !grouping.by_instantiation {
        generics::merge(recording, &grouping.patterns);
    }
    stacks::straighten(recording);
    spinning::add(recording);
    holders::add(recording);
    route(recording);
    runtime::name(recording);
    claim(recording, &grouping.own);
}

/// The IL offsets that wait for `flarewalk symbols` are no lines.
fn forget_offsets(Recording { stacks, locations, files, .. }: &mut Recording) {
    fn retain<T>(table: &mut Vec<T>, keep: impl Fn(&T) -> bool) -> Vec<Option<u32>> {
        let mut next = 0..;
        let ids = table.iter().map(|it| keep(it).then(|| next.next()).flatten()).collect();
        table.retain(keep);
        ids
    }
    let file_ids = retain(files, |file| file.checksum_kind() != ChecksumKind::PdbId);
    let ids = retain(locations, |location| file_ids[location.file as usize].is_some());
    locations.iter_mut().for_each(|it| it.file = file_ids[it.file as usize].unwrap_or_default());
    stacks[1..].iter_mut().for_each(|it| it.location = it.location.and_then(|id| ids[id as usize]));
}

fn claim(recording: &mut Recording, own: &[Pattern]) {
    for module in recording.modules.iter_mut().filter(|_| !own.is_empty()) {
        if own.iter().any(|pattern| pattern.matches_whole(&module.name)) {
            module.set_origin(Origin::Own);
        } else if module.origin() == Origin::Own {
            module.set_origin(Origin::Library);
        }
    }
}

/// What a request did before it was routed belongs to its endpoint too.
fn route(Recording { labels, requests, .. }: &mut Recording) {
    let endpoints: FxHashMap<_, _> = requests.iter().map(|it| (it.id, it.endpoint)).collect();
    for labels in labels {
        labels.endpoint = labels.endpoint.or_else(|| endpoints.get(&labels.request).copied());
    }
}

/// For each stack, whether it has a frame that passes the test.
fn stacks_with(recording: &Recording, test: impl Fn(&str) -> bool) -> Vec<bool> {
    let frames: Vec<_> = recording.frames.iter().map(|frame| test(&frame.name)).collect();
    let mut found = vec![false];
    for stack in &recording.stacks[1..] {
        found.push(found[stack.parent as usize] || frames[stack.frame as usize]);
    }
    found
}
