//! `flarewalk ps`.

use flarewalk_formats::printable;
use std::io::Write;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let processes = flarewalk_collect::dotnet_processes();
    let mut out = std::io::stdout().lock();
    if args.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&processes)?)?;
    } else if processes.is_empty() {
        writeln!(out, "No .NET process is running that this user may inspect.")?;
    } else {
        writeln!(out, "{:>8}  {:<9}  COMMAND", "PID", "RUNTIME")?;
        for process in processes {
            let version = process.runtime_version.as_deref().unwrap_or("?");
            writeln!(
                out,
                "{:>8}  {:<9}  {}",
                process.pid,
                printable(version),
                printable(&process.command.join(" "))
            )?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
