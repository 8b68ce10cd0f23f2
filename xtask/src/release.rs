//! `cargo xtask check-release`: all that `.ci/run` has no time for.

use crate::programs::{Run, cargo};
use crate::{tools, wasm, windows};
use anyhow::{Context, Result};
use clap::ValueEnum;
use std::process::Command;
use std::time::Instant;

#[derive(clap::Args)]
pub struct Args {
    /// The parts to run [default: all]
    parts: Vec<Part>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Part {
    /// The committed query engine of exported pages is that of the source
    Wasm,
    /// Every test on .NET 8, 9 and 10
    Matrix,
    /// Clippy for Windows, and the tests under Wine
    Windows,
    /// Clippy for ARM64, and its tests under emulation
    Arm64,
    /// The tests on a system with musl
    Musl,
    /// The ring, under every order in which a processor may show its writes
    Model,
    /// The crates, the archives, the tool package, a clone and the demo
    Packaging,
    /// The fuzzer, guided by coverage
    Fuzz,
    /// Thirty minutes of the fault tests
    Soak,
}

pub fn run(args: &Args) -> Result<()> {
    tools::install(&[tools::FOR_TESTS, tools::FOR_WINDOWS].concat())?;
    let parts = if args.parts.is_empty() { Part::value_variants() } else { &args.parts };
    let began = Instant::now();
    let outcomes = parts.iter().map(|&part| {
        eprintln!("\n== {part:?} (at {} s)", began.elapsed().as_secs());
        check(part).with_context(|| format!("{part:?}"))
    });
    crate::test::conclude(outcomes.collect())?;
    eprintln!("\nAll passed in {} s.", began.elapsed().as_secs());
    Ok(())
}

fn check(part: Part) -> Result<()> {
    // A copy, since the builds may replace this program's file.
    let folder = tempfile::tempdir()?;
    let xtask = folder.path().join("xtask");
    std::fs::copy("/proc/self/exe", &xtask)?;
    let task = |words: &str| Command::new(&xtask).args(words.split(' ')).run();
    match part {
        Part::Wasm => wasm::check().and_then(|()| crate::hook::check()),
        Part::Matrix => task("test --all-runtimes --matrix"),
        Part::Windows => windows::lint().and_then(|()| task("test-windows")),
        Part::Arm64 => {
            let mut lint = crate::linux::Processor::Arm64.cargo("clippy")?;
            lint.args(["--workspace", "--", "--deny", "warnings"]).run()?;
            task("test-arm64")
        }
        Part::Musl => task("test-musl"),
        Part::Model => cargo()
            .args(["test", "--package", "flarewalk-ring", "--lib"])
            .args(["--target-dir", "target/loom"])
            .env("RUSTFLAGS", "--cfg loom")
            .run(),
        Part::Packaging => {
            cargo()
                .args(["package", "--workspace", "--allow-dirty", "--exclude", "xtask"])
                .run()?;
            task("check-install")?;
            task("demo")
        }
        Part::Fuzz => task("fuzz"),
        Part::Soak => task("soak --all-runtimes"),
    }
}
