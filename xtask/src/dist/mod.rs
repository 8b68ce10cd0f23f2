//! `cargo xtask dist` and `cargo xtask check-install`.

mod archive;
mod check;
mod tool_package;
pub mod windows_archive;

pub use check::check_install;

use crate::dotnet::Dotnet;
use crate::programs::{chosen_or_built, on_path};
use crate::windows;
use anyhow::{Context, Result};
use std::fs;
use std::path::PathBuf;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Args {
    /// The Cargo profile to build with
    #[arg(long, default_value = "release")]
    profile: String,
    /// Package this Linux build instead of making one
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

struct Built {
    binary: PathBuf,
    archive: PathBuf,
    /// Holds the archive, and is the NuGet source.
    folder: PathBuf,
    dotnet: Dotnet,
}

pub fn run(args: &Args) -> Result<()> {
    let linux = build_for_linux(args)?;
    if on_path(windows::COMPILER).is_none() {
        eprintln!("Not built: the Windows archive, which needs {}.", windows::COMPILER);
        return Ok(());
    }
    let binary = windows::build(&["build", "--profile", &args.profile])?;
    println!("{}", windows_archive::write(&binary, &linux.binary, &linux.folder)?.display());
    Ok(())
}

fn build_for_linux(args: &Args) -> Result<Built> {
    let dotnet = Dotnet::with_sdk(10)?;
    let binary = chosen_or_built(args.binary.as_deref(), &args.profile)?;
    let folder = crate::root().join("target/dist");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;
    let archive = archive::write(&binary, &folder)?;
    tool_package::write(&dotnet, &binary, &folder)?;

    for entry in fs::read_dir(&folder)? {
        println!("{}", entry?.path().display());
    }
    let minor = needed_glibc(&fs::read(&binary)?).context("the binary names no glibc version")?;
    println!("This build needs glibc 2.{minor} or newer.");
    Ok(Built { binary, archive, folder, dotnet })
}

/// The highest N of the `GLIBC_2.N` symbol versions. Searching the bytes, and not the binary's own
/// tables, also covers the libraries that it embeds.
fn needed_glibc(binary: &[u8]) -> Option<u32> {
    let minor = |string: &[u8]| {
        str::from_utf8(string.strip_prefix(b"GLIBC_2.")?).ok()?.split('.').next()?.parse().ok()
    };
    binary.split(|&byte| byte == 0).filter_map(minor).max()
}

#[cfg(test)]
mod tests {
    #[test]
    fn glibc_versions_compare_as_numbers() {
        let strings = b"\0GLIBC_2.2.5\0GLIBC_2.34\0GLIBC_2.9\0GLIBC_PRIVATE\0";
        assert_eq!(super::needed_glibc(strings), Some(34));
    }
}
