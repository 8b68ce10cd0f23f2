//! The flags of `report`, and which view takes which.

use super::args::{self, FilterArgs, StackArgs};
use anyhow::{bail, ensure};
use clap::ValueEnum;
use clap::builder::{PathBufValueParser, PossibleValue, PossibleValuesParser, TypedValueParser};
use flarewalk_formats::source;
use flarewalk_query::{GroupBy, Grouping, Metric};
use flarewalk_recording::Recording;
use std::path::PathBuf;

const MIN_PERCENT: f64 = 0.1;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub(super) enum View {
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

impl View {
    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }
}

/// Takes a view, or in its place a metric.
pub fn view_parser<V: ValueEnum + Default + Send + Sync + 'static>()
-> impl TypedValueParser<Value = (V, Option<Metric>)> {
    let views = V::value_variants().iter().filter_map(V::to_possible_value);
    let metrics = Metric::ALL.map(|metric| PossibleValue::new(metric.name()).hide(true));
    PossibleValuesParser::new(views.chain(metrics)).map(|name| match V::from_str(&name, false) {
        Ok(view) => (view, None),
        Err(_) => (V::default(), Metric::from_name(&name)),
    })
}

#[derive(Default, clap::Args)]
pub struct Options {
    /// What to print. The name of a metric stands for the view `top` of it
    #[arg(long = "view", value_name = "VIEW", default_value = "summary", value_parser = view_parser::<View>())]
    asked_view: (View, Option<Metric>),
    #[command(flatten)]
    pub(super) stacks: StackArgs,
    /// Start the tree from the leaves
    #[arg(long)]
    pub(super) invert: bool,
    /// Leave out the tree's branches below this share [default: 0.1]
    #[arg(long, value_name = "PERCENT", value_parser = args::share)]
    min_percent: Option<f64>,
    /// Count idle pool threads and accept loops too (wall, wait and await)
    #[arg(long)]
    pub(super) idle: bool,
    /// The most rows in each table; 0 for all [default: a screenful, or all with --json]
    #[arg(short = 'n', long, value_name = "ROWS")]
    pub(super) limit: Option<usize>,
    /// A checkout to look for source files in, if they are not where they were compiled (lines)
    #[arg(long, value_name = "FOLDER", value_parser = PathBufValueParser::new().try_map(source::checkout))]
    pub(super) source: Vec<PathBuf>,
    /// Show clock times, as for a folder, in place of times from the start
    #[arg(long)]
    pub(super) clock: bool,
    /// Print JSON
    #[arg(long)]
    pub(super) json: bool,
}

impl Options {
    pub fn grouping(&self, filter: &FilterArgs) -> Grouping {
        self.stacks.group.grouping(filter)
    }

    pub(super) fn view(&self) -> View {
        if self.asked_view.1.is_some() { View::Top } else { self.asked_view.0 }
    }

    pub(super) fn min_percent(&self) -> f64 {
        self.min_percent.unwrap_or(MIN_PERCENT)
    }

    /// Refuses a flag that the view would ignore.
    pub fn check(&mut self, filter: &FilterArgs) -> anyhow::Result<()> {
        use View::*;
        self.stacks.ask_for(self.asked_view.1)?;
        let (view, stacks) = (self.view(), &self.stacks);
        let metric = stacks.asked_metric().filter(|&metric| match view {
            Allocations => metric == Metric::Exceptions || !metric.has_types(),
            Exceptions => metric != Metric::Exceptions,
            Locks => !matches!(metric, Metric::Lock | Metric::Wait),
            Awaits => metric != Metric::Await,
            Calls => metric != Metric::Calls,
            _ => true,
        });
        let of_methods = [Summary, Top, Tree, Callers, Stacks, Calls];
        let of_stacks = [Summary, Top, Tree, Callers, Stacks, Lines];
        let flags: [(bool, &str, &[View]); 10] = [
            (
                metric.is_some_and(|it| it != Metric::Cpu),
                "--metric",
                &[Summary, Top, Tree, Callers, Stacks, Lines, Threads],
            ),
            (stacks.threads, "--threads", &[Summary, Top, Tree, Callers, Stacks, Threads, Calls]),
            (stacks.own_code, "--own-code", &of_methods),
            (stacks.fold_tasks, "--fold-tasks", &of_methods),
            (stacks.shape().group_by != GroupBy::Method, "--group-by", &of_methods),
            (stacks.asked_sort().is_some(), "--sort", &[Summary, Top, Callers]),
            (self.invert, "--invert", &[Tree]),
            (self.min_percent.is_some(), "--min-percent", &[Tree]),
            (!self.source.is_empty(), "--source", &[Lines]),
            (self.idle, "--idle", &[Summary, Top, Tree, Callers, Stacks, Lines, Locks, Awaits]),
        ];
        if let Some((_, flag, views)) = flags.iter().find(|it| it.0 && !it.2.contains(&view)) {
            let names: Vec<_> = views.iter().map(|view| view.name()).collect();
            bail!(
                "the view `{}` does not use `{flag}`; it serves `--view {}`",
                view.name(),
                names.join("|")
            );
        }
        if view != Summary && of_stacks.contains(&view) {
            filter.check_type(stacks.asked_metric())?;
        } else if filter.type_name().is_some()
            && ![Summary, Allocations, Exceptions, Heap, Threads].contains(&view)
        {
            bail!(
                "the view `{}` has no types; `--type` serves `--view allocations|exceptions|heap`",
                view.name()
            );
        }
        ensure!(
            !matches!(view, Heap | Memory) || !filter.has_sites(),
            "the view `{}` is of whole processes; `--view allocations` takes filters by thread, frame and request",
            view.name()
        );
        Ok(())
    }

    /// Fills in what was left to the recording and the filters.
    pub fn settle(&mut self, recording: &Recording, filter: &FilterArgs) {
        self.stacks.settle(&[recording]);
        self.clock |= filter.has_clock_times();
    }

    /// It is written by [`write_timeline`](crate::write_timeline), from files that are not opened.
    pub fn is_timeline(&self) -> bool {
        self.view() == View::Timeline
    }

    /// Whether no view was asked for, and a reader is there to take another.
    pub fn is_plain(&self) -> bool {
        self.view() == View::Summary && !self.json
    }

    /// How many rows to print of a table whose text has `screenful` by default.
    pub(super) fn limit(&self, screenful: usize) -> usize {
        match self.limit {
            Some(0) => usize::MAX,
            Some(rows) => rows,
            None if self.json => usize::MAX,
            None => screenful,
        }
    }
}
