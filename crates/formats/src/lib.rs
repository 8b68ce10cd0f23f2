//! Profile formats that Flarewalk reads and writes, one module each.
//!
//! Invariant: a name from a recording is only ever text. Each writer escapes it for its format.

pub mod chrome;
pub mod csv;
pub mod firefox;
pub mod folded;
pub mod gcdump;
mod marks;
pub mod nettrace;
pub mod otlp;
pub mod pprof;
pub mod quoting;
pub mod source;
pub mod speedscope;
pub mod svg;
mod text;

pub use text::{printable, write_json};

use flarewalk_query::{Label, Metric, Selection, Shape, Timeline, Tree};
use flarewalk_recording::ThreadId;
use serde::{Serialize, Serializer};

/// A JSON array whose items are made as it is written. Names repeat, so the output can be far larger
/// than the recording.
struct Streamed<F>(F);

impl<F: Fn() -> I, I: IntoIterator<Item: Serialize>> Serialize for Streamed<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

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

    fn timeline(&self, by_line: bool) -> Timeline<'_> {
        self.selection.timeline(self.metric, &Shape { by_line, ..self.shape.clone() })
    }

    fn thread_name(&self, thread: ThreadId) -> String {
        printable(&Label::Thread(thread).name(self.selection.recording())).into_owned()
    }

    fn title(&self) -> String {
        let command = self.selection.recording().run.command.iter();
        let words: Vec<_> = command
            .filter_map(
                |word| if word.starts_with('/') { word.rsplit('/').next() } else { Some(word) },
            )
            .collect();
        match words.as_slice() {
            [] => self.metric.title().to_owned(),
            _ => format!("{} of {}", self.metric.title(), printable(&words.join(" "))),
        }
    }
}
