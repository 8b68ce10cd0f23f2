//! `flarewalk export`.

use crate::input;
use crate::report::{FilterArgs, StackArgs};
use anyhow::{Context, bail};
use flarewalk_analysis::Selection;
use flarewalk_formats::{Profile, folded, svg};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A line for each stack, for flame graph tools
    Folded,
    /// A flame graph with zoom and search
    Svg,
}

#[derive(clap::Args)]
pub struct Args {
    /// A recording, a .nettrace file or folded stacks
    file: PathBuf,
    /// What to write
    #[arg(long)]
    format: Format,
    /// Where to write it, instead of standard output
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    #[command(flatten)]
    stacks: StackArgs,
    /// Start the flame graph from the leaves (svg)
    #[arg(long)]
    invert: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.invert && args.format != Format::Svg {
        bail!("`--invert` applies only to `--format svg`");
    }
    let recording = input::open(&args.file)?;
    let selection = Selection::new(&recording, &args.filter.resolve(&recording)?);
    let metric = args.stacks.metric;
    match metric.missing(&recording) {
        Some(why) if !metric.is_recorded(&recording) => bail!("{why}"),
        Some(why) => eprintln!("flarewalk: warning: {why}"),
        None if selection.total(metric) == 0 => {
            eprintln!("flarewalk: warning: nothing passes the filters");
        }
        None => {}
    }

    let profile = Profile { selection: &selection, metric, shape: args.stacks.shape() };
    match &args.output {
        None => write(&args, &profile, io::stdout().lock())?,
        Some(path) if is_same_file(path, &args.file) => {
            bail!("{} is the file being read; give `-o` another name", path.display())
        }
        Some(path) => File::create(path)
            .and_then(|file| write(&args, &profile, file))
            .with_context(|| format!("cannot write {}; give `-o` another path", path.display()))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn write(args: &Args, profile: &Profile, out: impl Write) -> io::Result<()> {
    let out = &mut BufWriter::new(out);
    match args.format {
        Format::Folded => folded::write(profile, out)?,
        Format::Svg => svg::write(profile, args.invert, out)?,
    }
    out.flush()
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    matches!((fs::canonicalize(a), fs::canonicalize(b)), (Ok(a), Ok(b)) if a == b)
}
