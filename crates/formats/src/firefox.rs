//! The Firefox Profiler's processed format. The profiler upgrades older versions as it loads them.

use crate::marks::{Kind, Mark, marks};
use crate::{Code, Profile, printable};
use flarewalk_analysis::{Label, Metric, Stretch, ThreadRow, Tree, Unit, process_name};
use flarewalk_recording::FileId;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use std::io::{self, Write};

const FORMAT_VERSION: u32 = 49;
const GECKO_VERSION: u32 = 24;

/// In the order of [`Code`], then of [`Kind`].
const CATEGORIES: [(&str, &str); 10] = [
    ("Own code", "orange"),
    ("Framework", "blue"),
    ("Runtime", "purple"),
    ("Native", "green"),
    ("Type", "yellow"),
    ("Other", "grey"),
    ("GC", "brown"),
    ("JIT", "purple"),
    ("Exception", "red"),
    ("Lock", "magenta"),
];
const FIRST_MARK_CATEGORY: usize = Code::Other as usize + 1;

pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    let timeline = profile.timeline(true);
    let stretches: FxHashMap<_, _> = timeline.threads().map(|s| (s[0].weight.thread, s)).collect();
    let mut thread_marks = FxHashMap::<_, Vec<_>>::default();
    for mark in marks(profile.selection) {
        thread_marks.entry(mark.thread).or_default().push(mark);
    }

    write!(out, r#"{{"meta":{},"libs":[],"threads":["#, meta(profile))?;
    let mut separator = "\n";
    for row in profile.selection.threads() {
        let stretches = stretches.get(&row.id).copied().unwrap_or_default();
        let marks = thread_marks.remove(&row.id).unwrap_or_default();
        if !stretches.is_empty() || !marks.is_empty() {
            let thread = thread(profile, &row, &timeline.tree, stretches, &marks);
            write!(out, "{}{thread}", std::mem::replace(&mut separator, ",\n"))?;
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

fn column<T, V: Into<Value>>(rows: &[T], cell: impl FnMut(&T) -> V) -> Value {
    rows.iter().map(cell).collect()
}

fn thread(
    profile: &Profile,
    row: &ThreadRow,
    tree: &Tree,
    stretches: &[Stretch],
    marks: &[Mark],
) -> Value {
    let recording = profile.selection.recording();
    let process = &recording.processes[row.process as usize];
    let mut tables = Tables::default();
    let (weight_type, weights) = match profile.metric.unit() {
        Unit::Microseconds => ("tracing-ms", column(stretches, |s| ms(s.weight.value))),
        Unit::Bytes => ("bytes", column(stretches, |s| s.weight.value)),
        Unit::Count => ("samples", column(stretches, |s| s.weight.value)),
    };
    // A sample's CPU time there is that since the sample before.
    let mut earlier_cpu_us = 0;
    let mut samples = json!({
        "length": stretches.len(),
        "stack": column(stretches, |s| tables.stack(tree, s.node)),
        "time": column(stretches, |s| ms(s.weight.time_us)),
        "weight": weights,
        "weightType": weight_type,
    });
    if matches!(profile.metric, Metric::Cpu | Metric::Wall) {
        samples["threadCPUDelta"] =
            column(stretches, |s| std::mem::replace(&mut earlier_cpu_us, s.cpu_us));
    }

    let Tables { stacks, frames, .. } = &tables;
    let category = |label: &Label| Code::of(*label, recording) as usize;
    // A frame is a function at a line.
    let mut function_ids = FxHashMap::default();
    let mut functions: Vec<(Label, Option<FileId>)> = Vec::new();
    let function_of_frame = column(frames, |frame| {
        let label = frame.without_line(recording);
        let id = *function_ids.entry(label).or_insert_with(|| {
            functions.push((label, None));
            functions.len() - 1
        });
        functions[id].1 = functions[id].1.or(frame.location(recording).map(|at| at.file));
        id
    });
    let mut strings: Vec<_> =
        functions.iter().map(|(l, _)| printable(&l.name(recording)).into_owned()).collect();
    strings.extend(CATEGORIES[FIRST_MARK_CATEGORY..].iter().map(|(name, _)| name.to_string()));
    let file_names = column(&functions, |&(_, file)| {
        strings.push(printable(&recording.files[file? as usize].path).into_owned());
        Some(strings.len() - 1)
    });
    let each_function = |value: Value| vec![value; functions.len()];
    let each_frame = |value: Value| vec![value; frames.len()];
    let (none, no) = (each_frame(Value::Null), each_function(false.into()));
    json!({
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
        "samples": samples,
        "markers": {
            "length": marks.len(),
            "name": column(marks, |mark| functions.len() + mark.kind as usize),
            "category": column(marks, |mark| FIRST_MARK_CATEGORY + mark.kind as usize),
            "phase": column(marks, |mark| u8::from(mark.duration_us.is_some())),
            "startTime": column(marks, |mark| ms(mark.time_us)),
            "endTime": column(marks, |mark| mark.duration_us.map(|us| ms(mark.time_us) + ms(us))),
            "data": column(marks, |mark| json!({ "type": mark.kind.name(), "details": mark.words })),
        },
        "stackTable": {
            "length": stacks.len(),
            "prefix": column(stacks, |stack| stack.0),
            "frame": column(stacks, |stack| stack.1),
            "category": column(stacks, |stack| category(&frames[stack.1])),
            "subcategory": vec![0; stacks.len()],
        },
        "frameTable": {
            "length": frames.len(),
            "func": function_of_frame,
            "category": column(frames, category),
            "subcategory": each_frame(0.into()),
            "address": each_frame((-1).into()),
            "inlineDepth": each_frame(0.into()),
            "nativeSymbol": none, "innerWindowID": none, "implementation": none,
            "line": column(frames, |frame| frame.location(recording).map(|at| at.line)),
            "column": none,
        },
        "funcTable": {
            "length": functions.len(),
            "name": (0..functions.len()).collect::<Value>(),
            "isJS": no, "relevantForJS": no,
            "resource": each_function((-1).into()),
            "fileName": file_names,
            "lineNumber": each_function(Value::Null), "columnNumber": each_function(Value::Null),
        },
        "resourceTable": { "length": 0, "lib": [], "name": [], "host": [], "type": [] },
        "nativeSymbols": { "length": 0, "libIndex": [], "address": [], "name": [], "functionSize": [] },
        "stringArray": strings,
    })
}
