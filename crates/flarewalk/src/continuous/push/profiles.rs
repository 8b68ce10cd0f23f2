//! Splits a period's pprof into the kinds of profile that Pyroscope knows.
//!
//! Pyroscope files a whole upload under one name, which it takes from the sample types, and Grafana
//! looks for the types and units that Pyroscope's own clients send. It also makes a series of each
//! set of sample labels, so the threads' labels are left out.

use flarewalk_analysis::{Metric, Unit};
use flarewalk_recording::Recording;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use prost::Message;
use std::collections::BTreeMap;
use std::io::{self, Read, Write};

struct Kind {
    /// The period's type and unit.
    period: [&'static str; 2],
    /// Each metric with the name of its sample type.
    columns: &'static [(Metric, &'static str)],
}

const TIME: [&str; 2] = ["cpu", "nanoseconds"];
const KINDS: [Kind; 5] = [
    Kind { period: TIME, columns: &[(Metric::Cpu, "cpu")] },
    Kind { period: TIME, columns: &[(Metric::Wall, "wall")] },
    Kind {
        period: ["space", "bytes"],
        columns: &[
            (Metric::Objects, "alloc_objects"),
            (Metric::Alloc, "alloc_space"),
            (Metric::Live, "inuse_space"),
        ],
    },
    Kind { period: TIME, columns: &[(Metric::Lock, "lock_time")] },
    Kind { period: TIME, columns: &[(Metric::Exceptions, "exception")] },
];

/// The fields of `profile.proto` that are kept. Locations and functions pass through undecoded.
#[derive(Clone, Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    columns: Vec<Column>,
    #[prost(message, repeated, tag = "2")]
    rows: Vec<Row>,
    #[prost(bytes, repeated, tag = "4")]
    locations: Vec<Vec<u8>>,
    #[prost(bytes, repeated, tag = "5")]
    functions: Vec<Vec<u8>>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "9")]
    time_nanos: u64,
    #[prost(uint64, tag = "10")]
    duration_nanos: u64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<Column>,
    #[prost(uint64, tag = "12")]
    period: u64,
}

#[derive(Clone, Message)]
struct Column {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Clone, Message)]
struct Row {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
}

/// A gzipped pprof for each kind of which the period has any.
pub fn of(period: &Recording) -> io::Result<Vec<Vec<u8>>> {
    let mut plain = Vec::new();
    GzDecoder::new(flarewalk_formats::pprof::encode(period)?.as_slice()).read_to_end(&mut plain)?;
    let mut whole = Profile::decode(plain.as_slice())?;
    let rows = std::mem::take(&mut whole.rows);
    let gzip = |part: Profile| {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(&part.encode_to_vec())?;
        gzip.finish()
    };
    KINDS.iter().filter_map(|kind| part(&whole, &rows, kind)).map(gzip).collect()
}

fn part(whole: &Profile, rows: &[Row], kind: &Kind) -> Option<Profile> {
    let mut part = Profile { columns: Vec::new(), ..whole.clone() };
    let mut sources = Vec::new();
    for &(metric, name) in kind.columns {
        let is_it = |column: &Column| whole.strings[column.name as usize] == metric.name();
        let Some(at) = whole.columns.iter().position(is_it) else { continue };
        let (unit, scale) = match metric.unit() {
            Unit::Microseconds => ("nanoseconds", 1000),
            Unit::Bytes => ("bytes", 1),
            Unit::Count => ("count", 1),
        };
        let column = part.column([name, unit]);
        part.columns.push(column);
        sources.push((at, scale));
    }
    let mut sums = BTreeMap::<&[u64], Vec<u64>>::new();
    for row in rows.iter().filter(|row| sources.iter().any(|&(at, _)| row.values[at] > 0)) {
        let sums = sums.entry(&row.locations).or_insert_with(|| vec![0; sources.len()]);
        for (sum, &(at, scale)) in sums.iter_mut().zip(&sources) {
            *sum = sum.saturating_add(row.values[at].saturating_mul(scale));
        }
    }
    part.rows =
        sums.into_iter().map(|(stack, values)| Row { locations: stack.into(), values }).collect();
    part.period_type = Some(part.column(kind.period));
    part.period = if kind.period == TIME { whole.period * 1000 } else { 1 };
    (!part.rows.is_empty()).then_some(part)
}

impl Profile {
    fn column(&mut self, name_and_unit: [&str; 2]) -> Column {
        let [name, unit] = name_and_unit.map(|text| {
            self.strings.iter().position(|known| known == text).unwrap_or_else(|| {
                self.strings.push(text.to_owned());
                self.strings.len() - 1
            }) as u64
        });
        Column { name, unit }
    }
}
