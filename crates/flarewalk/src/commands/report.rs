//! `flarewalk report`.

use crate::input;
use flarewalk_query::Selection;
use flarewalk_report::{self as report, FilterArgs, Options};
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// A recording, a folder from --rotate, a .nettrace file or folded stacks
    file: PathBuf,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    filter: FilterArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let recording = input::open(&args.file)?;
    let filter = args.filter.resolve(&recording)?;
    let selection = Selection::new(&recording, &filter);
    let mut out = BufWriter::new(std::io::stdout().lock());
    report::write(&selection, &filter, &args.options, &mut out)?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
