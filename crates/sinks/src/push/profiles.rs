//! Makes of a period the kinds of profile that Pyroscope knows.
//!
//! Pyroscope files a whole upload under one name, which it takes from the sample types, and Grafana
//! looks for the types and units that Pyroscope's own clients send. It also makes a series of each
//! set of sample labels, so only the endpoint's is sent.

use flarewalk_formats::Profile;
use flarewalk_formats::pprof::{self, Column};
use flarewalk_query::{Metric, Selection, Shape, Unit};
use flarewalk_recording::Recording;
use std::io;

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
    Kind { period: TIME, columns: &[(Metric::Lock, "lock_time")] },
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

/// A gzipped pprof for each kind of which the period has any.
pub fn of(period: &Recording) -> io::Result<Vec<Vec<u8>>> {
    let selection = &Selection::all(period);
    let encode = |kind: &Kind| {
        let recorded = kind.columns.iter().filter(|(metric, _)| metric.is_recorded(period));
        let (columns, mut bytes) = (Vec::from_iter(recorded.copied().map(column)), Vec::new());
        let profile = Profile { selection, metric: kind.period.0, shape: Shape::default() };
        pprof::write_columns(&profile, &columns, column(kind.period), &mut bytes).map(|()| bytes)
    };
    let has_any =
        |kind: &&Kind| kind.columns.iter().any(|&(metric, _)| selection.total(metric) > 0);
    KINDS.iter().filter(has_any).map(encode).collect()
}
