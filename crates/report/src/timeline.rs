//! The `timeline` view, which needs only the outlines of the files.

use super::Options;
use super::clock::{self, Clock};
use super::text::{self, count, counted, size, time, unless_zero};
use flarewalk_formats::write_json;
use flarewalk_query::{Measure, periods, round_length_s};
use flarewalk_recording::{Archive, Gap, SECOND_US, Second};
use serde_json::{Value, json};
use std::io::{self, Write};
use std::ops::Range;

const ROWS: usize = 48;
const PEAKS: usize = 5;
const BAR_WIDTH: u64 = 20;
/// Of the range that is suggested round a peak, on each side.
const MARGIN_US: u64 = 10 * SECOND_US;

pub fn gap_words(gap: &Gap, moment: impl Fn(u64) -> String) -> String {
    let ending = if gap.restarted { ", then a restart" } else { "" };
    let length = clock::length(gap.end_us.saturating_sub(gap.start_us));
    format!("{} to {} ({length}){ending}", moment(gap.start_us), moment(gap.end_us))
}

/// `sources` are the words that named the files.
pub fn write_timeline(
    archive: &Archive,
    range: Range<u64>,
    sources: &str,
    options: &Options,
    out: &mut impl Write,
) -> io::Result<()> {
    // An outline has only whole seconds, so the range grows to those that it touches.
    let (span, end_us) =
        (archive.span_us(), range.end.div_ceil(SECOND_US).saturating_mul(SECOND_US));
    let range = (range.start - range.start % SECOND_US).max(span.start)..end_us.min(span.end);
    let bytes = archive.bytes_in(&range);
    let mut seconds = archive.seconds();
    seconds.retain(|it| {
        it.unix_s >= range.start / SECOND_US && it.unix_s < range.end.div_ceil(SECOND_US)
    });
    let rows =
        options.limit.map_or(ROWS as u64, |rows| if rows == 0 { u64::MAX } else { rows as u64 });
    let length_s = round_length_s((range.end - range.start) / SECOND_US, rows);
    let periods = periods(&seconds, length_s, clock::utc_offset_s(range.start));
    let gaps =
        archive.gaps().iter().filter(|gap| gap.start_us < range.end && range.start < gap.end_us);
    let (gaps, peaks) = (Vec::from_iter(gaps), Measure::Cpu.peaks(&seconds, PEAKS));
    let start_us = |second: &Second| second.unix_s.saturating_mul(SECOND_US);
    if options.json {
        let gap = |it: &&Gap| json!({ "start_unix_us": it.start_us, "end_unix_us": it.end_us, "restarted": it.restarted });
        let peak = |it: &Second| json!({ "start_unix_us": start_us(it), "cpu_us": it.cpu_us });
        let document = json!({
            "start_unix_us": range.start,
            "end_unix_us": range.end,
            "period_us": length_s.saturating_mul(SECOND_US),
            "periods": periods,
            "gaps": gaps.iter().map(gap).collect::<Value>(),
            "peaks": peaks.iter().map(peak).collect::<Value>(),
            "note": Some(archive.warnings.join("; ")).filter(|note| !note.is_empty()),
        });
        return write_json(&document, out);
    }

    let clock = Clock::local(archive.span_us());
    let (from, to) = (clock::in_full(range.start), clock::in_full(range.end));
    writeln!(out, "{} from {from} to {to}", clock::length(range.end - range.start))?;
    writeln!(out, "{} of the {} in all", size(bytes), counted(archive.files() as u64, "file"))?;
    for gap in gaps.iter().take(options.limit(10)) {
        writeln!(out, "Gap from {}", gap_words(gap, |us| clock.second(us)))?;
    }
    text::more(gaps.len(), options.limit(10), out)?;

    writeln!(
        out,
        "\nEvery {}, with CPU use as a share of one core",
        clock::length(length_s * SECOND_US)
    )?;
    let cores =
        |cpu_us: u64, seconds: u64| format!("{:.0}%", text::percent(cpu_us, seconds * SECOND_US));
    let most_us = peaks.first().map_or(1, |peak| peak.cpu_us);
    let bar = |cpu_us: u64| {
        (u128::from(cpu_us) * u128::from(BAR_WIDTH)).div_ceil(most_us.into()) as usize
    };
    let rows = periods.iter().map(|it| {
        let mean = bar(it.cpu_us / it.seconds);
        [
            clock.second(it.start_unix_us),
            cores(it.cpu_us, it.seconds),
            if length_s > 1 { cores(it.peak_cpu_us, 1) } else { String::new() },
            unless_zero(it.gc_pause_us, time),
            unless_zero(it.exceptions, count),
            unless_zero(it.peak_resident_bytes, size),
            "█".repeat(mean) + &"░".repeat(bar(it.peak_cpu_us).saturating_sub(mean)),
        ]
    });
    text::table(
        ["<Time", "CPU", "Peak", "GC pauses", "Exceptions", "Resident", "<"],
        rows,
        usize::MAX,
        out,
    )?;

    let Some(busiest) = peaks.first().map(start_us) else { return Ok(()) };
    writeln!(out, "\nBusiest seconds")?;
    let rows = peaks.iter().map(|it| [clock.second(start_us(it)), cores(it.cpu_us, 1)]);
    text::table(["<Time", "CPU"], rows, usize::MAX, out)?;
    let around = [
        busiest.saturating_sub(MARGIN_US).max(range.start),
        busiest.saturating_add(MARGIN_US).min(end_us),
    ];
    let [from, to] = around.map(clock::in_full);
    writeln!(out, "\nNext:\n  flarewalk report {sources} --from {from} --to {to}")
}
