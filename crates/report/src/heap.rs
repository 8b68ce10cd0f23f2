//! The `heap` view.

use super::Report;
use super::json::{Keyed, write_noted};
use super::text::{self, count, counted, share, size, time};
use flarewalk_formats::printable;
use flarewalk_query::{
    HeapType, NO_SNAPSHOT, Retention, RootPath, Selection, ToldStep, snapshot_note,
};
use flarewalk_recording::{RootKind, Snapshot, TextId};
use serde::Serialize;
use std::cmp::Reverse;
use std::io::{self, IsTerminal, Write};

/// Finding a holder's path, or a type's paths, can take a pass over the heap.
const MAX_HOLDERS: usize = 50;
const TYPES_WITH_PATHS: usize = 3;
const MANY_OBJECTS: u64 = 2_000_000;

#[derive(Serialize)]
struct Heap<'a> {
    pid: u32,
    time_us: u64,
    pause_us: u64,
    partial: bool,
    why_partial: Option<&'a str>,
    note: Option<&'static str>,
    objects: u64,
    bytes: u64,
    unrooted_objects: u64,
    unrooted_bytes: u64,
    types: Vec<Amount<'a>>,
    holders: Vec<Path<'a>>,
    paths: Vec<Path<'a>>,
}

#[derive(Serialize)]
struct Amount<'a> {
    #[serde(rename = "type")]
    type_name: &'a str,
    objects: u64,
    bytes: u64,
    retained_bytes: u64,
}

#[derive(Serialize)]
struct Path<'a> {
    #[serde(flatten)]
    end: Amount<'a>,
    root: String,
    root_kind: Option<&'static str>,
    root_name: Option<&'a str>,
    steps: Vec<ToldStep<'a>>,
}

/// On a terminal, says why nothing is printed for some seconds.
pub(super) fn announce(selection: &Selection) {
    let objects: u64 = selection.snapshots().map(|snapshot| snapshot.bytes.len() as u64).sum();
    if objects >= MANY_OBJECTS && io::stderr().is_terminal() {
        eprintln!("flarewalk: analysing {}", counted(objects, "object"));
    }
}

/// A sentence for a snapshot that lacks objects.
pub(super) fn partial_note(snapshot: &Snapshot) -> Option<String> {
    let why = snapshot.why_partial()?;
    Some(format!("The heap snapshot is partial, because {why}; its sizes are too low."))
}

impl<'a> Report<'a> {
    pub(super) fn heap(&self, out: &mut impl Write) -> io::Result<()> {
        announce(self.selection);
        let snapshots: Vec<_> = self.selection.snapshots().collect();
        let mut heaps: Vec<_> = snapshots.iter().map(|snapshot| self.analyse(snapshot)).collect();
        let note = if self.recording.snapshots.is_empty() {
            Some(NO_SNAPSHOT)
        } else if heaps.is_empty() {
            Some("nothing passes the filters")
        } else if self.filter.type_name.is_some() && heaps.iter().all(|h| h.types.is_empty()) {
            Some("no type on the heap matches `--type`; leave it out to list them")
        } else {
            None
        };
        if self.options.json {
            heaps.iter_mut().for_each(|heap| heap.types.truncate(self.limit(0)));
            return write_noted(Keyed("snapshots", heaps), note, out);
        } else if note.is_some() {
            return text::nothing(note, out);
        }
        for (at, (heap, snapshot)) in heaps.iter().zip(snapshots).enumerate() {
            let gap = if at > 0 { "\n" } else { "" };
            let (bytes, objects) = (size(heap.bytes), counted(heap.objects, "object"));
            let (pid, moment, pause) =
                (heap.pid, self.clock.moment(heap.time_us), time(heap.pause_us));
            if self.recording.is_only_snapshots() {
                writeln!(out, "{gap}Heap: {bytes} in {objects}")?;
            } else {
                writeln!(
                    out,
                    "{gap}Heap of process {pid} at {moment}: {bytes} in {objects}, taken in {pause}"
                )?;
            }
            if let Some(note) = partial_note(snapshot) {
                writeln!(out, "{}", printable(&note))?;
            }
            heap.note.iter().try_for_each(|note| writeln!(out, "{note}"))?;
            if heap.unrooted_objects > 0 {
                let (bytes, objects) = (heap.unrooted_bytes, heap.unrooted_objects);
                writeln!(
                    out,
                    "No known root holds {} in {}.",
                    size(bytes),
                    counted(objects, "object")
                )?;
            }
            self.print_heap(heap, out)?;
        }
        Ok(())
    }

    fn print_heap(&self, heap: &Heap, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "\nBy type, with all that would be freed with its objects")?;
        let rows = heap.types.iter().map(|row| {
            let (retained, name) = (row.retained_bytes, row.type_name.to_owned());
            [share(retained, heap.bytes), size(retained), size(row.bytes), count(row.objects), name]
        });
        text::table(["Retained", "", "Own", "Objects", "<*Type"], rows, self.limit(15), out)?;
        if !heap.holders.is_empty() {
            writeln!(out, "\nBiggest holders")?;
        }
        heap.holders.iter().try_for_each(|holder| print_path(holder, heap.bytes, out))?;
        for paths in heap.paths.chunk_by(|a, b| a.end.type_name == b.end.type_name) {
            writeln!(out, "\nPaths to {}", printable(paths[0].end.type_name))?;
            paths.iter().try_for_each(|path| print_path(path, heap.bytes, out))?;
        }
        if self.filter.type_name.is_none() && !heap.types.is_empty() {
            writeln!(out, "\n`--type NAME` shows the paths to another type.")?;
        }
        Ok(())
    }

    fn analyse(&self, snapshot: &'a Snapshot) -> Heap<'a> {
        let retention = Retention::new(snapshot);
        let mut types = retention.types.clone();
        types.retain(|row| self.selection.has_type(row.type_name));
        let rows = |text, json| match self.options.limit {
            None if self.options.json => json,
            _ => self.limit(text),
        };
        let is_overview = self.filter.type_name.is_none();
        let holders = if is_overview { rows(5, 20).min(MAX_HOLDERS) } else { 0 };
        let holders = retention.holders(snapshot, None, holders).into_iter();
        let holders = holders.map(|holder| retention.path_to(snapshot, holder.object));
        // The paths to the types that fill the heap lead through those that retain it.
        let mut largest = types.clone();
        largest.sort_by_key(|row| Reverse(row.bytes));
        let limit = rows(if is_overview { 2 } else { 10 }, 20);
        let paths = (largest.iter().take(TYPES_WITH_PATHS))
            .flat_map(|row| retention.paths(snapshot, row.type_name, limit));
        let amount = |row: &HeapType| Amount {
            type_name: self.text(row.type_name),
            objects: row.objects,
            bytes: row.bytes,
            retained_bytes: row.retained_bytes,
        };
        Heap {
            pid: self.recording.processes[snapshot.process as usize].pid,
            time_us: snapshot.time_us,
            pause_us: snapshot.pause_us,
            partial: snapshot.why_partial().is_some(),
            why_partial: snapshot.why_partial(),
            note: snapshot_note(self.recording, snapshot),
            objects: retention.objects,
            bytes: retention.bytes,
            unrooted_objects: retention.unrooted_objects,
            unrooted_bytes: retention.unrooted_bytes,
            types: types.iter().map(amount).collect(),
            holders: holders.map(|path| self.named_path(snapshot, &path)).collect(),
            paths: paths.map(|path| self.named_path(snapshot, &path)).collect(),
        }
    }

    fn text(&self, id: TextId) -> &'a str {
        &self.recording.texts[id as usize]
    }

    fn named_path(&self, snapshot: &Snapshot, path: &RootPath) -> Path<'a> {
        let steps = path.tell(self.recording, snapshot);
        let RootPath { objects, bytes, retained_bytes, .. } = *path;
        Path {
            end: Amount {
                type_name: steps[steps.len() - 1].type_name,
                objects,
                bytes,
                retained_bytes,
            },
            root: path.root_name(self.recording),
            root_kind: path.root.map(|root| match root.kind() {
                RootKind::Static => "static",
                RootKind::ThreadStatic => "thread_static",
                RootKind::Stack => "stack",
                RootKind::Handle => "handle",
                RootKind::PinnedHandle => "pinned_handle",
                RootKind::Finalizer => "finalizer",
                RootKind::Other => "other",
            }),
            root_name: path.root.and_then(|root| root.name).map(|id| self.text(id)),
            steps,
        }
    }
}

fn print_path(path: &Path, heap_bytes: u64, out: &mut impl Write) -> io::Result<()> {
    let retained = path.end.retained_bytes;
    let (share, root) = (share(retained, heap_bytes), printable(&path.root));
    writeln!(out, "  {share:>6}  {:>7}  {root}", size(retained))?;
    path.steps.iter().try_for_each(|step| {
        let arrow = if step.after_gap { "→ … →" } else { "→" };
        let (name, repeats) = (printable(&step.label), text::repeats(step.objects as usize));
        writeln!(out, "{:19}{arrow} {name}{repeats}", "")
    })
}
