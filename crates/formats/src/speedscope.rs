//! Speedscope's own format, as sampled profiles.

use crate::{Profile, printable};
use flarewalk_analysis::{Label, Tree, Unit};
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use std::io::{self, Write};

#[derive(Serialize)]
struct File<'a> {
    #[serde(rename = "$schema")]
    schema: &'static str,
    name: String,
    exporter: &'static str,
    shared: Value,
    profiles: Vec<Sampled<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "sampled", rename_all = "camelCase")]
struct Sampled<'a> {
    name: String,
    unit: &'static str,
    start_value: u64,
    end_value: u64,
    samples: Vec<Stack<'a>>,
    weights: Vec<u64>,
}

/// Spelled out only as it is written, since stacks repeat.
struct Stack<'a> {
    tree: &'a Tree,
    frames: &'a FxHashMap<Label, usize>,
    node: usize,
}

impl Serialize for Stack<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let labels: Vec<_> = self.tree.path(self.node).collect();
        serializer.collect_seq(labels.iter().rev().map(|label| self.frames[label]))
    }
}

/// One profile of all distinct stacks, or by thread a profile each, in order of time.
pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    let recording = profile.selection.recording();
    let (tree, lanes) = lanes(profile);
    // Speedscope tells frames apart by line, so a method gets one: its hottest.
    let lines = profile.selection.lines(profile.metric).lines;
    let places: FxHashMap<_, _> =
        lines.iter().rev().map(|line| (Label::Frame(line.frame), line)).collect();
    let mut frames = FxHashMap::default();
    let mut frame_list = Vec::new();
    for label in tree.nodes[1..].iter().map(|node| node.label) {
        frames.entry(label).or_insert_with(|| {
            let mut frame = json!({ "name": printable(&label.name(recording)) });
            if let Some(line) = places.get(&label) {
                frame["file"] = printable(&recording.files[line.file as usize].path).into();
                frame["line"] = line.line.into();
            } else if let Some(module) = label.module(recording) {
                frame["file"] = printable(&module.name).into();
            }
            frame_list.push(frame);
            frame_list.len() - 1
        });
    }

    let profiles = lanes.into_iter().map(|(name, samples)| Sampled {
        name,
        unit: match profile.metric.unit() {
            Unit::Microseconds => "microseconds",
            Unit::Bytes => "bytes",
            Unit::Count => "none",
        },
        start_value: 0,
        end_value: samples.iter().map(|sample| sample.1).fold(0, u64::saturating_add),
        weights: samples.iter().map(|sample| sample.1).collect(),
        samples: samples
            .iter()
            .map(|&(node, _)| Stack { tree: &tree, frames: &frames, node })
            .collect(),
    });
    let mut profiles: Vec<_> = profiles.collect();
    profiles.sort_by_key(|profile| std::cmp::Reverse(profile.end_value));
    let file = File {
        schema: "https://www.speedscope.app/file-format-schema.json",
        name: profile.title(),
        exporter: concat!("flarewalk@", env!("CARGO_PKG_VERSION")),
        shared: json!({ "frames": frame_list }),
        profiles,
    };
    serde_json::to_writer(&mut *out, &file)?;
    writeln!(out)
}

/// A profile's name, and its samples as nodes of a tree with their weights.
type Lane = (String, Vec<(usize, u64)>);

fn lanes(profile: &Profile) -> (Tree, Vec<Lane>) {
    if !profile.shape.by_thread {
        let tree = profile.tree();
        let samples = tree.nodes.iter().map(|node| node.self_value).enumerate();
        let lane = (profile.title(), samples.filter(|sample| sample.1 > 0).collect());
        return (tree, vec![lane]);
    }
    let timeline = profile.timeline(false);
    let lanes = timeline.threads().map(|stretches| {
        let runs = stretches.chunk_by(|a, b| a.node == b.node).map(|run| {
            (run[0].node, run.iter().map(|s| s.weight.value).fold(0, u64::saturating_add))
        });
        let thread = &profile.selection.recording().threads[stretches[0].weight.thread as usize];
        let name = format!("{} ({})", profile.thread_name(thread.id), thread.os_id);
        (name, runs.filter(|run| run.1 > 0).collect::<Vec<_>>())
    });
    let lanes = lanes.filter(|lane| !lane.1.is_empty()).collect();
    (timeline.tree, lanes)
}
