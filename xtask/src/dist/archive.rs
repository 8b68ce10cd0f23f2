//! The release archive, laid out so that it can be unpacked over `/usr/local` or `~/.local`.

use super::VERSION;
use crate::linux::Processor;
use crate::programs::Run;
use anyhow::Result;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Each file that the binary prints, and the arguments that make it do so.
pub const GENERATED: [(&str, &[&str]); 4] = [
    ("share/bash-completion/completions/flarewalk", &["completions", "bash"]),
    ("share/zsh/site-functions/_flarewalk", &["completions", "zsh"]),
    ("share/fish/vendor_completions.d/flarewalk.fish", &["completions", "fish"]),
    ("share/man/man1/flarewalk.1", &["manpage"]),
];

/// `runnable` is a build for this machine, which prints the completions.
pub fn write(
    processor: Processor,
    binary: &Path,
    runnable: &Path,
    folder: &Path,
) -> Result<PathBuf> {
    let name = format!("flarewalk-{VERSION}-linux-{}", processor.name());
    let stage = tempfile::tempdir()?;
    let place = |file: &str| {
        let path = stage.path().join(&name).join(file);
        fs::create_dir_all(path.with_file_name("")).map(|()| path)
    };
    fs::copy(binary, place("bin/flarewalk")?)?;
    for (file, arguments) in GENERATED {
        fs::write(place(file)?, Command::new(runnable).args(arguments).read()?)?;
    }
    for file in ["LICENSE", "README.md"] {
        fs::copy(crate::root().join(file), place(&format!("share/doc/flarewalk/{file}"))?)?;
    }

    let archive = folder.join(format!("{name}.tar.gz"));
    Command::new("tar")
        .args(["--create", "--gzip", "--sort=name", "--owner=0", "--group=0", "--file"])
        .arg(&archive)
        .arg(name)
        .current_dir(stage.path())
        .run()?;
    Ok(archive)
}
