//! Builds for Windows and runs Windows programs: natively there, and under Wine on Debian.

#[cfg(unix)]
mod exchange;
mod libraries;
#[cfg(unix)]
pub mod order;
mod runtimes;
pub mod test;
mod toolchain;
#[cfg(unix)]
pub mod wine;

use crate::programs::{self, cargo};
use anyhow::Result;
use std::path::PathBuf;

const TARGET: &str = "x86_64-pc-windows-gnu";
pub const COMPILER: &str = "x86_64-w64-mingw32-gcc";

/// What `cargo xtask windows-env` prints. No name clashes with those of `cargo xtask env`.
#[cfg(unix)]
pub fn environment() -> Result<crate::test::Environment> {
    crate::tools::install(crate::tools::FOR_WINDOWS)?;
    let mut environment = toolchain::install()?;
    environment.extend(wine::Wine::install()?.environment());
    environment.extend(runtimes::install(&crate::dotnet::SUPPORTED)?);
    Ok(environment)
}

#[cfg(unix)]
pub fn lint() -> Result<()> {
    use crate::programs::Run;
    cargo()
        .args(["clippy", "--workspace", "--lib", "--bins", "--test", "dotnet", "--target", TARGET])
        .args(["--", "--deny", "warnings"])
        .envs(environment()?)
        .run()
}

/// Runs a Cargo command that builds `flarewalk.exe`, and returns the path of that.
pub fn build(arguments: &[&str]) -> Result<PathBuf> {
    let mut command = cargo();
    command.args(arguments).args(["--package", "flarewalk", "--target", TARGET]);
    programs::built_binary(command.envs(toolchain::install()?), &[])
}
