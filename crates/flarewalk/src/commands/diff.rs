//! `flarewalk diff`.

mod gate;

use crate::input;
use anyhow::{Context, bail};
use flarewalk_formats::write_json;
use flarewalk_query::{Comparison, NO_SNAPSHOT, Selection};
use flarewalk_recording::Recording;
use flarewalk_report::{self as report, Diff, FilterArgs, HeapDiff, StackArgs};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// Apart from 1, which is any error, and 2, which is a wrong command line.
const GREW_TOO_MUCH: u8 = 3;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum View {
    /// Methods by the metric, and the heaps too if both files have a snapshot
    Top,
    /// Only the heap snapshots, by type
    Heap,
}

#[derive(clap::Args)]
#[command(mut_arg("threads", |arg| arg.hide(true)))]
pub struct Args {
    /// The earlier recording, .nettrace or .gcdump file, or folded stacks
    before: PathBuf,
    /// The later one, unless the first is folded stacks with two weights on each line
    after: Option<PathBuf>,
    /// What to compare
    #[arg(long, value_enum, default_value_t = View::Top)]
    view: View,
    #[command(flatten)]
    stacks: StackArgs,
    /// Compare methods with all that they call, not by themselves
    #[arg(long)]
    total: bool,
    /// Exit with code 3 if the metric's total, or with `--view heap` the heap, grew by more than this, such as 5%
    #[arg(long, value_name = "PERCENT", value_parser = report::percentage)]
    fail_above: Option<f64>,
    /// The most rows in each table; 0 for all [default: 15, or all with --json]
    #[arg(short = 'n', long, value_name = "ROWS")]
    limit: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Show a differential flame graph in the browser instead
    #[arg(long, conflicts_with_all = ["json", "fail_above", "limit", "total", "metric", "own_code", "fold_tasks", "view", "FilterArgs"])]
    open: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

pub fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    if args.stacks.threads {
        bail!("`diff` compares methods over all threads; choose one with `--thread NAME`");
    }
    let (metric, grouping) = (args.stacks.metric, args.stacks.group.grouping(&args.filter));
    let paths = [args.before.as_path(), args.after.as_deref().unwrap_or(&args.before)];
    let recordings = input::open_pair(&args.before, args.after.as_deref(), &grouping)?;
    if args.open {
        return super::view::show_diff(paths, recordings);
    }
    if recordings.iter().any(|it| it.is_only_snapshots()) {
        args.view = View::Heap;
    }
    let [before, after] = [0, 1].map(|side| {
        let selection = select(&args, &recordings[side]);
        selection.with_context(|| format!("cannot compare {}", paths[side].display()))
    });
    let sides = [&before?, &after?];
    let patterns = args.filter.frames().iter().map(String::as_str).chain(args.filter.type_name());
    gate::check_patterns(patterns, paths, &recordings)?;
    gate::check_runs(args.fail_above.is_some(), paths, &recordings)?;
    let limit = match args.limit {
        None if !args.json => 15,
        None | Some(0) => usize::MAX,
        Some(rows) => rows,
    };
    let heap = || HeapDiff::new(sides, limit);

    let mut out = BufWriter::new(io::stdout().lock());
    let (what, total, printed) = if args.view == View::Heap {
        let heap = heap();
        let printed =
            if args.json { write_json(&heap.json(), &mut out) } else { heap.write_text(&mut out) };
        ("the heap", heap.bytes(), printed)
    } else {
        let comparison = Comparison::new(sides[0], sides[1], metric, &args.stacks.shape());
        let total = comparison.total;
        if total.before == 0 && total.after == 0 && args.filter != FilterArgs::default() {
            eprintln!("flarewalk: warning: nothing passes the filters in either file");
        }
        let heap = sides.iter().all(|side| side.snapshots().next().is_some()).then(heap);
        let diff = Diff { comparison, sides, metric, by_total: args.total, limit, heap };
        let printed = if args.json { diff.write_json(&mut out) } else { diff.write_text(&mut out) };
        (metric.name(), total, printed)
    };
    let printed = printed.and_then(|()| out.flush());

    // The verdict comes first, so that a pipe closed by `head` cannot hide it.
    if args.fail_above.is_some_and(|limit| gate::fails(what, total, limit)) {
        return Ok(ExitCode::from(GREW_TOO_MUCH));
    }
    printed?;
    Ok(ExitCode::SUCCESS)
}

fn select<'a>(args: &Args, recording: &'a Recording) -> anyhow::Result<Selection<'a>> {
    let metric = args.stacks.metric;
    if args.view == View::Top
        && !metric.is_recorded(recording)
        && let Some(why) = metric.missing(recording)
    {
        bail!(why);
    }
    let selection = Selection::new(recording, &args.filter.resolve(recording)?);
    if args.view == View::Heap && selection.snapshots().next().is_none() {
        bail!(NO_SNAPSHOT);
    }
    Ok(selection)
}
