//! `flarewalk report`.

use crate::input::{self, Content};
use anyhow::ensure;
use flarewalk_formats::quoting;
use flarewalk_query::Selection;
use flarewalk_recording::Archive;
use flarewalk_report::{self as report, FilterArgs, Options};
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// Beyond this, a summary of all of a folder takes long and says little.
const LARGE_BYTES: u64 = 200_000_000;

#[derive(clap::Args)]
pub struct Args {
    /// A recording, a .nettrace, .gcdump or pprof file, or folded stacks. A folder or several recordings are read as one
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    filter: FilterArgs,
}

pub fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    args.options.check(&args.filter)?;
    let mut out = BufWriter::new(std::io::stdout().lock());
    let grouping = args.options.grouping(&args.filter);
    let content = if input::is_archive(&args.files) || args.options.is_timeline() {
        let archive = input::open_archive(&args.files)?;
        let is_vague = args.options.is_plain() && args.filter == FilterArgs::default();
        if args.options.is_timeline() || is_vague && archive.bytes_in(&(0..u64::MAX)) > LARGE_BYTES
        {
            return timeline(&archive, &args, out);
        }
        Content::One(Box::new(input::open_range(&archive, &args.filter, &grouping)?))
    } else {
        input::open_any(&args.files, &args.filter, &grouping)?
    };
    match content {
        Content::One(recording) => {
            args.options.settle(&recording, &args.filter);
            let filter = args.filter.resolve(&recording)?;
            report::write(&Selection::new(&recording, &filter), &filter, &args.options, &mut out)?;
        }
        Content::Two(sides) => {
            args.options.settle(&sides[1], &args.filter);
            let select =
                |side| args.filter.resolve(side).map(|filter| Selection::new(side, &filter));
            report::write_comparison(
                [&select(&sides[0])?, &select(&sides[1])?],
                &args.options,
                &mut out,
            )?;
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn timeline(archive: &Archive, args: &Args, mut out: impl Write) -> anyhow::Result<ExitCode> {
    ensure!(
        args.filter.between([None, None]) == FilterArgs::default(),
        "`--view timeline` takes no filter but `--from` and `--to`; `--view resources` takes them all"
    );
    archive.warnings.iter().for_each(|warning| eprintln!("flarewalk: warning: {warning}"));
    let sources = match &args.files[..] {
        [one] => quoting::word(&one.to_string_lossy()),
        _ => "FILE...".into(),
    };
    let range = args.filter.range_in(archive.span_us())?;
    report::write_timeline(archive, range, &sources, &args.options, &mut out)?;
    if !args.options.is_timeline() {
        writeln!(
            out,
            "\nThis is the view `timeline`, since the files are large. `--from 0` sums all of them."
        )?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
