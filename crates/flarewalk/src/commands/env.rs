//! `flarewalk env`.

use crate::embedded;
use flarewalk_collect::environment;
use flarewalk_formats::quoting;
use std::io::Write;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// What will read the lines
    #[arg(long, value_enum, default_value_t = if cfg!(windows) { Format::Powershell } else { Format::Shell })]
    format: Format,
    /// Load beside another profiler, such as an APM's [default: if this environment has one]
    #[arg(long)]
    beside: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Shell,
    Systemd,
    Dockerfile,
    Powershell,
    Cmd,
    /// NAME=value, for a Windows service or an IIS pool
    Plain,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (library, variables) = environment::resident(embedded::AGENT, args.beside)?;
    let mut out = std::io::stdout().lock();
    for (name, value) in variables {
        let value = value.to_string_lossy();
        match args.format {
            Format::Shell => writeln!(out, "export {name}={}", quoting::shell(&value))?,
            Format::Powershell => writeln!(out, "$env:{name} = {}", quoting::powershell(&value))?,
            Format::Cmd => writeln!(out, "set \"{name}={}\"", quoting::batch(&value))?,
            Format::Plain => writeln!(out, "{name}={value}")?,
            Format::Systemd => {
                writeln!(out, "Environment=\"{name}={}\"", quoting::systemd(&value))?
            }
            Format::Dockerfile => writeln!(out, "ENV {name}=\"{}\"", quoting::dockerfile(&value))?,
        }
    }
    if args.format == Format::Dockerfile {
        eprintln!(
            "flarewalk: copy or mount {} into the container, at the same path",
            library.display()
        );
    }
    Ok(ExitCode::SUCCESS)
}
