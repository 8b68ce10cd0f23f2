//! The linker and the standard library for the Windows target.

use super::{COMPILER, TARGET};
use crate::programs::require;
use crate::test::Environment;
use anyhow::Result;

/// Returns the variables with which `cargo --target` then works.
pub fn install() -> Result<Environment> {
    require(COMPILER, "gcc-mingw-w64-x86-64-win32")?;
    let flags = crate::sysroot::flag_for(TARGET)?;
    Ok(Vec::from_iter(
        flags.map(|flag| ("CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUSTFLAGS", flag.into())),
    ))
}
