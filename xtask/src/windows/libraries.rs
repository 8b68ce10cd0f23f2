//! The C code that goes beside `Scenarios`, as Windows libraries and programs.

use super::COMPILER;
use crate::programs::Run;
use crate::targets;
use anyhow::Result;
use std::path::PathBuf;
use std::process::Command;

const SHARED: [&str; 3] = ["-shared", "-static", "windows_clock.c"];

pub fn build() -> Result<()> {
    let interop = ["-DSPIN=interop_spin", "interop.c", "spin.c"];
    for (name, arguments) in [
        ("libinterop.dll", &interop[..]),
        ("libstripped.dll", &[&interop[..], &["-s"]].concat()),
        ("libfirst.dll", &["-DSPIN=first_spin", "spin.c"]),
        ("libsecond.dll", &["-DSPIN=second_spin", "spin.c"]),
        ("libclock.dll", &[]),
        ("framework.dll", &["framework.c"]),
    ] {
        targets::compile_c(Command::new(COMPILER), name, arguments).args(SHARED).run()?;
    }
    let [scenarios, legacy] = ["Scenarios", "Legacy"]
        .map(|project| targets::assembly(project).with_file_name("libclock.dll"));
    std::fs::copy(scenarios, legacy)?;
    let native = ["-static", "../native/windows.c", "windows_clock.c"];
    targets::compile_c(Command::new(COMPILER), "dwarf.exe", &native).run()?;
    // Only clang writes a PDB. It does not find Debian's MinGW libraries by itself.
    let libgcc =
        PathBuf::from(Command::new(COMPILER).arg("-print-libgcc-file-name").read()?.trim());
    let clang = ["--target=x86_64-w64-mingw32", "-fuse-ld=lld", "-gcodeview", "-Wl,--pdb=,-s"];
    for (name, arguments) in
        [("libsplit.dll", [&interop[..], &SHARED].concat()), ("pdb.exe", native.into())]
    {
        let mut compiler = targets::compile_c(Command::new("clang"), name, &arguments);
        compiler.args(clang).arg("-L").arg(libgcc.with_file_name("")).run()?;
    }
    Ok(())
}
