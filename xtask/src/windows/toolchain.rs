//! The linker and the standard library for the Windows target.

use super::{COMPILER, TARGET, cache};
use crate::programs::{Run, cargo, micromamba, require};
use crate::test::Environment;
use anyhow::{Context, Result};
use std::fs;
use std::path::Path;
use std::process::Command;

/// Returns the variables with which `cargo --target` then works.
pub fn install() -> Result<Environment> {
    require(COMPILER, "gcc-mingw-w64-x86-64-win32")?;
    let libraries = rustc().args(["--print", "target-libdir", "--target", TARGET]).read()?;
    if Path::new(libraries.trim()).exists() {
        return Ok(Vec::new());
    }
    let banner = rustc().arg("--version").read()?;
    let version = banner.split(' ').nth(1).context("rustc printed no version")?;
    let sysroot = cache::once(&format!("rust-{version}"), |folder| build_sysroot(version, folder))?;
    let flags = format!("--sysroot={}", sysroot.display());
    Ok(vec![("CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUSTFLAGS", flags.into())])
}

fn rustc() -> Command {
    let mut rustc = Command::new("rustc");
    rustc.current_dir(crate::root());
    rustc
}

/// Does what `rustup target add` would, for machines that cannot reach Rust's downloads.
fn build_sysroot(version: &str, sysroot: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (source, built) = (scratch.path().join("source"), scratch.path().join("built"));
    micromamba(&source)?.args(["--no-deps", &format!("rust-src={version}")]).read()?;
    let library = source.join("lib/rustlib/src/rust/library");
    // The marks keep the library's own dependencies, such as `libc`, apart from a program's.
    let flags = "-Zforce-unstable-if-unmarked -Cembed-bitcode=yes --cap-lints=allow";
    cargo()
        .args(["build", "--quiet", "--release", "--locked", "--package", "sysroot"])
        .args(["--features", "backtrace", "--target", TARGET, "--target-dir"])
        .arg(&built)
        .envs([("RUSTC_BOOTSTRAP", "1"), ("RUSTFLAGS", flags)])
        .env("__CARGO_DEFAULT_LIB_METADATA", "sysroot")
        .current_dir(&library)
        .run()?;

    let libraries = sysroot.join(format!("lib/rustlib/{TARGET}/lib"));
    fs::create_dir_all(&libraries)?;
    for entry in fs::read_dir(built.join(TARGET).join("release/deps"))? {
        let entry = entry?;
        if entry.path().extension().is_some_and(|extension| extension == "rlib") {
            fs::copy(entry.path(), libraries.join(entry.file_name()))?;
        }
    }
    for name in ["rsbegin", "rsend"] {
        rustc()
            .args(["--emit=obj", "--cap-lints=allow", "--target", TARGET, "-o"])
            .arg(libraries.join(format!("{name}.o")))
            .arg(library.join(format!("rtstartup/{name}.rs")))
            .env("RUSTC_BOOTSTRAP", "1")
            .run()?;
    }
    Ok(())
}
