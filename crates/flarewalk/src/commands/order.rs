//! `flarewalk order`.

mod capture;

pub use capture::run;

use std::ffi::OsString;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the program's list; each library's goes beside it
    #[arg(short, long, value_name = "FILE", default_value = "order.txt")]
    output: PathBuf,
    /// The linker that will read the file
    #[arg(long, value_enum, default_value = "lld")]
    format: Format,
    /// End the capture after this long, such as 2s; the program goes on
    #[arg(short, long, value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
    /// End the capture after this many calls, repeated ones included; the program goes on
    #[arg(long, value_name = "COUNT")]
    max_calls: Option<NonZeroU64>,
    /// On Windows: write flarewalk-order.lib, which the instrumented build must link, and its DLL into this folder
    #[arg(long, value_name = "FOLDER", exclusive = true, hide = cfg!(unix))]
    hook: Option<PathBuf>,
    /// A program built with -finstrument-functions or /Gh, or a command that starts one
    #[arg(required_unless_present = "hook", trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Symbol names, for --symbol-ordering-file, link /ORDER and lld-link /order
    Lld,
    /// Section names, for --section-ordering-file
    Gold,
}
