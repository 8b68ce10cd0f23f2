//! `cargo xtask wasm`: builds the query engine into the viewer's assets.

use crate::programs::{Run, cargo};
use crate::sysroot;
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};
use std::process::Command;

const TARGET: &str = "wasm32-unknown-unknown";

fn asset() -> PathBuf {
    crate::root().join("crates/viewer/assets/query.wasm")
}

pub fn run() -> Result<()> {
    println!("{} bytes", std::fs::copy(build()?, asset())?);
    Ok(())
}

/// Builds differ between machines, so this builds only if the source has changed since the module.
pub fn check() -> Result<()> {
    let git = || {
        let mut git = Command::new("git");
        git.current_dir(crate::root());
        git
    };
    let commit = git().args(["log", "-1", "--format=%H", "--"]).arg(asset()).read()?;
    let sources = ["query", "query-wasm", "recording"].map(|name| format!("crates/{name}/src"));
    let changed = git().args(["diff", "--name-only", commit.trim(), "--"]).args(sources).read()?;
    ensure!(
        changed.is_empty() || std::fs::read(build()?)? == std::fs::read(asset())?,
        "{} is older than its source; run `cargo xtask wasm` and commit it",
        asset().display()
    );
    Ok(())
}

fn build() -> Result<PathBuf> {
    let mut flags = sysroot::remapping(crate::root());
    if let Some(flag) = sysroot::flag_for(TARGET)? {
        // The linker is in the toolchain's own sysroot.
        let host = Command::new("rustc").args(["--print", "target-libdir"]).read()?;
        let linker = Path::new(host.trim()).with_file_name("bin/rust-lld");
        flags.extend([flag, format!("-Clinker={}", linker.display())]);
    }
    let folder = crate::root().join("target");
    cargo()
        .args([
            "build",
            "--package",
            "flarewalk-query-wasm",
            "--profile",
            "wasm",
            "--target",
            TARGET,
        ])
        .arg("--target-dir")
        .arg(&folder)
        .env("CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUSTFLAGS", flags.join(" "))
        .run()?;
    Ok(folder.join(TARGET).join("wasm/flarewalk_query_wasm.wasm"))
}
