//! The runtime's events as marks on a timeline.

use crate::printable;
use flarewalk_analysis::Selection;
use flarewalk_recording::{ThreadId, WaitKind};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Gc,
    Jit,
    Exception,
    Lock,
}

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Gc => "GC",
            Self::Jit => "JIT",
            Self::Exception => "Exception",
            Self::Lock => "Lock",
        }
    }
}

pub(crate) struct Mark {
    pub kind: Kind,
    pub thread: ThreadId,
    pub time_us: u64,
    /// None for an instant.
    pub duration_us: Option<u64>,
    pub words: String,
}

/// In order of time. A collection has a mark for each of its pauses.
pub(crate) fn marks(selection: &Selection) -> Vec<Mark> {
    let recording = selection.recording();
    let text = |id: u32| &recording.texts[id as usize];
    let mut marks = Vec::new();
    let mut mark = |kind, thread, time_us, duration_us, words: &str| {
        marks.push(Mark { kind, thread, time_us, duration_us, words: printable(words).into() });
    };
    for c in selection.collections() {
        let words = format!("GC {}: generation {}, {}", c.number, c.generation, c.reason);
        for pause in &c.pauses {
            mark(Kind::Gc, c.thread, pause.time_us, Some(pause.duration_us), &words);
        }
        if c.pauses.is_empty() {
            mark(Kind::Gc, c.thread, c.time_us, None, &words);
        }
    }
    for c in selection.compilations() {
        let words = format!("{} ({})", recording.frames[c.method as usize].name, text(c.tier));
        mark(Kind::Jit, c.thread, c.time_us, Some(c.duration_us), &words);
    }
    for e in selection.throws() {
        let message = e.message.map(|id| format!(": {}", text(id))).unwrap_or_default();
        mark(
            Kind::Exception,
            e.thread,
            e.time_us,
            None,
            &format!("{}{message}", text(e.type_name)),
        );
    }
    for w in recording.waits.iter().filter(|wait| wait.kind() == WaitKind::Lock) {
        if selection.has_site(w.thread, w.stack, None)
            && let Some(span) = selection.clip(w.time_us, w.duration_us)
        {
            mark(
                Kind::Lock,
                w.thread,
                span.start,
                Some(span.end - span.start),
                "Waiting for a lock",
            );
        }
    }
    marks.sort_by_key(|mark| mark.time_us);
    marks
}
