//! Builds for Windows and runs Windows programs: natively there, and under Wine on Debian.

mod cache;
mod runtimes;
mod toolchain;
mod wine;

use crate::test::{Environment, print_exports};
use anyhow::Result;
use wine::Wine;

pub const TARGET: &str = "x86_64-pc-windows-gnu";

/// `cargo xtask windows-env`. No name clashes with those of `cargo xtask env`.
pub fn print_environment() -> Result<()> {
    let mut environment: Environment = toolchain::install()?;
    let wine = Wine::install()?;
    environment.extend(wine.environment());
    environment.extend(runtimes::install()?);
    print_exports(&environment);
    Ok(())
}
