//! Writes a value for every recorded metric, and labels for the thread and the endpoint.
//!
//! Protobuf lets the fields of a message come in any order. So each string, function and location is
//! written when a sample first needs it, and nothing of the output is kept.

use super::field;
use crate::{Profile, printable};
use flarewalk_query::{Label, Metric, Shape, Share, Tree, Unit, process_name};
use flarewalk_recording::{FileId, Recording, ThreadId};
use flate2::{Compression, write::GzEncoder};
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint};
use rustc_hash::FxHashMap;
use std::io::{self, Write};

const BUFFER_BYTES: usize = 256 << 10;

/// What a metric is called in a profile.
#[derive(Clone, Copy)]
pub struct Column {
    pub metric: Metric,
    pub name: &'static str,
    pub unit: &'static str,
    /// How many of `unit` make one of the metric's own.
    pub scale: u64,
}

impl From<Metric> for Column {
    fn from(metric: Metric) -> Self {
        let unit = match metric.unit() {
            Unit::Microseconds | Unit::Samples(_) => "microseconds",
            Unit::Bytes => "bytes",
            Unit::Count => "count",
        };
        Self { metric, name: metric.name(), unit, scale: 1 }
    }
}

/// The profile's metric is the one that pprof shows first.
pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    let recording = profile.selection.recording();
    let metrics = Metric::ALL
        .into_iter()
        .filter(|&metric| metric == profile.metric || metric.is_recorded(recording));
    let profile = Profile { shape: Shape { by_thread: true, ..profile.shape.clone() }, ..*profile };
    let (columns, mut out) = (Vec::from_iter(metrics.map(Column::from)), Some(out));
    let unlimited = Limits { samples: usize::MAX, bytes: usize::MAX };
    let open = || out.take().expect("there is one part");
    encode(&profile, &columns, Metric::Cpu.into(), unlimited, open, |_, _| ())
}

/// What one part may hold. It ends with the sample that reaches either.
#[derive(Clone, Copy)]
pub struct Limits {
    pub samples: usize,
    /// Before gzip.
    pub bytes: usize,
}

/// Profiles that each stand alone and add up to the whole, with their sizes before gzip.
/// Each starts a millisecond after the last, so that no server takes it for a repeat.
pub fn write_parts(
    profile: &Profile,
    columns: &[Column],
    period: Column,
    limits: Limits,
) -> io::Result<Vec<(Vec<u8>, usize)>> {
    let mut parts = Vec::new();
    encode(profile, columns, period, limits, Vec::new, |part, bytes| parts.push((part, bytes)))?;
    Ok(parts)
}

/// Samples have the thread's labels only if the shape is by thread. `period` is that of the samples, if it is CPU time.
fn encode<W: Write>(
    profile: &Profile,
    columns: &[Column],
    period: Column,
    limits: Limits,
    mut open: impl FnMut() -> W,
    mut close: impl FnMut(W, usize),
) -> io::Result<()> {
    const LOCATIONS: u32 = 1;
    const VALUES: u32 = 2;
    let metrics: Vec<_> = columns.iter().map(|column| column.metric).collect();
    let (tree, shares) =
        profile.selection.shares(&metrics, &Shape { by_line: true, ..profile.shape.clone() });
    let mut samples = shares
        .chunk_by(|a, b| (a.node, a.thread, a.endpoint) == (b.node, b.thread, b.endpoint))
        .peekable();
    let (mut stack, mut sample, mut values) = (Vec::new(), Vec::new(), vec![0u64; columns.len()]);
    for part in 0.. {
        let (buffer, written, strings, functions, locations) = Default::default();
        let mut encoder = Encoder {
            recording: profile.selection.recording(),
            out: GzEncoder::new(open(), Compression::new(2)),
            buffer,
            written,
            strings,
            functions,
            locations,
            links: vec![None; tree.nodes.len()],
        };
        encoder.heading(profile, columns, period, part * 1000)?;
        let (mut labels, mut last_node) = (FxHashMap::default(), None);
        for shares in samples.by_ref().take(limits.samples) {
            let Share { node, thread, endpoint, .. } = shares[0];
            if last_node.replace(node) != Some(node) {
                encoder.stack(&tree, node, &mut stack)?;
            }
            values.fill(0);
            for &Share { column, value, .. } in shares {
                let (sum, scale) = (&mut values[column as usize], columns[column as usize].scale);
                *sum = sum.saturating_add(value.saturating_mul(scale));
            }
            sample.clear();
            put_bytes(LOCATIONS, &stack, &mut sample);
            put_packed(VALUES, &values, &mut sample);
            if profile.shape.by_thread {
                sample.extend_from_slice(
                    labels.entry(thread).or_insert_with(|| encoder.labels(profile, thread)),
                );
            }
            if let Some(endpoint) = endpoint {
                encoder.label("endpoint", &encoder.recording.texts[endpoint as usize], &mut sample);
            }
            encoder.put(field::SAMPLE, &sample)?;
            if encoder.written + encoder.buffer.len() >= limits.bytes {
                break;
            }
        }
        encoder.out.write_all(&encoder.buffer)?;
        close(encoder.out.finish()?, encoder.written + encoder.buffer.len());
        if samples.peek().is_none() {
            break;
        }
    }
    Ok(())
}

fn put_bytes(tag: u32, bytes: &[u8], out: &mut Vec<u8>) {
    encode_key(tag, WireType::LengthDelimited, out);
    encode_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

fn put_packed(tag: u32, values: &[u64], out: &mut Vec<u8>) {
    encode_key(tag, WireType::LengthDelimited, out);
    encode_varint(values.iter().map(|&value| encoded_len_varint(value) as u64).sum(), out);
    values.iter().for_each(|&value| encode_varint(value, out));
}

/// Fields that are all numbers, each with its tag.
fn numbers(fields: &[(u32, u64)]) -> Vec<u8> {
    let mut bytes = Vec::new();
    fields.iter().for_each(|(tag, value)| prost::encoding::uint64::encode(*tag, value, &mut bytes));
    bytes
}

/// A location holds a frame with those that were inlined into it.
#[derive(Clone, Copy)]
struct Link {
    location: u32,
    /// The node of the frame that called it.
    caller: u32,
}

struct Encoder<'a, W: Write> {
    recording: &'a Recording,
    out: GzEncoder<W>,
    buffer: Vec<u8>,
    /// From the buffer.
    written: usize,
    strings: FxHashMap<String, u64>,
    functions: FxHashMap<(Label, Option<FileId>), u64>,
    /// By a label and the location that it was inlined into: an id, and whether that is written.
    locations: FxHashMap<(Label, u32), (u32, bool)>,
    /// By node.
    links: Vec<Option<Link>>,
}

impl<W: Write> Encoder<'_, W> {
    fn put(&mut self, tag: u32, bytes: &[u8]) -> io::Result<()> {
        put_bytes(tag, bytes, &mut self.buffer);
        if self.buffer.len() >= BUFFER_BYTES {
            self.out.write_all(&self.buffer)?;
            self.written += self.buffer.len();
            self.buffer.clear();
        }
        Ok(())
    }

    fn string(&mut self, text: &str) -> u64 {
        let fresh = self.strings.len() as u64;
        *self.strings.entry(printable(text).into_owned()).or_insert_with_key(|text| {
            put_bytes(field::STRING, text.as_bytes(), &mut self.buffer);
            fresh
        })
    }

    fn value_type(&mut self, tag: u32, column: Column) -> io::Result<()> {
        let name_and_unit =
            numbers(&[(1, self.string(column.name)), (2, self.string(column.unit))]);
        self.put(tag, &name_and_unit)
    }

    fn heading(
        &mut self,
        profile: &Profile,
        columns: &[Column],
        period: Column,
        later_us: u64,
    ) -> io::Result<()> {
        let (selection, recording) = (profile.selection, self.recording);
        self.string("");
        columns.iter().try_for_each(|&column| self.value_type(field::SAMPLE_TYPE, column))?;
        self.value_type(field::PERIOD_TYPE, period)?;
        let started_us = recording
            .run
            .started_unix_us
            .saturating_add(selection.range_us().start)
            .saturating_add(later_us);
        let rate_hz = recording.processes.iter().map(|process| process.rate_hz).max();
        let period_us = rate_hz
            .filter(|_| period.metric == Metric::Cpu)
            .and_then(|hz| 1_000_000u32.checked_div(hz));
        let mut fields = vec![
            (field::TIME_NANOS, started_us.saturating_mul(1000)),
            (field::DURATION_NANOS, selection.duration_us().saturating_mul(1000)),
            (field::PERIOD, u64::from(period_us.unwrap_or(1)) * period.scale),
        ];
        for column in columns {
            fields.extend(
                column.metric.caveat(recording).map(|caveat| (field::COMMENT, self.string(caveat))),
            );
        }
        fields.dedup();
        let default = columns.iter().find(|column| column.metric == profile.metric);
        fields.extend(default.map(|column| (field::DEFAULT_SAMPLE_TYPE, self.string(column.name))));
        self.buffer.extend(numbers(&fields));
        Ok(())
    }

    /// The ids of a node's locations, leaf first, packed.
    fn stack(&mut self, tree: &Tree, mut node: u32, packed: &mut Vec<u8>) -> io::Result<()> {
        packed.clear();
        while node != 0 {
            let link = self.links[node as usize].map_or_else(|| self.link(tree, node), Ok)?;
            encode_varint(link.location.into(), packed);
            node = link.caller;
        }
        Ok(())
    }

    fn link(&mut self, tree: &Tree, node: u32) -> io::Result<Link> {
        const ID: u32 = 1;
        const LINE: u32 = 4;
        let (mut labels, mut caller) = (Vec::new(), node);
        let is_inlined = |label: &Label| matches!(*label, Label::Line(id) if self.recording.stacks[id as usize].inlined);
        while caller != 0 && labels.last().is_none_or(is_inlined) {
            labels.push(tree.nodes[caller as usize].label);
            caller = tree.nodes[caller as usize].parent;
        }
        let (mut key, mut location) = ((Label::Root, 0), 0);
        for &label in labels.iter().rev() {
            let fresh = self.locations.len() as u32 + 1;
            key = (label, location);
            location = self.locations.entry(key).or_insert((fresh, false)).0;
        }
        if self.locations.insert(key, (location, true)) == Some((location, false)) {
            let mut bytes = numbers(&[(ID, location.into())]);
            for label in labels {
                let at = label.location(self.recording);
                let function =
                    self.function(label.without_line(self.recording), at.map(|at| at.file))?;
                put_bytes(
                    LINE,
                    &numbers(&[(1, function), (2, at.map_or(0, |at| at.line.into()))]),
                    &mut bytes,
                );
            }
            self.put(field::LOCATION, &bytes)?;
        }
        Ok(*self.links[node as usize].insert(Link { location, caller }))
    }

    /// Without a source file, the module stands in for it. With a system name, pprof would take the
    /// name for C++ and cut off its arguments.
    fn function(&mut self, label: Label, source: Option<FileId>) -> io::Result<u64> {
        const ID: u32 = 1;
        const NAME: u32 = 2;
        const FILE: u32 = 4;
        if let Some(&id) = self.functions.get(&(label, source)) {
            return Ok(id);
        }
        let (recording, id) = (self.recording, self.functions.len() as u64 + 1);
        let name = self.string(&label.name(recording));
        let module = label.module(recording).map_or("", |module| &module.name);
        let file = self.string(source.map_or(module, |file| &recording.files[file as usize].path));
        self.functions.insert((label, source), id);
        self.put(field::FUNCTION, &numbers(&[(ID, id), (NAME, name), (FILE, file)])).map(|()| id)
    }

    /// The fields of a sample that tell its thread.
    fn labels(&mut self, profile: &Profile, id: ThreadId) -> Vec<u8> {
        let thread = &self.recording.threads[id as usize];
        let process = &self.recording.processes[thread.process as usize];
        let mut bytes = Vec::new();
        for (key, text) in [
            ("thread", profile.thread_name(id)),
            ("thread_id", thread.os_id.to_string()),
            ("process", process_name(process).to_owned()),
            ("pid", process.pid.to_string()),
        ] {
            self.label(key, &text, &mut bytes);
        }
        bytes
    }

    fn label(&mut self, key: &str, text: &str, sample: &mut Vec<u8>) {
        const LABEL: u32 = 3;
        put_bytes(LABEL, &numbers(&[(1, self.string(key)), (2, self.string(text))]), sample);
    }
}
