//! `flarewalk record`.

use super::continuous;
use crate::{embedded, fallback};
use anyhow::bail;
use flarewalk_collect::{
    Allocations, DEFAULT_RATE_HZ, Exceptions, Options, Outcome, Problem, Settings, Sink, Target,
};
use flarewalk_report as report;
use flarewalk_sinks::{Delivered, FileSink, Reserved, Status, Trigger};
use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

#[derive(clap::Args)]
#[command(override_usage = "flarewalk record [OPTIONS] (-- COMMAND... | -p PID | --wait)")]
pub struct Args {
    /// Where to write the recording [default: a new file named after the program]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// End the recording after this long, such as 30s or 2m. The program goes on
    #[arg(short, long, value_name = "TIME", value_parser = continuous::duration)]
    duration: Option<Duration>,
    /// Begin only after this long, to skip a warm-up
    #[arg(long, value_name = "TIME", value_parser = continuous::duration)]
    delay: Option<Duration>,
    /// Samples per CPU-second, up to 10000
    #[arg(long, value_name = "HZ", default_value_t = DEFAULT_RATE_HZ, value_parser = clap::value_parser!(u32).range(1..=i64::from(flarewalk_recording::Process::MAX_RATE_HZ)))]
    rate: u32,
    /// How to take samples
    #[arg(long, value_enum, default_value_t = Engine::Auto)]
    engine: Engine,
    /// How to record allocations
    #[arg(long, value_enum, default_value_t = Alloc::Sampled)]
    alloc: Alloc,
    /// How to record exceptions
    #[arg(long, value_enum, default_value_t = Throws::Auto)]
    exceptions: Throws,
    /// Track which allocations stay alive. This ends with one full collection
    #[arg(long)]
    live: bool,
    /// Sample malloc, new and mmap, and track which blocks are never freed
    #[arg(long)]
    native_alloc: bool,
    /// Count and time every call of the methods that match, such as 'Shop.Cart.*'
    #[arg(long, value_name = "GLOB")]
    calls: Vec<String>,
    /// End with a heap snapshot, which shows who holds the memory. The program pauses for it
    #[arg(long)]
    heap: bool,
    /// Show work after an `await` under the methods that awaited it, and time the awaits
    #[arg(long = "async")]
    awaits: bool,
    /// Tell requests and spans apart: what each endpoint costs, and why a request was slow
    #[arg(long)]
    requests: bool,
    /// Store the text of the source files in the recording
    #[arg(long)]
    embed_source: bool,
    /// Leave the methods that the JIT inlined inside their callers, which saves memory in the program
    #[arg(long)]
    no_inlines: bool,
    /// Keep exception messages out of the recording
    #[arg(long)]
    no_messages: bool,
    /// Open the recording in the viewer when it ends
    #[arg(long)]
    open: bool,
    /// Attach to a running process
    #[arg(short, long, conflicts_with_all = ["command", "wait"])]
    pid: Option<u32>,
    /// Record the next program that starts with the variables from `flarewalk env`
    #[arg(long, conflicts_with = "command")]
    wait: bool,
    /// With --wait on Windows: also admit a program of this account, such as "IIS AppPool\Shop"
    #[arg(long, value_name = "NAME", requires = "wait", conflicts_with_all = ["command", "pid"], hide = cfg!(unix))]
    account: Option<String>,
    /// The command to run, and its arguments
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    continuous: continuous::Args,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Engine {
    /// The agent's timers for .NET, and sampling from outside for native programs
    Auto,
    /// Stop the runtime for each sample. Portable, but biased
    Safepoint,
    /// Sample from outside with ptrace, and load no agent
    Ptrace,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Alloc {
    /// About one object in every 100 KB
    Sampled,
    /// Every object. Only from the start of a program
    Exact,
    Off,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Throws {
    /// Count all, and sample their stacks above 500 a second
    Auto,
    /// Keep every stack and message, even if the program must wait for that
    Exact,
    Off,
}

impl Args {
    fn target(&self) -> anyhow::Result<Target> {
        Ok(match self.pid {
            Some(pid) => Target::Attach(pid),
            None if self.wait => Target::Wait { account: self.account.clone() },
            None if self.command.is_empty() => {
                bail!(
                    "no command to record; give one, as in `flarewalk record -- dotnet app.dll`, or a process with `-p PID`"
                )
            }
            None => Target::Launch(self.command.clone()),
        })
    }

    fn why_silent(&self, trigger: &Trigger) -> Option<&'static str> {
        match trigger {
            Trigger::Request(_) if !self.requests => Some("add `--requests`"),
            Trigger::ExceptionsPerSecond(_) if self.exceptions == Throws::Off => {
                Some("leave out `--exceptions off`")
            }
            Trigger::Pause(_) | Trigger::ExceptionsPerSecond(_)
                if self.engine == Engine::Ptrace =>
            {
                Some("leave out `--engine ptrace`")
            }
            _ => None,
        }
    }

    fn options(&self) -> anyhow::Result<Options> {
        let managed = [
            (self.live, "--live"),
            (self.heap, "--heap"),
            (self.awaits, "--async"),
            (self.requests, "--requests"),
            (!self.calls.is_empty(), "--calls"),
            (self.alloc == Alloc::Exact, "--alloc exact"),
            (self.exceptions == Throws::Exact, "--exceptions exact"),
            (self.wait, "--wait"),
        ];
        if let Some((_, flag)) =
            managed.iter().find(|(given, _)| *given && self.engine == Engine::Ptrace)
        {
            bail!(
                "`{flag}` needs the agent, which `--engine ptrace` does not load; leave one of them out"
            );
        } else if (self.awaits || self.requests) && self.engine == Engine::Safepoint {
            let flag = if self.awaits { "--async" } else { "--requests" };
            bail!(
                "`{flag}` needs to know the moment of each sample, which `--engine safepoint` does not tell; leave one of them out"
            );
        } else if let Some(flag) = self.continuous.flag().filter(|_| self.heap) {
            bail!(
                "`--heap` takes one snapshot at the end, which `{flag}` has no place for; take it with a recording of its own"
            );
        } else if let Some(why) =
            self.continuous.triggers().iter().find_map(|it| self.why_silent(it))
        {
            bail!("that `--trigger` could never fire; {why}");
        } else if self.native_alloc && cfg!(windows) {
            bail!("`--native-alloc` works only on Linux; leave it out");
        } else if self.live && self.alloc == Alloc::Off {
            bail!(
                "`--live` follows allocations, which `--alloc off` does not record; leave one of them out"
            );
        } else if let Some(pattern) = self.calls.iter().find(|pattern| pattern.contains('(')) {
            bail!(
                "the pattern `{pattern}` has a parameter list, and `--calls` matches names without one; leave it out"
            );
        }
        let settings = Settings {
            rate_hz: self.rate,
            safepoint: self.engine == Engine::Safepoint,
            events: true,
            exceptions: match self.exceptions {
                Throws::Auto => Exceptions::Auto,
                Throws::Exact => Exceptions::Exact,
                Throws::Off => Exceptions::Off,
            },
            allocations: match self.alloc {
                Alloc::Sampled => Allocations::Sampled,
                Alloc::Exact => Allocations::Exact,
                Alloc::Off => Allocations::Off,
            },
            live: self.live,
            call_patterns: self.calls.iter().map(|pattern| pattern.trim().to_owned()).collect(),
            inlines: !self.no_inlines,
            awaits: self.awaits,
            requests: self.requests,
            heap: self.heap,
            native_allocations: self.native_alloc,
        };
        Ok(Options {
            settings,
            ptrace: self.engine == Engine::Ptrace,
            delay: self.delay.unwrap_or_default(),
            duration: self.duration,
            withhold_messages: self.no_messages,
            embed_source: self.embed_source,
            agent: embedded::AGENT,
            malloc_hook: embedded::MALLOC_HOOK,
        })
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (target, options) = (args.target()?, args.options()?);
    let mut sink = match args.continuous.output(args.output.clone(), &target, args.duration)? {
        Some(sink) => sink,
        None => {
            let file = Reserved::open(args.output.clone(), &target)?;
            Box::new(FileSink::new(file, Status::new(&target, args.duration)))
        }
    };
    let Outcome { problem, write_error, launched } =
        match flarewalk_collect::record(&target, &options, &mut *sink) {
            Ok(outcome) => outcome,
            Err(Problem::SlotTaken(pid)) => {
                fallback::record(pid, &options, args.continuous.flag(), &mut *sink)?
            }
            // The codes that a shell gives.
            Err(problem @ Problem::NoSuchCommand(_)) => return Ok(fail(&problem, 127)),
            Err(problem @ Problem::CannotRun(..)) => return Ok(fail(&problem, 126)),
            Err(problem) => return Err(problem.into()),
        };
    let Delivered { file: path, failed } = sink.close();
    let failed = failed || problem.is_some() || write_error.is_some();
    // Nothing that goes wrong with stderr may cost the command its exit code.
    let mut stderr = std::io::stderr();
    if let Some(problem) = problem {
        let _ = writeln!(stderr, "flarewalk: {problem}");
    }
    if let Some(error) = write_error {
        let cure = match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "free some space, or use `-o`",
            ErrorKind::FileTooLarge => "raise `ulimit -f`, or use `--rotate`",
            #[cfg(unix)]
            _ if error.raw_os_error() == Some(nix::libc::EMFILE) => "raise `ulimit -n`",
            _ => "name another place with `-o`",
        };
        let _ = writeln!(
            stderr,
            "flarewalk: the recording ended early, because it could not be written ({error}); {cure}"
        );
    }
    if let Some(path) = &path
        && let Err(error) = summarize(path, &mut stderr)
    {
        let _ = writeln!(stderr, "flarewalk: {error:#}");
    }
    let code = match launched {
        Some(launched) => {
            if launched.is_running() {
                let _ = writeln!(
                    stderr,
                    "flarewalk: the recording has ended; waiting for the program to end too"
                );
            }
            launched.wait()
        }
        None => failed.into(),
    };
    if let Some(path) = path.filter(|_| args.open) {
        flarewalk_collect::release_signals();
        super::view::show(&path)?;
    }
    Ok(crate::exit_code(code))
}

fn fail(problem: &Problem, code: u8) -> ExitCode {
    eprintln!("flarewalk: {problem}");
    code.into()
}

fn summarize(path: &Path, out: &mut impl Write) -> anyhow::Result<()> {
    if path.is_file() {
        writeln!(out)?;
        report::brief(
            &crate::input::open(&[path.into()], &Default::default(), &Default::default())?,
            out,
        )?;
    }
    let name = flarewalk_formats::quoting::word(&path.to_string_lossy());
    writeln!(
        out,
        "\nWrote {name}. Next:\n  flarewalk view {name}\n  flarewalk report {name} --view tree"
    )?;
    Ok(())
}

/// Attaches for a command that shows a process and writes no file.
pub fn watch(
    pid: u32,
    events: bool,
    allocations: Allocations,
    sink: &mut dyn Sink,
) -> anyhow::Result<()> {
    let settings = Settings {
        rate_hz: DEFAULT_RATE_HZ,
        safepoint: false,
        events,
        exceptions: if events { Exceptions::Auto } else { Exceptions::Off },
        allocations,
        live: false,
        call_patterns: Vec::new(),
        inlines: false,
        awaits: false,
        requests: false,
        heap: false,
        native_allocations: false,
    };
    let options = Options {
        settings,
        ptrace: false,
        delay: Duration::ZERO,
        duration: None,
        withhold_messages: true,
        embed_source: false,
        agent: embedded::AGENT,
        malloc_hook: embedded::MALLOC_HOOK,
    };
    let outcome = flarewalk_collect::record(&Target::Attach(pid), &options, sink)?;
    outcome.problem.map_or(Ok(()), Err)?;
    Ok(outcome.write_error.map_or(Ok(()), Err)?)
}
