use crate::{Profile, printable};
use flarewalk_analysis::Label;
use flarewalk_recording::Recording;
use rustc_hash::FxHashMap;
use std::io::{self, Write};

/// Stacks that read the same share a line, whatever their threads' ids and frames' modules.
pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    let recording = profile.selection.recording();
    let mut names = FxHashMap::default();
    let mut first_with_name = FxHashMap::default();
    let tree = profile.tree().relabelled(|label| {
        let (_, first) = names.entry(label).or_insert_with(|| {
            let name = field(label, recording);
            (name.clone(), *first_with_name.entry(name).or_insert(label))
        });
        *first
    });

    let mut line = String::new();
    let mut ends = vec![0];
    for node in &tree.nodes[1..] {
        ends.truncate(node.depth as usize);
        line.truncate(ends[ends.len() - 1]);
        if node.depth > 1 {
            line.push(';');
        }
        line += &names[&node.label].0;
        ends.push(line.len());
        if node.self_value > 0 {
            write_line(&line, node.self_value, out)?;
        }
    }
    Ok(())
}

/// The format has no escapes, so what would be read as syntax is replaced.
fn field(label: Label, recording: &Recording) -> String {
    let name = printable(label.name(recording).trim()).replace(';', ":");
    match name.strip_prefix("# ") {
        // Such a line would be a comment.
        Some(rest) => format!("#_{rest}"),
        None if name.is_empty() => "[unnamed]".to_owned(),
        None => name,
    }
}

fn write_line(stack: &str, weight: u64, out: &mut impl Write) -> io::Result<()> {
    let before_number = stack.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    match before_number.strip_suffix(' ') {
        // Flame graph tools take two numbers at the end of a line for a comparison.
        Some(start) => writeln!(out, "{start}_{} {weight}", &stack[before_number.len()..]),
        None => writeln!(out, "{stack} {weight}"),
    }
}
