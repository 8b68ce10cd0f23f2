//! The views that `report` prints, as text or as JSON.

mod args;
mod change;
mod clock;
mod diff;
mod events;
mod findings;
mod fitting;
mod heap;
mod heap_diff;
mod json;
mod lines;
mod locks;
mod memory;
mod options;
mod overview;
mod profile;
mod requests;
mod summary;
mod text;
mod timeline;
pub mod top;
mod tree;

pub use args::{FilterArgs, GroupArgs, StackArgs, percentage};
pub use clock::Moment;
pub use diff::{Diff, Scaling};
pub use heap_diff::HeapDiff;
pub use options::{Options, view_parser};
pub use timeline::write_timeline;

use clock::Clock;
use flarewalk_query::{Comparison, Filter, Metric, Selection, Shape, Sort, Unit};
use flarewalk_recording::Recording;
use options::View;
use std::io::{self, Write};

struct Report<'a> {
    selection: &'a Selection<'a>,
    /// The same without the idleness in the view's metric, and how much that is.
    busy: &'a Selection<'a>,
    idle_us: u64,
    recording: &'a Recording,
    filter: &'a Filter,
    options: &'a Options,
    clock: Clock,
}

pub fn write(
    selection: &Selection,
    filter: &Filter,
    options: &Options,
    out: &mut impl Write,
) -> io::Result<()> {
    let recording = selection.recording();
    let clock = match recording.run.started_unix_us {
        start_us @ 1.. if options.clock || recording.run.shown.is_some() => {
            Clock::local(start_us..start_us.saturating_add(recording.duration_us))
        }
        _ => Clock::default(),
    };
    let metric = match options.view() {
        View::Locks => Metric::Wait,
        View::Awaits => Metric::Await,
        _ => options.stacks.metric,
    };
    let aside =
        (metric.has_idle() && !options.idle).then(|| Selection::busy(recording, filter, metric));
    let (busy, idle_us) = aside.as_ref().map_or((selection, 0), |(busy, us)| (busy, *us));
    let report = Report { selection, busy, idle_us, recording, filter, options, clock };
    match options.view() {
        View::Summary if filter.request.is_some() && !options.json => report.requests(out),
        View::Summary if report.recording.is_only_snapshots() && !options.json => report.heap(out),
        View::Summary | View::Timeline => report.summary(out),
        View::Top => report.top(out),
        View::Tree => report.tree(out),
        View::Callers => report.callers(out),
        View::Stacks => report.stacks(out),
        View::Threads => report.threads(out),
        View::Allocations => report.allocations(out),
        View::Exceptions => report.exceptions(out),
        View::Gc => report.gc(out),
        View::Jit => report.jit(out),
        View::Locks => report.locks(out),
        View::Endpoints => report.endpoints(out),
        View::Requests => report.requests(out),
        View::Awaits => report.awaits(out),
        View::Calls => report.calls(out),
        View::Resources => report.resources(out),
        View::Memory => report.memory(out),
        View::Lines => report.lines(out),
        View::Heap => report.heap(out),
    }
}

/// What any view shows of a file that holds two sides.
pub fn write_comparison(
    sides: [&Selection; 2],
    options: &Options,
    out: &mut impl Write,
) -> io::Result<()> {
    let (metric, limit) = (options.stacks.metric, options.limit(15));
    let comparison = Comparison::new(sides[0], sides[1], metric, &options.stacks.shape());
    let diff = Diff {
        comparison,
        sides,
        metric,
        group_by: options.stacks.group.by(),
        by_total: options.stacks.sort() == Sort::ByTotal,
        limit,
        heap: None,
        scaling: None,
    };
    if options.json { diff.write_json(out) } else { diff.write_text(out) }
}

/// The few lines, and the hottest methods, that `record` prints when it ends.
pub fn brief(recording: &Recording, out: &mut impl Write) -> io::Result<()> {
    let (selection, filter) = (&Selection::all(recording), &Filter::default());
    let (options, clock) = (&Options::default(), Clock::default());
    Report { selection, busy: selection, idle_us: 0, recording, filter, options, clock }.brief(out)
}

impl<'a> Report<'a> {
    fn metric(&self) -> Metric {
        self.options.stacks.metric
    }

    fn unit(&self) -> Unit {
        self.metric().unit_in(self.recording)
    }

    fn shape(&self) -> Shape {
        self.options.stacks.shape()
    }

    fn limit(&self, screenful: usize) -> usize {
        self.options.limit(screenful)
    }

    fn print_idle(&self, out: &mut impl Write) -> io::Result<()> {
        match self.idle_us {
            0 => Ok(()),
            us => writeln!(
                out,
                "Set aside: {} of idle pool threads and accept loops; `--idle` counts it.",
                text::time(us)
            ),
        }
    }

    /// Why a view of `metric` is empty, or else how far it can be trusted.
    fn note(&self, metric: Metric, is_empty: bool) -> Option<&'static str> {
        if is_empty {
            Some(metric.missing(self.recording).unwrap_or("nothing passes the filters"))
        } else {
            metric.caveat(self.recording)
        }
    }
}
