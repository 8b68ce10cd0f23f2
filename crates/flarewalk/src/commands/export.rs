//! `flarewalk export`.

use crate::{input, progress};
use anyhow::{Context, bail};
use flarewalk_formats::{Profile, chrome, csv, firefox, folded, pprof, speedscope, svg};
use flarewalk_query::{Metric, Selection};
use flarewalk_report::{FilterArgs, StackArgs};
use flarewalk_viewer::Opening;
use indicatif::ProgressBar;
use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A line for each stack, for flame graph tools
    Folded,
    /// A flame graph with zoom and search
    Svg,
    /// The viewer with the whole recording, as one file that works offline
    Html,
    /// For speedscope.app; with --threads, each thread in order of time
    Speedscope,
    /// Every metric, for `go tool pprof` and Pyroscope
    Pprof,
    /// The timeline with marks, for profiler.firefox.com
    Firefox,
    /// The timeline with marks, for Perfetto and chrome://tracing
    Chrome,
    /// Methods by self and total, for a spreadsheet
    Csv,
}

impl Format {
    fn of(path: &Path) -> anyhow::Result<Self> {
        let name = path.to_string_lossy().to_lowercase();
        let endings: [(Self, &[&str]); 6] = [
            (Self::Svg, &[".svg"]),
            (Self::Html, &[".html", ".htm"]),
            (Self::Csv, &[".csv"]),
            (Self::Folded, &[".folded", ".collapsed"]),
            (Self::Pprof, &[".pprof", ".pb.gz", ".pprof.gz"]),
            (Self::Speedscope, &[".speedscope.json"]),
        ];
        let found = endings.iter().find(|(_, endings)| endings.iter().any(|it| name.ends_with(it)));
        let choices = match name.ends_with(".json") {
            true => "speedscope|firefox|chrome",
            false => "svg|html|folded|pprof|csv|speedscope|firefox|chrome",
        };
        found.map(|it| it.0).with_context(|| {
            format!(
                "the name {} does not tell the format; add `--format {choices}`",
                path.display()
            )
        })
    }
}

#[derive(clap::Args)]
pub struct Args {
    /// A recording, a .nettrace or pprof file, or folded stacks. A folder or several recordings are read as one
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What to write [default: what the ending of OUT says]
    #[arg(long, required_unless_present = "output")]
    format: Option<Format>,
    /// Where to write it, instead of standard output
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    #[command(flatten)]
    stacks: StackArgs,
    /// Start the flame graph from the leaves (svg)
    #[arg(long)]
    invert: bool,
    /// Count idle pool threads and accept loops in a flame graph too, as other formats do (wall, wait and await)
    #[arg(long)]
    idle: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

pub fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    // Of a folder, only the range is opened.
    let unapplied = if input::is_archive(&args.files) {
        args.filter.between([None, None])
    } else {
        args.filter.clone()
    };
    let output = args.output.as_ref().filter(|path| *path != "-");
    let is_for_terminal = output.is_none() && io::stdout().is_terminal();
    let format = args
        .format
        .map_or_else(|| Format::of(output.map_or("-".as_ref(), PathBuf::as_path)), Ok)?;
    if args.invert && !matches!(format, Format::Svg | Format::Html) {
        bail!("`--invert` applies only to `--format svg` and `html`");
    } else if args.stacks.asked_sort().is_some() && format != Format::Csv {
        bail!("`--sort` applies only to `--format csv`, the one that has rows");
    } else if args.stacks.threads && format == Format::Html {
        bail!("`--threads` does not apply to `--format html`; the page has a picker for threads");
    } else if format == Format::Html && unapplied != FilterArgs::default() {
        bail!(
            "`--format html` holds the whole recording; drop the filters and set them in the page"
        );
    } else if format == Format::Pprof && is_for_terminal {
        bail!("pprof is binary; name a file with `-o`, such as `-o profile.pb.gz`");
    }
    let recording =
        input::open(&args.files, &args.filter, &args.stacks.group.grouping(&args.filter))?;
    args.stacks.settle(&[&recording]);
    let metric = args.stacks.metric;
    if format != Format::Pprof {
        args.filter.check_type(Some(metric))?;
    }
    if format == Format::Chrome && !matches!(metric, Metric::Cpu | Metric::Wall) {
        bail!("`--format chrome` holds CPU and wall time; for {metric}, use `--format firefox`");
    }
    let filter = args.filter.resolve(&recording)?;
    let (selection, idle) = match format == Format::Svg && !args.idle {
        true => Selection::busy(&recording, &filter, metric),
        false => (Selection::new(&recording, &filter), 0),
    };
    match metric.missing(&recording) {
        _ if format == Format::Html && args.stacks.asked_metric().is_none() => {}
        Some(why) if !metric.is_recorded(&recording) => bail!("{why}"),
        Some(why) => eprintln!("flarewalk: warning: {why}"),
        None if selection.total(metric) == 0 && idle == 0 => {
            eprintln!("flarewalk: warning: nothing passes the filters");
        }
        None => metric.caveat(&recording).iter().for_each(|note| eprintln!("flarewalk: {note}")),
    }

    let profile = Profile { selection: &selection, metric, shape: args.stacks.shape() };
    let bar =
        if is_for_terminal { ProgressBar::hidden() } else { progress::exporting(&recording)? };
    match output {
        None => write(&args, format, &profile, idle, bar.wrap_write(io::stdout().lock()))?,
        Some(path) if args.files.iter().any(|file| is_same_file(path, file)) => {
            bail!("{} is the file being read; give `-o` another name", path.display())
        }
        Some(path) if flarewalk_sinks::is_recording(path) => {
            bail!("{} is a recording, which would be lost; give `-o` another name", path.display())
        }
        Some(path) => File::create(path)
            .and_then(|file| write(&args, format, &profile, idle, bar.wrap_write(file)))
            .with_context(|| format!("cannot write {}; give `-o` another path", path.display()))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// `idle` is what the profile has set aside.
fn write(
    args: &Args,
    format: Format,
    profile: &Profile,
    idle: u64,
    out: impl Write,
) -> io::Result<()> {
    let out = &mut BufWriter::with_capacity(1 << 16, out);
    match format {
        Format::Folded => folded::write(profile, out)?,
        Format::Svg => svg::write(profile, args.invert, idle, out)?,
        Format::Html => {
            let name = args.files[0].file_name().unwrap_or_default().to_string_lossy();
            let opening = Opening {
                metric: args.stacks.asked_metric(),
                own_code: args.stacks.own_code,
                group_by: args.stacks.group.by(),
                inverted: args.invert,
                idle: args.idle,
            };
            flarewalk_viewer::write_html(profile.selection.recording(), &name, &opening, out)?
        }
        Format::Speedscope => speedscope::write(profile, out)?,
        Format::Pprof => pprof::write(profile, out)?,
        Format::Firefox => firefox::write(profile, out)?,
        Format::Chrome => chrome::write(profile, out)?,
        Format::Csv => csv::write(profile, args.stacks.sort(), out)?,
    }
    out.flush()
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    matches!((fs::canonicalize(a), fs::canonicalize(b)), (Ok(a), Ok(b)) if a == b)
}
