//! `cargo xtask dist` and `cargo xtask check-install`.

mod archive;
mod check;
mod tool_package;
pub mod windows_archive;

pub use check::check_install;

use crate::dotnet::Dotnet;
use crate::linux::Processor;
use crate::programs::on_path;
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
    let mut tools = vec![(linux_platform(Processor::OWN), linux.binary.clone())];
    if Processor::OWN == Processor::X64 {
        let binary = Processor::Arm64.build_static(&args.profile)?;
        archive::write(Processor::Arm64, &binary, &linux.binary, &linux.folder)?;
        tools.push((linux_platform(Processor::Arm64), binary));
    }
    if on_path(windows::COMPILER).is_some() {
        let binary = windows::build(&["build", "--profile", &args.profile])?;
        windows_archive::write(&binary, &linux.binary, &linux.folder)?;
        tools.push(("win-x64".into(), binary));
    } else {
        eprintln!("Not built: Flarewalk for Windows, which needs {}.", windows::COMPILER);
    }
    tool_package::write(&linux.dotnet, &tools, &linux.folder)?;
    for entry in fs::read_dir(&linux.folder)? {
        println!("{}", entry?.path().display());
    }
    let minor =
        needed_glibc(&fs::read(&linux.binary)?).context("the binary names no glibc version")?;
    println!("The agent of this build needs musl, or glibc 2.{minor} or newer.");
    Ok(())
}

/// .NET falls back to it from `linux-musl-x64` too.
fn linux_platform(processor: Processor) -> String {
    format!("linux-{}", processor.short_name())
}

/// The archive for this machine.
fn build_for_linux(args: &Args) -> Result<Built> {
    let dotnet = Dotnet::with_sdk(10)?;
    let binary = match &args.binary {
        Some(binary) => std::path::absolute(binary)?,
        None => Processor::OWN.build_static(&args.profile)?,
    };
    let folder = crate::root().join("target/dist");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;
    let archive = archive::write(Processor::OWN, &binary, &binary, &folder)?;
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
