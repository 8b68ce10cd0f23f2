//! pprof: gzipped protobuf with a value for every recorded metric, and labels for the thread.

use crate::{Profile, printable};
use flarewalk_analysis::{Label, Metric, Selection, Shape, Unit, process_name};
use flarewalk_recording::{FileId, Recording, ThreadId};
use flate2::{Compression, write::GzEncoder};
use prost::Message;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io::{self, Write};

/// The part of `profile.proto` that is used. Strings are indices into the string table.
mod proto {
    use prost::Message;

    #[derive(Message)]
    pub struct Profile {
        #[prost(message, repeated, tag = "1")]
        pub sample_types: Vec<ValueType>,
        #[prost(message, repeated, tag = "2")]
        pub samples: Vec<Sample>,
        #[prost(message, repeated, tag = "4")]
        pub locations: Vec<Location>,
        #[prost(message, repeated, tag = "5")]
        pub functions: Vec<Function>,
        #[prost(string, repeated, tag = "6")]
        pub strings: Vec<String>,
        #[prost(uint64, tag = "9")]
        pub time_nanos: u64,
        #[prost(uint64, tag = "10")]
        pub duration_nanos: u64,
        #[prost(message, optional, tag = "11")]
        pub period_type: Option<ValueType>,
        #[prost(uint64, tag = "12")]
        pub period: u64,
        #[prost(uint64, repeated, tag = "13")]
        pub comments: Vec<u64>,
        #[prost(uint64, tag = "14")]
        pub default_sample_type: u64,
    }

    #[derive(Message)]
    pub struct ValueType {
        #[prost(uint64, tag = "1")]
        pub name: u64,
        #[prost(uint64, tag = "2")]
        pub unit: u64,
    }

    #[derive(Message)]
    pub struct Sample {
        /// Leaf first.
        #[prost(uint64, repeated, tag = "1")]
        pub locations: Vec<u64>,
        #[prost(uint64, repeated, tag = "2")]
        pub values: Vec<u64>,
        #[prost(message, repeated, tag = "3")]
        pub labels: Vec<Label>,
    }

    #[derive(Message)]
    pub struct Label {
        #[prost(uint64, tag = "1")]
        pub key: u64,
        #[prost(uint64, tag = "2")]
        pub text: u64,
    }

    #[derive(Message)]
    pub struct Location {
        #[prost(uint64, tag = "1")]
        pub id: u64,
        /// From the innermost inlined function to the one that holds them.
        #[prost(message, repeated, tag = "4")]
        pub lines: Vec<Line>,
    }

    #[derive(Message)]
    pub struct Line {
        #[prost(uint64, tag = "1")]
        pub function: u64,
        #[prost(uint64, tag = "2")]
        pub line: u64,
    }

    /// With a system name, pprof would take the name for C++ and cut off its arguments.
    #[derive(Message)]
    pub struct Function {
        #[prost(uint64, tag = "1")]
        pub id: u64,
        #[prost(uint64, tag = "2")]
        pub name: u64,
        #[prost(uint64, tag = "4")]
        pub file: u64,
    }
}

/// A whole recording, gzipped.
pub fn encode(recording: &Recording) -> io::Result<Vec<u8>> {
    let (selection, mut bytes) = (&Selection::all(recording), Vec::new());
    write(&Profile { selection, metric: Metric::Cpu, shape: Shape::default() }, &mut bytes)?;
    Ok(bytes)
}

/// The profile's metric is the one that pprof shows first.
pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    let (selection, recording) = (profile.selection, profile.selection.recording());
    let mut encoder = Encoder {
        recording,
        proto: proto::Profile::default(),
        strings: FxHashMap::default(),
        functions: FxHashMap::default(),
        locations: FxHashMap::default(),
        known: FxHashMap::default(),
    };
    encoder.string("");

    let mut metrics = Metric::ALL.to_vec();
    metrics.retain(|&metric| metric == profile.metric || metric.is_recorded(recording));
    let is_inlined =
        |label| matches!(label, Label::Line(id) if recording.stacks[id as usize].inlined);
    let mut samples = BTreeMap::new();
    for (column, &metric) in metrics.iter().enumerate() {
        let value_type = encoder.value_type(metric);
        encoder.proto.sample_types.push(value_type);
        let tree = selection
            .tree(metric, &Shape { by_thread: true, by_line: true, ..profile.shape.clone() });
        for node in tree.stacks() {
            let mut labels: Vec<_> = tree.path(node).collect();
            let Some(Label::Thread(thread)) = labels.pop() else { continue };
            let locations: Vec<_> = labels
                .chunk_by(|&callee, _| is_inlined(callee))
                .map(|labels| encoder.location(labels))
                .collect();
            let values =
                samples.entry((thread, locations)).or_insert_with(|| vec![0; metrics.len()]);
            values[column] = tree.nodes[node].self_value;
        }
    }
    for ((thread, locations), values) in samples {
        let labels = encoder.labels(profile, thread);
        encoder.proto.samples.push(proto::Sample { locations, values, labels });
    }

    let started_us = recording.run.started_unix_us.saturating_add(selection.range_us().start);
    let rate_hz = recording.processes.iter().map(|process| process.rate_hz).max().unwrap_or(0);
    let caveats = metrics.iter().filter_map(|metric| metric.caveat(recording));
    let mut comments: Vec<_> = caveats.map(|caveat| encoder.string(caveat)).collect();
    comments.dedup();
    let proto = proto::Profile {
        time_nanos: started_us.saturating_mul(1000),
        duration_nanos: selection.duration_us().saturating_mul(1000),
        period_type: Some(encoder.value_type(Metric::Cpu)),
        period: 1_000_000u32.checked_div(rate_hz).unwrap_or(1).into(),
        default_sample_type: encoder.string(profile.metric.name()),
        comments,
        ..encoder.proto
    };
    let mut gzip = GzEncoder::new(out, Compression::default());
    gzip.write_all(&proto.encode_to_vec())?;
    gzip.try_finish()
}

struct Encoder<'a> {
    recording: &'a Recording,
    proto: proto::Profile,
    strings: FxHashMap<String, u64>,
    functions: FxHashMap<(Label, Option<FileId>), u64>,
    locations: FxHashMap<Vec<(u64, u64)>, u64>,
    /// Locations by their labels, which each metric's tree chooses anew.
    known: FxHashMap<Vec<Label>, u64>,
}

impl Encoder<'_> {
    fn string(&mut self, text: &str) -> u64 {
        *self.strings.entry(printable(text).into_owned()).or_insert_with_key(|text| {
            self.proto.strings.push(text.clone());
            self.proto.strings.len() as u64 - 1
        })
    }

    fn value_type(&mut self, metric: Metric) -> proto::ValueType {
        let unit = match metric.unit() {
            Unit::Microseconds => "microseconds",
            Unit::Bytes => "bytes",
            Unit::Count => "count",
        };
        proto::ValueType { name: self.string(metric.name()), unit: self.string(unit) }
    }

    /// `labels` are any inlined frames and then the frame that they were inlined into.
    fn location(&mut self, labels: &[Label]) -> u64 {
        if let Some(&id) = self.known.get(labels) {
            return id;
        }
        let lines = labels.iter().map(|&label| {
            let location = label.location(self.recording);
            let function =
                self.function(label.without_line(self.recording), location.map(|at| at.file));
            (function, location.map_or(0, |at| at.line.into()))
        });
        let lines = lines.collect();
        let id = *self.locations.entry(lines).or_insert_with_key(|lines| {
            let id = self.proto.locations.len() as u64 + 1;
            let lines =
                lines.iter().map(|&(function, line)| proto::Line { function, line }).collect();
            self.proto.locations.push(proto::Location { id, lines });
            id
        });
        self.known.insert(labels.to_vec(), id);
        id
    }

    /// Without a source file, the module stands in for it.
    fn function(&mut self, label: Label, source: Option<FileId>) -> u64 {
        if let Some(&id) = self.functions.get(&(label, source)) {
            return id;
        }
        let (recording, id) = (self.recording, self.functions.len() as u64 + 1);
        let name = self.string(&label.name(recording));
        let module = label.module(recording).map_or("", |module| &module.name);
        let file = self.string(source.map_or(module, |file| &recording.files[file as usize].path));
        self.proto.functions.push(proto::Function { id, name, file });
        self.functions.insert((label, source), id);
        id
    }

    fn labels(&mut self, profile: &Profile, id: ThreadId) -> Vec<proto::Label> {
        let thread = &self.recording.threads[id as usize];
        let process = &self.recording.processes[thread.process as usize];
        let labels = [
            ("thread", profile.thread_name(id)),
            ("thread_id", thread.os_id.to_string()),
            ("process", process_name(process).to_owned()),
            ("pid", process.pid.to_string()),
        ];
        labels
            .map(|(key, text)| proto::Label { key: self.string(key), text: self.string(&text) })
            .into()
    }
}
