//! Makes of a period the kinds of profile that Pyroscope knows.
//!
//! Pyroscope files a whole upload under one name, which it takes from the sample types, and Grafana
//! looks for the types and units that Pyroscope's own clients send. It also makes a series of each
//! set of sample labels, so only the endpoint's is sent.

use flarewalk_formats::Profile;
use flarewalk_formats::pprof::{self, Column, Limits};
use flarewalk_query::{Metric, Selection, Shape, Unit};
use flarewalk_recording::Recording;
use std::io;

/// By default Pyroscope refuses over 16,000 samples, and a burst of over 2 MiB.
const LIMITS: Limits = Limits { samples: 15_000, bytes: 1 << 20 };

struct Kind {
    /// The period's type.
    period: (Metric, &'static str),
    /// Each metric with the name of its sample type.
    columns: &'static [(Metric, &'static str)],
}

const TIME: (Metric, &str) = (Metric::Cpu, "cpu");
const KINDS: [Kind; 6] = [
    Kind { period: TIME, columns: &[(Metric::Cpu, "cpu")] },
    Kind { period: TIME, columns: &[(Metric::Wall, "wall")] },
    Kind {
        period: (Metric::Alloc, "space"),
        columns: &[
            (Metric::Objects, "alloc_objects"),
            (Metric::Alloc, "alloc_space"),
            (Metric::Live, "inuse_space"),
        ],
    },
    Kind {
        period: (Metric::NativeAlloc, "space"),
        columns: &[
            (Metric::NativeAlloc, "native_alloc_space"),
            (Metric::NativeLive, "native_inuse_space"),
        ],
    },
    Kind { period: (Metric::Objects, "contentions"), columns: &[(Metric::Lock, "delay")] },
    Kind { period: TIME, columns: &[(Metric::Exceptions, "exception")] },
];

fn column((metric, name): (Metric, &'static str)) -> Column {
    match metric.unit() {
        Unit::Microseconds | Unit::Samples(_) => {
            Column { metric, name, unit: "nanoseconds", scale: 1000 }
        }
        Unit::Bytes | Unit::Count => Column { name, ..metric.into() },
    }
}

fn recorded(kind: &Kind, period: &Recording) -> Vec<Column> {
    kind.columns
        .iter()
        .filter(|(metric, _)| metric.is_recorded(period))
        .copied()
        .map(column)
        .collect()
}

pub fn columns(period: &Recording) -> Vec<Column> {
    KINDS.iter().flat_map(|kind| recorded(kind, period)).collect()
}

/// Gzipped pprofs for each kind of which the period has any, with their sizes before gzip.
pub fn of(period: &Recording) -> io::Result<Vec<(Vec<u8>, usize)>> {
    let (selection, mut parts) = (&Selection::all(period), Vec::new());
    for kind in KINDS.iter().filter(|kind| kind.columns.iter().any(|it| selection.total(it.0) > 0))
    {
        let profile = Profile { selection, metric: kind.period.0, shape: Shape::default() };
        parts.extend(pprof::write_parts(
            &profile,
            &recorded(kind, period),
            column(kind.period),
            LIMITS,
        )?);
    }
    Ok(parts)
}
