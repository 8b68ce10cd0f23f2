//! The project's chores: `cargo xtask --help` lists them.

// The other tasks need Linux, so Windows leaves part of what they share unused.
#![cfg_attr(windows, allow(dead_code))]

#[cfg(unix)]
mod bench;
mod cache;
#[cfg(unix)]
mod debian;
mod demo;
mod dist;
mod dotnet;
mod fuzz;
mod hook;
mod linux;
#[cfg(unix)]
mod platforms;
mod programs;
#[cfg(unix)]
mod release;
#[cfg(unix)]
mod soak;
mod sysroot;
mod targets;
mod test;
mod tools;
mod wasm;
mod windows;

use clap::Parser;
use std::path::Path;
use std::process::ExitCode;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every test
    Test(test::Args),
    /// Build the test targets, and print the variables that a plain `cargo test` needs
    Env(dotnet::Choice),
    /// Run the tests of .NET programs for Windows: natively there, and under Wine on Debian
    TestWindows(windows::test::Args),
    /// Install the cross toolchain, Wine and .NET for Windows, and print the variables that use them
    #[cfg(unix)]
    WindowsEnv,
    /// Run programs with known answers on ARM64, under emulation
    #[cfg(unix)]
    TestArm64(platforms::Args),
    /// Run programs with known answers on a system that has musl and no glibc
    #[cfg(unix)]
    TestMusl(platforms::Args),
    /// Record a sample C# app, print its report and write its flame graph
    Demo(demo::Args),
    /// Measure what profiling costs, beside other profilers, and print Markdown tables
    #[cfg(unix)]
    Bench(bench::Args),
    /// Profile busy programs for a long time, and check that no harm comes to them
    #[cfg(unix)]
    Soak(soak::Args),
    /// Feed damaged inputs to every parser, guided by coverage
    Fuzz(fuzz::Args),
    /// Run all that a release must pass: every runtime, Windows, packaging, the fuzzer and the soak
    #[cfg(unix)]
    CheckRelease(release::Args),
    /// Build the query engine of exported pages into the viewer's assets
    Wasm,
    /// Compile the managed hook of `record --requests`
    Hook,
    /// Build the release archives and the .NET tool package in target/dist
    Dist(dist::Args),
    /// Install the archive, the tool package and a Git clone, and record a program with each
    CheckInstall(dist::Args),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Test(args) => test::run(&args),
        Task::Env(choice) => test::print_environment(&choice),
        Task::TestWindows(args) => windows::test::run(&args),
        #[cfg(unix)]
        Task::WindowsEnv => windows::environment().map(|it| test::print_exports(&it)),
        #[cfg(unix)]
        Task::TestArm64(args) => platforms::test_arm64(&args),
        #[cfg(unix)]
        Task::TestMusl(args) => platforms::test_musl(&args),
        Task::Demo(args) => demo::run(&args),
        #[cfg(unix)]
        Task::Bench(args) => bench::run(&args),
        #[cfg(unix)]
        Task::Soak(args) => soak::run(&args),
        Task::Fuzz(args) => fuzz::run(&args),
        #[cfg(unix)]
        Task::CheckRelease(args) => release::run(&args),
        Task::Wasm => wasm::run(),
        Task::Hook => hook::run(),
        Task::Dist(args) => dist::run(&args),
        Task::CheckInstall(args) => dist::check_install(&args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// The checkout.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the checkout")
}
