use crate::{Profile, printable};
use flarewalk_query::Label;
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

    // A line is never held whole, as deep stacks of long names can make one of gigabytes.
    let mut callers: Vec<&str> = Vec::new();
    for node in &tree.nodes[1..] {
        let name = names[&node.label].0.as_str();
        callers.truncate(node.depth as usize - 1);
        if node.self_value > 0 {
            for caller in &callers {
                out.write_all(caller.as_bytes())?;
                out.write_all(b";")?;
            }
            end_line(name, node.self_value, out)?;
        }
        callers.push(name);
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

fn end_line(leaf: &str, weight: u64, out: &mut impl Write) -> io::Result<()> {
    let before_number = leaf.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    match before_number.strip_suffix(' ') {
        // Flame graph tools take two numbers at the end of a line for a comparison.
        Some(start) => writeln!(out, "{start}_{} {weight}", &leaf[before_number.len()..]),
        None => writeln!(out, "{leaf} {weight}"),
    }
}
