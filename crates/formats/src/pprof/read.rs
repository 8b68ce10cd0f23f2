//! Makes a recording of a profile. It has only sums, so all of its records are at time zero.

use super::message::{self, Profile, next_field};
use flarewalk_query::Metric;
use flarewalk_recording::*;
use prost::Message;
use rustc_hash::FxHashMap;
use std::io::{self, Read};

const GZIP: [u8; 2] = [0x1F, 0x8B];
const MAX_BYTES: u64 = 128 << 20;
/// Of all samples together, with the inlined ones.
const MAX_FRAMES: usize = 1 << 28;
const MAX_TOTAL: f64 = 1e15;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "it is no pprof file, or is cut short or damaged; copy it again, or unpack it if it is another file in gzip"
    )]
    Damaged,
    #[error(
        "it unpacks to over 128 MiB, or its stacks or sums are too large; ask the backend for a shorter time"
    )]
    TooLarge,
    #[error("it has negative values, as a comparison does; give its two sides to `diff`")]
    Negative,
    #[error(transparent)]
    Io(io::Error),
}

/// Without gzip, it has a control character where text has none, and starts with some fields.
pub fn could_start(mut head: &[u8]) -> bool {
    let is_binary = head.iter().take(8).any(|byte| (1..=8).contains(byte));
    head.starts_with(&GZIP)
        || is_binary && (0..3).all(|_| next_field(&mut head).is_some_and(|it| it.0 <= 15))
}

pub fn read(input: impl Read) -> Result<Recording, Error> {
    let limited = |input: &mut dyn Read| {
        let mut bytes = Vec::new();
        input.take(MAX_BYTES + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    let mut bytes = limited(&mut { input }).map_err(Error::Io)?;
    if bytes.starts_with(&GZIP) {
        bytes =
            limited(&mut flate2::read::MultiGzDecoder::new(&*bytes)).map_err(|_| Error::Damaged)?;
    }
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::TooLarge);
    }
    let profile = &Profile::decode(&bytes).ok_or(Error::Damaged)?;
    let (columns, run, left_out) = columns(profile).ok_or(Error::Damaged)?;
    let (out, places, threads, processes, frames, total) = Default::default();
    let mut import = Import { profile, columns, out, places, threads, processes, frames, total };
    for &packed in &profile.samples {
        import.add(&message::Sample::decode(packed).map_err(|_| Error::Damaged)?)?;
    }
    let batch = &mut import.out.batch;
    batch.notes.push("A pprof file has sums and no timeline. Where a metric has types, the last frame of each stack stands for one.".into());
    if !left_out.is_empty() {
        batch.notes.push(format!(
            "Flarewalk has no metric for these of its sample types: {}.",
            left_out.join(", ")
        ));
    }
    let duration_us = profile.duration_ns / 1000;
    (batch.run, batch.end) = (Some(run), Some(End { time_us: duration_us, exit_code: None }));
    let recording = import.out.finish().map_err(|_| Error::Damaged)?;
    Ok(Recording { duration_us, ..recording })
}

/// A metric, its place among a sample's values, and what one of those is in the metric's unit.
type Column = (Metric, usize, f64);

fn microseconds(unit: &str) -> Option<f64> {
    let units = [
        ("nanoseconds", 1e-3),
        ("ns", 1e-3),
        ("microseconds", 1.0),
        ("us", 1.0),
        ("milliseconds", 1e3),
        ("ms", 1e3),
        ("seconds", 1e6),
        ("s", 1e6),
    ];
    units.into_iter().find(|it| it.0 == unit).map(|it| it.1)
}

/// By the names of Flarewalk, of Go, and of Pyroscope's and Datadog's clients.
fn metric(name: &str) -> Option<Metric> {
    Some(match name {
        "cpu-time" | "cpu_time" => Metric::Cpu,
        "wall-time" | "wall_time" => Metric::Wall,
        "delay" | "lock_time" | "lock-time" => Metric::Lock,
        "alloc_space" | "alloc_size" | "alloc-size" | "space" => Metric::Alloc,
        "alloc_objects" | "alloc_samples" | "alloc-samples" => Metric::Objects,
        "inuse_space" | "inuse-space" => Metric::Live,
        "exception" => Metric::Exceptions,
        "native_alloc_space" => Metric::NativeAlloc,
        "native_inuse_space" => Metric::NativeLive,
        name => Metric::from_name(name)?,
    })
}

/// The time between two samples, if they are taken by the clock. Pyroscope has exported a period of 11 days.
fn period_us(profile: &Profile) -> Option<f64> {
    Some(microseconds(&profile.text(profile.period_type.unit)?)? * profile.period as f64)
        .filter(|us| (1.0..=60e6).contains(us))
}

/// With the run that they stand for, and the names of the sample types that fit no metric.
fn columns(profile: &Profile) -> Option<(Vec<Column>, Run, Vec<String>)> {
    let (mut columns, mut left_out, mut counted) = (Vec::<Column>::new(), Vec::new(), None);
    for (at, kind) in profile.sample_types.iter().enumerate() {
        let (name, unit) = (profile.text(kind.name)?, profile.text(kind.unit)?);
        let column = metric(&name)
            .filter(|metric| columns.iter().all(|it| it.0 != *metric))
            .and_then(|metric| {
                let scale = match metric.unit().suffix() {
                    "us" => microseconds(&unit),
                    suffix => (unit == suffix).then_some(1.0),
                };
                Some((metric, at, scale?))
            });
        match column {
            Some(column) => columns.push(column),
            None if matches!(&*name, "samples" | "sample") => counted = Some(at),
            None => left_out.push(name.into_owned()),
        }
    }
    let mut run = Run {
        recorder: "pprof".into(),
        timeless: true,
        started_unix_us: profile.time_ns / 1000,
        ..Run::default()
    };
    if columns.is_empty() {
        let by_wall = metric(&profile.text(profile.period_type.name)?) == Some(Metric::Wall);
        let each_us = counted.and(period_us(profile));
        run.sample_us = each_us.is_none().into();
        let last = profile.sample_types.len() - 1;
        let at = counted.unwrap_or_else(|| (left_out.pop(), last).1);
        columns.push((
            if by_wall { Metric::Wall } else { Metric::Cpu },
            at,
            each_us.unwrap_or(1.0),
        ));
    }
    let has = |metric| columns.iter().any(|it| it.0 == metric);
    (run.live, run.awaits) = (has(Metric::Live), has(Metric::Await));
    run.native_allocations = has(Metric::NativeAlloc) || has(Metric::NativeLive);
    Some((columns, run, left_out))
}

struct Import<'a> {
    profile: &'a Profile<'a>,
    columns: Vec<Column>,
    out: Builder,
    /// The entries of each location, outermost first and without their parents.
    places: FxHashMap<u64, Vec<Stack>>,
    threads: FxHashMap<(ProcessId, u32, String), ThreadId>,
    processes: FxHashMap<u32, ProcessId>,
    frames: usize,
    total: f64,
}

impl Import<'_> {
    fn add(&mut self, sample: &message::Sample) -> Result<(), Error> {
        if sample.values.len() != self.profile.sample_types.len() {
            return Err(Error::Damaged);
        } else if sample.values.iter().any(|&value| value < 0) {
            return Err(Error::Negative);
        }
        let (stack, thread) = (self.stack(sample)?, self.thread(sample));
        self.total += self
            .columns
            .iter()
            .map(|&(_, at, scale)| sample.values[at] as f64 * scale)
            .sum::<f64>();
        if self.total > MAX_TOTAL {
            return Err(Error::TooLarge);
        }
        let value = |metric| {
            let column = self.columns.iter().find(|it| it.0 == metric);
            column.map_or(0, |&(_, at, scale)| (sample.values[at] as f64 * scale).round() as u64)
        };
        let labels = self
            .label(sample, "endpoint")
            .map(|name| Labels { endpoint: Some(self.out.text(&name)), ..Labels::default() });
        let labels = labels.map(|labels| self.out.labels(labels));
        let out = &mut self.out;
        let labelled = |out: &mut Builder, id| {
            out.stack_at(id).map_or(id, |leaf| out.stack(Stack { labels, ..leaf }))
        };
        let leaf = out.stack_at(stack);
        let stack = labelled(out, stack);

        let (mut cpu_left, mut wall_left) = (value(Metric::Cpu), value(Metric::Wall));
        while cpu_left + wall_left > 0 {
            let [cpu_us, wall_us] = [cpu_left, wall_left].map(|us| us.min(u32::MAX.into()) as u32);
            out.batch.samples.push(Sample {
                time_us: 0,
                thread,
                stack,
                cpu_us,
                wall_us,
                blocked: cpu_us == 0,
            });
            (cpu_left, wall_left) = (cpu_left - u64::from(cpu_us), wall_left - u64::from(wall_us));
        }
        let wait = |metric, kind: WaitKind| {
            (value(metric) > 0).then(|| Wait {
                thread,
                stack,
                duration_us: value(metric),
                kind: kind.into(),
                ..Wait::default()
            })
        };
        out.batch.waits.extend(
            wait(Metric::Lock, WaitKind::Lock)
                .into_iter()
                .chain(wait(Metric::Wait, WaitKind::Handle)),
        );
        out.batch.holds.extend(wait(Metric::Blocking, WaitKind::Lock));
        let (duration_us, count) = (value(Metric::Await), value(Metric::Calls));
        out.batch.awaits.extend((duration_us > 0).then(|| Awaits {
            thread,
            stack,
            count: 1,
            duration_us,
            ..Awaits::default()
        }));
        out.batch.calls.extend((count > 0).then(|| Calls {
            thread,
            stack,
            count,
            ..Calls::default()
        }));

        if self.columns.iter().all(|it| !it.0.has_types() || value(it.0) == 0) {
            return Ok(());
        }
        let name =
            leaf.map_or("[unknown type]".into(), |leaf| out.frame_at(leaf.frame).name.clone());
        let (type_name, stack) =
            (out.text(&name), labelled(out, leaf.map_or(EMPTY_STACK, |leaf| leaf.parent)));
        let bytes = |metric, heap: Heap| {
            let objects = if metric == Metric::Alloc { value(Metric::Objects) } else { 0 };
            let site = Allocation {
                thread,
                stack,
                type_name,
                heap: heap.into(),
                summed: true,
                ..Allocation::default()
            };
            (value(metric) + objects > 0).then(|| Allocation {
                bytes: value(metric),
                objects,
                ..site
            })
        };
        out.batch.allocations.extend(bytes(Metric::Alloc, Heap::Small));
        out.batch.native_allocations.extend(bytes(Metric::NativeAlloc, Heap::Native));
        bytes(Metric::Live, Heap::Small)
            .into_iter()
            .chain(bytes(Metric::NativeLive, Heap::Native))
            .for_each(|it| _ = out.survivor(it));
        let counted = value(Metric::Exceptions);
        out.batch.exceptions.extend((counted > 0).then(|| Exception {
            thread,
            stack,
            type_name,
            counted,
            ..Exception::default()
        }));
        Ok(())
    }

    fn label(&self, sample: &message::Sample, key: &str) -> Option<String> {
        let label = sample
            .labels
            .iter()
            .find(|it| self.profile.text(it.key).is_some_and(|it| it == key))?;
        Some(if label.text == 0 {
            label.number.to_string()
        } else {
            self.profile.text(label.text)?.into_owned()
        })
    }

    fn thread(&mut self, sample: &message::Sample) -> ThreadId {
        let number = |key| self.label(sample, key).and_then(|it| it.parse().ok()).unwrap_or(0);
        let (pid, os_id, command) =
            (number("pid"), number("thread_id"), self.label(sample, "process"));
        let name = self
            .label(sample, "thread")
            .or_else(|| self.label(sample, "thread name"))
            .unwrap_or("all threads".into());
        let process = *self.processes.entry(pid).or_insert_with(|| {
            let rate_hz = period_us(self.profile).map_or(0, |us| (1e6 / us).round() as u32);
            self.out
                .process(Process {
                    pid,
                    command: Vec::from_iter(command),
                    rate_hz,
                    ..Process::default()
                })
                .id
        });
        *self.threads.entry((process, os_id, name.clone())).or_insert_with(|| {
            self.out.thread(Thread { process, os_id, name, ..Thread::default() }).id
        })
    }

    fn stack(&mut self, sample: &message::Sample) -> Result<StackId, Error> {
        let mut parent = EMPTY_STACK;
        for id in sample.locations.iter().rev() {
            if !self.places.contains_key(id) {
                let entries = self.entries(*id).ok_or(Error::Damaged)?;
                self.places.insert(*id, entries);
            }
            self.frames += self.places[id].len();
            if self.frames > MAX_FRAMES || self.out.batch.stacks.len() >= Recording::MAX_DEPTH {
                return Err(Error::TooLarge);
            }
            parent = self.places[id]
                .iter()
                .fold(parent, |parent, &entry| self.out.stack(Stack { parent, ..entry }));
        }
        Ok(parent)
    }

    fn module(&mut self, path: &str, build_id: String) -> ModuleId {
        let name = path.rsplit(['/', '\\']).next().unwrap_or(path).to_owned();
        let origin = match &*name {
            name if matches!(name.split('.').next(), Some("System" | "Microsoft")) => {
                Origin::Framework
            }
            name if name.starts_with("libclr") || name.starts_with("libcoreclr") => Origin::Runtime,
            name if name.contains(".so") => Origin::Native,
            _ => Origin::Own,
        };
        self.out.module(Module { name, path: path.into(), origin: origin.into(), build_id })
    }

    fn entries(&mut self, id: u64) -> Option<Vec<Stack>> {
        let profile = self.profile;
        let location = profile.locations.get(&id)?;
        let mapping = profile.mappings.get(&location.mapping).filter(|it| it.path != 0);
        let module = match mapping {
            Some(it) => {
                Some(self.module(&profile.text(it.path)?, profile.text(it.build_id)?.into()))
            }
            None => None,
        };
        if location.lines.is_empty() {
            let offset = mapping.map_or(location.address, |it| {
                location.address.wrapping_sub(it.start).wrapping_add(it.offset)
            });
            let library = module.map_or("[unknown code]", |id| &self.out.module_at(id).name);
            let frame =
                self.out.frame(&format!("{library}+{offset:#x}"), module, FrameKind::Native);
            return Some(vec![Stack { frame, ..Stack::default() }]);
        }
        let entry = |(depth, line): (usize, &message::Line)| {
            let function = profile.functions.get(&line.function)?;
            let name = profile.text(if function.name == 0 {
                function.system_name
            } else {
                function.name
            })?;
            let (path, line) =
                (profile.text(function.file)?, u32::try_from(line.number).unwrap_or(0));
            // Where Flarewalk knows no source, it writes the module in its place.
            let is_module =
                line == 0 && module.is_none() && !path.is_empty() && !path.contains(['/', '\\']);
            let module = if is_module { Some(self.module(&path, String::new())) } else { module };
            let kind = match name.as_bytes() {
                [b'[', .., b']'] if name.starts_with("[broken stack") => FrameKind::Broken,
                [b'[', .., b']'] => FrameKind::Remark,
                [.., b')'] if !name.contains("::") => FrameKind::Managed,
                _ => FrameKind::Native,
            };
            let module = module.or_else(|| {
                (kind == FrameKind::Managed)
                    .then(|| self.module(name.split('.').next().unwrap_or_default(), String::new()))
            });
            let location = (!is_module && !path.is_empty()).then(|| {
                let file = self.out.file(SourceFile { path: path.into(), ..SourceFile::default() });
                self.out.location(Location { file, line, ..Location::default() })
            });
            let name = &name[..name.floor_char_boundary(Recording::MAX_NAME_BYTES)];
            Some(Stack {
                frame: self.out.frame(name, module, kind),
                inlined: depth > 0,
                location,
                ..Stack::default()
            })
        };
        location.lines.iter().rev().enumerate().map(entry).collect()
    }
}
