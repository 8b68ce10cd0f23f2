//! Tables, stacks and figures for a terminal. Every cell and frame is made printable here.

use super::fitting;
use comfy_table::{CellAlignment, presets};
use flarewalk_formats::printable;
use flarewalk_query::{GroupBy, Metric, Unit};
use std::io::{self, Write};
use unicode_width::UnicodeWidthStr;

pub fn time(us: u64) -> String {
    Unit::Microseconds.show(us)
}

pub fn time_ns(ns: u64) -> String {
    match ns {
        ..1_000 => format!("{ns} ns"),
        1_000..99_950 => format!("{:.1} µs", ns as f64 / 1e3),
        _ => time(ns / 1_000),
    }
}

pub fn size(bytes: u64) -> String {
    Unit::Bytes.show(bytes)
}

pub fn count(count: u64) -> String {
    Unit::Count.show(count)
}

pub fn counted(n: u64, noun: &str) -> String {
    let ending = match n {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", count(n))
}

pub fn percent(part: u64, whole: u64) -> f64 {
    part as f64 * 100.0 / whole.max(1) as f64
}

pub fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", percent(part, whole))
}

/// A blank for zero, so that the figures that matter stand out.
pub fn unless_zero(value: u64, show: impl Fn(u64) -> String) -> String {
    if value == 0 { String::new() } else { show(value) }
}

pub fn names_heading(by: GroupBy, metric: Metric) -> &'static str {
    match by {
        GroupBy::Method if metric.has_types() => "<*Type or method",
        GroupBy::Method => "<*Method",
        GroupBy::Type => "<*Type",
        GroupBy::Namespace => "<*Namespace",
        GroupBy::Assembly => "<Assembly",
        GroupBy::Category => "<Category",
    }
}

/// Prints the first `limit` rows. A heading that starts with `<` marks a column of text, and with `<*`
/// a last one of names, which are shortened to fit. A column that is blank throughout is left out.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
    limit: usize,
    out: &mut impl Write,
) -> io::Result<()> {
    let all_rows = rows.len();
    let rows: Vec<_> = rows.take(limit).collect();
    let used: Vec<_> = (0..N).filter(|&at| rows.iter().any(|row| !row[at].is_empty())).collect();
    let Some((&last, aligned)) = used.split_last() else { return Ok(()) };
    // A last column of text needs no padding, and one long name would widen every line.
    let loose = headings[last].strip_prefix('<').filter(|_| !aligned.is_empty());
    let aligned = if loose.is_some() { aligned } else { &used };

    let mut table = comfy_table::Table::new();
    table.load_preset(presets::NOTHING);
    table.add_row(aligned.iter().map(|&at| headings[at].trim_start_matches(['<', '*'])));
    table.add_rows(rows.iter().map(|row| aligned.iter().map(|&at| printable(&row[at]))));
    for (column, &at) in table.column_iter_mut().zip(aligned) {
        column.set_padding((2, 0));
        if !headings[at].starts_with('<') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    let has_names = headings[last].starts_with("<*");
    let ends = loose
        .map(|it| it.trim_start_matches('*'))
        .into_iter()
        .chain(rows.iter().map(|row| row[last].as_str()));
    for (line, end) in
        table.lines().zip(ends.filter(|_| loose.is_some()).chain([""].into_iter().cycle()))
    {
        let end = printable(end);
        let end = if has_names { fitting::to_line(&end, line.width() + 2).into() } else { end };
        writeln!(out, "{}", format!("{line}  {end}").trim_end())?;
    }
    more(all_rows, limit, out)
}

/// Says how many rows were left out.
pub fn more(rows: usize, limit: usize, out: &mut impl Write) -> io::Result<()> {
    match rows.saturating_sub(limit) {
        0 => Ok(()),
        left => writeln!(out, "  … and {} more; `--limit 0` shows all", count(left as u64)),
    }
}

/// Prints up to `limit` lines of frames, with direct recursion on one line.
pub fn frames<S: AsRef<str> + PartialEq>(
    leaf_first: &[S],
    limit: usize,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut left = leaf_first.len();
    for run in leaf_first.chunk_by(|a, b| a == b).take(limit) {
        let times = repeats(run.len());
        writeln!(
            out,
            "      {}{times}",
            fitting::to_line(&printable(run[0].as_ref()), 6 + times.width())
        )?;
        left -= run.len();
    }
    if left > 0 {
        writeln!(out, "      … {}", counted(left as u64, "more frame"))?;
    }
    Ok(())
}

pub fn repeats(times: usize) -> String {
    if times > 1 { format!(" ×{}", count(times as u64)) } else { String::new() }
}

/// Prints a view's first line, and under it how far the view can be trusted.
pub fn heading(line: &str, note: Option<&str>, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{line}")?;
    note.map_or(Ok(()), |note| writeln!(out, "{note}"))
}

pub fn nothing(why: Option<&str>, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "Nothing to show: {}.", why.unwrap_or("there is no data"))
}

pub fn notes(notes: &[&str], out: &mut impl Write) -> io::Result<()> {
    if !notes.is_empty() {
        writeln!(out)?;
    }
    notes.iter().try_for_each(|note| writeln!(out, "Note: {}", printable(note)))
}
