//! The project's chores: `cargo xtask --help` lists them.

mod bench;
mod demo;
mod dist;
mod dotnet;
mod programs;
mod soak;
mod targets;
mod test;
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
    /// Install the cross toolchain, Wine and .NET for Windows, and print the variables that use them
    WindowsEnv,
    /// Record a sample C# app, print its report and write its flame graph
    Demo,
    /// Measure what profiling costs, beside other profilers, and print Markdown tables
    Bench(bench::Args),
    /// Profile busy programs for a long time, and check that no harm comes to them
    Soak(soak::Args),
    /// Build the release archive and the .NET tool package in target/dist
    Dist(dist::Args),
    /// Install the archive, the tool package and a Git clone, and record a program with each
    CheckInstall(dist::Args),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Test(args) => test::run(&args),
        Task::Env(choice) => test::print_environment(&choice),
        Task::WindowsEnv => windows::print_environment(),
        Task::Demo => demo::run(),
        Task::Bench(args) => bench::run(&args),
        Task::Soak(args) => soak::run(&args),
        Task::Dist(args) => dist::build(&args).map(drop),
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
