//! Finds the lambdas of one build in another, whatever their numbers.

use flarewalk_recording::{Frame, Recording};
use std::collections::{BTreeMap, BTreeSet};

/// The fingerprint and the name of each lambda of one method and signature, by number.
type Family = BTreeMap<u32, (u32, String)>;

/// A name without its lambda's number, and the number.
fn split(name: &str) -> Option<(String, u32)> {
    let (method, rest) = name.split_once(".lambda#")?;
    let ending = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
    Some((format!("{method}#{ending}"), rest[..rest.len() - ending.len()].parse().ok()?))
}

fn families(recording: &Recording, other: &Recording) -> BTreeMap<String, Family> {
    let builds: BTreeSet<_> = other.modules.iter().map(|module| &module.build_id).collect();
    let is_rebuilt = |frame: &&Frame| {
        frame.fingerprint != 0
            && frame
                .module
                .is_some_and(|id| !builds.contains(&recording.modules[id as usize].build_id))
    };
    let mut families = BTreeMap::<_, Family>::new();
    for frame in recording.frames.iter().filter(is_rebuilt) {
        if let Some((family, number)) = split(&frame.name) {
            families
                .entry(family)
                .or_default()
                .insert(number, (frame.fingerprint, frame.name.clone()));
        }
    }
    families
}

/// Renames the lambdas in `before` after those in `after` that do the same. Those that remain are
/// taken to be edited, and go by their order if as many remain on each side, or else by their number.
pub fn match_lambdas(before: &mut Recording, after: &Recording) {
    let (mut later, mut renamed) = (families(after, before), BTreeMap::new());
    let taken: BTreeSet<_> =
        later.values().flat_map(Family::values).map(|it| it.1.clone()).collect();
    for (family, old) in families(before, after) {
        let mut new = later.remove(&family).unwrap_or_default();
        let mut alike = BTreeMap::<u32, Vec<u32>>::new();
        new.iter().rev().for_each(|(&number, it)| alike.entry(it.0).or_default().push(number));
        let mut left = Vec::new();
        for (number, (fingerprint, name)) in old {
            match alike.get_mut(&fingerprint).and_then(Vec::pop).and_then(|twin| new.remove(&twin))
            {
                Some((_, twin)) => _ = renamed.insert(name, twin),
                None => left.push((number, name)),
            }
        }
        let by_order = left.len() == new.len();
        for (number, name) in left {
            let twin = if by_order { new.pop_first().map(|it| it.1) } else { new.remove(&number) };
            let apart = || taken.contains(&name).then(|| format!("{name} [before]"));
            if let Some(twin) = twin.map(|it| it.1).or_else(apart) {
                renamed.insert(name, twin);
            }
        }
    }
    for frame in before.frames.iter_mut().filter(|frame| frame.fingerprint != 0) {
        if let Some(name) = renamed.get(&frame.name) {
            frame.name.clone_from(name);
        }
    }
}
