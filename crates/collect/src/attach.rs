//! Reaches the agent in a process that is already running, loading it first if need be.

use crate::engine::Engine;
use crate::engines::clr::Agents;
use crate::engines::native;
use crate::os::{self, Process, Signals};
use crate::{Allocations, Options, Problem, Sink, environment, runtime};
use flarewalk_clr::hresult;
use flarewalk_protocol::{Channel, Listener};
use std::io;
use std::time::{Duration, Instant};

/// The runtime can take some seconds to finish detaching the agent of the recording before.
const PATIENCE: Duration = Duration::from_secs(20);
/// An agent notices within a round that its collector was killed.
const BUSY_PATIENCE: Duration = Duration::from_secs(2);
const START_UP: Duration = Duration::from_secs(2);

pub(crate) fn start(
    process: &Process,
    options: &Options,
    signals: &Signals,
    sink: &mut dyn Sink,
) -> Result<Box<dyn Engine>, Problem> {
    os::raise_file_limit();
    if options.ptrace {
        native::ptrace_exists()?;
    }
    if options.settings.allocations == Allocations::Exact {
        return Err(Problem::LaunchOnly("`--alloc exact`"));
    } else if !options.settings.call_patterns.is_empty() {
        return Err(Problem::LaunchOnly("`--calls`"));
    } else if options.ptrace || !process.is_dotnet() {
        return native::attach(process, options);
    }
    runtime::agent_fits(process)?;
    if options.settings.requests || options.settings.awaits {
        await_main(process, signals)?;
    }
    Ok(Box::new(Agents::connected(connect(process, options.agent, signals, sink)?, options)))
}

pub(crate) fn await_delay(
    delay: Duration,
    signals: &Signals,
    sink: &mut dyn Sink,
) -> Result<(), Problem> {
    let started = Instant::now();
    if !delay.is_zero() {
        sink.working("waiting for `--delay` to pass before attaching");
    }
    while let Some(left) = delay.checked_sub(started.elapsed()) {
        if signals.wait(left.min(Duration::from_secs(1))).is_some_and(|heard| heard.asks_to_end()) {
            return Err(Problem::Interrupted);
        }
    }
    Ok(())
}

/// Turning an event source on runs managed code, which can deadlock with the runtime's own start-up.
/// That is over once the thread pool has begun. A program without one is given its time.
fn await_main(process: &Process, signals: &Signals) -> Result<(), Problem> {
    let started = Instant::now();
    let has_pool = || process.thread_names().values().any(|name| name.starts_with(".NET TP"));
    while !has_pool() && started.elapsed() < START_UP {
        if signals.wait(Duration::from_millis(20)).is_some_and(|heard| heard.asks_to_end()) {
            return Err(Problem::Interrupted);
        }
    }
    Ok(())
}

pub(crate) fn wait(account: Option<&str>, options: &Options) -> Result<Box<dyn Engine>, Problem> {
    os::raise_file_limit();
    let path = environment::waiting_socket()?;
    let listener = match account {
        None => Listener::bind(&path),
        #[cfg(windows)]
        Some(_) if !flarewalk_protocol::is_elevated() => return Err(Problem::NotElevated),
        #[cfg(windows)]
        Some(account) => Listener::bind_for(&path, account),
        #[cfg(unix)]
        Some(_) => return Err(Problem::AccountOnLinux),
    };
    let listener = listener.map_err(|error| match (error.kind(), account) {
        (io::ErrorKind::AddrInUse, _) => Problem::AlreadyWaiting,
        (io::ErrorKind::NotFound, Some(account)) => Problem::NoSuchAccount(account.into()),
        _ => Problem::System("make a socket to wait on", error),
    })?;
    Ok(Box::new(Agents::accepting(listener, options, None)))
}

fn connect(
    process: &Process,
    agent: &[u8],
    signals: &Signals,
    sink: &mut dyn Sink,
) -> Result<Channel, Problem> {
    let (started, pid) = (Instant::now(), process.pid);
    let refused = |reason| Problem::Refused { pid, reason };
    let (mut loaded, mut has_told) = (false, false);
    loop {
        if let Some(channel) = process.connect_to_agent() {
            return Ok(channel);
        }
        let now = Process::inspect(pid)?;
        let (problem, patience) = if loaded {
            (
                refused(
                    "its agent loaded, but cannot listen; make its temp folder writable".into(),
                ),
                PATIENCE,
            )
        } else if now.is_recorded() {
            (Problem::AlreadyRecorded(pid), BUSY_PATIENCE)
        } else {
            let attempt = runtime::load_agent(&now, agent);
            // An agent that has just ended a session is about to listen or to detach.
            let leaving = if now.has_agent() && !now.has_other_profiler() {
                PATIENCE
            } else {
                Duration::ZERO
            };
            match attempt {
                Ok(hresult::OK) => {
                    loaded = true;
                    continue;
                }
                Ok(hresult::PROFILER_ALREADY_ACTIVE | hresult::PROFILER_DETACHING) => {
                    (Problem::SlotTaken(pid), leaving)
                }
                Ok(code @ (hresult::RUNTIME_UNINITIALIZED | hresult::NOT_YET_AVAILABLE)) => {
                    (refused(hresult::explain(code)), PATIENCE)
                }
                Ok(code) => return Err(refused(hresult::explain(code))),
                Err(problem @ Problem::NoDiagnosticsSocket(..)) => (problem, BUSY_PATIENCE),
                Err(problem) => (problem, leaving.min(BUSY_PATIENCE)),
            }
        };
        let is_slow =
            matches!(problem, Problem::SlotTaken(_)) && started.elapsed() > BUSY_PATIENCE / 2;
        if is_slow && !std::mem::replace(&mut has_told, true) {
            sink.warn(&format!(
                "Process {pid} is still letting go of its last recording, which takes up to 5 s."
            ));
        }
        if started.elapsed() >= patience {
            return Err(problem);
        } else if signals
            .wait(Duration::from_millis(if loaded { 2 } else { 50 }))
            .is_some_and(|heard| heard.asks_to_end())
        {
            return Err(Problem::Interrupted);
        }
    }
}
