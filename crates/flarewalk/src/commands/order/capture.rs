//! Runs the program under the hook, and writes its lists.

use super::{Args, Format};
use crate::embedded;
use anyhow::{Context, ensure};
use flarewalk_order::{Capture, End, Limits, Order};
use flarewalk_sinks::is_recording;
use std::fs::{self, OpenOptions};
use std::path::Path;
use std::process::ExitCode;

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let Some(folder) = &args.hook {
        return write_hook(folder);
    }
    ensure!(
        cfg!(unix) || matches!(args.format, Format::Lld),
        "gold links no Windows programs; leave out `--format`"
    );
    check_writable(&args.output)?;
    let hook = flarewalk_collect::unpack::library("order", embedded::ORDER_HOOK)?;
    let limits = Limits { duration: args.duration, max_calls: args.max_calls };
    let mut capture = Capture::start(&args.command[0], &args.command[1..], &hook, limits)?;
    let end = capture.wait()?;

    // A failure is told at once, but the program keeps its terminal and its parent to the end.
    let written = capture.order().map_err(Into::into).and_then(|order| write(&order, &args));
    if let Err(error) = &written {
        eprintln!("flarewalk: {error:#}");
    }
    if end == End::Limit {
        eprintln!("flarewalk: the capture has ended; the program goes on");
    }
    let status = capture.finish()?;
    let code = status.code();
    #[cfg(unix)]
    let code = code.or(std::os::unix::process::ExitStatusExt::signal(&status).map(|it| 128 + it));
    Ok(if written.is_ok() { crate::exit_code(code.unwrap_or(1)) } else { ExitCode::FAILURE })
}

#[cfg(unix)]
fn write_hook(_: &Path) -> anyhow::Result<ExitCode> {
    anyhow::bail!(
        "`--hook` is for Windows; here the hook is preloaded, so there is nothing to link"
    )
}

#[cfg(windows)]
fn write_hook(folder: &Path) -> anyhow::Result<ExitCode> {
    let [library, hook] = flarewalk_order::write_hook(folder, embedded::ORDER_HOOK)
        .with_context(|| format!("cannot write to {}; name another folder", folder.display()))?;
    eprintln!("flarewalk: wrote {}, and {} for it", library.display(), hook.display());
    Ok(ExitCode::SUCCESS)
}

/// Finds a bad path before the run rather than after it, and leaves an earlier file as it is.
fn check_writable(output: &Path) -> anyhow::Result<()> {
    ensure!(!output.is_dir(), "{output:?} is a folder; give -o the name of a file");
    ensure!(!is_recording(output), "{output:?} is a recording; give -o another name");
    let folder = output.parent().filter(|folder| !folder.as_os_str().is_empty());
    let probe = match output.exists() {
        true if !output.is_file() => return Ok(()),
        true => OpenOptions::new().append(true).open(output),
        false => tempfile::tempfile_in(folder.unwrap_or(Path::new("."))),
    };
    probe.map(drop).with_context(|| format!("cannot write {output:?}; give -o another path"))
}

fn write(order: &Order, args: &Args) -> anyhow::Result<()> {
    let format = match args.format {
        Format::Lld => flarewalk_order::Format::Lld,
        Format::Gold => flarewalk_order::Format::Gold,
    };
    for (module, file) in order.modules.iter().zip(order.file_names(&args.output)) {
        fs::write(&file, module.render(format))
            .with_context(|| format!("cannot write {file:?}"))?;
        let count = module.function_count();
        let noun = if count == 1 { "function" } else { "functions" };
        eprintln!("flarewalk: wrote {count} {noun} of {:?} to {file:?}", module.path);
    }
    for reason in &order.skipped {
        eprintln!("flarewalk: warning: {reason}");
    }
    let no_symbol = match cfg!(windows) {
        true => "have no symbol; a PDB has none for the static functions of C++",
        false => "have no symbol",
    };
    let no_room = "are in no file, or found no room in the log";
    for (count, why) in [(order.unnamed, no_symbol), (order.lost, no_room)] {
        if count > 0 {
            eprintln!("flarewalk: warning: left out {count} functions that {why}");
        }
    }
    Ok(())
}
