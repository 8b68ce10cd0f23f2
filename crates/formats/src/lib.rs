//! Profile formats that Flarewalk reads and writes, one module each.
//!
//! Invariant: a name from a recording is only ever text. Each writer escapes it for its format.

pub mod folded;
pub mod svg;
mod text;

pub use text::{printable, write_json};

use flarewalk_analysis::{Metric, Selection, Shape, Tree};

/// What to export.
pub struct Profile<'a> {
    pub selection: &'a Selection<'a>,
    pub metric: Metric,
    pub shape: Shape,
}

impl Profile<'_> {
    fn tree(&self) -> Tree {
        self.selection.tree(self.metric, &self.shape)
    }

    fn title(&self) -> String {
        let recording = self.selection.recording();
        match recording.run.command.as_slice() {
            [] => self.metric.title().to_owned(),
            command => format!("{} of {}", self.metric.title(), printable(&command.join(" "))),
        }
    }
}
