//! The release archive for Windows.

use super::VERSION;
use crate::programs::{Run, require};
use anyhow::Result;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The Linux binary prints the completions, so that this needs no Wine.
pub fn write(binary: &Path, linux_binary: &Path, folder: &Path) -> Result<PathBuf> {
    require("zip", "zip")?;
    let name = format!("flarewalk-{VERSION}-windows-x86_64");
    let stage = tempfile::tempdir()?;
    let top = stage.path().join(&name);
    fs::create_dir(&top)?;
    fs::copy(binary, top.join("flarewalk.exe"))?;
    let completions = Command::new(linux_binary).args(["completions", "powershell"]).read()?;
    fs::write(top.join("flarewalk-completions.ps1"), completions)?;
    for file in ["LICENSE", "README.md"] {
        fs::copy(crate::root().join(file), top.join(file))?;
    }
    let archive = folder.join(format!("{name}.zip"));
    Command::new("zip").arg("-qrX").arg(&archive).arg(name).current_dir(&stage).run()?;
    Ok(archive)
}
