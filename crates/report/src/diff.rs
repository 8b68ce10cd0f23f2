//! What `diff` prints.

use super::change::{change_json, relative, signed};
use super::{HeapDiff, clock, text};
use flarewalk_formats::write_json;
use flarewalk_query::{Change, Compared, Comparison, GroupBy, Metric, Selection};
use serde_json::{Value, json};
use std::io::{self, Write};

/// Two ranges of one recording, whose lengths may differ.
#[derive(Clone, Copy)]
pub struct Scaling {
    recorded_us: [u64; 2],
    /// What the earlier figures are multiplied by.
    pub factor: f64,
}

impl Scaling {
    pub fn new(sides: [&Selection; 2], metric: Metric) -> Self {
        let recorded_us = sides.map(|side| side.recorded_us(side.range_us()).max(1));
        let factor =
            if metric.is_level() { 1.0 } else { recorded_us[1] as f64 / recorded_us[0] as f64 };
        Self { recorded_us, factor }
    }
}

pub struct Diff<'a> {
    pub comparison: Comparison<'a>,
    pub sides: [&'a Selection<'a>; 2],
    pub metric: Metric,
    /// Whether methods are ranked by their totals.
    pub by_total: bool,
    pub group_by: GroupBy,
    pub limit: usize,
    /// If both recordings have a snapshot.
    pub heap: Option<HeapDiff<'a>>,
    pub scaling: Option<Scaling>,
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
        if let Some(scaling) = self.scaling {
            self.write_ranges(scaling, out)?;
        }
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
            let name = text::names_heading(self.group_by, self.metric);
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

    fn write_ranges(
        &self,
        Scaling { recorded_us, factor }: Scaling,
        out: &mut impl Write,
    ) -> io::Result<()> {
        for (name, (side, recorded_us)) in
            ["Before", "After"].into_iter().zip(self.sides.iter().zip(recorded_us))
        {
            let start = clock::in_full(
                side.recording().run.started_unix_us.saturating_add(side.range_us().start),
            );
            writeln!(out, "{name:<7} {} recorded from {start}", clock::length(recorded_us))?;
        }
        match self.metric.is_level() {
            true => writeln!(
                out,
                "The figures are those at the end of each range, and are not scaled.\n"
            ),
            false => writeln!(
                out,
                "The figures from before are scaled by {factor:.3}, to the length of the later range.\n"
            ),
        }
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
        if let Some(Scaling { recorded_us: [before_us, after_us], factor }) = self.scaling {
            document["scaling"] =
                json!({ "before_us": before_us, "after_us": after_us, "factor": factor });
        }
        if let Some(heap) = &self.heap {
            document["heap"] = heap.json();
        }
        write_json(&document, out)
    }
}
