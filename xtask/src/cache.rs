//! The folder of tools, which several checkouts may share.

use anyhow::{Context, Result};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

const VARIABLE: &str = "FLAREWALK_TOOLS";
const MARK: &str = "installed";

fn location() -> Result<PathBuf> {
    Ok(match std::env::var_os(VARIABLE) {
        Some(folder) => std::path::absolute(folder)?,
        None => crate::root().join("target/tools"),
    })
}

/// The cache's folder `name`, which `install` fills if nobody has yet.
pub fn once(name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let cache = location()?;
    fs::create_dir_all(&cache)?;
    let lock = File::create(cache.join(format!("{name}.lock")))?;
    lock.lock()?;
    let folder = cache.join(name);
    let installed = folder.join(MARK);
    if !installed.exists() {
        eprintln!("Installing {}", folder.display());
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir(&folder)?;
        install(&folder).with_context(|| format!("installing {name}"))?;
        File::create(installed)?;
    }
    Ok(folder)
}
