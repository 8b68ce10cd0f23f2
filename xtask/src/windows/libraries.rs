//! The C code that goes beside `Scenarios`, as Windows libraries.

use super::COMPILER;
use crate::programs::Run;
use crate::targets;
use anyhow::Result;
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
    Ok(())
}
