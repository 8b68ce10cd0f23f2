//! The `lines` view.

use super::json::{Measure, Named, write_noted};
use super::{Report, fitting, text};
use flarewalk_formats::source::{self, Unavailable};
use flarewalk_query::{Label, Line, LineValues, Lines, Metric, missing_lines};
use flarewalk_recording::{FileId, Location, Recording};
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::path::PathBuf;

/// The rest of the line is for the source.
const METHOD_COLUMNS: usize = 64;

/// A generated file can be one line.
const MAX_SHOWN_CHARS: usize = 200;

#[derive(Serialize)]
struct ValuesJson {
    #[serde(flatten)]
    self_value: Measure,
    #[serde(flatten)]
    innermost_value: Measure,
    #[serde(flatten)]
    total_value: Measure,
    self_percent: f64,
    innermost_percent: f64,
    total_percent: f64,
}

#[derive(Serialize)]
struct LineJson<'a> {
    file: &'a str,
    line: u32,
    #[serde(flatten)]
    method: Named<'a>,
    text: Option<&'a str>,
    #[serde(flatten)]
    values: ValuesJson,
    tiers: Vec<TierJson<'a>>,
}

#[derive(Serialize)]
struct TierJson<'a> {
    tier: &'a str,
    #[serde(flatten)]
    values: ValuesJson,
}

#[derive(Serialize)]
struct FileJson<'a> {
    file: &'a str,
    #[serde(flatten)]
    values: ValuesJson,
    why_no_text: Option<String>,
}

#[derive(Serialize)]
struct LinesJson<'a> {
    metric: Metric,
    #[serde(flatten)]
    total: Measure,
    #[serde(flatten)]
    located: Measure,
    lines: Vec<LineJson<'a>>,
    files: Vec<FileJson<'a>>,
}

/// The text of some lines, and why the files of others could not be used.
#[derive(Default)]
struct Quotes {
    texts: HashMap<(FileId, u32), String>,
    problems: BTreeMap<FileId, Unavailable>,
}

impl Quotes {
    /// Holds one file in memory at a time.
    fn new(recording: &Recording, lines: &[Line], checkouts: &[PathBuf]) -> Self {
        let mut wanted: Vec<_> = lines.iter().map(|line| (line.file, line.line)).collect();
        wanted.sort_unstable();
        let mut quotes = Self::default();
        for wanted in wanted.chunk_by(|a, b| a.0 == b.0) {
            let file = wanted[0].0;
            match source::find(&recording.files[file as usize], checkouts).1 {
                Ok(text) => quotes.texts.extend(
                    ((1..).map(|number| (file, number)).zip(text.lines()))
                        .filter(|(at, _)| wanted.binary_search(at).is_ok())
                        .map(|(at, line)| (at, shortened(line))),
                ),
                Err(problem) => _ = quotes.problems.insert(file, problem),
            }
        }
        quotes
    }

    fn text(&self, line: &Line) -> Option<&str> {
        self.texts.get(&(line.file, line.line)).map(String::as_str)
    }
}

fn shortened(line: &str) -> String {
    let line = line.trim().replace('\t', " ");
    match line.char_indices().nth(MAX_SHOWN_CHARS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

impl Report<'_> {
    pub(super) fn lines(&self, out: &mut impl Write) -> io::Result<()> {
        let (metric, limit) = (self.metric(), self.limit(20));
        let lines = self.busy.lines(metric);
        let note = match lines.total {
            0 if !metric.is_recorded(self.recording) => self.note(metric, true),
            1.. if lines.lines.is_empty() => missing_lines(self.recording)
                .or(Some("none of these stacks has a frame with a source line")),
            total => missing_lines(self.recording).or(self.note(metric, total == 0)),
        };
        let shown = &lines.lines[..limit.min(lines.lines.len())];
        let quotes = Quotes::new(self.recording, shown, &self.options.source);
        if self.options.json {
            return write_noted(self.lines_json(&lines, &quotes), note, out);
        } else if lines.lines.is_empty() {
            return text::nothing(note, out);
        }

        let (total, located) = (self.unit().show(lines.total), lines.located_value);
        let share = text::share(located, lines.total);
        text::heading(&format!("{}: {total}, {share} with source", metric.title()), note, out)?;
        writeln!(
            out,
            "`Here` is a line's own share with that of its callees that have no source.\n"
        )?;
        let figures = |values: LineValues| {
            let share = |value| text::unless_zero(value, |value| text::share(value, lines.total));
            let here = text::unless_zero(values.innermost_value, |v| self.unit().show(v));
            [
                share(values.innermost_value),
                here,
                share(values.self_value),
                share(values.total_value),
            ]
        };
        let rows = lines.lines.iter().map(|line| {
            let [share, here, own, total] = figures(line.values);
            let place =
                self.place(Location { file: line.file, line: line.line, ..Location::default() });
            let method = Label::Frame(line.frame).name(self.recording);
            let method = fitting::to_room(&method, METHOD_COLUMNS);
            let words =
                quotes.text(line).map_or(method.clone(), |text| format!("{method}: {text}"));
            [share, here, own, total, tiers(line), place, words]
        });
        let headings = ["Here", "", "Self", "Total", "<Tier", "<Line", "<Method and source"];
        text::table(headings, rows, limit, out)?;
        writeln!(out)?;
        let rows = lines.files.iter().map(|row| {
            let [share, here, own, total] = figures(row.values);
            [share, here, own, total, self.path(row.file).to_owned()]
        });
        text::table(["Here", "", "Self", "Total", "<File"], rows, self.limit(10), out)?;
        let problems = quotes.problems.iter();
        let notes: Vec<_> = problems
            .map(|(&file, why)| format!("{} is not shown: {why}.", self.path(file)))
            .collect();
        text::notes(&notes.iter().map(String::as_str).collect::<Vec<_>>(), out)
    }

    fn path(&self, file: FileId) -> &str {
        &self.recording.files[file as usize].path
    }

    /// Such as `Cart.cs:12`. The path may be another OS's.
    pub(super) fn place(&self, location: Location) -> String {
        let name = self.path(location.file).rsplit(['/', '\\']).next().unwrap_or_default();
        match location.line {
            0 => format!("{name}:?"),
            line => format!("{name}:{line}"),
        }
    }

    fn lines_json<'s>(&'s self, lines: &'s Lines, quotes: &'s Quotes) -> LinesJson<'s> {
        let (metric, unit) = (self.metric(), self.unit());
        let values = |values: LineValues| ValuesJson {
            self_value: Measure("self", unit, values.self_value),
            innermost_value: Measure("innermost", unit, values.innermost_value),
            total_value: Measure("total", unit, values.total_value),
            self_percent: text::percent(values.self_value, lines.total),
            innermost_percent: text::percent(values.innermost_value, lines.total),
            total_percent: text::percent(values.total_value, lines.total),
        };
        let rows = lines.lines.iter().take(self.limit(0)).map(|line| LineJson {
            file: self.path(line.file),
            line: line.line,
            method: Named::new(Label::Frame(line.frame), self.recording),
            text: quotes.text(line),
            values: values(line.values),
            tiers: (line.tiers.iter())
                .map(|row| TierJson { tier: row.tier, values: values(row.values) })
                .collect(),
        });
        let files = lines.files.iter().take(self.limit(0)).map(|row| FileJson {
            file: self.path(row.file),
            values: values(row.values),
            why_no_text: quotes.problems.get(&row.file).map(Unavailable::to_string),
        });
        LinesJson {
            metric,
            total: Measure("total", unit, lines.total),
            located: Measure("located", unit, lines.located_value),
            lines: rows.collect(),
            files: files.collect(),
        }
    }
}

/// The tier that ran most, with its share if there were others.
fn tiers(line: &Line) -> String {
    let Some(most) = line.tiers.iter().max_by_key(|row| row.values.total_value) else {
        return String::new();
    };
    match text::percent(most.values.total_value, line.values.total_value) {
        99.5.. => most.tier.to_owned(),
        share => format!("{} ({share:.0}%)", most.tier),
    }
}
