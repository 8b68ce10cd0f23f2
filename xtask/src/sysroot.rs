//! Rust's standard library for another target.

use crate::cache;
use crate::linux::Processor;
use crate::programs::{Run, cargo, micromamba};
use anyhow::{Context, Result};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The flag with which rustc finds it. `None` if rustup has installed it.
pub fn flag_for(target: &str) -> Result<Option<String>> {
    let libraries = rustc().args(["--print", "target-libdir", "--target", target]).read()?;
    if Path::new(libraries.trim()).exists() {
        return Ok(None);
    }
    let banner = rustc().arg("--version").read()?;
    let version = banner.split(' ').nth(1).context("rustc printed no version")?;
    let name = format!("rust-{version}-{target}");
    let sysroot = cache::once(&name, |folder| build_sysroot(version, target, folder))?;
    Ok(Some(format!("--sysroot={}", sysroot.display())))
}

/// The flags that keep a folder, and those of downloaded crates, out of what is built.
pub fn remapping(folder: &Path) -> Vec<String> {
    let home = std::env::var_os("CARGO_HOME").map(PathBuf::from);
    let home = home.or_else(|| Some(std::env::home_dir()?.join(".cargo"))).unwrap_or_default();
    let registries = fs::read_dir(home.join("registry/src")).into_iter().flatten().flatten();
    let folders = registries.map(|entry| entry.path()).chain([folder.into()]);
    folders.map(|folder| format!("--remap-path-prefix={}=.", folder.display())).collect()
}

fn rustc() -> Command {
    let mut rustc = Command::new("rustc");
    rustc.current_dir(crate::root());
    rustc
}

/// Does what `rustup target add` would, for machines that cannot reach Rust's downloads.
fn build_sysroot(version: &str, target: &str, sysroot: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (source, built) = (scratch.path().join("source"), scratch.path().join("built"));
    micromamba(&source)?.args(["--no-deps", &format!("rust-src={version}")]).read()?;
    let library = source.join("lib/rustlib/src/rust/library");
    // The marks keep the library's own dependencies, such as `libc`, apart from a program's.
    let flags = "-Zforce-unstable-if-unmarked -Cembed-bitcode=yes --cap-lints=warn";
    let flags = [flags.into(), remapping(&source.join("lib/rustlib/src/rust")).join(" ")].join(" ");
    cargo()
        .args(["build", "--quiet", "--release", "--locked", "--package", "sysroot"])
        .args(["--features", "backtrace", "--target", target, "--target-dir"])
        .arg(&built)
        .envs([("RUSTC_BOOTSTRAP", "1"), ("RUSTFLAGS", &flags)])
        .env("__CARGO_DEFAULT_LIB_METADATA", "sysroot")
        .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", Processor::Arm64.compiler())
        .current_dir(&library)
        .run()?;

    let libraries = sysroot.join(format!("lib/rustlib/{target}/lib"));
    fs::create_dir_all(&libraries)?;
    for entry in fs::read_dir(built.join(target).join("release/deps"))? {
        let entry = entry?;
        if entry.path().extension().is_some_and(|extension| extension == "rlib") {
            fs::copy(entry.path(), libraries.join(entry.file_name()))?;
        }
    }
    for name in ["rsbegin", "rsend"].into_iter().filter(|_| target.contains("windows")) {
        rustc()
            .args(["--emit=obj", "--cap-lints=allow", "--target", target, "-o"])
            .arg(libraries.join(format!("{name}.o")))
            .arg(library.join(format!("rtstartup/{name}.rs")))
            .env("RUSTC_BOOTSTRAP", "1")
            .run()?;
    }
    Ok(())
}
