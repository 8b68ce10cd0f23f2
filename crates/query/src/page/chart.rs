//! One thread's stacks in order of time, with no more boxes across than the page has pixels.

use super::labels::{self, LabelTable};
use super::traces::walk;
use crate::page::wire::{Chart, Mark};
use crate::shape::Shaper;
use crate::{Label, Selection, Shape};
use flarewalk_recording::{Block, Sample, Stack, StackId, ThreadId};

const MAX_DEPTH: usize = 500;
/// A sample's time is only about right, so a gap up to this long goes to the sample after it.
const MAX_SEAM_US: f64 = 250_000.0;

#[derive(Default)]
struct Draft {
    chart: Chart,
    table: LabelTable,
}

impl Draft {
    fn push(&mut self, label: u32, depth: usize, start_us: f64, duration_us: f64) -> usize {
        self.chart.label.push(label);
        self.chart.depth.push(depth as u32);
        self.chart.start_us.push(start_us);
        self.chart.duration_us.push(duration_us);
        self.chart.merged.push(false);
        self.chart.mark.push(None);
        self.chart.label.len() - 1
    }

    fn end_us(&self, at: usize) -> f64 {
        self.chart.start_us[at] + self.chart.duration_us[at]
    }

    fn extend(&mut self, at: usize, end_us: f64) {
        self.chart.duration_us[at] = end_us - self.chart.start_us[at];
    }

    fn finish(self) -> Chart {
        Chart { labels: self.table.labels, ..self.chart }
    }
}

fn pixel_us(selection: &Selection, buckets: u16) -> f64 {
    selection.duration_us() as f64 / f64::from(buckets.max(1))
}

/// The sample that stands for each pixel, by the moment at its middle.
///
/// Where samples overlap, the one that ends first wins: the recorder knows when a sample ended
/// better than when it began.
fn samples_by_pixel(selection: &Selection, thread: ThreadId, buckets: u16) -> Vec<Option<Sample>> {
    let (recording, pixel_us) = (selection.recording(), pixel_us(selection, buckets));
    let (from_us, len) = (selection.range_us().start as f64, usize::from(buckets));
    let pixel_after = |us: f64| (((us - from_us) / pixel_us - 0.5).ceil() as usize).min(len);
    let end_us = |sample: Sample| sample.time_us as f64 + f64::from(sample.wall_us);

    let mut pixels: Vec<Option<Sample>> = vec![None; len];
    let mut following: Option<Sample> = None;
    let near_us =
        selection.range_us().start..selection.range_us().end.saturating_add(MAX_SEAM_US as u64);
    let blocks = recording.samples.blocks().iter().filter(|block| {
        block.span_us().start <= near_us.end
            && block.span_us().end >= near_us.start
            && block.threads().contains(&thread)
    });
    for sample in blocks.flat_map(Block::iter).filter(|sample| sample.thread == thread) {
        let first = pixel_after(sample.time_us as f64);
        for pixel in &mut pixels[first..pixel_after(end_us(sample))] {
            if pixel.is_none_or(|other| end_us(sample) < end_us(other)) {
                *pixel = Some(sample);
            }
        }
        if first == len && following.is_none_or(|other| sample.time_us < other.time_us) {
            following = Some(sample);
        }
    }
    let born_us = recording.threads.get(thread as usize).map_or(0, |thread| thread.start_us);
    for at in (pixel_after(born_us as f64)..len).rev() {
        let now_us = from_us + (at as f64 + 0.5) * pixel_us;
        following = pixels[at].or(following.filter(|s| s.time_us as f64 - now_us <= MAX_SEAM_US));
        pixels[at] = following;
    }
    pixels
}

/// Neighbouring samples share the boxes of the frames that they have in common. `table` is the
/// recording's stacks, with or without task plumbing.
pub fn sampled(
    selection: &Selection,
    table: &[Stack],
    thread: ThreadId,
    shape: &Shape,
    buckets: u16,
) -> Chart {
    let (recording, pixel_us) = (selection.recording(), pixel_us(selection, buckets));
    let edge_us = |pixel: usize| selection.range_us().start as f64 + pixel as f64 * pixel_us;
    let mut draft = Draft::default();
    if pixel_us == 0.0 {
        return draft.finish();
    }
    let stacks: Vec<_> = samples_by_pixel(selection, thread, buckets)
        .into_iter()
        .map(|sample| Some(sample?.stack))
        .collect();
    let shaper = Shaper::new(recording, shape);
    let mut open: Vec<usize> = Vec::new();
    let mut done = 0;
    for run in stacks.chunk_by(|a, b| a == b) {
        let (start_us, end_us) = (edge_us(done), edge_us(done + run.len()));
        done += run.len();
        let mut path = run[0].map(|stack| path(&shaper, table, stack)).unwrap_or_default();
        draft.chart.too_deep |= path.len() > MAX_DEPTH;
        path.truncate(MAX_DEPTH);
        for (depth, &(label, mark)) in path.iter().enumerate() {
            let label = draft.table.place(label, |of| labels::label(recording, of));
            match open.get(depth) {
                Some(&at) if draft.chart.label[at] == label => {
                    draft.extend(at, end_us);
                    draft.chart.mark[at].take_if(|so_far| Some(*so_far) != mark);
                }
                _ => {
                    open.truncate(depth);
                    let at = draft.push(label, depth, start_us, end_us - start_us);
                    draft.chart.mark[at] = mark;
                    open.push(at);
                }
            }
        }
        open.truncate(path.len());
    }
    draft.finish()
}

/// Root first, folded as a tree's paths are.
fn path(shaper: &Shaper, table: &[Stack], stack: StackId) -> Vec<(Label, Option<Mark>)> {
    let entries: Vec<_> = walk(table, stack).map(|(_, entry)| entry).collect();
    let mut path: Vec<(Label, _)> = Vec::new();
    for entry in entries.into_iter().rev() {
        let label = shaper.label(entry, path.last().map_or(Label::Root, |above| above.0));
        path.extend(
            label.map(|it| (it, labels::mark(entry).filter(|_| matches!(it, Label::Frame(_))))),
        );
    }
    if path.is_empty() {
        path.push((shaper.stand_in(stack), None));
    }
    path
}

/// A box for each traced call. Calls shorter than a pixel are merged with their like, or left out
/// where another already fills the pixel.
pub fn traced(selection: &Selection, thread: ThreadId, buckets: u16) -> Chart {
    let (recording, pixel_us) = (selection.recording(), pixel_us(selection, buckets));
    let mut spans: Vec<_> = (recording.call_spans.iter())
        .filter(|s| s.thread == thread)
        .filter(|s| selection.clip(s.time_ns / 1000, s.duration_ns / 1000 + 1).is_some())
        .collect();
    spans.sort_by_key(|span| span.time_ns);
    let mut depths = vec![0; recording.stacks.len()];
    for (at, stack) in recording.stacks.iter().enumerate().skip(1) {
        depths[at] = depths[stack.parent as usize] + 1;
    }

    let mut draft = Draft::default();
    let mut last_short: Vec<Option<usize>> = vec![None; MAX_DEPTH];
    for span in spans {
        let Some(label) = labels::of_stack(recording, span.stack).next() else { continue };
        let depth = depths[span.stack as usize] - 1;
        let Some(last) = last_short.get_mut(depth) else {
            draft.chart.too_deep = true;
            continue;
        };
        let label = draft.table.place(label, |of| labels::label(recording, of));
        let (start_us, duration_us) = (span.time_ns as f64 / 1e3, span.duration_ns as f64 / 1e3);
        let short = duration_us < pixel_us;
        match last.filter(|&at| short && start_us - draft.end_us(at) < pixel_us) {
            Some(at) if draft.chart.label[at] == label => {
                draft.extend(at, start_us + duration_us);
                draft.chart.merged[at] = true;
            }
            Some(at) if start_us - draft.chart.start_us[at] < pixel_us => {}
            _ => *last = Some(draft.push(label, depth, start_us, duration_us)).filter(|_| short),
        }
    }
    draft.finish()
}
