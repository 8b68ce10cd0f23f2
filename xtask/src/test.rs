//! `cargo xtask test` and `cargo xtask env`.

use crate::dotnet::{Choice, Dotnet, HOSTS_VARIABLE, OLD_HOSTS_VARIABLE};
use crate::programs::{self, Run, cargo};
use crate::targets;
use crate::windows::glibc_of_wine;
use anyhow::{Result, bail};
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    dotnet: Choice,
    /// Passed to the Rust test binaries, such as a name to filter by; skips the browser tests
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    filter: Vec<String>,
}

pub type Environment = Vec<(&'static str, OsString)>;

pub fn run(args: &Args) -> Result<()> {
    let environment = prepare(&args.dotnet)?;
    let flarewalk = programs::build(&["test", "--workspace", "--no-run"])?;
    let rust_tests = |extra: &[&str]| {
        let mut command = cargo();
        command.args(["test", "--workspace", "--no-fail-fast"]).args(extra).arg("--");
        command.envs(environment.clone());
        command
    };
    if !args.filter.is_empty() {
        return rust_tests(&[]).args(&args.filter).run();
    }

    let mut outcomes = vec![rust_tests(&[]).run()];
    let root = Command::new("id").arg("-u").read()?.trim() == "0";
    let conditional = [
        ("dotnet", "as_root::", root, "root"),
        ("native_unnoticed", "a_set_uid_", root, "root"),
        ("dotnet", "old_runtime::", args.dotnet.all_runtimes, "--all-runtimes"),
        ("dotnet", "on_glibc_2_41_", glibc_of_wine().is_some(), "`cargo xtask windows-env`"),
    ];
    for (binary, module, possible, need) in conditional {
        if possible {
            outcomes.push(rust_tests(&["--test", binary]).args(["--ignored", module]).run());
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
    environment.extend(glibc_of_wine().map(|folder| ("FLAREWALK_TEST_NEW_GLIBC", folder.into())));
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
