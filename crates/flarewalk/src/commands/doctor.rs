//! `flarewalk doctor`.

use crate::embedded::AGENT;
use flarewalk_collect::checks;
use flarewalk_formats::printable;
use std::io::Write;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// Check attaching to this process
    #[arg(short, long)]
    pid: Option<u32>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let checks =
        args.pid.map_or_else(|| checks::of_machine(AGENT), |pid| checks::of_process(pid, AGENT));
    let mut out = std::io::stdout().lock();
    for check in &checks {
        let (verdict, words) = match &check.result {
            Ok(found) => ("ok", found.clone()),
            Err(problem) => {
                (if check.optional { "limited" } else { "PROBLEM" }, problem.to_string())
            }
        };
        writeln!(out, "{verdict:<8} {}: {}", check.topic, printable(&words))?;
    }
    let sound = checks.iter().all(|check| check.optional || check.result.is_ok());
    Ok(if sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
