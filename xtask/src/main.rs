//! The project's chores: `cargo xtask --help` lists them.

mod demo;
mod dotnet;
mod programs;
mod targets;
mod test;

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
    /// Record a sample C# app, print its report and write its flame graph
    Demo,
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Test(args) => test::run(&args),
        Task::Env(choice) => test::print_environment(&choice),
        Task::Demo => demo::run(),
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
