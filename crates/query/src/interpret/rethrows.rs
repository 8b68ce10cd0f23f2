//! Makes one record of an exception, from its first throw to the last handler that had it.

use crate::plumbing::is_plumbing;
use flarewalk_recording::{Exception, Recording};
use rustc_hash::FxHashMap;

/// A rethrow of what was first thrown before the recording stands for that.
pub fn merge(recording: &mut Recording) {
    let mut throws = std::mem::take(&mut recording.exceptions);
    throws.sort_by_key(|throw| throw.time_us);
    let mut merged: Vec<Exception> = Vec::with_capacity(throws.len());
    let is_rethrown: rustc_hash::FxHashSet<_> =
        throws.iter().filter(|it| it.is_rethrow).map(|it| it.object).collect();
    let (mut firsts, mut stores) = (FxHashMap::default(), FxHashMap::default());
    for mut throw in throws {
        // A task only keeps it, for whoever awaits that.
        let mut is_stored = |frame: u32| {
            *stores.entry(frame).or_insert_with(|| is_plumbing(&recording.frames[frame as usize]))
        };
        throw.catcher = throw.catcher.filter(|&frame| !throw.passed_to_task && !is_stored(frame));
        let object = (recording.threads[throw.thread as usize].process, throw.object);
        match firsts.get(&object).filter(|_| throw.is_rethrow) {
            Some(&at) => {
                let first: &mut Exception = &mut merged[at];
                first.rethrows = first.rethrows.saturating_add(1);
                first.unhandled |= throw.unhandled;
                first.catcher = throw.catcher.filter(|_| !first.unhandled);
            }
            None => {
                firsts
                    .extend(is_rethrown.contains(&throw.object).then_some((object, merged.len())));
                merged.push(Exception { is_rethrow: false, ..throw });
            }
        }
    }
    recording.exceptions = merged;
}
