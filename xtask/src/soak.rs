//! `cargo xtask soak`: the long form of each fault's tests, again and again.

mod rows;
mod stage;

use crate::dotnet::{Choice, Dotnet};
use crate::programs::Run;
use crate::test::{self, Environment};
use crate::tools::is_root;
use anyhow::{Result, ensure};
use rows::{Need, ROWS, Row};
use stage::Stage;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

const NOBODY: u32 = 65534;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    dotnet: Choice,
    /// Start no row after this long. Every row runs at least once
    #[arg(long, default_value_t = 30)]
    minutes: u64,
    /// The seed of the first pass, to repeat a failure [default: a new one]
    #[arg(long)]
    seed: Option<u32>,
    /// Run only the rows whose name holds one of these texts
    rows: Vec<String>,
}

#[derive(Clone, Default)]
struct Tally {
    runs: usize,
    failures: usize,
    time: Duration,
    lacked: Option<&'static str>,
}

pub fn run(args: &Args) -> Result<()> {
    let named = |row: &&Row| {
        let holds = |text: &String| row.name.to_lowercase().contains(&text.to_lowercase());
        args.rows.is_empty() || args.rows.iter().any(holds)
    };
    let rows: Vec<_> = ROWS.iter().filter(named).collect();
    ensure!(!rows.is_empty(), "no row has such a name; docs/safety.md lists them");
    let wanted = Vec::from_iter(rows.iter().map(|row| row.tests));
    let stage = Stage::set(&test::prepare(&args.dotnet)?, &wanted)?;
    eprintln!("Running copies in {}, so the checkout is free.", stage.path().display());

    let first_seed = args.seed.unwrap_or(RandomState::new().hash_one(0) as u32);
    let (began, limit) = (Instant::now(), Duration::from_secs(args.minutes.saturating_mul(60)));
    let mut tallies = vec![Tally::default(); rows.len()];
    let passes = (0..).zip(stage.runtimes.iter().rev().cycle());
    'passes: for (pass, dotnet) in passes {
        let is_over = || pass > 0 && began.elapsed() >= limit;
        if is_over() {
            break;
        }
        let seed = u64::from(first_seed) + pass;
        eprintln!("Pass {} on {}, with seed {seed}", pass + 1, dotnet.host.display());
        for (row, tally) in rows.iter().zip(&mut tallies) {
            if is_over() {
                break 'passes;
            } else if let Some(lacked) = lacks(row, dotnet)? {
                tally.lacked = Some(lacked);
                continue;
            }
            eprint!("  {} {:<32}", clock(began.elapsed()), row.name);
            let row_began = Instant::now();
            let failure = run_row(&stage, row, dotnet, seed)?;
            eprintln!("{}", failure.as_deref().unwrap_or("ok"));
            tally.runs += 1;
            tally.failures += usize::from(failure.is_some());
            tally.time += row_began.elapsed();
        }
        if tallies.iter().all(|tally| tally.runs == 0) && pass + 1 >= stage.runtimes.len() as u64 {
            break;
        }
    }

    println!("\n| Row | Runs | Failures | Time |\n|---|---|---|---|");
    for (row, Tally { runs, failures, time, lacked }) in rows.iter().zip(&tallies) {
        match lacked.filter(|_| *runs == 0) {
            Some(lacked) => println!("| {} | none: it needs {lacked} | | |", row.name),
            None => println!("| {} | {runs} | {failures} | {} |", row.name, clock(*time)),
        }
    }
    let sum = |figure: fn(&Tally) -> usize| tallies.iter().map(figure).sum::<usize>();
    let (runs, failures) = (sum(|tally| tally.runs), sum(|tally| tally.failures));
    println!("| All | {runs} | {failures} | {} |", clock(began.elapsed()));
    ensure!(runs > 0, "no row could run");
    ensure!(failures == 0, "{failures} runs failed; the evidence is in {}", stage.keep().display());
    Ok(())
}

/// Returns where the evidence is, if the row failed.
fn run_row(stage: &Stage, row: &Row, dotnet: &Dotnet, seed: u64) -> Result<Option<String>> {
    let mut folder = stage.public_folder()?;
    let log = folder.path().join("log");
    let output = File::create(&log)?;
    let mut passed = true;
    for &(binary, filters) in row.tests {
        let mut command = Command::new(stage.tests(binary));
        stage.prepare(&mut command, dotnet, folder.path()).args(filters).arg("--include-ignored");
        command.env("FLAREWALK_TEST_LONG", "1").env("FLAREWALK_TEST_KEEP", "1");
        command.env("FLAREWALK_TEST_SEED", seed.to_string());
        writeln!(&output, "{command:?}")?;
        passed &=
            command.stdout(output.try_clone()?).stderr(output.try_clone()?).status()?.success();
    }
    folder.disable_cleanup(!passed);
    Ok((!passed).then(|| format!("FAILED: {}", log.display())))
}

fn lacks(row: &Row, dotnet: &Dotnet) -> Result<Option<&'static str>> {
    Ok(match row.need {
        Need::Root if !is_root()? => Some("root"),
        Need::Sdk if dotnet.sdk().is_err() => Some("an SDK"),
        _ => None,
    })
}

fn clock(time: Duration) -> String {
    format!("{:02}:{:02}", time.as_secs() / 60, time.as_secs() % 60)
}

/// Runs the main tests on the newest runtime as an ordinary user, with perf events denied.
pub fn unprivileged(environment: &Environment) -> Result<()> {
    // With every row, so that CI notices a row whose test was renamed.
    let mut wanted = Vec::from_iter(ROWS.iter().map(|row| row.tests));
    wanted.push(&[(rows::DOTNET, rows::MAIN_TESTS)]);
    let stage = Stage::set(environment, &wanted)?;
    let (dotnet, folder) = (stage.public_runtime()?, stage.public_folder()?);
    let mut command = Command::new(stage.path().join("bin/Scenarios/release/deny"));
    command.arg("perf").arg(stage.tests(rows::DOTNET)).args(rows::MAIN_TESTS);
    stage.prepare(&mut command, &dotnet, folder.path()).env("HOME", folder.path());
    if is_root()? {
        command.uid(NOBODY).gid(NOBODY);
    }
    eprintln!("The main tests again, as an ordinary user with perf events denied");
    command.run()
}
