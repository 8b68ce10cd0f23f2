//! `flarewalk symbols`.

use anyhow::{Context, bail, ensure};
use flarewalk_formats::printable;
use flarewalk_recording::{Writer, each_batch, is_archived};
use flarewalk_symbols::{Namer, Outcome, Stores};
use std::fs::{self, File};
use std::io::{BufReader, BufWriter};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// A recording, or a folder of them
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// A symbol server, a debuginfod server, a folder, or `microsoft`; repeatable [default: DEBUGINFOD_URLS and _NT_SYMBOL_PATH]
    #[arg(long, value_name = "URL|FOLDER")]
    server: Vec<String>,
    /// Where to keep what servers give [default: flarewalk/symbols in the user's cache]
    #[arg(long, value_name = "FOLDER")]
    cache: Option<PathBuf>,
    /// Write a new recording, and leave FILE as it is
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut namer = Namer::new(Stores::new(&args.server, args.cache)?);
    if args.file.is_dir() {
        ensure!(
            args.output.is_none(),
            "`-o` takes one recording; a folder's are changed where they are"
        );
        let paths = fs::read_dir(&args.file)?.flatten().map(|entry| entry.path());
        let is_finished =
            |path: &PathBuf| is_archived(path) && path.extension().is_some_and(|it| it == "flare");
        for path in paths.filter(is_finished).collect::<Vec<_>>() {
            if let Err(error) = rewrite(&path, None, &mut namer) {
                eprintln!("flarewalk: warning: {}: {error:#}", path.display());
            }
        }
    } else {
        rewrite(&args.file, args.output.as_deref(), &mut namer)
            .with_context(|| format!("cannot add symbols to {}", args.file.display()))?;
    }

    for (name, Outcome { is_pdb, lacks_id, wanted, named }) in &namer.outcomes {
        let what = if *is_pdb { "places have a line" } else { "functions named" };
        match named.len() {
            0 if *lacks_id => {
                println!("{}: it has no build id to find its symbols by", printable(name))
            }
            0 => println!("{}: no file of this build was found", printable(name)),
            count => println!("{}: {count} of {} {what}", printable(name), wanted.len()),
        }
    }
    if namer.outcomes.is_empty() {
        println!("Every frame has its name already.");
    } else if namer.stores.is_empty() && namer.outcomes.values().any(|it| it.named.is_empty()) {
        println!("No server was asked. `--server microsoft` has the .NET runtime's symbols.");
    }
    namer.stores.failures.iter().for_each(|failure| eprintln!("flarewalk: {}", printable(failure)));
    Ok(if namer.stores.failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The new file takes its place in one step, and only if it is whole.
fn rewrite(path: &Path, output: Option<&Path>, namer: &mut Namer) -> anyhow::Result<()> {
    let (input, path) = (File::open(path)?, fs::canonicalize(path)?);
    let output = output.filter(|it| fs::canonicalize(it).ok().as_ref() != Some(&path));
    match output {
        Some(output) if flarewalk_sinks::is_recording(output) => {
            bail!(
                "{} is a recording, which would be lost; give `-o` another name",
                output.display()
            )
        }
        None if input
            .try_lock_shared()
            .is_err_and(|it| matches!(it, fs::TryLockError::WouldBlock)) =>
        {
            bail!("it is still being written; give `-o` a name for a copy")
        }
        _ => {}
    }
    let target = std::path::absolute(output.unwrap_or(&path))?;
    let new =
        tempfile::NamedTempFile::new_in(target.parent().unwrap_or(&target)).with_context(|| {
            format!("cannot write beside {}; give `-o` another path", target.display())
        })?;
    let (mut writer, mut gained) = (Writer::new(BufWriter::new(new.as_file()))?, false);
    let bar = crate::progress::opening(input.metadata()?.len())?;
    namer.start_file();
    let damage = each_batch(BufReader::new(bar.wrap_read(&input)), |mut batch| {
        gained |= bar.suspend(|| namer.name(&mut batch));
        writer.write(&batch)
    })?;
    drop(writer);
    match damage {
        Some(_) if output.is_none() => {
            bail!("it is damaged or cut short; give `-o` a name for a copy of the whole part")
        }
        Some(damage) => eprintln!("flarewalk: warning: {damage}"),
        None if output.is_none() && !gained => return Ok(()),
        None => {}
    }
    new.as_file().set_permissions(input.metadata()?.permissions())?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // A recorder that runs as the old owner must still be able to delete it.
        let old = input.metadata()?;
        let _ = output.is_none().then(|| fchown(new.as_file(), Some(old.uid()), Some(old.gid())));
    }
    new.as_file().sync_all()?;
    drop(input);
    new.persist(&target).with_context(|| format!("cannot write {}", target.display()))?;
    Ok(())
}
