//! `flarewalk save`.

use flarewalk_formats::printable;
use std::io::Write;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The process id of the recorder, not of its target [default: all of yours]
    recorder: Option<u32>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut code = ExitCode::SUCCESS;
    for (pid, saved) in flarewalk_collect::save(args.recorder)? {
        match saved {
            Ok(words) => writeln!(std::io::stdout(), "Recorder {pid}: {}", printable(&words))?,
            Err(why) => {
                eprintln!("flarewalk: recorder {pid}: {}", printable(&why));
                code = ExitCode::FAILURE;
            }
        }
    }
    Ok(code)
}
