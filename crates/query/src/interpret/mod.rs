//! Turns what the machine did into what the program did.
//!
//! A file keeps physical stacks, each instantiation and each throw. Whoever opens one for a reader
//! calls [`interpret`] once, so every view agrees, and an old recording gains as a new one does.
//! Every id stays valid. An exported page holds the result.

mod compilations;
mod generics;
mod holders;
mod rethrows;
mod spinning;
mod stacks;

use crate::Pattern;
use flarewalk_recording::Recording;
use rustc_hash::FxHashMap;

/// What counts as one method.
#[derive(Clone, Debug, Default)]
pub struct Grouping {
    /// Each instantiation of a generic method keeps its own name.
    pub by_instantiation: bool,
    /// So do those that one of these patterns names, if it would miss the method as a whole.
    pub patterns: Vec<Pattern>,
}

pub fn interpret(recording: &mut Recording, grouping: &Grouping) {
    compilations::correct(recording);
    rethrows::merge(recording);
    if !grouping.by_instantiation {
        generics::merge(recording, &grouping.patterns);
    }
    stacks::straighten(recording);
    spinning::add(recording);
    holders::add(recording);
    route(recording);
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
