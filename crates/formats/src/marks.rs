//! The runtime's events as marks on a timeline.

use crate::printable;
use flarewalk_query::Selection;
use flarewalk_recording::{Collection, Compilation, Exception, Recording, ThreadId, WaitKind};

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

pub(crate) struct Mark<'a> {
    pub thread: ThreadId,
    pub time_us: u64,
    /// None for an instant.
    pub duration_us: Option<u64>,
    event: Event<'a>,
}

enum Event<'a> {
    Gc(&'a Collection),
    Jit(Compilation),
    Exception(&'a Exception),
    Lock,
}

impl Mark<'_> {
    pub(crate) fn kind(&self) -> Kind {
        match self.event {
            Event::Gc(_) => Kind::Gc,
            Event::Jit(_) => Kind::Jit,
            Event::Exception(_) => Kind::Exception,
            Event::Lock => Kind::Lock,
        }
    }

    pub(crate) fn words(&self, recording: &Recording) -> String {
        let text = |id: u32| &recording.texts[id as usize];
        let words = match self.event {
            Event::Gc(c) => match c.known_generation() {
                Some(generation) => {
                    format!("GC {}: generation {generation}, {}", c.number, c.reason)
                }
                None => format!("GC {}", c.number),
            },
            Event::Jit(c) => {
                format!("{} ({})", recording.frames[c.method as usize].name, text(c.tier))
            }
            Event::Exception(&Exception { type_name, message: Some(message), .. }) => {
                format!("{}: {}", text(type_name), text(message))
            }
            Event::Exception(e) => text(e.type_name).clone(),
            Event::Lock => "Waiting for a lock".to_owned(),
        };
        match self.event {
            Event::Exception(e) if e.count() > 1 => {
                format!("{} × {}", e.count(), printable(&words))
            }
            _ => printable(&words).into_owned(),
        }
    }
}

/// In order of time. A collection has a mark for each of its pauses.
pub(crate) fn marks<'a>(selection: &Selection<'a>) -> Vec<Mark<'a>> {
    let mut marks = Vec::new();
    let mut mark = |event, thread, time_us, duration_us| {
        marks.push(Mark { thread, time_us, duration_us, event })
    };
    for c in selection.collections() {
        for pause in &c.pauses {
            mark(Event::Gc(c), c.thread, pause.time_us, Some(pause.duration_us));
        }
        if c.pauses.is_empty() {
            mark(Event::Gc(c), c.thread, c.time_us, None);
        }
    }
    selection
        .compilations()
        .for_each(|c| mark(Event::Jit(c), c.thread, c.time_us, Some(c.duration_us)));
    selection.throws().for_each(|e| mark(Event::Exception(e), e.thread, e.time_us, None));
    for w in selection.recording().waits.iter().filter(|wait| wait.kind() == WaitKind::Lock) {
        if !w.spinning
            && selection.has_site(w.thread, w.stack, None)
            && let Some(span) = selection.clip(w.time_us, w.duration_us)
        {
            mark(Event::Lock, w.thread, span.start, Some(span.end - span.start));
        }
    }
    marks.sort_by_key(|mark| mark.time_us);
    marks
}
