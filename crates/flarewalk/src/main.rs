//! The command line.

mod commands;
mod embedded;
mod examples;
mod fallback;
mod input;
mod progress;
#[cfg(all(unix, target_feature = "crt-static"))]
mod static_link;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use commands::*;
use std::process::ExitCode;

/// A profiler for .NET and native programs.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a command, or attach to a process, and record it
    Record(Box<record::Args>),
    /// Have a recorder with --keep, --rotate or --push write what it holds now
    Save(save::Args),
    /// Print a view of a recording
    Report(commands::report::Args),
    /// Write a recording in another format
    Export(export::Args),
    /// Explore a recording in the browser
    View(view::Args),
    /// List what grew and what shrank between two recordings
    Diff(diff::Args),
    /// Add the names of native frames, and lines, to a recording from symbol servers or folders
    Symbols(symbols::Args),
    /// Write a linker order file from a run of an instrumented program
    Order(order::Args),
    /// List the running .NET processes
    Ps(ps::Args),
    /// Watch a process's hottest methods, threads, allocations and GC
    Top(top::Args),
    /// Print the stack of every thread of a process
    Stacks(stacks::Args),
    /// Print the variables that load the agent into a program that something else starts
    Env(env::Args),
    /// Check what recording needs, and print the cure for each problem
    Doctor(doctor::Args),
    /// Print a shell's completion script
    #[command(hide = true)]
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    #[command(hide = true)]
    Manpage,
    /// Press Ctrl-C on the console of a process, for the viewer's Stop
    #[cfg(windows)]
    #[command(hide = true)]
    CtrlC { pid: u32 },
    /// Resume the thread that a killed recorder leaves suspended
    #[cfg(windows)]
    #[command(hide = true)]
    Guard,
    /// Do the known work of `doctor --self-test`
    #[command(hide = true)]
    Workload,
}

fn command_line() -> clap::Command {
    examples::add(Cli::command())
}

fn main() -> ExitCode {
    #[cfg(all(unix, target_feature = "crt-static"))]
    static_link::use_built_in_name_services();
    let cli = Cli::from_arg_matches(&command_line().get_matches());
    let outcome = match cli.unwrap_or_else(|error| error.exit()).command {
        Command::Record(args) => record::run(*args),
        Command::Save(args) => save::run(args),
        Command::Report(args) => commands::report::run(args),
        Command::Export(args) => export::run(args),
        Command::View(args) => view::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Symbols(args) => symbols::run(args),
        Command::Order(args) => order::run(args),
        Command::Ps(args) => ps::run(args),
        Command::Top(args) => top::run(args),
        Command::Stacks(args) => stacks::run(args),
        Command::Env(args) => env::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Completions { shell } => manual::completions(shell, command_line()),
        Command::Manpage => manual::page(command_line()),
        #[cfg(windows)]
        Command::CtrlC { pid } => view::press_ctrl_c(pid),
        #[cfg(windows)]
        Command::Guard => {
            flarewalk_collect::guard().map(|()| ExitCode::SUCCESS).map_err(Into::into)
        }
        Command::Workload => doctor::workload::run(),
    };
    outcome.unwrap_or_else(|error| {
        if is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        eprintln!("flarewalk: {error:#}");
        ExitCode::FAILURE
    })
}

/// A launched command's exit code as this program's. Windows has 32 bits of it, and `ExitCode` only 8.
fn exit_code(code: i32) -> ExitCode {
    u8::try_from(code).map_or_else(|_| std::process::exit(code), ExitCode::from)
}

/// `flarewalk report | head` is not a failure.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    causes.any(|cause| cause.kind() == std::io::ErrorKind::BrokenPipe)
}
