//! The C code that goes beside `Scenarios`, as Windows libraries.

use super::COMPILER;
use crate::programs::Run;
use crate::targets;
use anyhow::Result;
use std::path::PathBuf;
use std::process::Command;

pub fn build() -> Result<()> {
    let interop = ["-DSPIN=interop_spin", "interop.c", "spin.c"];
    for (name, arguments) in [
        ("libinterop.dll", &interop[..]),
        ("libstripped.dll", &[&interop[..], &["-s"]].concat()),
        ("libfirst.dll", &["-DSPIN=first_spin", "spin.c"]),
        ("libsecond.dll", &["-DSPIN=second_spin", "spin.c"]),
    ] {
        // MinGW has its `clock_gettime` in the thread library.
        targets::compile_c(Command::new(COMPILER), name, arguments)
            .args(["-shared", "-static", "-lpthread"])
            .run()?;
    }
    // Only clang writes a PDB. It does not find Debian's MinGW libraries by itself.
    let libgcc =
        PathBuf::from(Command::new(COMPILER).arg("-print-libgcc-file-name").read()?.trim());
    let clang = ["--target=x86_64-w64-mingw32", "-fuse-ld=lld", "-gcodeview", "-Wl,--pdb=,-s"];
    targets::compile_c(Command::new("clang"), "libsplit.dll", &[&interop[..], &clang].concat())
        .args(["-shared", "-static", "-lpthread", "-L"])
        .arg(libgcc.with_file_name(""))
        .run()
}
