//! The `memory` view.

use super::Report;
use super::change::signed;
use super::clock::Clock;
use super::json::{Keyed, write_noted};
use super::text::{self, share, size, unless_zero};
use flarewalk_query::{Change, MemoryRow, NO_FOOTPRINTS, Unit};
use std::io::{self, Write};

impl Report<'_> {
    pub(super) fn memory(&self, out: &mut impl Write) -> io::Result<()> {
        let mut rows = self.selection.memory();
        let why = if self.recording.footprints.is_empty() {
            NO_FOOTPRINTS
        } else {
            "nothing passes the filters"
        };
        let note = rows.is_empty().then_some(why);
        if self.options.json {
            rows.truncate(self.limit(0));
            return write_noted(Keyed("readings", rows), note, out);
        } else if rows.is_empty() {
            return text::nothing(note, out);
        }
        rows.sort_by_key(|row| row.process);
        let mut processes: Vec<_> = rows.chunk_by(|a, b| a.process == b.process).collect();
        processes
            .sort_by_key(|rows| std::cmp::Reverse(rows.iter().map(|row| row.resident_bytes).max()));
        for (at, rows) in processes.iter().take(self.limit(5)).enumerate() {
            write!(out, "{}", if at > 0 { "\n" } else { "" })?;
            by_part(&rows[0], &rows[rows.len() - 1], self.clock, out)?;
            by_generation(rows, self.clock, out)?;
            over_time(rows, self.limit(15), self.clock, out)?;
        }
        text::more(processes.len(), self.limit(5), out)
    }
}

fn by_part(
    first: &MemoryRow,
    last: &MemoryRow,
    clock: Clock,
    out: &mut impl Write,
) -> io::Result<()> {
    let (resident, moment) = (size(last.resident_bytes), clock.moment(last.time_us));
    writeln!(out, "Process {}: {resident} resident at {moment}", last.pid)?;
    if let Some((limit, used)) = last.limit_bytes.zip(last.container_bytes) {
        writeln!(
            out,
            "Its container uses {} of its limit of {} ({}).",
            size(used),
            size(limit),
            share(used, limit)
        )?;
    }
    writeln!(out)?;
    let pairs = first
        .parts
        .iter()
        .zip(&last.parts)
        .filter(|(before, after)| before.bytes.max(after.bytes) > 0);
    let rows = pairs.map(|(before, after)| {
        let change = Change { before: before.bytes, after: after.bytes, ..Change::default() };
        let change = if change.delta() == 0 { String::new() } else { signed(change, Unit::Bytes) };
        [share(after.bytes, last.resident_bytes), size(after.bytes), change, after.name.to_owned()]
    });
    let since = format!("Since {}", clock.moment(first.time_us));
    text::table(
        ["Resident", "", &since, "<Part"],
        Vec::from_iter(rows).into_iter(),
        usize::MAX,
        out,
    )
}

fn by_generation(rows: &[MemoryRow], clock: Clock, out: &mut impl Write) -> io::Result<()> {
    let Some(last) = rows.iter().rfind(|row| !row.generations.is_empty()) else { return Ok(()) };
    writeln!(out, "\nThe GC heap at {}", clock.moment(last.time_us))?;
    let rows = last
        .generations
        .iter()
        .map(|it| [size(it.used_bytes), size(it.committed_bytes), it.name.to_owned()]);
    text::table(["Used", "Committed", "<Generation"], rows, usize::MAX, out)
}

fn over_time(
    rows: &[MemoryRow],
    limit: usize,
    clock: Clock,
    out: &mut impl Write,
) -> io::Result<()> {
    writeln!(out, "\nOver time")?;
    let peaks = rows.chunks(rows.len().div_ceil(limit)).map(|span| {
        let row = span.iter().max_by_key(|row| row.resident_bytes).unwrap_or(&span[0]);
        let [heap, runtime, stacks, used, free, unsplit, files, profiler, other] =
            row.parts.map(|part| unless_zero(part.bytes, size));
        [
            clock.moment(row.time_us),
            size(row.resident_bytes),
            heap,
            runtime,
            stacks,
            used,
            free,
            unsplit,
            files,
            profiler,
            other,
        ]
    });
    let headings = [
        "Time",
        "Resident",
        "GC heap",
        "Runtime",
        "Stacks",
        "malloc used",
        "malloc free",
        "malloc",
        "Files",
        "Profiler",
        "Other",
    ];
    text::table(headings, peaks, usize::MAX, out)
}
