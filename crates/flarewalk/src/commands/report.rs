//! `flarewalk report`.

use crate::input::{self, Content};
use flarewalk_query::Selection;
use flarewalk_report::{self as report, FilterArgs, Options};
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// A recording, a folder from --rotate, a .nettrace or .gcdump file, or folded stacks
    file: PathBuf,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    filter: FilterArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut out = BufWriter::new(std::io::stdout().lock());
    match input::open_any(&args.file, &args.options.grouping(&args.filter))? {
        Content::One(recording) => {
            let filter = args.filter.resolve(&recording)?;
            report::write(&Selection::new(&recording, &filter), &filter, &args.options, &mut out)?;
        }
        Content::Two(sides) => {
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
