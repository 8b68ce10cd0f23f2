//! The viewer and a recording as one HTML file.

use crate::checkouts;
use crate::page::{BODY, HEAD, SCRIPT, STYLE};
use crate::query::{self, Analysed, Tracer};
use crate::wire::{Embedded, EmbeddedCollection, EmbeddedSnapshot, Page};
use base64::{engine::general_purpose::STANDARD, write::EncoderWriter};
use flarewalk_analysis::{Label, Retention, Unit, stacks_without_plumbing};
use flarewalk_recording::{ChecksumKind, Heap, Recording, Snapshot, StackId, ThreadId, WaitKind};
use flate2::{Compression, write::GzEncoder};
use std::cmp::Reverse;
use std::io::{self, BufWriter, Write};

/// The most samples, allocations, call counts, awaits or traced calls that a file holds one by one.
const MAX_EVENTS: usize = 500_000;

/// Finding the paths to one type reads every object. This bounds the objects read in all.
const MAX_OBJECT_VISITS: usize = 200_000_000;

const POLICY: &str =
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";

/// Writes a page that needs no server and no network.
///
/// Past 500,000 samples its timeline is coarser than the recording's, and the page says so. Totals
/// stay exact.
pub fn write_html(recording: &Recording, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, r#"{HEAD}<meta http-equiv="Content-Security-Policy" content="{POLICY}">"#)?;
    write!(out, r#"<style>{STYLE}</style>{BODY}<script type="text/plain" id="recording">"#)?;
    // In base 64, nothing that the recording holds can be taken for markup.
    let packer = GzEncoder::new(EncoderWriter::new(&mut *out, &STANDARD), Compression::new(4));
    let mut json = BufWriter::new(packer);
    serde_json::to_writer(&mut json, &embed(recording, MAX_EVENTS))?;
    json.into_inner()?.finish()?.finish()?;
    writeln!(out, "</script>\n<script>{SCRIPT}</script>")?;
    out.flush()
}

/// An event that can be merged with others of its site.
struct Event {
    site: Site,
    time_us: u64,
    values: [u64; 2],
}

/// Thread, stack, type, and a flag that depends on the kind of event.
type Site = (ThreadId, StackId, u32, bool);

fn embed(recording: &Recording, most: usize) -> Embedded {
    let event = |site, time_us, values| Event { site, time_us, values };
    let samples = recording.samples.iter().map(|s| {
        event((s.thread, s.stack, 0, s.blocked), s.time_us, [s.cpu_us, s.wall_us].map(u64::from))
    });
    let allocations = recording.allocations.iter().map(|a| {
        let site = (a.thread, a.stack, a.type_name, a.heap() == Heap::Large);
        event(site, a.time_us, [a.bytes, a.objects])
    });
    let calls = (recording.calls.iter())
        .map(|c| event((c.thread, c.stack, 0, false), c.time_us, [c.count, c.self_ns]));

    let awaits = (recording.awaits.iter())
        .map(|a| event((a.thread, a.stack, 0, false), a.time_us, [a.duration_us, 0]));

    let mut tables = Recording {
        modules: recording.modules.clone(),
        frames: recording.frames.clone(),
        stacks: recording.stacks.clone(),
        locations: recording.locations.clone(),
        ..Recording::default()
    };
    query::gather_unnamed(&mut tables);
    let folded = stacks_without_plumbing(&tables);
    let tracer = Tracer { recording: &tables, folded: &folded };

    let mut overview = query::overview("", recording, tracer);
    let mut fit = |what: &str, mut events: Vec<Event>| {
        let step_us = (events.len() > most).then(|| coarsen(&mut events, most));
        overview.notes.extend(step_us.map(|step_us| {
            let steps = if step_us < recording.duration_us {
                format!("steps of {}", Unit::Microseconds.show(step_us))
            } else {
                "a single step, so a time range tells nothing about them".to_owned()
            };
            format!(
                "To keep this file small, its timeline of {what} is coarsened to {steps}. \
                 Totals are exact; `flarewalk view` shows the recording in full."
            )
        }));
        (events, step_us)
    };
    let (mut samples, step_us) = fit("samples", samples.collect());
    if let Some(step_us) = step_us {
        lay_end_to_end(&mut samples, step_us);
    }
    let (allocations, _) = fit("allocations", allocations.collect());
    let (calls, _) = fit("call counts", calls.collect());
    let (awaits, _) = fit("awaits", awaits.collect());

    let mut spans: Vec<_> = recording.call_spans.iter().collect();
    if spans.len() > most {
        spans.select_nth_unstable_by_key(most, |span| Reverse(span.duration_ns));
        spans.truncate(most);
        overview.notes.push(format!(
            "To keep this file small, its flame charts hold only the {} longest traced calls. \
             Counts and times are exact; `flarewalk view` shows every call.",
            Unit::Count.show(most as u64)
        ));
    }

    let frames = 0..tables.frames.len() as u32;
    Embedded {
        overview,
        frames: frames.map(|id| query::label(&tables, Label::Frame(id))).collect(),
        texts: recording.texts.clone(),
        stacks: (tables.stacks.iter())
            .map(|stack| (stack.parent, stack.frame, query::mark(stack), stack.location))
            .collect(),
        folded: ((0..).zip(&folded).zip(&tables.stacks))
            .filter(|((_, folded), stack)| folded != stack)
            .map(|((id, folded), _)| (id, folded.parent, query::mark(folded)))
            .collect(),
        locations: recording.locations.iter().map(|at| (at.file, at.line, at.tier)).collect(),
        sources: recording.files.iter().map(checkouts::embedded).collect(),
        known_files: (recording.files.iter())
            .map(|file| file.text.is_some() || file.checksum_kind() != ChecksumKind::None)
            .collect(),
        snapshots: recording.snapshots.iter().map(|s| embed_snapshot(recording, s)).collect(),
        findings: query::findings(recording, tracer),
        awaits: awaits.into_iter().map(|a| (a.time_us, a.site.0, a.site.1, a.values[0])).collect(),
        samples: (samples.into_iter())
            .map(|Event { site: s, time_us, values: v }| (time_us, s.0, s.1, s.3, v[0], v[1]))
            .collect(),
        allocations: (allocations.into_iter())
            .map(|Event { site: s, time_us, values: v }| (time_us, s.0, s.1, s.2, s.3, v[0], v[1]))
            .collect(),
        calls: (calls.into_iter())
            .map(|Event { site: s, time_us, values: v }| (time_us, s.0, s.1, v[0], v[1]))
            .collect(),
        survivors: (recording.survivors.iter())
            .map(|survivor| (survivor.allocation, survivor.freed_us))
            .map(|(a, freed_us)| (a.time_us, a.thread, a.stack, a.type_name, a.bytes, freed_us))
            .collect(),
        exceptions: (recording.exceptions.iter())
            .map(|e| (e.time_us, e.thread, e.stack, e.type_name, e.message, e.catcher, e.unhandled))
            .collect(),
        waits: (recording.waits.iter())
            .map(|w| (w.time_us, w.thread, w.stack, w.duration_us, w.kind() == WaitKind::Handle))
            .collect(),
        call_spans: spans.iter().map(|s| (s.time_ns, s.duration_ns, s.thread, s.stack)).collect(),
        heap: query::heap_sizes(recording),
        collections: (recording.collections.iter())
            .map(|c| EmbeddedCollection {
                row: query::collection_row(recording, c),
                thread: c.thread,
                pauses: c.pauses.iter().map(|pause| (pause.time_us, pause.duration_us)).collect(),
            })
            .collect(),
        compilations: (recording.compilations.iter())
            .map(|c| (query::compilation_row(recording, c), c.thread))
            .collect(),
    }
}

fn embed_snapshot(recording: &Recording, snapshot: &Snapshot) -> EmbeddedSnapshot {
    let analysed = Analysed { recording, snapshot, retention: &Retention::new(snapshot) };
    let all =
        Page { sort: String::new(), descending: false, search: String::new(), limit: usize::MAX };
    let heap = analysed.types(&all);
    let types = (MAX_OBJECT_VISITS / snapshot.type_names.len().max(1)).clamp(20, 500);
    let paths = heap.rows.iter().take(types).map(|row| analysed.paths(row.id)).collect();
    EmbeddedSnapshot { heap, paths }
}

/// Merges the events of each site within the shortest round step of time that leaves at most `most`,
/// or within one step for the whole recording if none does. Returns the step.
fn coarsen(events: &mut Vec<Event>, most: usize) -> u64 {
    events.sort_unstable_by_key(|event| (event.site, event.time_us));
    let last_us = events.iter().map(|event| event.time_us).max().unwrap_or(0);
    let same = |a: &Event, b: &Event, step_us: u64| {
        a.site == b.site && a.time_us / step_us == b.time_us / step_us
    };
    let fits = |step_us| events.chunk_by(|a, b| same(a, b, step_us)).nth(most).is_none();
    let mut steps = (3..19).flat_map(|power| [1, 2, 5].map(|factor| factor * 10u64.pow(power)));
    let step_us = steps.find(|&step_us| step_us > last_us || fits(step_us)).unwrap_or(u64::MAX);
    events.dedup_by(|later, kept| {
        let merge = same(later, kept, step_us);
        if merge {
            kept.values = [0, 1].map(|at| kept.values[at].saturating_add(later.values[at]));
        }
        merge
    });
    step_us
}

/// Merged samples would overlap, so those of one thread and step are made to follow each other.
fn lay_end_to_end(samples: &mut [Event], step_us: u64) {
    samples.sort_unstable_by_key(|sample| (sample.site.0, sample.time_us));
    let slot = |sample: &Event| (sample.site.0, sample.time_us / step_us);
    for group in samples.chunk_by_mut(|a, b| slot(a) == slot(b)) {
        let mut time_us = group[0].time_us;
        for sample in group {
            sample.time_us = time_us;
            time_us = time_us.saturating_add(sample.values[1]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use flarewalk_recording::{Builder, CallSpan, FrameKind, Process, Sample, Thread};

    const HOSTILE: &str = "</script><script>alert(1)</script><!--";

    /// One thread that goes round three stacks for 3,000 samples of 1 ms, each a traced call too.
    fn recording() -> Recording {
        let mut builder = Builder::default();
        builder.process(Process::default());
        let thread = builder.thread(Thread { name: HOSTILE.into(), ..Thread::default() }).id;
        let stacks = ["A", "B", HOSTILE].map(|name| {
            let frame = builder.frame(name, None, FrameKind::Managed);
            builder.stack_of([frame])
        });
        for (at, &stack) in (0..3000).zip(stacks.iter().cycle()) {
            let (time_us, cpu_us, wall_us) = (at * 1000, 900 + stack, 1000);
            let span = CallSpan { time_ns: time_us * 1000, thread, stack, duration_ns: at };
            builder.batch.call_spans.push(span);
            let sample = Sample { time_us, thread, stack, cpu_us, wall_us, blocked: false };
            builder.batch.samples.push(sample);
        }
        builder.finish().unwrap()
    }

    #[test]
    fn no_name_appears_in_the_markup() {
        let mut html = Vec::new();
        write_html(&recording(), &mut html).unwrap();
        let html = String::from_utf8(html).unwrap();
        assert!(!html.contains("alert(1)"));
        assert_eq!(html.matches("</script>").count(), 2);
    }

    #[test]
    fn a_recording_at_the_limit_is_whole() {
        let embedded = embed(&recording(), 3000);
        assert_eq!((embedded.samples.len(), embedded.call_spans.len()), (3000, 3000));
        assert_eq!(embedded.overview.notes, [""; 0]);
    }

    #[test]
    fn a_larger_one_is_coarsened_keeps_its_totals_and_says_so() {
        let embedded = embed(&recording(), 100);
        assert_eq!(embedded.samples.len(), 90);
        for stack in 1..=3 {
            let cpu = embedded.samples.iter().filter(|s| s.2 == stack).map(|s| s.4);
            assert_eq!(cpu.sum::<u64>(), 1000 * u64::from(900 + stack));
        }
        assert!(embedded.samples.windows(2).all(|pair| pair[0].0 + pair[0].5 == pair[1].0));
        assert_eq!(embedded.call_spans.iter().map(|span| span.1).min(), Some(2900));
        let notes = &embedded.overview.notes;
        assert!(notes[0].contains("steps of 100 ms") && notes[1].contains("100 longest"));
        assert!(embed(&recording(), 2).overview.notes[0].contains("a single step"));
    }
}
