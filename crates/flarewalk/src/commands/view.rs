//! `flarewalk view`.

use crate::input;
use anyhow::{Context, bail};
use flarewalk_query::Grouping;
use flarewalk_recording::Recording;
use flarewalk_report::{FilterArgs, GroupArgs};
use flarewalk_viewer::{Content, Named, Opening, Server, open_browser};
use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args, Default)]
pub struct Args {
    /// The recording, or a folder or several to see as one; without any, a start page offers to open, launch or attach
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// An earlier recording, to show what grew and what shrank since
    #[arg(long, value_name = "BEFORE", requires = "files")]
    baseline: Option<PathBuf>,
    /// A checkout to look for source files in, if they are not where they were compiled
    #[arg(long, value_name = "FOLDER")]
    source: Vec<PathBuf>,
    #[command(flatten)]
    group: GroupArgs,
    /// The port to listen on, at 127.0.0.1 [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the address; don't open a browser
    #[arg(long)]
    no_open: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let grouping = args.group.grouping(&FilterArgs::default());
    let all = FilterArgs::default();
    let content = match (&args.files[..], &args.baseline) {
        ([after], Some(before)) => {
            pair([before, after], input::open_pair(before, Some(after), &all, &grouping)?)
        }
        (_, Some(_)) => bail!("`--baseline` is compared with one file or folder; name only one"),
        (paths @ [_, ..], None) if input::is_archive(paths) => Content::Archive {
            name: paths[0].clone(),
            archive: input::open_archive(paths)?,
            grouping,
        },
        ([path, ..], None) => recording(path, &grouping)?,
        ([], None) => Content::StartPage {
            grouping: grouping.clone(),
            open: Box::new(move |path| {
                input::open(&[path.into()], &all, &grouping).map_err(|error| format!("{error:#}"))
            }),
            flarewalk: env::current_exe().context("cannot find this program's own file")?,
        },
    };
    serve(content, &args, io::stdout())
}

/// Serves a recording until Ctrl-C. It writes only to stderr, since stdout was the target's.
pub fn show(path: &Path) -> anyhow::Result<ExitCode> {
    serve(recording(path, &Grouping::default())?, &Args::default(), io::stderr())
}

/// Like [`show`], and opens on the differential flame graph.
pub fn show_diff(
    paths: [&Path; 2],
    sides: [Recording; 2],
    group: &GroupArgs,
) -> anyhow::Result<ExitCode> {
    serve(pair(paths, sides), &Args { group: group.clone(), ..Args::default() }, io::stderr())
}

#[cfg(windows)]
pub fn press_ctrl_c(pid: u32) -> anyhow::Result<ExitCode> {
    flarewalk_viewer::press_ctrl_c(pid)
        .with_context(|| format!("cannot interrupt process {pid}"))?;
    Ok(ExitCode::SUCCESS)
}

fn recording(path: &Path, grouping: &Grouping) -> anyhow::Result<Content> {
    Ok(match input::open_any(&[path.into()], &FilterArgs::default(), grouping)? {
        input::Content::One(shown) => {
            Content::Recording { shown: Named::after_file(path, *shown), baseline: None }
        }
        input::Content::Two(sides) => pair([path; 2], *sides),
    })
}

fn pair([before, after]: [&Path; 2], [earlier, later]: [Recording; 2]) -> Content {
    let baseline = Some(Named::after_file(before, earlier));
    Content::Recording { shown: Named::after_file(after, later), baseline }
}

fn serve(content: Content, args: &Args, mut out: impl Write) -> anyhow::Result<ExitCode> {
    let port = args.port.unwrap_or(0);
    let server = Server::bind(port, content)
        .with_context(|| format!("cannot listen on port {port} (choose another with --port)"))?;
    for folder in args.source.iter().rev() {
        server.add_checkout(folder).map_err(anyhow::Error::msg)?;
    }
    let fragment = Opening { group_by: args.group.by(), ..Opening::default() }.fragment();
    let (url, one_time_url) = (server.url() + &fragment, server.one_time_url() + &fragment);
    server.run(|| {
        eprintln!("flarewalk: the viewer is at this address until you press Ctrl-C");
        // The browser still gets there if nobody reads the address.
        let _ = writeln!(out, "{url}");
        if !args.no_open {
            std::thread::spawn(move || {
                if let Err(problem) = open_browser(&one_time_url) {
                    eprintln!("flarewalk: {problem}");
                }
            });
        }
    })?;
    Ok(ExitCode::SUCCESS)
}
