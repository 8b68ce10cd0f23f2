//! The views of the runtime's events.

use super::Report;
use super::json::write_noted;
use super::text::{self, count, counted, share, size, time, time_ns, unless_zero};
use flarewalk_formats::printable;
use flarewalk_query::{Amounts, Chain, JitTotal, Label, Metric};
use flarewalk_recording::EMPTY_STACK;
use std::cmp::Reverse;
use std::io::{self, Write};

/// Deeper call paths get no more indentation, which keeps the output linear in the tree.
const MAX_INDENT: usize = 60;
/// The lines of a stack under a table's row.
const SHORT_STACK: usize = 8;

impl Report<'_> {
    /// Prints the start of a row's stack, or with `--limit` all of it.
    pub(super) fn print_chain(
        &self,
        chain: Chain,
        with_lines: bool,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let whole = self.options.limit.is_some();
        let name = |label: Label| label.name(self.recording);
        let frames = self.recording.walk(chain.id).map(|entry| {
            let name = name(Label::Frame(entry.frame));
            let location = entry
                .location
                .filter(|_| with_lines)
                .map(|id| self.recording.locations[id as usize]);
            location
                .map_or(name.to_string(), |location| format!("{name}  {}", self.place(location)))
        });
        let names: Vec<_> =
            frames.chain((chain.id == EMPTY_STACK).then(|| name(Label::NoStack).into())).collect();
        text::frames(&names, if whole { usize::MAX } else { SHORT_STACK }, out)
    }

    fn note_on_events(&self, is_empty: bool, none: &'static str) -> Option<&'static str> {
        let unfiltered = *self.filter == Default::default();
        let why = if unfiltered { none } else { "nothing passes the filters" };
        is_empty.then(|| self.selection.missing_runtime_events().unwrap_or(why))
    }

    pub(super) fn allocations(&self, out: &mut impl Write) -> io::Result<()> {
        let metric = Some(self.metric()).filter(|&it| it.has_types() && it != Metric::Exceptions);
        let metric = metric.unwrap_or(Metric::Alloc);
        let mut table = match metric {
            Metric::NativeAlloc | Metric::NativeLive => self.selection.native_allocations(),
            _ => self.selection.allocations(),
        };
        let weight = |amounts: &Amounts| match metric {
            Metric::Live | Metric::NativeLive => amounts.live_bytes,
            Metric::Objects => amounts.objects,
            _ => amounts.bytes,
        };
        table.types.sort_by_key(|row| Reverse(weight(&row.amounts)));
        table.sites.sort_by_key(|row| Reverse(weight(&row.amounts)));
        let total = weight(&table.amounts);
        let note = self.note(metric, total == 0);
        if self.options.json {
            table.types.truncate(self.limit(0));
            table.sites.truncate(self.limit(0));
            return write_noted(table, note, out);
        } else if total == 0 {
            return text::nothing(note, out);
        }

        text::heading(&format!("Allocated: {}", describe(&table.amounts)), note, out)?;
        writeln!(out, "\nBy type")?;
        let rows = table.types.iter().map(|row| {
            [
                share(weight(&row.amounts), total),
                size(row.amounts.bytes),
                count(row.amounts.objects),
                unless_zero(row.amounts.large_bytes, size),
                unless_zero(row.amounts.pinned_bytes, size),
                unless_zero(row.amounts.live_bytes, size),
                row.type_name.to_owned(),
            ]
        });
        let headings = ["", "Bytes", "Objects", "Large", "Pinned", "Live", "<*Type"];
        text::table(headings, rows, self.limit(15), out)?;
        writeln!(out, "\nBy stack")?;
        for site in table.sites.iter().take(self.limit(5)) {
            let (share, name) = (share(weight(&site.amounts), total), printable(site.type_name));
            writeln!(out, "  {share}  {name}: {}", describe(&site.amounts))?;
            self.print_chain(site.stack, false, out)?;
        }
        text::more(table.sites.len(), self.limit(5), out)
    }

    pub(super) fn exceptions(&self, out: &mut impl Write) -> io::Result<()> {
        let mut table = self.selection.exceptions();
        let note = self.note(Metric::Exceptions, table.count == 0).or_else(|| {
            let withheld = self.recording.run.messages_withheld;
            withheld.then_some("Messages were left out by `record --no-messages`.")
        });
        if self.options.json {
            table.types.truncate(self.limit(0));
            table.sites.truncate(self.limit(0));
            return write_noted(table, note, out);
        } else if table.count == 0 {
            return text::nothing(note, out);
        }

        let (thrown, unhandled) = (count(table.count), count(table.unhandled));
        let rethrows =
            unless_zero(table.rethrows, |times| format!(", {}", counted(times, "rethrow")));
        text::heading(
            &format!("Exceptions: {thrown} thrown, {unhandled} unhandled{rethrows}"),
            note,
            out,
        )?;
        writeln!(out, "\nBy type")?;
        let rows = (table.types.iter()).map(|row| {
            [
                count(row.count),
                unless_zero(row.rethrows, count),
                unless_zero(row.unhandled, count),
                row.type_name.into(),
            ]
        });
        text::table(["Thrown", "Rethrows", "Unhandled", "<*Type"], rows, self.limit(15), out)?;
        writeln!(out, "\nBy stack")?;
        for site in table.sites.iter().take(self.limit(10)) {
            write!(out, "  {} × {}", count(site.count), printable(site.type_name))?;
            if let Some(message) = site.message {
                write!(out, ": {}", printable(message))?;
            }
            if site.distinct_messages > 1 {
                write!(
                    out,
                    " (and {})",
                    counted(site.distinct_messages as u64 - 1, "other message")
                )?;
            }
            let fate = match site.catcher {
                _ if site.unhandled => "unhandled".to_owned(),
                Some(catcher) => format!("caught by {}", printable(catcher)),
                None => "catcher not seen".to_owned(),
            };
            let threads = match site.threads.as_slice() {
                [id] => format!("thread {id}"),
                ids => counted(ids.len() as u64, "thread"),
            };
            let rethrows =
                unless_zero(site.rethrows, |times| format!(" after {}", counted(times, "rethrow")));
            writeln!(
                out,
                "\n    {fate}{rethrows}; on {threads}, first at {}",
                self.clock.moment(site.first_us)
            )?;
            self.print_chain(site.stack, true, out)?;
        }
        text::more(table.sites.len(), self.limit(10), out)
    }

    pub(super) fn gc(&self, out: &mut impl Write) -> io::Result<()> {
        let mut gc = self.selection.gc();
        let note = self.note_on_events(gc.count == 0, "the garbage collector did not run");
        if self.options.json {
            gc.collections.truncate(self.limit(0));
            return write_noted(gc, note, out);
        } else if gc.count == 0 {
            return text::nothing(note, out);
        }

        let (collections, paused) = (counted(gc.count, "collection"), time(gc.pause_us));
        writeln!(
            out,
            "GC: {collections}, paused {paused} ({:.1}% of the run)\n",
            gc.pause_percent
        )?;
        let rows = gc.generations.iter().map(|row| {
            [
                row.generation.map_or("?".into(), |it| it.to_string()),
                count(row.count),
                time(row.pause_us),
                time(row.max_pause_us),
            ]
        });
        text::table(["Generation", "Collections", "Paused", "Longest"], rows, usize::MAX, out)?;

        let limit = self.limit(20);
        if gc.collections.len() > limit {
            gc.collections.sort_by_key(|row| Reverse(row.pause_us));
            gc.collections[..limit].sort_by_key(|row| row.time_us);
            writeln!(out, "\nThe collections with the longest pauses")?;
        } else {
            writeln!(out, "\nCollections")?;
        }
        let several = self.recording.processes.len() > 1;
        let rows = gc.collections.iter().map(|row| {
            [
                if several { row.pid.to_string() } else { String::new() },
                row.number.to_string(),
                self.clock.moment(row.time_us),
                row.generation.map_or("?".into(), |it| it.to_string()),
                time(row.pause_us),
                row.heap_before_bytes.map(size).unwrap_or_default(),
                row.heap_after_bytes.map(size).unwrap_or_default(),
                size(row.promoted_bytes),
                row.kind.to_owned(),
                row.reason.to_owned(),
            ]
        });
        let headings = [
            "Process",
            "Number",
            "Time",
            "Gen",
            "Paused",
            "Heap before",
            "Heap after",
            "Promoted",
            "<Kind",
            "<Reason",
        ];
        text::table(headings, rows, limit, out)
    }

    pub(super) fn jit(&self, out: &mut impl Write) -> io::Result<()> {
        let mut jit = self.selection.jit();
        let note = self.note_on_events(jit.count == 0, "no method was compiled");
        if self.options.json {
            jit.methods.truncate(self.limit(0));
            return write_noted(jit, note, out);
        } else if jit.count == 0 {
            return text::nothing(note, out);
        }

        let (compilations, spent) = (counted(jit.count, "compilation"), time(jit.duration_us));
        writeln!(out, "JIT: {compilations} in {spent}, {} of code", size(jit.code_bytes))?;
        for (title, totals) in [("<Tier", &jit.tiers), ("<Assembly", &jit.assemblies)] {
            let rows =
                totals.iter().map(|&JitTotal { name, count: n, duration_us, code_bytes }| {
                    [time(duration_us), size(code_bytes), count(n), name.to_owned()]
                });
            writeln!(out)?;
            text::table(["Time", "Code", "Methods", title], rows, self.limit(10), out)?;
        }
        let rows = jit.methods.iter().map(|row| {
            let at = self.clock.moment(row.time_us);
            [time(row.duration_us), size(row.code_bytes), at, row.tier.into(), row.name.into()]
        });
        writeln!(out)?;
        text::table(["Time", "Code", "At", "<Tier", "<*Method"], rows, self.limit(20), out)
    }

    pub(super) fn calls(&self, out: &mut impl Write) -> io::Result<()> {
        let mut calls = self.selection.calls(&self.shape());
        let note = self.note(Metric::Calls, calls.paths.is_empty());
        if self.options.json {
            calls.methods.truncate(self.limit(0));
            calls.paths.truncate(self.limit(0));
            return write_noted(calls, note, out);
        } else if calls.paths.is_empty() {
            return text::nothing(note, out);
        }

        writeln!(out, "Traced calls: {} in {}\n", count(calls.count), time_ns(calls.total_ns))?;
        let rows = calls.methods.iter().map(|row| {
            let mean = row.total_ns.checked_div(row.count).map(time_ns).unwrap_or_default();
            [
                count(row.count),
                time_ns(row.total_ns),
                time_ns(row.self_ns),
                mean,
                row.name.to_string(),
            ]
        });
        text::table(["Calls", "Total", "Self", "Per call", "<*Method"], rows, self.limit(20), out)?;
        let rows = calls.paths.iter().map(|row| {
            let name = "  ".repeat(MAX_INDENT.min(row.depth as usize)) + &row.name;
            [unless_zero(row.count, count), time_ns(row.total_ns), time_ns(row.self_ns), name]
        });
        writeln!(out)?;
        text::table(["Calls", "Total", "Self", "<*Path"], rows, self.limit(50), out)
    }
}

fn describe(amounts: &Amounts) -> String {
    let mut words = format!("{} in {}", size(amounts.bytes), counted(amounts.objects, "object"));
    let parts = [
        (amounts.large_bytes, "large"),
        (amounts.pinned_bytes, "pinned"),
        (amounts.live_bytes, "live"),
    ];
    for (bytes, kind) in parts.into_iter().filter(|part| part.0 > 0) {
        words += &format!(", {} {kind}", size(bytes));
    }
    words
}
