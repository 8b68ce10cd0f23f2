//! Runs a program under each profiler in turn.

use super::table::Series;
use crate::dotnet::{Dotnet, QUIET};
use crate::programs::{Run, cannot_start};
use crate::targets;
use anyhow::{Context, Result, bail, ensure};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

#[derive(Clone, Copy, PartialEq)]
pub enum Profiler {
    None,
    /// With these flags.
    Flarewalk(&'static str),
    /// The sampler of dotnet-trace, with the events of its default profile.
    EventPipe,
    /// At Flarewalk's default rate.
    Perf,
}

impl Profiler {
    pub fn label(&self) -> String {
        match self {
            Self::None => "No profiler".into(),
            Self::Flarewalk("") => "Flarewalk".into(),
            Self::Flarewalk(flags) => format!("`{flags}`"),
            Self::EventPipe => "EventPipe".into(),
            Self::Perf => "`perf record -g -F 250`".into(),
        }
    }
}

const EVENT_PIPE_PROVIDERS: &str =
    "Microsoft-DotNETCore-SampleProfiler:0:4,Microsoft-Windows-DotNETRuntime:14C14FCCBD:4";

pub struct Rig {
    pub dotnet: Dotnet,
    pub rounds: usize,
    /// No profiler first, then every sampler that works on this machine.
    pub samplers: Vec<Profiler>,
    flarewalk: PathBuf,
    folder: tempfile::TempDir,
}

impl Rig {
    pub fn new(dotnet: Dotnet, flarewalk: PathBuf, rounds: usize) -> Result<Self> {
        use Profiler::*;
        let samplers = vec![None, Flarewalk(""), Flarewalk("--engine safepoint"), EventPipe];
        let mut rig = Self { dotnet, rounds, samplers, flarewalk, folder: tempfile::tempdir()? };
        match rig.seconds(Perf, &["true".into()]) {
            Ok(_) => rig.samplers.push(Perf),
            Err(error) => eprintln!("Leaving perf out: {error:#}"),
        }
        Ok(rig)
    }

    pub fn describe(&self) -> Result<String> {
        let mut hello = self.start(Profiler::None, &self.scenario("hello"))?;
        let runtime = hello.text("runtime")?;
        hello.finish()?;
        let cpuinfo = fs::read_to_string("/proc/cpuinfo")?;
        let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name\t: "));
        Ok(format!(
            "{} cores of {}, Linux {}, .NET {runtime}. Each figure is the median of {} interleaved \
             rounds, then the least and the most.",
            std::thread::available_parallelism()?,
            model.unwrap_or("an unknown processor"),
            fs::read_to_string("/proc/sys/kernel/osrelease")?.trim(),
            self.rounds,
        ))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The file that each profiler writes.
    pub fn output(&self) -> PathBuf {
        self.path("profile")
    }

    pub fn app(&self, project: &str) -> Vec<String> {
        vec![
            self.dotnet.host.display().to_string(),
            targets::assembly(project).display().to_string(),
        ]
    }

    pub fn scenario(&self, words: &str) -> Vec<String> {
        self.app("Scenarios").into_iter().chain(words.split(' ').map(String::from)).collect()
    }

    /// Measures each variant once a round. Each round starts one variant later than the last.
    pub fn interleave<V: Copy>(
        &self,
        name: &str,
        variants: &[V],
        mut measure: impl FnMut(V) -> Result<f64>,
    ) -> Result<Vec<Series>> {
        let mut series = vec![Series::default(); variants.len()];
        for round in 0..self.rounds {
            eprintln!("{name}: round {} of {}", round + 1, self.rounds);
            for index in rotation(variants.len(), round) {
                series[index].0.push(measure(variants[index])?);
            }
        }
        Ok(series)
    }

    /// The milliseconds that a scenario's timed part takes, by its own clock.
    pub fn elapsed_ms(&self, profiler: Profiler, scenario: &str) -> Result<f64> {
        let mut session = self.start(profiler, &self.scenario(scenario))?;
        let elapsed_us = session.number("elapsed_us")?;
        session.finish().map(|()| elapsed_us / 1000.0)
    }

    /// The time for a whole command, with the profiler's start and end.
    pub fn seconds(&self, profiler: Profiler, line: &[String]) -> Result<f64> {
        let start = Instant::now();
        self.start(profiler, line)?.finish()?;
        Ok(start.elapsed().as_secs_f64())
    }

    /// What `flarewalk report` prints of the last recording.
    pub fn report(&self, flags: &str) -> Result<String> {
        Command::new(&self.flarewalk).arg("report").arg(self.output()).args(flags.split(' ')).read()
    }

    /// Records a running process for half a second.
    pub fn attach(&self, pid: u32) -> Result<()> {
        let _ = fs::remove_file(self.output());
        let mut command = self.record("-d 500ms");
        self.spawn(command.args(["-p", &pid.to_string()]))?.finish()
    }

    pub fn start(&self, profiler: Profiler, line: &[String]) -> Result<Session> {
        // Flarewalk would refuse to replace what another profiler wrote.
        let _ = fs::remove_file(self.output());
        // `env` stands where a profiler would, so that every variant pays for one more exec.
        let mut command = Command::new("env");
        match profiler {
            Profiler::None => &mut command,
            Profiler::Flarewalk(flags) => {
                command = self.record(flags);
                command.arg("--")
            }
            Profiler::EventPipe => command
                .env("DOTNET_EnableEventPipe", "1")
                .env("DOTNET_EventPipeOutputPath", self.output())
                .env("DOTNET_EventPipeConfig", EVENT_PIPE_PROVIDERS),
            // The map is how perf names managed code.
            Profiler::Perf => command
                .env("DOTNET_PerfMapEnabled", "3")
                .env("DOTNET_PerfMapJitDumpPath", self.folder.path())
                .args(["perf", "record", "-g", "-F", "250", "--no-buildid-cache", "-o"])
                .arg(self.output())
                .arg("--"),
        };
        self.spawn(command.args(line))
    }

    fn record(&self, flags: &str) -> Command {
        let mut command = Command::new(&self.flarewalk);
        command.arg("record").args(flags.split_whitespace());
        if !flags.contains("-o ") {
            command.arg("-o").arg(self.output());
        }
        command
    }

    fn spawn(&self, command: &mut Command) -> Result<Session> {
        let log = self.path("stderr");
        command.current_dir(self.folder.path()).envs(QUIET).env("TMPDIR", self.folder.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(&log)?);
        let mut child = command.spawn().with_context(|| cannot_start(command))?;
        let stdout = BufReader::new(child.stdout.take().expect("it was piped"));
        Ok(Session { child, stdout, log })
    }
}

/// A running program. Every program here ends by itself once its input is closed.
pub struct Session {
    child: Child,
    stdout: BufReader<ChildStdout>,
    log: PathBuf,
}

impl Session {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn send_line(&mut self) -> Result<()> {
        Ok(writeln!(self.child.stdin.as_ref().expect("it was piped"))?)
    }

    /// Waits for the next `key=value` line.
    pub fn text(&mut self, key: &str) -> Result<String> {
        for line in (&mut self.stdout).lines() {
            if let Some((_, value)) = line?.split_once('=').filter(|pair| pair.0 == key) {
                return Ok(value.to_owned());
            }
        }
        bail!("the program ended without printing {key}:\n{}", fs::read_to_string(&self.log)?)
    }

    pub fn number(&mut self, key: &str) -> Result<f64> {
        Ok(self.text(key)?.parse()?)
    }

    pub fn finish(&mut self) -> Result<()> {
        drop(self.child.stdin.take());
        let rest = std::io::read_to_string(&mut self.stdout)?;
        let status = self.child.wait()?;
        ensure!(status.success(), "{status}:\n{rest}{}", fs::read_to_string(&self.log)?);
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}

/// The indices below `count`, starting one later with each turn.
pub fn rotation(count: usize, turn: usize) -> impl Iterator<Item = usize> {
    (0..count).map(move |place| (place + turn) % count)
}
