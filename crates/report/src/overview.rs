//! The `threads` and `resources` views.

use super::Report;
use super::json::{Keyed, write_noted};
use super::text::{self, count, size, time, unless_zero};
use flarewalk_query::{Metric, ReadingRow};
use std::io::{self, Write};

impl Report<'_> {
    pub(super) fn threads(&self, out: &mut impl Write) -> io::Result<()> {
        let mut threads = self.selection.threads();
        let totals = self.selection.thread_totals(self.metric());
        threads.sort_by_key(|thread| std::cmp::Reverse(totals[thread.id as usize]));
        let note = threads.is_empty().then(|| self.note(Metric::Wall, true)).flatten();
        if self.options.json {
            threads.truncate(self.limit(0));
            return write_noted(Keyed("threads", threads), note, out);
        } else if threads.is_empty() {
            return text::nothing(note, out);
        }

        writeln!(out, "{}\n", text::counted(threads.len() as u64, "thread"))?;
        let cpu_us = self.selection.total(Metric::Cpu);
        let several = self.recording.processes.len() > 1;
        let rows = threads.iter().map(|thread| {
            [
                text::share(thread.cpu_us, cpu_us),
                time(thread.cpu_us),
                time(thread.wall_us),
                unless_zero(thread.lock_us, time),
                unless_zero(thread.alloc_bytes, size),
                unless_zero(thread.exceptions, count),
                if several { thread.pid.to_string() } else { String::new() },
                thread.os_id.to_string(),
                thread.name.to_string(),
            ]
        });
        let headings =
            ["CPU", "", "Wall", "Lock waits", "Allocated", "Exceptions", "Process", "Id", "<Name"];
        text::table(headings, rows, self.limit(50), out)
    }

    pub(super) fn resources(&self, out: &mut impl Write) -> io::Result<()> {
        let mut readings = self.selection.readings();
        let note = readings.is_empty().then_some(match self.recording.readings.is_empty() {
            true => "the file has no readings; `flarewalk record` takes them as the program runs",
            false => "nothing passes the filters",
        });
        if self.options.json {
            readings.truncate(self.limit(0));
            return write_noted(Keyed("readings", readings), note, out);
        } else if readings.is_empty() {
            return text::nothing(note, out);
        }

        readings.sort_by_key(|reading| reading.process);
        writeln!(out, "Each row has the mean CPU use and the peak sizes since the row before.")?;
        let live = self.recording.run.live;
        for readings in readings.chunk_by(|a, b| a.process == b.process) {
            writeln!(out, "\nProcess {}", readings[0].pid)?;
            let live = live.then(|| self.live_levels(readings[0]));
            let rows = readings.chunks(readings.len().div_ceil(self.limit(30))).map(|span| {
                let time_us = span[span.len() - 1].time_us;
                let heap_bytes = span.iter().filter_map(|r| r.heap_bytes).max();
                let pool_threads = span.iter().filter_map(|r| r.pool_threads).max();
                let cpu = span.iter().map(|r| r.cpu_percent).sum::<f64>() / span.len() as f64;
                [
                    self.clock.moment(time_us),
                    format!("{cpu:.0}%"),
                    size(span.iter().map(|r| r.resident_bytes).max().unwrap_or(0)),
                    heap_bytes.map(size).unwrap_or_default(),
                    live.as_ref().map(|level| size(level(time_us))).unwrap_or_default(),
                    pool_threads.map(|threads| threads.to_string()).unwrap_or_default(),
                ]
            });
            let headings = ["Time", "CPU", "Resident", "Heap", "Live", "Pool threads"];
            text::table(headings, rows, usize::MAX, out)?;
        }
        Ok(())
    }

    /// The live bytes of a reading's process, by time.
    fn live_levels(&self, reading: ReadingRow) -> impl Fn(u64) -> u64 {
        let mut filter = self.filter.clone();
        filter.processes = Some(vec![reading.process]);
        let selection = flarewalk_query::Selection::new(self.recording, &filter);
        let series = selection.series(Metric::Live, 10_000);
        move |time_us| {
            let step = time_us.saturating_sub(series.from_us) / series.step_us;
            series.values[(step as usize).min(series.values.len() - 1)]
        }
    }
}
