//! Two heaps side by side, matched by the names of their types.

use super::{HeapType, Retention};
use crate::rank::RankBy;
use crate::{Change, Selection, add};
use flarewalk_recording::Recording;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// A snapshot counts every object, so no change has noise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ComparedType<'a> {
    pub name: &'a str,
    pub objects: Change,
    pub bytes: Change,
    pub retained_bytes: Change,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HeapComparison<'a> {
    pub objects: Change,
    pub bytes: Change,
    /// The largest change of own size first, then that of retained size.
    pub types: Vec<ComparedType<'a>>,
}

/// Each side is the sum of the last snapshot of each of its processes.
pub fn compare_heaps<'a>(before: &Selection<'a>, after: &Selection<'a>) -> HeapComparison<'a> {
    let [types_before, types_after] = [before, after].map(|selection| {
        let last: BTreeMap<_, _> = selection.snapshots().map(|s| (s.process, s)).collect();
        last.into_values().flat_map(|snapshot| Retention::new(snapshot).types).collect::<Vec<_>>()
    });
    let mut whole =
        HeapComparison::new((before.recording, &types_before), (after.recording, &types_after));
    let sides = [(before, types_before), (after, types_after)];
    let chosen = sides.iter().flat_map(|(side, types)| {
        types.iter().filter(|row| side.has_type(row.type_name)).map(|row| side.text(row.type_name))
    });
    let chosen: FxHashSet<_> = chosen.collect();
    whole.types.retain(|row| chosen.contains(row.name));
    whole
}

impl<'a> HeapComparison<'a> {
    /// Each side is a recording, and the types of any number of its snapshots.
    pub fn new(before: (&'a Recording, &[HeapType]), after: (&'a Recording, &[HeapType])) -> Self {
        let mut whole = Self::default();
        let mut types = FxHashMap::default();
        for ((recording, rows), is_after) in [(before, false), (after, true)] {
            let count = |change: &mut Change, value| {
                add(if is_after { &mut change.after } else { &mut change.before }, value);
            };
            for row in rows {
                let name = recording.texts[row.type_name as usize].as_str();
                let compared =
                    types.entry(name).or_insert(ComparedType { name, ..Default::default() });
                count(&mut compared.objects, row.objects);
                count(&mut compared.bytes, row.bytes);
                count(&mut compared.retained_bytes, row.retained_bytes);
                count(&mut whole.objects, row.objects);
                count(&mut whole.bytes, row.bytes);
            }
        }
        whole.types = types.into_values().collect();
        whole.types.rank_by(|row| {
            (Reverse([row.bytes, row.retained_bytes].map(|change| change.delta().abs())), row.name)
        });
        whole
    }
}
