//! Chrome's trace events: a flame chart for each thread, in which `dur` is wall time and `tdur` is
//! CPU time. Marks that last get tracks of their own, since they would not nest with samples.

use crate::marks::{Kind, Mark, marks};
use crate::{Profile, printable};
use flarewalk_query::{Label, Stretch, Tree, process_name};
use flarewalk_recording::ThreadId;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value, json};
use std::io::{self, Write};

/// Samples are only about where they say. A smaller gap is closed, so as not to split a call.
const SMALLEST_GAP_US: u64 = 5_000;
/// Above any OS thread's id.
const FIRST_EXTRA_TRACK: u32 = 1 << 30;

pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    let (selection, recording) = (profile.selection, profile.selection.recording());
    out.write_all(br#"{"displayTimeUnit":"ms","traceEvents":["#)?;
    let events = Events { out, separator: b"\n" };
    let mut trace =
        Trace { profile, events, extra_tracks: FxHashMap::default(), names: FxHashMap::default() };
    for process in recording.processes.iter().filter(|p| selection.has_process(p.id)) {
        trace.name("process_name", (process.pid, 0), &printable(process_name(process)))?;
    }
    for thread in selection.threads() {
        trace.name("thread_name", (thread.pid, thread.os_id), &printable(&thread.name))?;
    }
    let timeline = profile.timeline(false);
    let threads: Vec<_> = (0..recording.threads.len() as ThreadId).collect();
    for (&thread, stretches) in threads.iter().zip(timeline.threads(&threads)) {
        trace.flame_chart(&timeline.tree, thread, &stretches)?;
    }
    for mark in marks(selection) {
        trace.mark(mark)?;
    }
    trace.call_spans()?;
    writeln!(out, "\n]}}")
}

/// A process id and a thread id.
type Track = (u32, u32);

/// The items of the `traceEvents` array.
struct Events<'a, W> {
    out: &'a mut W,
    separator: &'static [u8],
}

impl<W: Write> Events<'_, W> {
    fn push(&mut self, event: &impl Serialize) -> io::Result<()> {
        self.out.write_all(std::mem::replace(&mut self.separator, b",\n"))?;
        Ok(serde_json::to_writer(&mut *self.out, event)?)
    }
}

struct Trace<'a, W> {
    profile: &'a Profile<'a>,
    events: Events<'a, W>,
    extra_tracks: FxHashMap<(Track, &'static str), u32>,
    names: FxHashMap<Label, String>,
}

impl<W: Write> Trace<'_, W> {
    fn event(&mut self, (pid, tid): Track, mut event: Value) -> io::Result<()> {
        (event["pid"], event["tid"]) = (pid.into(), tid.into());
        self.events.push(&event)
    }

    fn name(&mut self, what: &str, track: Track, name: &str) -> io::Result<()> {
        self.event(track, json!({ "ph": "M", "name": what, "args": { "name": name } }))
    }

    fn track(&self, thread: ThreadId) -> Track {
        let recording = self.profile.selection.recording();
        let thread = &recording.threads[thread as usize];
        (recording.processes[thread.process as usize].pid, thread.os_id)
    }

    /// The track for one kind of thing on a thread, or for collections in its process.
    fn extra_track(&mut self, thread: ThreadId, what: &'static str) -> io::Result<Track> {
        let (pid, tid) = self.track(thread);
        let whole_process = what == Kind::Gc.name();
        let key = ((pid, if whole_process { 0 } else { tid }), what);
        let fresh = FIRST_EXTRA_TRACK + self.extra_tracks.len() as u32;
        let track = (pid, *self.extra_tracks.entry(key).or_insert(fresh));
        if track.1 == fresh {
            let owner =
                if whole_process { "pauses".into() } else { self.profile.thread_name(thread) };
            self.name("thread_name", track, &format!("{what}: {owner}"))?;
        }
        Ok(track)
    }

    /// A slice is written as it begins, so that callers come first. So its end is worked out ahead.
    fn flame_chart(
        &mut self,
        tree: &Tree,
        thread: ThreadId,
        stretches: &[Stretch],
    ) -> io::Result<()> {
        let ((pid, tid), recording) = (self.track(thread), self.profile.selection.recording());
        let (steps, mut slices) = (steps(tree, stretches), Vec::new());
        for (at, (stretch, step)) in stretches.iter().zip(&steps).enumerate() {
            let (mut node, mut last) = (&tree.nodes[stretch.node as usize], at);
            while node.depth > step.kept {
                while let Some(next) = steps.get(last + 1).filter(|next| next.kept >= node.depth) {
                    last = next.run_end;
                }
                slices.push((node.label, steps[last].end));
                node = &tree.nodes[node.parent as usize];
            }
            let Clocks { wall_us: ts, cpu_us: tts } = step.start;
            while let Some((label, end)) = slices.pop() {
                let name = self
                    .names
                    .entry(label)
                    .or_insert_with(|| printable(&label.name(recording)).into_owned());
                let (dur, tdur) = (end.wall_us - ts, end.cpu_us - tts);
                self.events.push(&SliceEvent {
                    ph: "X",
                    cat: "sample",
                    name,
                    pid,
                    tid,
                    ts,
                    dur,
                    tts,
                    tdur,
                })?;
            }
        }
        Ok(())
    }

    fn mark(&mut self, mark: Mark) -> io::Result<()> {
        let category = mark.kind().name().to_lowercase();
        let mut event = json!({ "ph": "i", "cat": category, "name": mark.words(self.profile.selection.recording()), "ts": mark.time_us });
        let Some(duration_us) = mark.duration_us else {
            event["s"] = "t".into();
            return self.event(self.track(mark.thread), event);
        };
        (event["ph"], event["dur"]) = ("X".into(), duration_us.into());
        let track = self.extra_track(mark.thread, mark.kind().name())?;
        self.event(track, event)
    }

    fn call_spans(&mut self) -> io::Result<()> {
        let (selection, recording) = (self.profile.selection, self.profile.selection.recording());
        for span in &recording.call_spans {
            if selection.has_time(span.time_ns / 1000)
                && selection.has_site(span.thread, span.stack, None)
                && let Some(leaf) = recording.walk(span.stack).next()
            {
                let name = printable(&recording.frames[leaf.frame as usize].name);
                let [ts, dur] = [span.time_ns, span.duration_ns].map(|ns| ns as f64 / 1e3);
                let track = self.extra_track(span.thread, "Calls")?;
                self.event(
                    track,
                    json!({ "ph": "X", "cat": "call", "name": name, "ts": ts, "dur": dur }),
                )?;
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Default)]
struct Clocks {
    wall_us: u64,
    cpu_us: u64,
}

/// Where a stretch lies on its track.
struct Step {
    start: Clocks,
    end: Clocks,
    /// How many frames go on from the stretch before.
    kept: u32,
    /// The last of the steps from here on that all keep at least as many.
    run_end: usize,
}

fn steps(tree: &Tree, stretches: &[Stretch]) -> Vec<Step> {
    let (mut steps, mut now, mut previous) = (Vec::<Step>::new(), Clocks::default(), 0);
    for stretch in stretches {
        let mut shared = std::mem::replace(&mut previous, stretch.node);
        if steps.is_empty() || stretch.time_us > now.wall_us.saturating_add(SMALLEST_GAP_US) {
            (now.wall_us, shared) = (stretch.time_us, 0);
        }
        while !(shared..tree.nodes[shared as usize].end).contains(&stretch.node) {
            shared = tree.nodes[shared as usize].parent;
        }
        let start = now;
        now.wall_us = now.wall_us.saturating_add(stretch.duration_us);
        now.cpu_us += u64::from(stretch.cpu_us);
        steps.push(Step { start, end: now, kept: tree.nodes[shared as usize].depth, run_end: 0 });
    }
    for at in (0..steps.len()).rev() {
        let mut last = at;
        while let Some(next) = steps.get(last + 1).filter(|next| next.kept >= steps[at].kept) {
            last = next.run_end;
        }
        steps[at].run_end = last;
    }
    steps
}

/// A large recording has hundreds of millions of these, which is too many to build as [`Value`]s.
#[derive(Serialize)]
struct SliceEvent<'a> {
    ph: &'static str,
    cat: &'static str,
    name: &'a str,
    pid: u32,
    tid: u32,
    ts: u64,
    dur: u64,
    tts: u64,
    tdur: u64,
}
