//! The .NET runtime for ARM64, out of a single-file app of Microsoft's on npm. The app's own program
//! is never run: ours takes its place.

use super::system::System;
use crate::cache;
use crate::programs::{Run, micromamba};
use anyhow::{Context, Result};
use std::fs;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

const ALIGNMENT: usize = 64 << 10;

fn fetch(system: &str, file: &str) -> Result<PathBuf> {
    let folder = cache::once(&format!("dotnet-{system}-arm64"), |folder| {
        let package = format!("@azure/mcp-{system}-arm64@2.0.5");
        let archive =
            Command::new("npm").args(["pack", "--silent", &package]).current_dir(folder).read()?;
        Command::new("tar").args(["-xzf", archive.trim()]).current_dir(folder).run()
    })?;
    Ok(folder.join("package/dist").join(file))
}

/// The runtime as it is built for Windows: native code that has the unwind codes of managed code.
pub fn windows_image() -> Result<PathBuf> {
    fetch("win32", "azmcp.exe")
}

/// Adds the app as it is, and a copy for musl's loader.
pub fn add_to(system: &System) -> Result<()> {
    let mut bundle = fs::read(fetch("linux", "azmcp")?)?;
    let core = system.root.join("core.dll");
    fs::write(&core, &bundle[entry(&bundle, "System.Private.CoreLib.dll")?.1])?;
    let (program, (at, _)) =
        (fs::read(system.build_managed(&core)?)?, entry(&bundle, "azmcp.dll")?);
    let start = bundle.len().next_multiple_of(ALIGNMENT);
    bundle[at..at + 16]
        .copy_from_slice([start, program.len()].map(usize::to_le_bytes).as_flattened());
    bundle.resize(start, 0);
    bundle.extend(program);
    write_program(system, "dotnet-glibc", &bundle)?;

    let (glibc, musl) = (b"/lib/ld-linux-aarch64.so.1", b"/lib/ld-musl-aarch64.so.1\0");
    let loader = bundle.windows(glibc.len()).position(|bytes| bytes == glibc);
    bundle[loader.context("the app names no loader")?..][..musl.len()].copy_from_slice(musl);
    write_program(system, "dotnet-musl", &bundle)?;
    // Debian's builds of these need more of glibc than musl has.
    let libraries = cache::once("libstdc++-arm64", |folder| {
        let mut create = micromamba(&folder.join("prefix"))?;
        create.args(["--platform", "linux-aarch64", "--no-deps", "libstdcxx", "libgcc"]);
        create.read().map(drop)
    })?;
    system.add_stand_in(&libraries.join("prefix/lib"), "ld-linux-aarch64.so.1")
}

fn write_program(system: &System, name: &str, bytes: &[u8]) -> Result<()> {
    let path = system.root.join("test").join(name);
    fs::write(&path, bytes)?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o755))?)
}

/// Where a file's entry is in the manifest at the bundle's end, and where the file is. An entry is
/// an offset, a size, a compressed size, a kind, and the name after its length.
fn entry(bundle: &[u8], name: &str) -> Result<(usize, Range<usize>)> {
    let tail = [&[0; 8][..], &[1, name.len() as u8], name.as_bytes()].concat();
    let found = bundle.windows(tail.len()).rposition(|bytes| bytes == tail);
    let at = found.with_context(|| format!("the bundle has no {name}"))? - 16;
    let [start, len] = [0, 1].map(|index| usize::from_le_bytes(bundle[at..].as_chunks().0[index]));
    Ok((at, start..start + len))
}
