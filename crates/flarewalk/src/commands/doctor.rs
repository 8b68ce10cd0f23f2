//! `flarewalk doctor`.

mod self_test;
pub mod workload;

use crate::embedded::AGENT;
use flarewalk_collect::checks;
use flarewalk_formats::printable;
use std::io::{self, Write};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// Check attaching to this process
    #[arg(short, long)]
    pid: Option<u32>,
    /// Record built-in programs whose answers are known, and check the results
    #[arg(long, conflicts_with = "pid")]
    self_test: bool,
}

#[derive(Default)]
struct Verdicts {
    has_problem: bool,
}

impl Verdicts {
    /// What is `optional` is no reason to fail.
    fn print(
        &mut self,
        topic: &str,
        result: Result<String, String>,
        optional: bool,
    ) -> io::Result<()> {
        let (verdict, words) = match &result {
            Ok(found) => ("ok", found),
            Err(problem) => (if optional { "limited" } else { "PROBLEM" }, problem),
        };
        self.has_problem |= result.is_err() && !optional;
        writeln!(io::stdout(), "{verdict:<8} {topic}: {}", printable(words))
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut verdicts = Verdicts::default();
    for check in
        args.pid.map_or_else(|| checks::of_machine(AGENT), |pid| checks::of_process(pid, AGENT))
    {
        verdicts.print(check.topic, check.result.map_err(|it| it.to_string()), check.optional)?;
    }
    if args.self_test {
        self_test::run(&mut verdicts)?;
    }
    Ok(if verdicts.has_problem { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
