//! The views that `report` prints, as text or as JSON.

mod args;
mod change;
mod clock;
mod diff;
mod events;
mod findings;
mod heap;
mod heap_diff;
mod json;
mod lines;
mod locks;
mod memory;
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
pub use timeline::write_timeline;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clock::Clock;
use flarewalk_formats::source;
use flarewalk_query::{Comparison, Filter, Grouping, Label, Metric, Selection, Shape, Unit};
use flarewalk_recording::{Origin, Recording};
use std::borrow::Cow;
use std::io::{self, Write};
use std::path::PathBuf;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum View {
    /// Findings, the run, a line for each kind of event, and the hottest methods
    #[default]
    Summary,
    /// CPU use, pauses, exceptions and memory by the clock, with gaps and peaks. It is quick on any folder
    Timeline,
    /// Methods by self and total
    Top,
    /// The call tree
    Tree,
    /// Callers and callees of the methods that match --frame, or else of the hottest
    Callers,
    /// Each distinct call chain
    Stacks,
    /// Totals for each thread
    Threads,
    /// Bytes and objects by type and by stack
    Allocations,
    /// Throws by type and by stack
    Exceptions,
    /// Garbage collections and their pauses
    Gc,
    /// Compiled methods, with totals by tier and assembly
    Jit,
    /// Time waited for locks, with who held them, and on wait handles
    Locks,
    /// What each endpoint costs and what its slow requests do, from `record --requests`
    Endpoints,
    /// The slowest requests, and where their time went
    Requests,
    /// The count and the percentiles of the awaits on each line
    Awaits,
    /// Exact counts and times from `record --calls`
    Calls,
    /// CPU use, resident memory, heap size and thread-pool size over time
    Resources,
    /// Resident memory by part: the GC heap, the runtime, stacks, malloc and files
    Memory,
    /// The hottest lines of source
    Lines,
    /// Who holds the memory, from `record --heap`; --type asks about one type
    Heap,
}

#[derive(Default, clap::Args)]
pub struct Options {
    /// What to print
    #[arg(long, value_enum, default_value_t)]
    view: View,
    #[command(flatten)]
    stacks: StackArgs,
    /// Start the tree from the leaves
    #[arg(long)]
    invert: bool,
    /// Leave out the tree's branches below this share
    #[arg(long, value_name = "PERCENT", default_value = "0.1", value_parser = args::share)]
    min_percent: f64,
    /// The most rows in each table; 0 for all [default: a screenful, or all with --json]
    #[arg(short = 'n', long, value_name = "ROWS")]
    limit: Option<usize>,
    /// A checkout to look for source files in, if they are not where they were compiled (lines)
    #[arg(long, value_name = "FOLDER", value_parser = PathBufValueParser::new().try_map(source::checkout))]
    source: Vec<PathBuf>,
    /// Show clock times, as for a folder, in place of times from the start
    #[arg(long)]
    clock: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

struct Report<'a> {
    selection: &'a Selection<'a>,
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
    let report = Report { selection, recording, filter, options, clock };
    match options.view {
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
    let diff =
        Diff { comparison, sides, metric, by_total: false, limit, heap: None, scaling: None };
    if options.json { diff.write_json(out) } else { diff.write_text(out) }
}

impl Options {
    pub fn grouping(&self, filter: &FilterArgs) -> Grouping {
        self.stacks.group.grouping(filter)
    }

    /// Fills in what was left to the recording and the filters.
    pub fn settle(&mut self, recording: &Recording, filter: &FilterArgs) {
        self.stacks.settle(recording);
        self.clock |= filter.has_clock_times();
    }

    /// It is written by [`write_timeline`], from files that are not opened.
    pub fn is_timeline(&self) -> bool {
        self.view == View::Timeline
    }

    /// Whether no view was asked for, and a reader is there to take another.
    pub fn is_plain(&self) -> bool {
        self.view == View::Summary && !self.json
    }

    /// How many rows to print of a table whose text has `screenful` by default.
    fn limit(&self, screenful: usize) -> usize {
        match self.limit {
            Some(0) => usize::MAX,
            Some(rows) => rows,
            None if self.json => usize::MAX,
            None => screenful,
        }
    }
}

/// The few lines, and the hottest methods, that `record` prints when it ends.
pub fn brief(recording: &Recording, out: &mut impl Write) -> io::Result<()> {
    let (selection, filter) = (&Selection::all(recording), &Filter::default());
    Report { selection, recording, filter, options: &Options::default(), clock: Clock::default() }
        .brief(out)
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

    /// The runtime ships without symbols, and its many offsets tell a reader nothing. Where space is
    /// short, those of one library go by one name.
    fn short_name(&self, label: Label) -> Cow<'a, str> {
        let name = label.name(self.recording);
        match label.module(self.recording).filter(|module| module.origin() == Origin::Runtime) {
            Some(module) if name.starts_with(&format!("{}+0x", module.name)) => {
                format!("[unnamed code in {}]", module.name).into()
            }
            _ => name,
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
