//! The findings that a summary opens with.

use super::{Report, text};
use flarewalk_formats::printable;
use flarewalk_query::{Chain, Finding, stacks_without_plumbing};
use flarewalk_recording::{EMPTY_STACK, FrameKind, Stack};
use std::io::{self, Write};

const INDENT: &str = "   ";
const WIDTH: usize = 100;

impl Report<'_> {
    /// Each is followed by a blank line, and has up to `frames` lines of its stack.
    pub(super) fn findings(&self, frames: usize, out: &mut impl Write) -> io::Result<()> {
        let findings = self.selection.findings();
        if findings.is_empty() {
            return Ok(());
        }
        let stacks = stacks_without_plumbing(self.recording);
        for (number, finding) in (1..).zip(findings) {
            let Finding { title, evidence, remedy, pid, blamed, stack, .. } = finding;
            let several = self.recording.processes.len() > 1;
            let process = if several { format!(" (process {pid})") } else { String::new() };
            writeln!(out, "{number}. {title}{process}")?;
            paragraph(&evidence, out)?;
            if let (Some(stack), Some(blamed)) = (stack, blamed) {
                text::frames(&self.blamed_frames(&stacks, stack, blamed), frames, out)?;
            }
            paragraph(&format!("Remedy: {remedy}"), out)?;
            writeln!(out)?;
        }
        Ok(())
    }

    /// The managed frames from the one that the blamed method called, leaf first.
    fn blamed_frames(&self, stacks: &[Stack], chain: Chain, blamed: &str) -> Vec<String> {
        let frame = |entry: &Stack| &self.recording.frames[entry.frame as usize];
        let ids = std::iter::successors(Some(chain.id), |&id| Some(stacks[id as usize].parent));
        let entries = ids.take_while(|&id| id != EMPTY_STACK).map(|id| &stacks[id as usize]);
        let entries: Vec<_> = entries.filter(|e| frame(e).kind() == FrameKind::Managed).collect();
        let at = entries.iter().position(|entry| frame(entry).name == blamed).unwrap_or(0);
        let words = entries[at.saturating_sub(1)..].iter().map(|entry| {
            let name = &frame(entry).name;
            let location = entry.location.map(|id| self.recording.locations[id as usize]);
            location.map_or(name.clone(), |location| format!("{name}  {}", self.place(location)))
        });
        words.collect()
    }
}

fn paragraph(words: &str, out: &mut impl Write) -> io::Result<()> {
    let mut column = 0;
    for word in printable(words).split(' ') {
        let width = word.chars().count();
        if column > 0 && column + 1 + width > WIDTH {
            writeln!(out)?;
            column = 0;
        }
        let gap = if column == 0 { INDENT } else { " " };
        write!(out, "{gap}{word}")?;
        column += gap.len() + width;
    }
    writeln!(out)
}
