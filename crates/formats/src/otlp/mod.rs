//! OpenTelemetry's profiles, as requests of the protocol's version 1.10, in which they are still alpha.
//!
//! Each process is a resource, with a profile for each metric. A sample is a sum over the period.

mod message;
mod tables;

pub use message::{PartialSuccess, Response, Status};

use crate::pprof::Column;
use crate::printable;
use flarewalk_query::{Metric, Selection, Shape, Share, Tree, process_name};
use flarewalk_recording::{self as recording, Process, ProcessId, Recording};
use message::*;
use prost::Message;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use tables::Tables;

/// It then passes a gRPC hop behind the collector too, which takes 4 MiB by default.
const REQUEST_BYTES: usize = 3 << 20;
const SAMPLE_BYTES: usize = 32;

pub struct Encoded {
    pub bytes: Vec<u8>,
    pub profiles: u64,
}

/// By stack, attributes and link, which together are a sample's identity.
type Sums = BTreeMap<(u32, Vec<u32>, u32), u64>;

struct Source<'a> {
    selection: &'a Selection<'a>,
    columns: &'a [Column],
    resource: &'a BTreeMap<String, String>,
    tree: Tree,
    requests: FxHashMap<u64, &'a recording::Request>,
}

/// Requests that each stand alone, and add up to the whole. `resource` overrides what is known of a process.
pub fn encode(
    selection: &Selection,
    columns: &[Column],
    resource: &BTreeMap<String, String>,
) -> Vec<Encoded> {
    let recording = selection.recording();
    let metrics: Vec<_> = columns.iter().map(|column| column.metric).collect();
    let (tree, shares) =
        selection.shares(&metrics, &Shape { by_thread: true, by_line: true, ..Shape::default() });
    let requests = recording.requests.iter().map(|request| (request.id, request)).collect();
    let source = Source { selection, columns, resource, tree, requests };
    let mut shares = shares.iter().peekable();
    std::iter::from_fn(|| shares.peek().is_some().then(|| source.request(&mut shares))).collect()
}

impl Source<'_> {
    /// Takes as many shares as fit.
    fn request<'s>(&self, shares: &mut impl Iterator<Item = &'s Share>) -> Encoded {
        let recording = self.selection.recording();
        let (mut tables, mut sums) =
            (Tables::default(), BTreeMap::<ProcessId, BTreeMap<u32, Sums>>::new());
        let mut last_stack = (0, 0);
        for (count, share) in shares.enumerate() {
            if last_stack.0 != share.node {
                last_stack = (share.node, tables.stack(recording, &self.tree, share.node));
            }
            let link = self.requests.get(&share.request).and_then(|request| tables.link(request));
            let identity =
                (last_stack.1, attributes(recording, share, &mut tables), link.unwrap_or(0));
            let process = sums.entry(recording.threads[share.thread as usize].process).or_default();
            let sum = process.entry(share.column).or_default().entry(identity).or_default();
            *sum = sum.saturating_add(
                share.value.saturating_mul(self.columns[share.column as usize].scale),
            );
            if tables.bytes() + count * SAMPLE_BYTES >= REQUEST_BYTES {
                break;
            }
        }
        let profiles = sums.values().map(|columns| columns.len() as u64).sum();
        let resources = sums.into_iter().map(|(process, columns)| {
            let process = &recording.processes[process as usize];
            let profiles = columns.into_iter().map(|(at, sums)| {
                self.profile(process, self.columns[at as usize], sums, &mut tables)
            });
            let scope =
                Scope { name: "flarewalk".into(), version: env!("CARGO_PKG_VERSION").into() };
            ResourceProfiles {
                resource: self.resource(process),
                scope: ScopeProfiles { scope, profiles: profiles.collect() },
            }
        });
        let resources = resources.collect();
        Encoded {
            bytes: Request { resources, dictionary: tables.finish() }.encode_to_vec(),
            profiles,
        }
    }

    fn profile(
        &self,
        process: &Process,
        column: Column,
        sums: Sums,
        tables: &mut Tables,
    ) -> Profile {
        let sample_type =
            ValueType { name: tables.string(column.name), unit: tables.string(column.unit) };
        let rate_hz = if column.metric == Metric::Cpu { process.rate_hz } else { 0 };
        let start_us = self
            .selection
            .recording()
            .run
            .started_unix_us
            .saturating_add(self.selection.range_us().start);
        let sample = |((stack, attributes, link), value)| Sample {
            stack,
            attributes,
            link,
            values: vec![value],
        };
        Profile {
            sample_type,
            samples: sums.into_iter().map(sample).collect(),
            time_unix_ns: start_us.saturating_mul(1000),
            duration_ns: self.selection.duration_us().saturating_mul(1000),
            period_type: sample_type,
            period: 1_000_000_000u64.checked_div(rate_hz.into()).unwrap_or(1),
            id: [0, 1].map(|half| RandomState::new().hash_one(half).to_le_bytes()).concat(),
        }
    }

    /// The command's arguments are left out, since they may hold secrets.
    fn resource(&self, process: &Process) -> Resource {
        let text = |text: &str| Value::Text(printable(text).into_owned());
        let mut all = BTreeMap::from([
            ("process.pid", Value::Number(process.pid.into())),
            ("process.title", text(process_name(process))),
        ]);
        if let Some(version) = &process.runtime_version {
            all.extend([
                ("process.runtime.name", text(".NET")),
                ("process.runtime.version", text(version)),
            ]);
        }
        all.extend(
            self.resource.iter().map(|(key, value)| (key.as_str(), Value::Text(value.clone()))),
        );
        let pair = |(key, value): (&str, _)| KeyValue {
            key: key.into(),
            value: AnyValue { value: Some(value) },
        };
        Resource { attributes: all.into_iter().map(pair).collect() }
    }
}

fn attributes(recording: &Recording, share: &Share, tables: &mut Tables) -> Vec<u32> {
    let thread = &recording.threads[share.thread as usize];
    let mut texts = vec![("thread.name", thread.name.as_str())];
    if let Some(endpoint) = share.endpoint.map(|id| recording.texts[id as usize].as_str()) {
        let route = endpoint.split_once(' ').filter(|(_, route)| route.starts_with('/'));
        texts.push(("endpoint", endpoint));
        texts.extend(
            route.iter().flat_map(|&(method, route)| {
                [("http.request.method", method), ("http.route", route)]
            }),
        );
    }
    let texts = texts
        .into_iter()
        .filter(|it| !it.1.is_empty())
        .map(|(key, text)| (key, Value::Text(printable(text).into_owned())));
    let all = texts.chain([("thread.id", Value::Number(thread.os_id.into()))]);
    all.map(|(key, value)| tables.attribute(key, value)).collect()
}
