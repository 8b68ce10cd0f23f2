//! A flame graph in one file, with its root at the top so that a deep one opens on what matters.
//!
//! Each frame is a nested `<svg>` placed in percent, so the picture fits any width and clips its
//! own labels without the script, which adds zoom and search.

use crate::{Profile, printable};
use flarewalk_query::Node;
use std::io::{self, Write};

const ROW: u32 = 18;
const HEADER: u32 = 104;
const FOOTER: u32 = 44;
/// Frames below this part of the total are left out.
const SMALLEST: u64 = 20_000;
/// More than this makes a browser slow, so the smallest frames go first.
const MAX_FRAMES: usize = 50_000;

/// In the order of [`Category`](flarewalk_query::Category).
const LEGEND: [(&str, &str); 10] = [
    ("own", "Own code"),
    ("libraries", "Libraries"),
    ("framework", "Framework"),
    ("jit", "JIT"),
    ("gc", "GC"),
    ("runtime", "Runtime"),
    ("native", "Native"),
    ("profiler", "Profiler"),
    ("type", "Type"),
    ("other", "Other"),
];

/// `idle` is what the selection has set aside.
pub fn write(profile: &Profile, invert: bool, idle: u64, out: &mut impl Write) -> io::Result<()> {
    let recording = profile.selection.recording();
    let whole = profile.tree();
    let total = whole.total();
    let mut smallest = total / SMALLEST;
    let mut tree = if invert { whole.inverted(smallest) } else { whole.pruned(smallest) };
    while tree.nodes.len() > MAX_FRAMES && smallest < total / 2 {
        smallest = (smallest * 2).max(2);
        tree = tree.pruned(smallest);
    }

    let rows = tree.nodes.iter().map(|node| node.depth + 1).max().unwrap_or(1);
    let height = HEADER + rows * ROW + FOOTER;
    let title = escape(&profile.title());
    let unit = profile.metric.unit_in(profile.selection.recording());
    let top = if invert { "Leaves at the top" } else { "Callers above callees" };
    let aside =
        if idle > 0 { format!(", without {} of idleness", unit.show(idle)) } else { String::new() };
    let caveat = profile.metric.caveat(recording).unwrap_or_default();
    write!(
        out,
        r#"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{height}" data-row="{ROW}">
<title>{title}</title>
<style>{style}</style>
<rect class="page" width="100%" height="100%"/>
<svg x="1%" width="72%" height="36"><text class="title" y="28">{title}</text></svg>
<text class="dim" x="1%" y="48">{shown} in all{aside}. {top}. Click to zoom; Esc resets.</text>
<text class="caveat" x="1%" y="94">{caveat}</text>
<foreignObject x="74%" y="10" width="25%" height="30"><input xmlns="http://www.w3.org/1999/xhtml" id="search" type="search" placeholder="Search (press /)" aria-label="Search"/></foreignObject>
<text id="matched" class="dim" x="99%" y="56" text-anchor="end"/>
<svg x="1%" y="62" width="98%" height="16">
"#,
        style = include_str!("flame.css"),
        shown = unit.show(total),
        caveat = escape(caveat),
    )?;
    let classes: Vec<_> =
        tree.nodes.iter().map(|node| LEGEND[node.label.category(recording) as usize].0).collect();
    let used = LEGEND.iter().filter(|(class, _)| classes[1..].contains(class));
    for (x, (class, words)) in (0..).step_by(104).zip(used) {
        writeln!(
            out,
            r#"<g class="{class}" transform="translate({x})"><rect y="2" width="12" height="12" rx="2"/><text class="dim" x="17" y="12">{words}</text></g>"#
        )?;
    }

    writeln!(out, r#"</svg><svg id="frames" x="1%" y="{HEADER}" width="98%">"#)?;
    // Where the next node of each depth starts.
    let mut starts = vec![0];
    for (node, class) in tree.nodes.iter().zip(classes) {
        starts.truncate(node.depth as usize + 1);
        let start: u64 = starts[node.depth as usize];
        starts[node.depth as usize] = start.saturating_add(node.total_value);
        starts.push(start);
        write_frame(profile, node, class, start, total, out)?;
    }
    writeln!(
        out,
        r#"</svg>
<g id="tip" visibility="hidden"><rect rx="4" height="46"/><text x="10" y="19"/><text class="dim" x="10" y="36"/></g>
<script><![CDATA[{}]]></script>
</svg>"#,
        include_str!("flame.js")
    )
}

fn write_frame(
    profile: &Profile,
    node: &Node,
    class: &str,
    start: u64,
    total: u64,
    out: &mut impl Write,
) -> io::Result<()> {
    let recording = profile.selection.recording();
    let percent = |value: u64| value as f64 * 100.0 / total.max(1) as f64;
    let width = if node.depth == 0 { 100.0 } else { percent(node.total_value) };
    let plain_name = node.label.name(recording);
    let shade = plain_name.bytes().fold(0u8, |hash, byte| hash.wrapping_mul(31) ^ byte) % 3;
    let name = escape(&plain_name);
    let unit = profile.metric.unit_in(profile.selection.recording());
    let mut details = format!("{} ({width:.2}%)", unit.show(node.total_value));
    if node.self_value > 0 {
        details += &format!(", self {}", unit.show(node.self_value));
    }
    if let Some(module) = node.label.module(recording) {
        details += &format!(", in {}", escape(&module.name));
    }
    writeln!(
        out,
        r#"<svg class="{class} s{shade}" x="{x:.6}%" y="{y}" width="{width:.6}%" height="{height}"><title>{name}
{details}</title><rect width="100%" height="100%"/><text x="4" y="13">{label}</text></svg>"#,
        x = percent(start),
        y = node.depth * ROW,
        height = ROW - 1,
        label = if width >= 2.0 { name.as_str() } else { "" },
    )
}

/// For element content; no name goes into an attribute or the script.
fn escape(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
