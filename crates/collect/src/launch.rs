//! Starts a command so that every .NET runtime under it loads the agent, and the rest is traced.

use crate::engine::Engine;
use crate::engines::clr::Agents;
use crate::engines::native;
use crate::os::{self, Heard, Signals};
use crate::{Options, Problem, environment, runtime, unpack};
use flarewalk_protocol::Listener;
use std::ffi::OsString;
use std::io;

use std::process::{Child, Command};
use std::time::Duration;

/// The launched command. It has this process's standard streams, and gets its signals.
pub struct Launched {
    child: Child,
    signals: Signals,
    exit_code: Option<i32>,
    /// A signal that waits until the recording has had its last poll of the heap.
    held: Option<Heard>,
}

pub(crate) fn start(
    words: &[OsString],
    options: &Options,
) -> Result<(Vec<Box<dyn Engine>>, Launched), Problem> {
    let blocks = native::Blocks::open(options)?;
    let preload = blocks.as_ref().map(native::Blocks::variables).unwrap_or_default();
    if options.ptrace {
        native::ptrace_exists()?;
        let launched = spawn(words, |command| _ = command.envs(preload))?;
        return Ok((vec![native::follow(launched.child.id(), options, blocks)?], launched));
    }
    let library = unpack::library("agent", options.agent)?;
    // The time keeps a process that outlives this recording away from a later one with the same id.
    let name = format!("{}-{}", std::process::id(), os::now_ns());
    let socket = os::socket_path(&unpack::private_folder()?, &name);
    let listener =
        Listener::bind(&socket).map_err(Problem::doing("make a socket in the temp folder"))?;
    let variables = environment::launched(&library, &socket, &options.settings);
    native::prepare();
    let launched =
        spawn(words, |command| os::spare_address_space(command.envs(variables).envs(preload)))?;

    let pid = launched.child.id();
    let mut engines: Vec<Box<dyn Engine>> =
        vec![Box::new(Agents::accepting(listener, options, Some(pid)))];
    // The command is running by now, and the agent can record it without the tracer.
    engines.extend(native::follow(pid, options, blocks).ok());
    Ok((engines, launched))
}

fn spawn(words: &[OsString], prepare: impl FnOnce(&mut Command)) -> Result<Launched, Problem> {
    let (program, arguments) =
        words.split_first().ok_or_else(|| Problem::NoSuchCommand(String::new()))?;

    let name = || program.to_string_lossy().into_owned();
    let spawned = os::spawn(program, |command| prepare(command.args(arguments)))?;
    let (child, signals) = spawned.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Problem::NoSuchCommand(name()),
        _ => Problem::CannotRun(name(), error),
    })?;
    // Only now, so that the command does not inherit the raised limit.
    os::raise_file_limit();
    Ok(Launched { child, signals, exit_code: None, held: None })
}

pub(crate) fn why_no_agent() -> Problem {
    runtime::profilers_allowed(|name| std::env::var(name).ok())
        .err()
        .unwrap_or(Problem::AgentDidNotLoad)
}

impl Launched {
    pub(crate) fn signals(&self) -> Signals {
        self.signals.clone()
    }

    /// Keeps a signal that would end the command until `release`.
    /// A second one is not kept, so that the user can always insist.
    pub(crate) fn hold(&mut self, heard: Heard) -> bool {
        let holds = heard.is_to_pass_on() && self.held.is_none();
        self.held = self.held.or(holds.then_some(heard));
        holds
    }

    /// Returns whether a signal was held.
    pub(crate) fn release(&mut self) -> bool {
        let held = self.held.take();
        self.relay(held);
        held.is_some()
    }

    /// Passes a signal on, and returns the process id and exit code once the command has ended.
    pub(crate) fn relay(&mut self, heard: Option<Heard>) -> Option<(u32, i32)> {
        if self.exit_code.is_none() {
            if let Some(heard) = heard.filter(|heard| heard.is_to_pass_on()) {
                self.held.take().into_iter().chain([heard]).for_each(|it| it.send(self.child.id()));
            }
            self.exit_code = os::exit_code(&mut self.child);
        }
        Some((self.child.id(), self.exit_code?))
    }

    pub fn is_running(&self) -> bool {
        self.exit_code.is_none()
    }

    /// The command's exit code, or 128 plus the signal that killed it.
    pub fn wait(mut self) -> i32 {
        let mut heard = None;
        loop {
            if let Some((_, code)) = self.relay(heard) {
                return code;
            }
            heard = self.signals.wait(Duration::from_secs(1));
        }
    }
}
