//! What `diff` prints.

use super::change::{change_json, relative, signed};
use super::{HeapDiff, text};
use flarewalk_formats::write_json;
use flarewalk_query::{Change, Compared, Comparison, Metric, Selection};
use serde_json::{Value, json};
use std::io::{self, Write};

pub struct Diff<'a> {
    pub comparison: Comparison<'a>,
    pub sides: [&'a Selection<'a>; 2],
    pub metric: Metric,
    /// Whether methods are ranked by their totals.
    pub by_total: bool,
    pub limit: usize,
    /// If both recordings have a snapshot.
    pub heap: Option<HeapDiff<'a>>,
}

impl Diff<'_> {
    fn change(&self, row: &Compared) -> Change {
        if self.by_total { row.total_change } else { row.self_change }
    }

    /// Real changes first, each kind by size.
    fn rows(&self) -> Vec<&Compared<'_>> {
        let mut rows: Vec<_> = self.comparison.functions.iter().collect();
        rows.sort_by_key(|row| (self.change(row).is_noise(), -self.change(row).delta().abs()));
        rows
    }

    fn notes(&self) -> Vec<&str> {
        let caveats = self.sides.iter().filter_map(|side| self.metric.caveat(side.recording()));
        let recorded = self.sides.iter().flat_map(|side| &side.recording().notes);
        let mut notes = Vec::new();
        for note in recorded.map(String::as_str).chain(caveats.map(|caveat| caveat as &str)) {
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
        notes
    }

    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let (unit, total) = (self.metric.unit_in(self.sides[1].recording()), self.comparison.total);
        let [before, after] = [total.before, total.after].map(|value| unit.show(value));
        let verdict = match total.delta() {
            0 => "no change".to_owned(),
            _ if total.is_noise() => format!("{}, within noise", relative(total)),
            _ => format!("{}, {}", signed(total, unit), relative(total)),
        };
        writeln!(out, "{}: {before} → {after} ({verdict})", self.metric.title())?;

        let rows = self.rows();
        let measure = if self.by_total { "total" } else { "self" };
        for (title, sign) in [("Grew", 1), ("Shrank", -1)] {
            let rows: Vec<_> = (rows.iter().map(|row| (self.change(row), &row.name)))
                .filter(|(change, _)| change.delta().signum() == sign)
                .map(|(change, name)| {
                    let [before, after] = [change.before, change.after].map(|v| unit.show(v));
                    let noise = if change.is_noise() { "within noise" } else { "" };
                    [
                        signed(change, unit),
                        relative(change),
                        before,
                        after,
                        noise.into(),
                        name.to_string(),
                    ]
                })
                .collect();
            if !rows.is_empty() {
                writeln!(out, "\n{title} ({measure})")?;
            }
            let name = if self.metric.has_types() { "<Type or method" } else { "<Method" };
            text::table(
                ["Change", "", "Before", "After", "<", name],
                rows.into_iter(),
                self.limit,
                out,
            )?;
        }
        if let Some(heap) = &self.heap {
            writeln!(out)?;
            heap.write_text(out)?;
        }
        text::notes(&self.notes(), out)
    }

    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let change = |change| change_json(change, self.metric.unit());
        let methods = self.rows().into_iter().take(self.limit).map(|row| {
            json!({
                "name": row.name,
                "module": row.module.map(|module| &module.name),
                "self": change(row.self_change),
                "total": change(row.total_change),
            })
        });
        let mut document = json!({
            "metric": self.metric,
            "total": change(self.comparison.total),
            "methods": methods.collect::<Value>(),
            "notes": self.notes(),
        });
        if let Some(heap) = &self.heap {
            document["heap"] = heap.json();
        }
        write_json(&document, out)
    }
}
