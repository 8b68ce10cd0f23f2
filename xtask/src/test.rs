//! `cargo xtask test` and `cargo xtask env`.

use crate::dotnet::{Choice, Dotnet, HOSTS_VARIABLE, OLD_HOSTS_VARIABLE};
use crate::programs::{self, Run, cargo};
use crate::{targets, tools};
use anyhow::{Result, bail};
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    dotnet: Choice,
    /// Run every test on each runtime [default: all on the newest, and some on the others]
    #[arg(long)]
    matrix: bool,
    /// Passed to the Rust test binaries, such as a name to filter by; skips the browser tests
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    filter: Vec<String>,
}

pub type Environment = Vec<(&'static str, OsString)>;

/// The tests of what differs between versions of the runtime: its code, stubs, events and types.
const BY_VERSION: &[&str] = &[
    "allocations::exact_mode_counts",
    "allocations::sampling_tells",
    "application::",
    "attach::old_and_new_methods",
    "awaits::",
    "calls::counts_are_exact",
    "code::code_at_reused_addresses",
    "exceptions::",
    "filters::exceptions_from_before",
    "gc::",
    "heap::",
    "locks::",
    "names::",
    "readable::the_runtimes_time",
    "requests::",
    "sampling::sleepers_have_wall_time",
    "source::",
    "stacks::",
    "storms::",
];

pub fn run(args: &Args) -> Result<()> {
    tools::install(tools::FOR_TESTS)?;
    let (environment, flarewalk) = std::thread::scope(|scope| {
        let environment = scope.spawn(|| prepare(&args.dotnet));
        let flarewalk = programs::build(&["test", "--workspace", "--no-run"]);
        (environment.join().expect("it does not panic"), flarewalk)
    });
    let (environment, flarewalk) = (environment?, flarewalk?);
    let rust_tests = |extra: &[&str]| {
        let mut command = cargo();
        command.args(["test", "--workspace", "--no-fail-fast"]).args(extra).arg("--");
        command.envs(environment.clone());
        command
    };
    if !args.filter.is_empty() {
        return rust_tests(&[]).args(&args.filter).run();
    }

    let mut older: Vec<_> = args.dotnet.find()?.into_iter().map(|dotnet| dotnet.host).collect();
    let usual = older.split_off(if args.matrix { 0 } else { older.len() - 1 });
    let usual = [(HOSTS_VARIABLE, std::env::join_paths(usual)?)];
    let mut outcomes = vec![rust_tests(&[]).envs(usual.clone()).run()];
    if !older.is_empty() {
        let mut again = rust_tests(&["--test", "dotnet"]);
        outcomes
            .push(again.args(BY_VERSION).env(HOSTS_VARIABLE, std::env::join_paths(older)?).run());
    }
    let root = tools::is_root()?;
    let conditional = [
        ("dotnet", "as_root::", root, "root"),
        ("native_unnoticed", "a_set_uid_", root, "root"),
        ("dotnet", "old_runtime::", args.dotnet.all_runtimes, "--all-runtimes"),
    ];
    for (binary, module, possible, need) in conditional {
        if possible {
            let mut tests = rust_tests(&["--test", binary]);
            outcomes.push(tests.args(["--ignored", module]).envs(usual.clone()).run());
        } else {
            eprintln!("Not run: the tests in {module}*, which need {need}.");
        }
    }
    #[cfg(unix)]
    outcomes.push(crate::soak::unprivileged(&environment));
    outcomes.push(browser_tests(&flarewalk, &environment));
    conclude(outcomes)
}

/// Repeats the failures, which a long log hides.
pub fn conclude(outcomes: Vec<Result<()>>) -> Result<()> {
    let failures: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
    failures.iter().for_each(|failure| eprintln!("xtask: {failure:#}"));
    if !failures.is_empty() {
        bail!("some tests failed");
    }
    Ok(())
}

pub fn print_environment(choice: &Choice) -> Result<()> {
    print_exports(&prepare(choice)?);
    Ok(())
}

pub fn print_exports(environment: &Environment) {
    for (name, value) in environment {
        println!("export {name}='{}'", value.to_string_lossy().replace('\'', r"'\''"));
    }
}

pub fn prepare(choice: &Choice) -> Result<Environment> {
    tools::install(tools::FOR_TESTS)?;
    let runtimes = choice.find()?;
    targets::build_all(&runtimes[0])?;
    let mut environment = vec![
        (HOSTS_VARIABLE, std::env::join_paths(runtimes.iter().map(|dotnet| &dotnet.host))?),
        (targets::VARIABLE, targets::folder().into()),
    ];
    if choice.all_runtimes {
        let old = [Dotnet::install(3)?.host, Dotnet::install(6)?.host];
        environment.push((OLD_HOSTS_VARIABLE, std::env::join_paths(old)?));
    }
    Ok(environment)
}

fn browser_tests(flarewalk: &Path, environment: &Environment) -> Result<()> {
    for arguments in [&["ci"][..], &["run", "check"], &["run", "e2e"]] {
        Command::new("npm")
            .args(arguments)
            .current_dir(crate::root().join("web"))
            .env("FLAREWALK", flarewalk)
            .envs(environment.clone())
            .run()?;
    }
    Ok(())
}
