//! Hides a stop from the system call that it cut into.
//!
//! Only a thread that is running is stopped, but it may be running in the kernel, or about to
//! enter it. The kernel restarts most calls by itself. This restarts or completes the ones that it does not.

use super::Task;
use super::transfer::{self, Call};
use crate::arch::Registers;
use crate::os::field;
use crate::os::trace::{self, Stop};
use nix::libc;
use nix::sys::ptrace;
use nix::unistd::Pid;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// The kernel's own codes for a call that was interrupted before it had done anything.
const ERESTARTSYS: i64 = 512;
const ERESTARTNOHAND: i64 = 514;
/// The pause between two polls of a call in progress grows from the first to the second.
const PAUSES: (Duration, Duration) = (Duration::from_micros(20), Duration::from_millis(5));

/// Leaves the thread ready to be detached. Returns the stop that it is then in, and how long its
/// call took to complete. `None` if it died.
pub fn finish_call(
    task: &Task,
    thread: Pid,
    stop: Stop,
    registers: &Registers,
    give_up: &AtomicBool,
) -> Option<(Stop, Duration)> {
    let (call, result) = (registers.call(), registers.result());
    // `epoll_wait`, `sigtimedwait` and sockets with a timeout. A real signal still gives EINTR.
    // `close` has done its work even when it says so.
    if call >= 0 && call != libc::SYS_close && result == -i64::from(libc::EINTR) {
        let restart = registers.with_result(-ERESTARTNOHAND).0;
        ptrace::setregs(thread, restart).ok()?;
    }
    let cut_by_us = stop == Stop::Trap || is_ignored_signal(task, stop);
    match transfer::rest(task, registers).filter(|_| cut_by_us) {
        Some(rest) => {
            let began = Instant::now();
            let completion = Completion { task, thread, first: registers, give_up };
            Some((completion.run(rest)?, began.elapsed()))
        }
        None => Some((stop, Duration::ZERO)),
    }
}

/// Whether it is a signal that reaches the thread only because it is traced.
fn is_ignored_signal(task: &Task, stop: Stop) -> bool {
    let Stop::Signal(signal) = stop else { return false };
    let status = std::fs::read(task.path("status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let is_in = |name| {
        let mask = field(&status, name).and_then(|mask| u64::from_str_radix(mask, 16).ok());
        mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
    };
    let harmless = [libc::SIGCHLD, libc::SIGURG, libc::SIGWINCH, libc::SIGCONT].contains(&signal);
    is_in("SigIgn") || harmless && !is_in("SigCgt")
}

/// Has a thread make the calls that transfer the rest, and makes all of them look like the first.
struct Completion<'a> {
    task: &'a Task,
    thread: Pid,
    first: &'a Registers,
    give_up: &'a AtomicBool,
}

impl Completion<'_> {
    fn run(&self, rest: Vec<Call>) -> Option<Stop> {
        let (mut whole, mut stop) = (*self.first, Stop::Trap);
        'rest: for mut call in rest {
            while call.len() > 0 {
                let result;
                (stop, result) = self.make(&call)?;
                match result {
                    Some(done @ 1..) => {
                        whole = whole.with_result(whole.result() + done);
                        call.advance(done as u64);
                    }
                    // The next try meets the signal that interrupted this one.
                    Some(error) if -error == ERESTARTSYS || -error == i64::from(libc::EINTR) => {}
                    _ => break 'rest,
                }
            }
        }
        ptrace::setregs(self.thread, whole.0).ok()?;
        Some(stop)
    }

    /// There is no result if something came first that has the right to cut the transfer short.
    fn make(&self, call: &Call) -> Option<(Stop, Option<i64>)> {
        ptrace::setregs(self.thread, self.first.calling(call.number, call.arguments).0).ok()?;
        let mut stop = self.run_to_next_stop()?;
        while is_ignored_signal(self.task, stop) {
            stop = self.run_to_next_stop()?;
        }
        if stop != Stop::SystemCall {
            return Some((stop, None));
        }
        let stop = self.run_to_next_stop()?;
        let result = Registers(ptrace::getregs(self.thread).ok()?).result();
        let given_up = self.give_up.load(Ordering::Relaxed) && result < 0;
        Some((stop, (stop == Stop::SystemCall && !given_up).then_some(result)))
    }

    fn run_to_next_stop(&self) -> Option<Stop> {
        ptrace::syscall(self.thread, None).ok()?;
        let began = Instant::now();
        let meanwhile = || {
            std::thread::sleep((began.elapsed() / 50).clamp(PAUSES.0, PAUSES.1));
            !(self.give_up.load(Ordering::Relaxed) && ptrace::interrupt(self.thread).is_ok())
        };
        trace::wait_for_stop(meanwhile).map(|(_, stop)| stop)
    }
}
