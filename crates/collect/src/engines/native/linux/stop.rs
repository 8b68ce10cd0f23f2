//! Takes one sample of a running thread: seize, interrupt, copy, detach.

mod resume;
mod transfer;

use super::stopper::{Miss, Request, Sample};
use super::task::{State, Task};
use crate::arch::Registers;
use crate::os::seccomp::Filter;
use crate::os::trace::{self, Stop};
use flarewalk_ring::Capture;
use nix::errno::Errno;
use nix::libc;
use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

const LONGEST_SPIN: Duration = Duration::from_micros(60);

static MAY_TRACE: LazyLock<bool> = LazyLock::new(|| Filter::own().is_safe(&[libc::SYS_ptrace]));

pub fn sample(request: &Request, give_up: &AtomicBool) -> Result<Sample, Miss> {
    if !*MAY_TRACE {
        return Err(Miss::Refused);
    }
    let task = &request.task;
    let before = task.counts().ok_or(Miss::NotRunning)?;
    if !matches!(task.state(), State::Running) {
        return Err(Miss::NotRunning);
    }
    let thread = Pid::from_raw(task.id as i32);
    match ptrace::seize(thread, Options::PTRACE_O_TRACEEXIT | Options::PTRACE_O_TRACESYSGOOD) {
        Ok(()) => {}
        Err(Errno::ESRCH) => return Err(Miss::NotRunning),
        Err(_) if task.is_zombie() => return Err(Miss::NotRunning),
        Err(_) => return Err(Miss::Refused),
    }
    // Waking up would take longer than the sample. On this same core, though, it cannot stop until
    // this thread sleeps.
    let spin = if request.core == trace::own_core() { Duration::ZERO } else { LONGEST_SPIN };
    ptrace::interrupt(thread).map_err(|_| Miss::Died)?;
    // The id changes if the thread was in `execve`.
    let sleep_from = Instant::now() + spin;
    let (thread, stop) = trace::wait_for_stop(|| Instant::now() < sleep_from).ok_or(Miss::Died)?;

    // The target stands still from here to the detach.
    let registers = Registers(ptrace::getregs(thread).map_err(|_| Miss::Died)?);
    let (stop, completion) =
        resume::finish_call(task, thread, stop, &registers, give_up).ok_or(Miss::Died)?;
    let counts = task.counts();
    let capture =
        Capture { cpu_ns: counts.unwrap_or_default().clocks.cpu_ns, ..registers.capture() };
    let stack = task.copy_stack(&capture, &task.stack(capture.sp(), request.stack_base));
    let in_place = request.libraries.are_in_place(task.id, capture.pc, &stack);
    trace::detach(thread, stop).map_err(|_| Miss::Died)?;

    let counts = counts.filter(|_| stop != Stop::Exit).ok_or(Miss::NotRunning)?;
    let waking = counts.turns != before.turns && is_wait(registers.call());
    Ok(Sample { capture, stack, counts, waking, completion, in_place })
}

/// The calls that do little but wait.
fn is_wait(call: i64) -> bool {
    use libc::*;
    [
        SYS_futex,
        SYS_nanosleep,
        SYS_clock_nanosleep,
        SYS_restart_syscall,
        SYS_poll,
        SYS_ppoll,
        SYS_select,
        SYS_pselect6,
        SYS_epoll_wait,
        SYS_epoll_pwait,
        SYS_epoll_pwait2,
        SYS_wait4,
        SYS_waitid,
        SYS_pause,
        SYS_rt_sigsuspend,
        SYS_rt_sigtimedwait,
    ]
    .contains(&call)
}
