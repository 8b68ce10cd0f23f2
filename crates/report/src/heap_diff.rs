//! What `diff` prints about two heap snapshots.

use super::change::{change_json, relative, signed};
use super::heap::{announce, partial_note};
use super::text::{self, size};
use flarewalk_query::{Change, HeapComparison, Selection, Unit, compare_heaps};
use serde_json::{Value, json};
use std::io::{self, Write};

pub struct HeapDiff<'a> {
    comparison: HeapComparison<'a>,
    notes: Vec<String>,
    limit: usize,
}

impl<'a> HeapDiff<'a> {
    pub fn new([before, after]: [&Selection<'a>; 2], limit: usize) -> Self {
        [before, after].into_iter().for_each(announce);
        let comparison = compare_heaps(before, after);
        let notes = [("Before", before), ("After", after)].into_iter().flat_map(|(name, side)| {
            side.snapshots().filter_map(partial_note).map(move |note| format!("{name}: {note}"))
        });
        Self { comparison, notes: notes.collect(), limit }
    }

    pub fn bytes(&self) -> Change {
        self.comparison.bytes
    }

    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let HeapComparison { objects, bytes, ref types } = self.comparison;
        let verdict = match bytes.delta() {
            0 => "no change".to_owned(),
            _ => format!("{}, {}", signed(bytes, Unit::Bytes), relative(bytes)),
        };
        let [before, after] = [objects.before, objects.after].map(text::count);
        let sizes = format!("{} → {}", size(bytes.before), size(bytes.after));
        writeln!(out, "Heap: {sizes} ({verdict}), in {before} → {after} objects")?;
        let unless_same = |change: Change, unit| {
            if change.delta() == 0 { String::new() } else { signed(change, unit) }
        };
        for (title, sign) in [("Grew", 1), ("Shrank", -1)] {
            // A list that has not changed itself is of interest if what it retains has.
            let mut rows: Vec<_> = (types.iter())
                .map(|row| ((sign * row.bytes.delta()).max(sign * row.retained_bytes.delta()), row))
                .filter(|&(change, _)| change > 0)
                .collect();
            rows.sort_by_key(|&(change, _)| -change);
            if !rows.is_empty() {
                writeln!(out, "\n{title} on the heap")?;
            }
            let rows = rows.into_iter().map(|(_, row)| {
                [
                    unless_same(row.retained_bytes, Unit::Bytes),
                    unless_same(row.bytes, Unit::Bytes),
                    unless_same(row.objects, Unit::Count),
                    size(row.bytes.before),
                    size(row.bytes.after),
                    row.name.to_owned(),
                ]
            });
            let headings = ["Retained", "Own", "Objects", "Own before", "Own after", "<*Type"];
            text::table(headings, rows, self.limit, out)?;
        }
        text::notes(&self.notes.iter().map(String::as_str).collect::<Vec<_>>(), out)
    }

    pub fn json(&self) -> Value {
        let types = self.comparison.types.iter().take(self.limit).map(|row| {
            json!({
                "type": row.name,
                "objects": change_json(row.objects, Unit::Count),
                "own": change_json(row.bytes, Unit::Bytes),
                "retained": change_json(row.retained_bytes, Unit::Bytes),
            })
        });
        json!({
            "total": change_json(self.comparison.bytes, Unit::Bytes),
            "objects": change_json(self.comparison.objects, Unit::Count),
            "types": types.collect::<Value>(),
            "partial": !self.notes.is_empty(),
            "notes": self.notes,
        })
    }
}
