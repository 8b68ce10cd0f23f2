//! Hides a stop from the system call that it cut into.
//!
//! Only a thread that is running is stopped, but it may be running in the kernel, or about to
//! enter it. The kernel restarts most calls by itself. This mends the ones that it does not.

use super::os::{self, Stop};
use super::task::Task;
use nix::libc::{self, user_regs_struct};
use nix::sys::ptrace;
use nix::unistd::Pid;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::time::Duration;

/// The kernel's own codes for "restart this call", and for "do so unless a signal handler runs".
const ERESTARTNOINTR: i64 = 513;
const ERESTARTNOHAND: i64 = 514;

/// Leaves the thread ready to be detached, in the stop that is returned. `None` if it died.
pub fn mend(task: &Task, thread: Pid, stop: Stop, registers: &user_regs_struct) -> Option<Stop> {
    let (call, result) = (registers.orig_rax as i64, registers.rax as i64);
    // `epoll_wait`, `sigtimedwait` and sockets with a timeout. A real signal still gives EINTR.
    // `close` has done its work even when it says so.
    if call >= 0 && call != libc::SYS_close && result == -i64::from(libc::EINTR) {
        let restart = user_regs_struct { rax: -ERESTARTNOHAND as u64, ..*registers };
        ptrace::setregs(thread, restart).ok()?;
    }
    match rest_of_read(task, registers) {
        Some(rest) if stop == Stop::Trap => finish_read(thread, registers, rest),
        _ => Some(stop),
    }
}

/// `/dev/zero` and the random generators always fill the buffer unless they are interrupted, and
/// programs such as `dd` count on that. These registers ask for the part that is missing.
fn rest_of_read(task: &Task, registers: &user_regs_struct) -> Option<user_regs_struct> {
    let done = u64::try_from(registers.rax as i64).ok().filter(|&done| done > 0)?;
    let mut rest = user_regs_struct { rax: -ERESTARTNOINTR as u64, ..*registers };
    let call = registers.orig_rax as i64;
    let (buffer, length) = match call {
        libc::SYS_getrandom => (&mut rest.rdi, &mut rest.rsi),
        libc::SYS_read | libc::SYS_pread64 => (&mut rest.rsi, &mut rest.rdx),
        _ => return None,
    };
    *length = length.checked_sub(done).filter(|&left| left > 0)?;
    *buffer = buffer.checked_add(done)?;
    let endless = || {
        std::fs::metadata(task.path(&format!("fd/{}", registers.rdi as i32))).is_ok_and(|file| {
            let device = (libc::major(file.rdev()), libc::minor(file.rdev()));
            file.file_type().is_char_device() && matches!(device, (1, 5 | 8 | 9))
        })
    };
    (call == libc::SYS_getrandom || endless()).then_some(rest)
}

/// Lets the thread read the rest, and makes the two reads look like one. If the profiler is killed
/// in between, the thread sees a short read.
///
/// A write cannot be mended like this: a count that was too low would make the thread repeat data.
fn finish_read(thread: Pid, first: &user_regs_struct, rest: user_regs_struct) -> Option<Stop> {
    let run_to_next_stop = || {
        ptrace::syscall(thread, None).ok()?;
        os::wait_for_stop(Duration::ZERO).map(|(_, stop)| stop)
    };
    ptrace::setregs(thread, rest).ok()?;
    let mut whole = *first;
    let mut stop = run_to_next_stop()?;
    // Anything but the call's entry is a signal, which has the right to cut the read short.
    if stop == Stop::SystemCall {
        stop = run_to_next_stop()?;
        whole.rax += (ptrace::getregs(thread).ok()?.rax as i64).max(0) as u64;
    }
    ptrace::setregs(thread, whole).ok()?;
    Some(stop)
}
