//! Speedscope's own format, as sampled profiles.

use crate::{Profile, Streamed, printable};
use flarewalk_query::{Label, Tree, Unit};
use flarewalk_recording::ThreadId;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::json;
use std::cmp::Reverse;
use std::io::{self, Write};

#[derive(Serialize)]
#[serde(tag = "type", rename = "sampled", rename_all = "camelCase")]
struct Sampled<S, W> {
    name: String,
    unit: &'static str,
    start_value: u64,
    end_value: u64,
    samples: S,
    weights: W,
}

/// A profile's name, and its samples as nodes of a tree with their weights.
type Lane = (String, Vec<(u32, u64)>);

/// One profile of all distinct stacks, or by thread a profile each, in order of time.
pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    if !profile.shape.by_thread {
        let tree = profile.tree();
        let samples = (0..).zip(tree.nodes.iter().map(|node| node.self_value));
        let lane = (profile.title(), samples.filter(|sample| sample.1 > 0).collect());
        return write_lanes(profile, &tree, [lane].into_iter(), out);
    }
    let (timeline, totals) =
        (profile.timeline(false), profile.selection.thread_totals(profile.metric));
    let mut threads: Vec<_> =
        (0..totals.len() as ThreadId).filter(|&id| totals[id as usize] > 0).collect();
    threads.sort_by_key(|&id| Reverse(totals[id as usize]));
    let lanes = threads.iter().zip(timeline.threads(&threads)).map(|(&id, stretches)| {
        let runs = stretches.chunk_by(|a, b| a.node == b.node);
        let runs =
            runs.map(|run| (run[0].node, run.iter().map(|s| s.value).fold(0, u64::saturating_add)));
        let os_id = profile.selection.recording().threads[id as usize].os_id;
        (format!("{} ({os_id})", profile.thread_name(id)), runs.filter(|run| run.1 > 0).collect())
    });
    write_lanes(profile, &timeline.tree, lanes, out)
}

fn write_lanes(
    profile: &Profile,
    tree: &Tree,
    lanes: impl Iterator<Item = Lane>,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut labels = IndexSet::new();
    let frames = tree.nodes[1..].iter().map(|node| labels.insert_full(node.label).0 as u32);
    // Each node's parent and frame.
    let links: Vec<_> =
        tree.nodes.iter().map(|node| node.parent).zip([0].into_iter().chain(frames)).collect();
    let stack = |&(mut node, _): &(u32, u64)| {
        let mut frames = Vec::new();
        while node != 0 {
            frames.push(links[node as usize].1);
            node = links[node as usize].0;
        }
        frames.reverse();
        frames
    };
    let (schema, version) =
        ("https://www.speedscope.app/file-format-schema.json", env!("CARGO_PKG_VERSION"));
    let name = json!(profile.title());
    write!(
        out,
        r#"{{"$schema":"{schema}","name":{name},"exporter":"flarewalk@{version}","shared":{{"frames":"#
    )?;
    write_frames(profile, &labels, out)?;
    out.write_all(br#"},"profiles":["#)?;
    for (at, (name, samples)) in lanes.enumerate() {
        let sampled = Sampled {
            name,
            unit: match profile.metric.unit_in(profile.selection.recording()) {
                Unit::Microseconds => "microseconds",
                Unit::Bytes => "bytes",
                Unit::Count | Unit::Samples(_) => "none",
            },
            start_value: 0,
            end_value: samples.iter().map(|sample| sample.1).fold(0, u64::saturating_add),
            samples: Streamed(|| samples.iter().map(stack)),
            weights: Streamed(|| samples.iter().map(|sample| sample.1)),
        };
        out.write_all(if at > 0 { b"," } else { b"" })?;
        serde_json::to_writer(&mut *out, &sampled)?;
    }
    writeln!(out, "]}}")
}

fn write_frames(
    profile: &Profile,
    labels: &IndexSet<Label>,
    out: &mut impl Write,
) -> io::Result<()> {
    let recording = profile.selection.recording();
    // Speedscope tells frames apart by line, so a method gets one: its hottest.
    let lines = profile.selection.lines(profile.metric).lines;
    let places: FxHashMap<_, _> =
        lines.iter().rev().map(|line| (Label::Frame(line.frame), line)).collect();
    let frame = |label: &Label| {
        let mut frame = json!({ "name": printable(&label.name(recording)) });
        if let Some(line) = places.get(label) {
            frame["file"] = printable(&recording.files[line.file as usize].path).into();
            if line.line > 0 {
                frame["line"] = line.line.into();
            }
        } else if let Some(module) = label.module(recording) {
            frame["file"] = printable(&module.name).into();
        }
        frame
    };
    Ok(serde_json::to_writer(out, &Streamed(|| labels.iter().map(frame)))?)
}
