//! The Firefox Profiler's processed format. The profiler upgrades older versions as it loads them.

use crate::marks::{Kind, Mark, marks};
use crate::{Profile, Streamed, printable};
use flarewalk_query::{Category, Label, Metric, Stretch, ThreadRow, Tree, Unit, process_name};
use flarewalk_recording::{FileId, Recording};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value, json};
use std::io::{self, Write};
use std::iter::repeat_n;

const FORMAT_VERSION: u32 = 49;
const GECKO_VERSION: u32 = 24;

/// In the order of [`Category`], then of the kinds of marks that are no category of code.
const CATEGORIES: [(&str, &str); 12] = [
    ("Own code", "orange"),
    ("Libraries", "lightred"),
    ("Framework", "blue"),
    ("JIT", "lightblue"),
    ("GC", "brown"),
    ("Runtime", "purple"),
    ("Native", "green"),
    ("Profiler", "darkgray"),
    ("Type", "yellow"),
    ("Other", "grey"),
    ("Exception", "red"),
    ("Lock", "magenta"),
];

fn category_of(kind: Kind) -> usize {
    match kind {
        Kind::Gc => Category::Gc as usize,
        Kind::Jit => Category::Jit as usize,
        Kind::Exception => Category::ALL.len(),
        Kind::Lock => Category::ALL.len() + 1,
    }
}

pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    let timeline = profile.timeline(true);
    let mut thread_marks = FxHashMap::<_, Vec<_>>::default();
    for mark in marks(profile.selection) {
        thread_marks.entry(mark.thread).or_default().push(mark);
    }

    write!(out, r#"{{"meta":{},"libs":[],"threads":["#, meta(profile))?;
    let mut separator = "\n";
    let rows = profile.selection.threads();
    let ids: Vec<_> = rows.iter().map(|row| row.id).collect();
    for (row, stretches) in rows.iter().zip(timeline.threads(&ids)) {
        let marks = thread_marks.remove(&row.id).unwrap_or_default();
        if !stretches.is_empty() || !marks.is_empty() {
            out.write_all(std::mem::replace(&mut separator, ",\n").as_bytes())?;
            write_thread(profile, row, &timeline.tree, &stretches, &marks, out)?;
        }
    }
    writeln!(out, "\n]}}")
}

fn ms(us: u64) -> f64 {
    us as f64 / 1e3
}

fn meta(profile: &Profile) -> Value {
    let recording = profile.selection.recording();
    let rate_hz = recording.processes.iter().map(|process| process.rate_hz).max().unwrap_or(0);
    let categories = CATEGORIES
        .map(|(name, color)| json!({ "name": name, "color": color, "subcategories": ["Other"] }));
    let schemas = [Kind::Gc, Kind::Jit, Kind::Exception, Kind::Lock].map(|kind| {
        json!({
            "name": kind.name(),
            "display": ["marker-chart", "marker-table", "timeline-overview"],
            "chartLabel": "{marker.data.details}",
            "tableLabel": "{marker.data.details}",
            "data": [{ "key": "details", "label": "Details", "format": "string", "searchable": true }],
        })
    });
    json!({
        "version": GECKO_VERSION,
        "preprocessedProfileVersion": FORMAT_VERSION,
        "product": profile.title(),
        "oscpu": printable(&recording.run.platform),
        "interval": if rate_hz == 0 { 1.0 } else { 1e3 / f64::from(rate_hz) },
        "startTime": ms(recording.run.started_unix_us),
        "processType": 0,
        "stackwalk": 1,
        "symbolicated": true,
        "usesOnlyOneStackType": true,
        "sourceCodeIsNotOnSearchfox": true,
        "sampleUnits": { "time": "ms", "eventDelay": "ms", "threadCPUDelta": "µs" },
        "categories": categories,
        "markerSchema": schemas,
    })
}

/// The part of the tree that one thread's samples use, numbered as its tables need.
#[derive(Default)]
struct Tables {
    stack_ids: FxHashMap<usize, usize>,
    /// Each with its caller's stack and its own frame.
    stacks: Vec<(Option<usize>, usize)>,
    frame_ids: FxHashMap<Label, usize>,
    frames: Vec<Label>,
}

impl Tables {
    fn stack(&mut self, tree: &Tree, mut node: usize) -> Option<usize> {
        let mut fresh = Vec::new();
        while node != 0 && !self.stack_ids.contains_key(&node) {
            fresh.push(node);
            node = tree.nodes[node].parent as usize;
        }
        fresh.into_iter().rev().fold(self.stack_ids.get(&node).copied(), |caller, node| {
            let frame =
                *self.frame_ids.entry(tree.nodes[node].label).or_insert_with_key(|&label| {
                    self.frames.push(label);
                    self.frames.len() - 1
                });
            self.stack_ids.insert(node, self.stacks.len());
            self.stacks.push((caller, frame));
            Some(self.stacks.len() - 1)
        })
    }
}

/// A JSON object that is written a field at a time.
struct Object<'a, W> {
    out: &'a mut W,
    separator: &'static str,
}

impl<W: Write> Object<'_, W> {
    fn write(out: &mut W, fill: impl FnOnce(&mut Object<W>) -> io::Result<()>) -> io::Result<()> {
        fill(&mut Object { out, separator: "{" })?;
        out.write_all(b"}")
    }

    fn key(&mut self, key: &str) -> io::Result<()> {
        write!(self.out, "{}\"{key}\":", std::mem::replace(&mut self.separator, ","))
    }

    fn field(&mut self, key: &str, value: impl Serialize) -> io::Result<()> {
        self.key(key)?;
        Ok(serde_json::to_writer(&mut *self.out, &value)?)
    }

    fn column<T, V: Serialize>(
        &mut self,
        key: &str,
        rows: &[T],
        cell: impl Fn(&T) -> V,
    ) -> io::Result<()> {
        self.field(key, Streamed(|| rows.iter().map(&cell)))
    }

    /// Columns that have the same value in every row.
    fn constants(&mut self, keys: &[&str], length: usize, value: impl Serialize) -> io::Result<()> {
        keys.iter().try_for_each(|key| self.field(key, Streamed(|| repeat_n(&value, length))))
    }

    fn table(
        &mut self,
        key: &str,
        length: usize,
        fill: impl FnOnce(&mut Object<W>) -> io::Result<()>,
    ) -> io::Result<()> {
        self.key(key)?;
        Object::write(self.out, |table| table.field("length", length).and_then(|()| fill(table)))
    }
}

fn write_thread<W: Write>(
    profile: &Profile,
    row: &ThreadRow,
    tree: &Tree,
    stretches: &[Stretch],
    marks: &[Mark],
    out: &mut W,
) -> io::Result<()> {
    let recording = profile.selection.recording();
    let process = &recording.processes[row.process as usize];
    let mut tables = Tables::default();
    let stacks: Vec<_> = stretches.iter().map(|s| tables.stack(tree, s.node as usize)).collect();
    let facts = json!({
        "name": printable(&row.name),
        "tid": row.os_id,
        "pid": row.pid.to_string(),
        "isMainThread": row.os_id == row.pid,
        "processName": printable(process_name(process)),
        "processType": "default",
        "processStartupTime": ms(process.start_us),
        "processShutdownTime": process.end_us.map(ms),
        "registerTime": ms(row.start_us),
        "unregisterTime": row.end_us.map(ms),
        "showMarkersInTimeline": true,
        "pausedRanges": [],
        "resourceTable": { "length": 0, "lib": [], "name": [], "host": [], "type": [] },
        "nativeSymbols": { "length": 0, "libIndex": [], "address": [], "name": [], "functionSize": [] },
    });
    Object::write(out, |thread| {
        facts
            .as_object()
            .into_iter()
            .flatten()
            .try_for_each(|(key, value)| thread.field(key, value))?;
        thread.table("samples", stretches.len(), |samples| {
            samples.field("stack", &stacks)?;
            write_samples(profile.metric, stretches, samples)
        })?;
        thread.table("markers", marks.len(), |table| write_marks(recording, marks, table))?;
        write_code(recording, &tables, thread)
    })
}

fn write_samples(
    metric: Metric,
    stretches: &[Stretch],
    table: &mut Object<impl Write>,
) -> io::Result<()> {
    table.column("time", stretches, |s| ms(s.time_us))?;
    if metric.unit() == Unit::Microseconds {
        table.column("weight", stretches, |s| ms(s.value))?;
    } else {
        table.column("weight", stretches, |s| s.value)?;
    }
    if matches!(metric, Metric::Cpu | Metric::Wall) {
        // A sample's CPU time there is that since the sample before.
        let earlier =
            || [0].into_iter().chain(stretches.iter().map(|s| s.cpu_us)).take(stretches.len());
        table.field("threadCPUDelta", Streamed(earlier))?;
    }
    let weight_type = match metric.unit() {
        Unit::Microseconds | Unit::Samples(_) => "tracing-ms",
        Unit::Bytes => "bytes",
        Unit::Count => "samples",
    };
    table.field("weightType", weight_type)
}

/// The kinds of mark are the first strings.
fn write_marks(
    recording: &Recording,
    marks: &[Mark],
    table: &mut Object<impl Write>,
) -> io::Result<()> {
    table.column("name", marks, |mark| mark.kind() as usize)?;
    table.column("category", marks, |mark| category_of(mark.kind()))?;
    table.column("phase", marks, |mark| u8::from(mark.duration_us.is_some()))?;
    table.column("startTime", marks, |mark| ms(mark.time_us))?;
    table.column("endTime", marks, |mark| mark.duration_us.map(|us| ms(mark.time_us) + ms(us)))?;
    table.column(
        "data",
        marks,
        |mark| json!({ "type": mark.kind().name(), "details": mark.words(recording) }),
    )
}

/// A frame is a function at a line.
fn write_code(
    recording: &Recording,
    tables: &Tables,
    thread: &mut Object<impl Write>,
) -> io::Result<()> {
    let Tables { stacks, frames, .. } = tables;
    let category = |label: &Label| label.category(recording) as usize;
    let (mut functions, mut files) =
        (IndexMap::<Label, Option<usize>>::new(), IndexSet::<FileId>::new());
    for frame in frames {
        let file = functions.entry(frame.without_line(recording)).or_default();
        *file = file.or_else(|| frame.location(recording).map(|at| files.insert_full(at.file).0));
    }
    thread.table("stackTable", stacks.len(), |table| {
        table.column("prefix", stacks, |stack| stack.0)?;
        table.column("frame", stacks, |stack| stack.1)?;
        table.column("category", stacks, |stack| category(&frames[stack.1]))?;
        table.constants(&["subcategory"], stacks.len(), 0)
    })?;
    thread.table("frameTable", frames.len(), |table| {
        table.column("func", frames, |frame| {
            functions.get_index_of(&frame.without_line(recording))
        })?;
        table.column("category", frames, category)?;
        table.column("line", frames, |frame| {
            frame.location(recording).map(|at| at.line).filter(|&line| line > 0)
        })?;
        table.constants(&["subcategory", "inlineDepth"], frames.len(), 0)?;
        table.constants(&["address"], frames.len(), -1)?;
        table.constants(
            &["nativeSymbol", "innerWindowID", "implementation", "column"],
            frames.len(),
            (),
        )
    })?;
    let kinds =
        [Kind::Gc, Kind::Jit, Kind::Exception, Kind::Lock].map(|it| CATEGORIES[category_of(it)]);
    let first_file = kinds.len() + functions.len();
    thread.table("funcTable", functions.len(), |table| {
        table.field("name", Streamed(|| kinds.len()..first_file))?;
        table.field(
            "fileName",
            Streamed(|| functions.values().map(|file| file.map(|at| first_file + at))),
        )?;
        table.constants(&["isJS", "relevantForJS"], functions.len(), false)?;
        table.constants(&["resource"], functions.len(), -1)?;
        table.constants(&["lineNumber", "columnNumber"], functions.len(), ())
    })?;
    let strings = || {
        (kinds.iter().map(|kind| kind.0.into()))
            .chain(functions.keys().map(|label| label.name(recording)))
            .chain(files.iter().map(|&file| recording.files[file as usize].path.as_str().into()))
            .map(|text| printable(&text).into_owned())
    };
    thread.field("stringArray", Streamed(strings))
}
