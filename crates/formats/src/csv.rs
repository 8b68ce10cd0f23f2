//! Methods by self and total, as comma-separated values.

use crate::{Profile, printable};
use flarewalk_query::{Label, Sort, Tree};
use std::io::{self, Write};

pub fn write(profile: &Profile, sort: Sort, out: &mut impl Write) -> io::Result<()> {
    let recording = profile.selection.recording();
    let unit = profile.metric.unit().suffix();
    let thread = if profile.shape.by_thread { "thread,thread_id,pid," } else { "" };
    write!(out, "{thread}name,module,self_{unit},total_{unit},self_percent,total_percent\r\n")?;

    let whole = profile.tree();
    let percent = |value: u64| value as f64 * 100.0 / whole.total().max(1) as f64;
    let mut write_rows = |start: &str, tree: &Tree| {
        tree.rows(recording, sort).into_iter().try_for_each(|function| {
            let name = cell(&function.label.name(recording));
            let module = cell(function.label.module(recording).map_or("", |module| &module.name));
            let (own, total) = (function.self_value, function.total_value);
            let percents = format_args!("{:.3},{:.3}", percent(own), percent(total));
            write!(out, "{start}{name},{module},{own},{total},{percents}\r\n")
        })
    };
    if !profile.shape.by_thread {
        return write_rows("", &whole);
    }
    for at in whole.children(0) {
        let label @ Label::Thread(id) = whole.nodes[at].label else { continue };
        let thread = &recording.threads[id as usize];
        let pid = recording.processes[thread.process as usize].pid;
        let start = format!("{},{},{pid},", cell(&label.name(recording)), thread.os_id);
        write_rows(&start, &whole.subtree(at))?;
    }
    Ok(())
}

/// Quotes do not stop a spreadsheet from running a formula; a leading apostrophe does.
fn cell(text: &str) -> String {
    let text = printable(text);
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("\"{guard}{}\"", text.replace('"', "\"\""))
}
