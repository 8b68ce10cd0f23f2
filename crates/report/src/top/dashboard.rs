//! What `top` shows.

use super::screen::Line;
use flarewalk_query::{Metric, Selection, Shape, Unit, process_name};
use flarewalk_recording::Recording;
use std::cmp::Reverse;

const KEYS: &str = "q quit   c CPU   w wall time   a allocations   t sort by self or total";

#[derive(Clone, Copy, Default)]
pub struct Choice {
    pub metric: Metric,
    pub by_total: bool,
}

/// Shares `rows` among the figures, the methods and the threads.
pub fn lines(recording: &Recording, choice: Choice, rows: usize) -> Vec<Line> {
    let selection = Selection::all(recording);
    let mut lines = figures(&selection);
    let mut threads = threads(&selection, choice.metric);
    let room = rows.saturating_sub(lines.len() + 3);
    threads.truncate(room / 3);
    let method_rows = room - threads.len();
    lines.push(plain(""));
    let methods = methods(&selection, choice, method_rows).into_iter();
    lines.extend(methods.chain(std::iter::repeat_with(|| plain(""))).take(method_rows + 1));
    lines.extend(threads);
    lines.push(plain(KEYS));
    lines
}

fn plain(text: impl Into<String>) -> Line {
    Line { text: text.into(), is_heading: false }
}

fn heading(text: String) -> Line {
    Line { text, is_heading: true }
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", part as f64 * 100.0 / whole.max(1) as f64)
}

fn per_second(selection: &Selection, unit: Unit, value: u64) -> String {
    let rate = value as f64 * 1e6 / selection.duration_us().max(1) as f64;
    format!("{}/s", unit.show(rate.round() as u64))
}

fn figures(selection: &Selection) -> Vec<Line> {
    let (recording, duration_us) = (selection.recording(), selection.duration_us());
    let Some(process) = recording.processes.first() else { return Vec::new() };
    let runtime = process.runtime_version.as_ref().map(|version| format!(" on .NET {version}"));
    let title = format!(
        "{} (process {}){}, over the last {:.0} s",
        process_name(process),
        process.pid,
        runtime.unwrap_or_default(),
        (duration_us as f64 / 1e6).max(1.0)
    );
    let reading = recording.readings.last();
    let bytes = |bytes: Option<u64>| bytes.map_or("unknown".into(), |n| Unit::Bytes.show(n));
    let load = format!(
        "CPU {} of a core   threads {}   resident {}",
        percent(selection.total(Metric::Cpu), duration_us),
        recording.threads.iter().filter(|thread| thread.end_us.is_none()).count(),
        bytes(reading.map(|reading| reading.resident_bytes)),
    );
    let mut lines = vec![heading(title), plain(load)];
    if process.runtime_events {
        lines.push(plain(format!(
            "Allocating about {}   heap {}   exceptions {}   lock waits {}",
            per_second(selection, Unit::Bytes, selection.total(Metric::Alloc)),
            bytes(reading.and_then(|reading| reading.heap_bytes)),
            per_second(selection, Unit::Count, selection.total(Metric::Exceptions)),
            per_second(selection, Unit::Microseconds, selection.total(Metric::Lock)),
        )));
        let gc = selection.gc();
        let of =
            |generation| gc.collections.iter().filter(|c| c.generation == Some(generation)).count();
        lines.push(plain(format!(
            "GC gen0 {}  gen1 {}  gen2 {}   paused {:.1}%   longest pause {}",
            of(0),
            of(1),
            of(2),
            gc.pause_percent,
            Unit::Microseconds.show(gc.max_pause_us)
        )));
    }
    let lost = recording.losses.iter().map(|loss| format!("Lost {} {}", loss.count, loss.what));
    lines.extend(lost.take(1).chain(recording.notes.last().cloned()).map(plain));
    lines
}

fn methods(selection: &Selection, Choice { metric, by_total }: Choice, rows: usize) -> Vec<Line> {
    let mut functions = selection
        .tree(metric, &Shape::default())
        .rows(selection.recording(), flarewalk_query::Sort::BySelf);
    if by_total {
        functions.sort_by_key(|function| Reverse(function.total_value));
    }
    let (whole, order) = (selection.total(metric), if by_total { "total" } else { "self" });
    let title = format!("{:>8}{:>8}  {}, by {order}", "Self", "Total", metric.title());
    let rows = functions.iter().take(rows.saturating_sub(1)).map(|function| {
        let [own, total] = [function.self_value, function.total_value].map(|n| percent(n, whole));
        plain(format!("{own:>8}{total:>8}  {}", function.label.name(selection.recording())))
    });
    [heading(title)].into_iter().chain(rows).collect()
}

fn threads(selection: &Selection, metric: Metric) -> Vec<Line> {
    let mut threads = selection.threads();
    if metric == Metric::Alloc {
        threads.sort_by_key(|thread| Reverse(thread.alloc_bytes));
    }
    let rows = threads.iter().map(|thread| {
        let cpu = percent(thread.cpu_us, selection.duration_us());
        let allocated = per_second(selection, Unit::Bytes, thread.alloc_bytes);
        plain(format!("{cpu:>8}{allocated:>12}{:>9}  {}", thread.os_id, thread.name))
    });
    let title = format!("{:>8}{:>12}{:>9}  Thread", "CPU", "Allocating", "Id");
    [heading(title)].into_iter().chain(rows).collect()
}
