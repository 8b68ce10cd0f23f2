//! The lines of a file, of a method, or of the whole recording.

use super::labels::{self, label};
use super::paging::{self, Key};
use crate::Category;
use crate::page::wire::{LineRow, Lines, Metric, Page};
use crate::rank::RankBy;
use crate::{Label, Line, Selection};
use flarewalk_recording::{FileId, Recording};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

pub fn lines(
    selection: &Selection,
    metric: Metric,
    method: Option<u32>,
    file: Option<FileId>,
    page: &Page,
) -> Lines {
    let recording = selection.recording();
    let frame = method.map(|id| id.wrapping_sub(1));
    let mut found = match frame {
        Some(frame) => selection.lines_of(metric.events(), frame),
        None => selection.lines(metric.events()),
    };
    // A traced call has no line, and the query layer would weigh it by count instead of by time.
    if metric == Metric::CallTime {
        (found.lines, found.total, found.located_value) = (Vec::new(), 0, 0);
    }
    found.lines.retain(|line| file.is_none_or(|file| line.file == file));
    // Within one method, the line to look at is the one that costs most with its callees.
    if method.is_some() {
        found.lines.rank_by(|line| Reverse(line.values.total_value));
    }

    let mut hottest = FxHashMap::default();
    for line in found.lines.iter().filter(|line| line.line > 0).chain(&found.lines) {
        hottest.entry(line.file).or_insert(line.line);
    }
    let mut files: Vec<_> = (found.files.iter())
        .filter_map(|row| Some((row.file, *hottest.get(&row.file)?, row.values.innermost_value)))
        .collect();
    files.rank_by(|&(file, _, value)| (Reverse(value), file));

    let own = |line: &&Line| Category::of_frame(recording, line.frame) == Category::Own;
    let hottest = found.lines.iter().find(own).or(found.lines.first());
    let hottest = hottest.map(|line| (line.file, line.line));
    let text = |line: &Line| {
        let path = &recording.files[line.file as usize].path;
        format!("{path}:{} {}", line.line, recording.frames[line.frame as usize].name)
    };
    let (lines, count) = paging::page(found.lines, page, text, |line, column| match column {
        "own" => line.values.self_value.into(),
        "innermost" => line.values.innermost_value.into(),
        "total" => line.values.total_value.into(),
        _ => Key::Absent,
    });
    let frame = frame.filter(|&frame| (frame as usize) < recording.frames.len());
    Lines {
        rows: lines.iter().map(|line| row(recording, line)).collect(),
        count,
        total: found.total,
        located: found.located_value,
        method: frame.map(|frame| label(recording, Label::Frame(frame))),
        hottest,
        files,
    }
}

fn row(recording: &Recording, line: &Line) -> LineRow {
    LineRow {
        file: line.file,
        line: line.line,
        label: label(recording, Label::Frame(line.frame)),
        own: line.values.self_value,
        innermost: line.values.innermost_value,
        total: line.values.total_value,
        tiers: line.tiers.iter().map(|t| (t.tier.to_owned(), t.values.total_value)).collect(),
    }
}

/// The label ids of the methods that have lines.
pub fn located(recording: &Recording) -> Vec<u32> {
    let mut located = vec![false; recording.frames.len()];
    for stack in recording.stacks.iter().filter(|stack| stack.location.is_some()) {
        located[stack.frame as usize] = true;
    }
    let frames = (0..).zip(located).filter(|&(_, located)| located);
    frames.map(|(frame, _)| labels::id(Label::Frame(frame))).collect()
}
