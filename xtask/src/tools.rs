//! Installs the programs that the tests call.

use crate::programs::{Run, on_path};
use anyhow::{Result, ensure};
use std::process::Command;

/// A program or the path of a library, and its package in Debian.
pub type Tool = (&'static str, &'static str);

pub const FOR_TESTS: &[Tool] = &[
    ("chromium", "chromium"),
    ("clang", "clang"),
    ("debuginfod", "debuginfod"),
    ("firefox-esr", "firefox-esr"),
    ("g++", "g++"),
    ("git", "git"),
    ("ld.gold", "binutils"),
    ("ld.lld", "lld"),
    ("/usr/lib/x86_64-linux-gnu/libjemalloc.so.2", "libjemalloc2"),
    ("/usr/lib/x86_64-linux-gnu/libmimalloc.so.2", "libmimalloc2.0"),
    ("musl-gcc", "musl-tools"),
    ("objcopy", "binutils"),
    ("pip3", "python3-pip"),
    ("prlimit", "util-linux"),
    ("script", "bsdutils"),
    ("tmux", "tmux"),
    ("unshare", "util-linux"),
    ("wrk", "wrk"),
    ("xz", "xz-utils"),
];

pub const FOR_WINDOWS: &[Tool] = &[
    (crate::windows::COMPILER, "gcc-mingw-w64-x86-64-win32"),
    ("clang", "clang"),
    ("lld-link", "lld"),
    ("patchelf", "patchelf"),
    ("unzip", "unzip"),
    ("zip", "zip"),
];

pub const FOR_CROSS_BUILDS: &[Tool] = &[
    ("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu"),
    ("/usr/aarch64-linux-gnu/lib/libc.a", "libc6-dev-arm64-cross"),
];

pub const FOR_EMULATION: &[Tool] = &[
    ("bc", "bc"),
    ("bison", "bison"),
    ("cpio", "cpio"),
    ("flex", "flex"),
    ("make", "make"),
    ("qemu-aarch64-static", "qemu-user-static"),
    ("qemu-system-aarch64", "qemu-system-arm"),
];

/// Installs those that are missing. Chromium and musl are not in conda-forge, so apt serves for all.
pub fn install(tools: &[Tool]) -> Result<()> {
    let missing = tools.iter().filter(|(program, _)| on_path(program).is_none());
    let (programs, packages): (Vec<_>, Vec<_>) = missing.copied().unzip();
    if programs.is_empty() {
        return Ok(());
    }
    let root = is_root()?;
    ensure!(
        on_path("apt-get").is_some() && (root || on_path("sudo").is_some()),
        "this needs {} on PATH, and can install them only with apt-get, as root or through sudo",
        programs.join(", ")
    );
    eprintln!("Installing {}", packages.join(" "));
    let apt = || {
        let mut apt = Command::new(if root { "env" } else { "sudo" });
        apt.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
        apt
    };
    apt().arg("update").read()?;
    apt().args(["install", "--no-install-recommends"]).args(packages).read().map(drop)
}

pub fn is_root() -> Result<bool> {
    Ok(Command::new("id").arg("-u").read()?.trim() == "0")
}
