//! Who holds the memory in a recording's heap snapshots.

use super::Named;
use super::compare::change;
use super::paging::{self, Key};
use crate::page::wire::*;
use crate::{self as query, HeapComparison, Retention};
use flarewalk_recording::{Recording, Snapshot, TextId};
use std::collections::BTreeMap;

const MAX_PATHS: usize = 30;

/// A snapshot with its dominators.
pub struct Analysed<'a> {
    pub recording: &'a Recording,
    pub snapshot: &'a Snapshot,
    pub retention: &'a Retention,
}

pub fn snapshots(recording: &Recording) -> Vec<SnapshotInfo> {
    let info = |snapshot: &Snapshot| SnapshotInfo {
        pid: recording.processes[snapshot.process as usize].pid,
        time_us: snapshot.time_us,
        pause_us: snapshot.pause_us,
        objects: snapshot.type_names.len(),
        partial: snapshot.why_partial().map(str::to_owned),
        note: query::snapshot_note(recording, snapshot).map(str::to_owned),
    };
    recording.snapshots.iter().map(info).collect()
}

impl Analysed<'_> {
    pub fn types(&self, page: &Page) -> Heap {
        let Retention { objects, bytes, unrooted_bytes, ref types, .. } = *self.retention;
        let rows = types.iter().map(|row| HeapType {
            id: row.type_name,
            name: self.recording.texts[row.type_name as usize].clone(),
            objects: row.objects,
            bytes: row.bytes,
            retained_bytes: row.retained_bytes,
        });
        let key = |row: &HeapType, column: &str| match column {
            "name" => row.name.as_str().into(),
            "objects" => row.objects.into(),
            "bytes" => row.bytes.into(),
            "retained_bytes" => row.retained_bytes.into(),
            _ => Key::Absent,
        };
        let (rows, count) = paging::page(rows.collect(), page, |row| row.name.clone(), key);
        Heap { rows, count, types: types.len(), objects, bytes, unrooted_bytes }
    }

    pub fn paths(&self, type_id: TextId) -> RootPaths {
        let step = |step: query::ToldStep| Step {
            label: step.label,
            name: step.type_name.to_owned(),
            objects: step.objects,
            after_gap: step.after_gap,
        };
        let path = |path: &query::RootPath| RootPath {
            root: path.root_name(self.recording),
            steps: path.tell(self.recording, self.snapshot).into_iter().map(step).collect(),
            objects: path.objects,
            retained_bytes: path.retained_bytes,
        };
        let found = self.retention.paths(self.snapshot, type_id, MAX_PATHS + 1);
        let paths = found.iter().take(MAX_PATHS).map(path).collect();
        RootPaths { paths, more: found.len() > MAX_PATHS }
    }
}

pub fn changes(before: &Named, after: &Named, page: &Page) -> Result<HeapChanges, String> {
    let (earlier, later) = (last_types(before)?, last_types(after)?);
    let comparison = HeapComparison::new((&before.recording, &earlier), (&after.recording, &later));
    let rows = comparison.types.iter().map(|row| HeapChangeRow {
        name: row.name.to_owned(),
        objects: change(row.objects),
        bytes: change(row.bytes),
        retained_bytes: change(row.retained_bytes),
    });
    let size = |change: Change| change.before.abs_diff(change.after).into();
    let key = |row: &HeapChangeRow, column: &str| match column {
        "name" => row.name.as_str().into(),
        "before" => row.bytes.before.into(),
        "after" => row.bytes.after.into(),
        "bytes" => size(row.bytes),
        "objects" => size(row.objects),
        "retained_bytes" => size(row.retained_bytes),
        _ => Key::Absent,
    };
    let (rows, count) = paging::page(rows.collect(), page, |row| row.name.clone(), key);
    Ok(HeapChanges { rows, count, bytes: change(comparison.bytes) })
}

/// The types of the last snapshot of each process.
fn last_types(named: &Named) -> Result<Vec<query::HeapType>, String> {
    let last: BTreeMap<_, _> =
        named.recording.snapshots.iter().map(|s| (s.process, s.id)).collect();
    let mut types = Vec::new();
    for id in last.into_values() {
        types.extend(&named.heap(id)?.retention.types);
    }
    Ok(types)
}
