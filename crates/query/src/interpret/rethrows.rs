//! Makes one record of an exception, from its first throw to the last handler that had it.
//!
//! Throws that were only counted meet the same end as the one that was picked from their like.

use crate::add;
use crate::plumbing::is_plumbing;
use flarewalk_recording::{Exception, Recording, Stack};
use rustc_hash::{FxHashMap, FxHashSet};

/// The latest original throw of an object.
struct First {
    at: usize,
    /// The program throws the object anew, so all of its rethrows are in the recording.
    is_reused: bool,
}

/// A rethrow of what was first thrown before the recording stands for that.
pub fn merge(recording: &mut Recording) {
    let mut throws = std::mem::take(&mut recording.exceptions);
    throws.sort_by_key(|throw| throw.time_us);
    let mut merged: Vec<Exception> = Vec::with_capacity(throws.len());
    let rethrown: FxHashSet<_> =
        throws.iter().filter(|it| it.is_rethrow && it.object != 0).map(|it| it.object).collect();
    let (mut firsts, mut stores) = (FxHashMap::<_, First>::default(), FxHashMap::default());
    // Each record of counted throws with its first, and the rethrows that were seen one by one.
    let (mut likes, mut followed) = (Vec::new(), FxHashMap::<usize, u64>::default());
    // Where the pick is in an earlier file, the next one with that stack and type serves.
    let picked: FxHashSet<_> =
        throws.iter().filter(|it| it.counted == 0).map(|it| it.object).collect();
    let (mut orphans, mut stand_ins) = (Vec::new(), FxHashMap::default());
    for mut throw in throws {
        // A task only keeps it, for whoever awaits that.
        let mut is_stored = |frame: u32| {
            *stores.entry(frame).or_insert_with(|| is_plumbing(&recording.frames[frame as usize]))
        };
        throw.catcher = throw.catcher.filter(|&frame| !throw.passed_to_task && !is_stored(frame));
        let object = (recording.threads[throw.thread as usize].process, throw.object);
        let kind =
            (Stack { labels: None, ..recording.stacks[throw.stack as usize] }, throw.type_name);
        match (firsts.get(&object), throw.is_rethrow) {
            (_, true) if throw.object == 0 => {
                if throw.unhandled {
                    take_one_counted(&mut merged, &throw);
                    merged.push(Exception { is_rethrow: false, rethrows: 1, ..throw });
                }
            }
            (Some(&First { at, is_reused }), true) => {
                let first = &mut merged[at];
                add(&mut first.rethrows, throw.count());
                first.unhandled |= throw.unhandled;
                first.catcher = throw.catcher.filter(|_| !first.unhandled);
                *followed.entry(at).or_default() += u64::from(throw.counted == 0 && !is_reused);
            }
            (Some(first), false) if throw.counted > 0 => {
                likes.push((merged.len(), first.at));
                merged.push(throw);
            }
            (first, is_rethrow) => {
                if rethrown.contains(&throw.object) && (is_rethrow || throw.counted == 0) {
                    firsts.insert(object, First { at: merged.len(), is_reused: first.is_some() });
                    stand_ins.entry(kind).or_insert(merged.len());
                } else if !is_rethrow && !picked.contains(&throw.object) {
                    orphans.push((merged.len(), kind));
                }
                if is_rethrow {
                    (throw.rethrows, throw.counted) = (throw.count() - 1, 0);
                }
                merged.push(Exception { is_rethrow: false, ..throw });
            }
        }
    }
    likes.extend(orphans.iter().filter_map(|(at, kind)| Some((*at, *stand_ins.get(kind)?))));
    for (like, first) in likes {
        let rethrows = followed.get(&first).copied().unwrap_or(0);
        merged[like].rethrows = rethrows.saturating_mul(merged[like].counted);
        merged[like].catcher = merged[first].catcher;
    }
    recording.exceptions = merged;
}

/// An exception that was only counted has gone unhandled, and is now shown at its last rethrow.
fn take_one_counted(merged: &mut [Exception], unhandled: &Exception) {
    let is_its = |it: &&mut Exception| it.counted > 1 && it.type_name == unhandled.type_name;
    merged.iter_mut().rfind(is_its).into_iter().for_each(|counted| counted.counted -= 1);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn throws_that_were_counted_with_a_pick_in_an_earlier_file_end_as_the_next_pick() {
        let throw = |time_us, object, counted| Exception {
            time_us,
            object,
            counted,
            catcher: Some(0),
            passed_to_task: true,
            ..Exception::default()
        };
        let rethrow = Exception { is_rethrow: true, passed_to_task: false, ..throw(3, 8, 0) };
        let mut recording = Recording {
            threads: vec![Default::default()],
            frames: vec![Default::default()],
            exceptions: vec![throw(1, 7, 100), throw(2, 8, 0), rethrow],
            ..Recording::default()
        };
        merge(&mut recording);
        let ends = recording.exceptions.iter().map(|it| (it.count(), it.rethrows, it.catcher));
        assert_eq!(Vec::from_iter(ends), [(100, 100, Some(0)), (1, 1, Some(0))]);
    }
}
