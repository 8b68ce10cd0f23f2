//! Why a recording cannot be made. Each message has the cause and the cure.

use flarewalk_clr::hresult;
use std::io;
use std::path::PathBuf;

const AS_ROOT: &str = if cfg!(windows) { "as an administrator" } else { "with sudo" };
const NO_AGENT_CAUSES: &str = if cfg!(windows) {
    "is 64-bit, and is not started by a service as with IIS"
} else {
    "does not clear the environment as `sudo` does, and is not started by a daemon as with `docker run`"
};

/// The variable that says where the private folder goes.
const IS_ARM64: bool = cfg!(target_arch = "aarch64");
const OR_PTRACE: &str = if IS_ARM64 { "" } else { ", or use `--engine ptrace`" };
const OR_SAFEPOINT: &str = ". Perf events would give stacks too, and so would `--engine safepoint`, \
    whose stops can then interrupt a call in native code";
const WITHOUT_PERF: &str = if IS_ARM64 {
    "a native program has only its blocked stacks"
} else {
    "ptrace stops native threads"
};
const PLACE: &str = if cfg!(windows) { "LOCALAPPDATA" } else { "TMPDIR" };

#[derive(Debug, thiserror::Error)]
pub enum UnpackError {
    #[error(
        "{0} is on a file system mounted noexec, so no library loads from it; \
         set {PLACE} to a folder that allows execution"
    )]
    NoExec(PathBuf),
    #[error(
        "{0} is a link or belongs to another user; remove it, or set {PLACE} to another folder"
    )]
    NotOurs(PathBuf),
    #[error("cannot write to {0} ({1}); set {PLACE} to a folder that you can write to")]
    Unwritable(PathBuf, io::Error),
    #[error(
        "another user could replace the agent in {0}, and no safer folder is writable; \
         run `chmod +t` on the folder that others can write to, or set {PLACE} to one of your own"
    )]
    Exposed(PathBuf),
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("cannot run `{0}`: there is no such command; check its spelling and your PATH")]
    NoSuchCommand(String),
    #[error("cannot run `{0}` ({1}); check that it is a program that you may execute")]
    CannotRun(String, io::Error),
    #[error("there is no process {0}; `flarewalk ps` lists the .NET processes")]
    NoSuchProcess(u32),
    #[error("no permission to inspect process {0}; run as the user who owns it, or {AS_ROOT}")]
    NoPermission(u32),
    #[error("diagnostics are off because {0}=0; unset it, and start the program again")]
    DiagnosticsOff(String),
    #[error(
        "process {0} has no diagnostics socket in {1}, so diagnostics are off or the file was \
         deleted; restart it with diagnostics on, or with the variables from `flarewalk env`"
    )]
    NoDiagnosticsSocket(u32, String),
    #[error(
        "the runtime is .NET {0}, which is too old to attach to; upgrade to .NET 8 or later, or \
         launch the program with `flarewalk record --`"
    )]
    RuntimeTooOld(String),
    #[error("process {0} is already being recorded by another Flarewalk; stop that one first")]
    AlreadyRecorded(u32),
    #[error("cannot record process {0}: {why}", why = hresult::explain(hresult::PROFILER_ALREADY_ACTIVE))]
    SlotTaken(u32),
    #[error(
        "`--calls` needs the runtime's main profiler slot, and another profiler has it; unset CORECLR_PROFILER"
    )]
    CallsBesideProfiler,
    #[error(
        "{0:?} cannot be preloaded, because it has a space or a colon; set TMPDIR to a folder without them"
    )]
    NotPreloadable(std::path::PathBuf),
    #[error("another `flarewalk record --wait` is waiting; stop that one first")]
    AlreadyWaiting,
    #[error("process {0} is stopped, so it cannot answer; continue it with `kill -CONT {0}`")]
    Stopped(u32),
    #[error("{0} works only from the start of a program; launch it with `flarewalk record --`")]
    LaunchOnly(&'static str),
    #[error("cannot record process {pid}: {reason}")]
    Refused { pid: u32, reason: String },
    #[error(
        "the agent did not load, so nothing was recorded: no .NET runtime started with \
         its variables. Check that the command gets as far as running .NET code, does not set \
         DOTNET_EnableDiagnostics=0, {NO_AGENT_CAUSES}"
    )]
    AgentDidNotLoad,
    #[error("the program could not start, because {0}; check that it runs by itself")]
    DidNotStart(&'static str),
    #[error("no program started with the variables from `flarewalk env`, so nothing was recorded")]
    NothingStarted,
    #[error("interrupted before the recording began")]
    Interrupted,
    #[error(
        "the program ended before `--delay` had passed, so nothing was recorded; give a shorter one"
    )]
    EndedInDelay,
    #[error(
        "perf events are denied ({0}), so the rate of .NET is limited to the kernel's tick, and \
         {WITHOUT_PERF}; allow them with \
         `sysctl kernel.perf_event_paranoid=2` or, in a container, with CAP_PERFMON"
    )]
    PerfDenied(io::Error),
    #[error(
        "the seccomp filter of process {pid} kills for `timer_create` or cannot be read, so {} no stacks; \
         only root can read a filter, and find that it allows the call{}",
        if *.perf { "its time in the kernel has" } else { "its CPU time has" },
        if *.perf { "" } else { OR_SAFEPOINT }
    )]
    UnsafeTimers { pid: u32, perf: bool },
    #[error(
        "the seccomp filter of process {0} would kill it for `{1}`, which the agent needs; \
         allow that call{OR_PTRACE}"
    )]
    FatalCall(u32, &'static str),
    #[error(
        "the kernel does not show where the threads of process {0} are blocked, so that time has no \
         stacks; record a native program as root, and run a .NET one dumpable and without file capabilities"
    )]
    WaitsHidden(u32),
    #[error(
        "perf events may not sample the kernel, so a native program's time there has no stacks; \
         record as root, or set `sysctl kernel.perf_event_paranoid=1`{OR_PTRACE}"
    )]
    KernelHidden,
    #[error(
        "ptrace is denied, so native programs cannot be attached to; run as root, set \
         `sysctl kernel.yama.ptrace_scope=0` or, in a container, add CAP_SYS_PTRACE"
    )]
    PtraceDenied,
    #[error(
        "`--engine ptrace` works only on Linux for x64; leave it out, or use `--engine safepoint`"
    )]
    NoPtrace,
    #[error(
        "process {0} is 32-bit, and only 64-bit programs can be recorded; build or start the program for x64"
    )]
    Not64Bit(u32),
    #[error(
        "`--account` needs an administrator; run this, and `flarewalk env`, from an elevated prompt"
    )]
    NotElevated,
    #[error(
        "`--account` is for Windows; here, run `env` and `record --wait` as the program's user"
    )]
    AccountOnLinux,
    #[error(
        "there is no account `{0}`; write one such as \"NT SERVICE\\NAME\", \"IIS AppPool\\NAME\" or NetworkService"
    )]
    NoSuchAccount(String),
    #[error(
        "{} runs with `--keep`, `--rotate` or `--push` as this user and with this {PLACE}; run this as the recorder's user{}",
        .0.map_or("no recorder".into(), |pid| format!("no recorder with the id {pid}")),
        if cfg!(unix) { ", or send the recorder SIGUSR1" } else { "" }
    )]
    NoRecorder(Option<u32>),
    #[error(transparent)]
    Unpack(#[from] UnpackError),
    #[error("cannot {0} ({1}); `flarewalk doctor` checks what recording needs")]
    System(&'static str, io::Error),
}

impl Problem {
    /// For `map_err`, with what was being done.
    pub(crate) fn doing<E: Into<io::Error>>(what: &'static str) -> impl FnOnce(E) -> Self {
        move |error| Self::System(what, error.into())
    }
}

/// One thing that recording needs.
pub struct Check {
    /// What was checked, such as `temp folder`.
    pub topic: &'static str,
    /// What was found, or the problem.
    pub result: Result<String, Problem>,
    /// Only some uses need it, so it is no reason to fail.
    pub optional: bool,
}
