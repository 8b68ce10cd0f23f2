//! `flarewalk diff`.

mod gate;

use crate::input;
use anyhow::{Context, anyhow, bail};
use flarewalk_formats::write_json;
use flarewalk_query::{Comparison, Metric, NO_SNAPSHOT, Selection, Sort, match_lambdas};
use flarewalk_recording::Recording;
use flarewalk_report::{self as report, Diff, FilterArgs, HeapDiff, Moment, Scaling, StackArgs};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// Apart from 1, which is any error, and 2, which is a wrong command line.
const GREW_TOO_MUCH: u8 = 3;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum View {
    /// Methods by the metric, and the heaps too if both files have a snapshot
    #[default]
    Top,
    /// Only the heap snapshots, by type
    Heap,
}

#[derive(clap::Args)]
#[command(mut_arg("threads", |arg| arg.hide(true)))]
pub struct Args {
    /// The earlier file or folder, then the later. With --before and --after, any that hold both ranges
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Compare this range, such as 02:00..02:30, with that of --after, scaled by their lengths
    #[arg(long, value_name = "FROM..TO", value_parser = Moment::parse_range, allow_hyphen_values = true, requires = "after", conflicts_with_all = ["from", "to", "open"])]
    before: Option<[Option<Moment>; 2]>,
    /// The range to compare with that, such as 03:08..03:10, or -5m.. for the last five minutes
    #[arg(long, value_name = "FROM..TO", value_parser = Moment::parse_range, allow_hyphen_values = true, requires = "before")]
    after: Option<[Option<Moment>; 2]>,
    /// What to compare. The name of a metric stands for the view `top` of it
    #[arg(long, default_value = "top", value_parser = report::view_parser::<View>())]
    view: (View, Option<Metric>),
    #[command(flatten)]
    stacks: StackArgs,
    /// Compare methods with all that they call, as `--sort total` does
    #[arg(long, conflicts_with = "sort")]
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
    #[arg(long, conflicts_with_all = ["json", "fail_above", "limit", "total", "sort", "metric", "own_code", "fold_tasks", "view", "FilterArgs"])]
    open: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

pub fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    if args.stacks.threads {
        bail!("`diff` compares methods over all threads; choose one with `--thread NAME`");
    }
    args.stacks.ask_for(args.view.1)?;
    let recordings = open(&args)?;
    args.stacks.settle(&recordings.each_ref());
    let (metric, has_ranges) = (args.stacks.metric, args.before.is_some());
    let paths = [&*args.files[0], &*args.files[args.files.len() - 1]];
    if args.open {
        return super::view::show_diff(paths, recordings, &args.stacks.group);
    }
    if recordings.iter().any(|it| it.is_only_snapshots()) {
        args.view.0 = View::Heap;
    }
    if args.view.0 == View::Top {
        args.filter.check_type(Some(metric))?;
    }
    let [before, after] = [0, 1].map(|side| {
        let selection = select(&args, &recordings[side]);
        selection.with_context(|| format!("cannot compare {}", paths[side].display()))
    });
    let sides = [&before?, &after?];
    let patterns = args.filter.frames().iter().map(String::as_str).chain(args.filter.type_name());
    gate::check_patterns(patterns, paths, &recordings)?;
    if !has_ranges {
        gate::check_runs(args.fail_above.is_some(), paths, &recordings)?;
    }
    let limit = match args.limit {
        None if !args.json => 15,
        None | Some(0) => usize::MAX,
        Some(rows) => rows,
    };
    let heap = || HeapDiff::new(sides, limit);

    let mut out = BufWriter::new(io::stdout().lock());
    let (what, total, printed) = if args.view.0 == View::Heap {
        let heap = heap();
        let printed =
            if args.json { write_json(&heap.json(), &mut out) } else { heap.write_text(&mut out) };
        ("the heap", heap.bytes(), printed)
    } else {
        let scaling = has_ranges.then(|| Scaling::new(sides, metric));
        let factor = scaling.map_or(1.0, |it| it.factor);
        let comparison = Comparison::scaled(sides, factor, metric, &args.stacks.shape());
        let total = comparison.total;
        if total.before == 0 && total.after == 0 && args.filter != FilterArgs::default() {
            eprintln!("flarewalk: warning: nothing passes the filters in either file");
        }
        let heap =
            sides.iter().all(|side| side.snapshots().next().is_some() && !has_ranges).then(heap);
        let (by_total, group_by) =
            (args.total || args.stacks.sort() == Sort::ByTotal, args.stacks.group.by());
        let diff = Diff { comparison, sides, metric, by_total, group_by, limit, heap, scaling };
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

fn open(args: &Args) -> anyhow::Result<[Recording; 2]> {
    let grouping = args.stacks.group.grouping(&args.filter);
    if let (Some(before), Some(after)) = (&args.before, &args.after) {
        let archive = input::open_archive(&args.files)?;
        let [before, after] = [("--before", before), ("--after", after)].map(|(flag, range)| {
            input::open_range(&archive, &args.filter.between(range.clone()), &grouping).map_err(
                |error| {
                    anyhow!(
                        "`{flag}`: {}",
                        error.to_string().replace("--from ", "").replace("--to ", "")
                    )
                },
            )
        });
        let (mut before, after) = (before?, after?);
        match_lambdas(&mut before, &after);
        return Ok([before, after]);
    }
    match &args.files[..] {
        [before, after @ ..] if after.len() < 2 => {
            input::open_pair(before, after.first().map(PathBuf::as_path), &args.filter, &grouping)
        }
        _ => bail!(
            "name two files or folders, or compare two ranges of these with `--before` and `--after`"
        ),
    }
}

fn select<'a>(args: &Args, recording: &'a Recording) -> anyhow::Result<Selection<'a>> {
    let metric = args.stacks.metric;
    if args.view.0 == View::Top
        && !metric.is_recorded(recording)
        && let Some(why) = metric.missing(recording)
    {
        bail!(why);
    }
    let selection = Selection::new(recording, &args.filter.resolve(recording)?);
    if args.view.0 == View::Heap && selection.snapshots().next().is_none() {
        bail!(NO_SNAPSHOT);
    }
    Ok(selection)
}
