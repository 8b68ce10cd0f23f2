//! Which system calls a process can make and live, found out without its making them.
//!
//! A filter that this process shares is tried in a child. Another is read and evaluated, which only
//! root may do. Of any other filter nothing is known.

#![allow(unsafe_code)]

use super::process::{field, read};
use libc::{c_long, sock_filter};
use nix::sys::ptrace;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use std::fs;

pub(crate) enum Filter {
    None,
    Shared,
    Read(Vec<Vec<sock_filter>>),
    Unknown,
}

/// How many filters a process is under. Kernels before 5.9 tell only whether there are any.
fn count(status: &str) -> u32 {
    let count = field(status, "Seccomp_filters").or(field(status, "Seccomp"));
    count.and_then(|count| count.parse().ok()).unwrap_or(0)
}

impl Filter {
    pub fn own() -> Self {
        Self::of(std::process::id())
    }

    pub fn of(pid: u32) -> Self {
        let own = fs::read_to_string("/proc/self/status").unwrap_or_default();
        match read(pid, "status").as_deref().map(count) {
            Ok(0) => Self::None,
            // Filters are inherited, and the containers of a host get the same one.
            Ok(filters) if filters == count(&own) => Self::Shared,
            Ok(_) if count(&own) == 0 && super::has_capability(super::CAP_SYS_ADMIN) => {
                read_programs(pid).map_or(Self::Unknown, Self::Read)
            }
            _ => Self::Unknown,
        }
    }

    /// `None` if that is not known.
    pub fn kills_for(&self, call: c_long) -> Option<bool> {
        match self {
            Self::None => Some(false),
            Self::Shared => kills_a_child(call),
            Self::Read(programs) => {
                let fatal = [
                    libc::SECCOMP_RET_KILL_PROCESS,
                    libc::SECCOMP_RET_KILL_THREAD,
                    libc::SECCOMP_RET_TRAP,
                ];
                let action = |program: &Vec<_>| {
                    Some(evaluate(program, call)? & libc::SECCOMP_RET_ACTION_FULL)
                };
                programs.iter().try_fold(false, |kills, program| {
                    Some(kills | fatal.contains(&action(program)?))
                })
            }
            Self::Unknown => None,
        }
    }

    pub fn is_safe(&self, calls: &[c_long]) -> bool {
        calls.iter().all(|&call| self.kills_for(call) == Some(false))
    }
}

/// The child makes the call with arguments that no call accepts. Its end sends no signal.
fn kills_a_child(call: c_long) -> Option<bool> {
    const BAD: c_long = -2;
    // SAFETY: the child is a copy, as after `fork`, and only makes system calls before it exits.
    let child = unsafe {
        let child = libc::syscall(libc::SYS_clone, 0, 0, 0, 0, 0);
        if child == 0 {
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            libc::syscall(call, BAD, BAD, BAD, BAD, BAD, BAD);
            libc::_exit(0);
        }
        Some(child as i32).filter(|&child| child > 0)?
    };
    let ended = waitpid(Pid::from_raw(child), Some(WaitPidFlag::__WCLONE)).ok()?;
    Some(!matches!(ended, WaitStatus::Exited(..)))
}

/// The kernel shows filters only for a stopped thread. This takes one whose call goes on unharmed.
fn read_programs(pid: u32) -> Option<Vec<Vec<sock_filter>>> {
    const GET_FILTER: libc::c_uint = 0x420C;
    const MAX_INSTRUCTIONS: usize = 4096;
    let tasks = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
    let restartable = tasks.filter_map(|task| {
        let call = fs::read_to_string(task.path().join("syscall")).ok()?;
        let words: Vec<_> = call.split(' ').collect();
        let rank = match words[0].parse().ok()? {
            libc::SYS_ppoll => 0,
            libc::SYS_openat => 1,
            libc::SYS_futex if words.get(4) == Some(&"0x0") => 2,
            _ => return None,
        };
        Some((rank, task.file_name().to_str()?.parse().ok()?))
    });
    let thread = Pid::from_raw(restartable.min()?.1);
    ptrace::seize(thread, ptrace::Options::empty()).ok()?;
    ptrace::interrupt(thread).ok()?;
    // An end is left for the parent to collect, which this process may be.
    let flags =
        WaitPidFlag::WSTOPPED | WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT | WaitPidFlag::__WALL;
    let stop = nix::sys::wait::waitid(nix::sys::wait::Id::Pid(thread), flags);
    let program = |index: usize| {
        let mut program = vec![sock_filter { code: 0, jt: 0, jf: 0, k: 0 }; MAX_INSTRUCTIONS];
        // SAFETY: the kernel writes one filter, which is no longer than this.
        let len =
            unsafe { libc::ptrace(GET_FILTER as _, thread.as_raw(), index, program.as_mut_ptr()) };
        program.truncate(len.try_into().ok()?);
        Some(program)
    };
    let programs: Vec<_> = (0..).map_while(program).collect();
    let signal = match stop {
        Ok(WaitStatus::PtraceEvent(_, signal, 0) | WaitStatus::Stopped(_, signal)) => Some(signal),
        _ => None,
    };
    let _ = ptrace::detach(thread, signal);
    (!programs.is_empty()).then_some(programs)
}

/// Runs a classic BPF program on a call whose arguments are zero. `None` if it is an unusual one.
fn evaluate(program: &[sock_filter], call: c_long) -> Option<u32> {
    use libc::*;
    let (mut accumulator, mut next) = (0, 0);
    loop {
        let &sock_filter { code, jt, jf, k } = program.get(next)?;
        let branch = |taken| usize::from(if taken { jt } else { jf });
        let is = |kind| u32::from(code) == kind;
        next += 1;
        match () {
            _ if is(BPF_LD | BPF_W | BPF_ABS) => {
                accumulator =
                    [call as u32, crate::arch::AUDIT_ARCH].get(k as usize / 4).copied().unwrap_or(0)
            }
            _ if is(BPF_ALU | BPF_AND | BPF_K) => accumulator &= k,
            _ if is(BPF_JMP | BPF_JA) => next += k as usize,
            _ if is(BPF_JMP | BPF_JEQ | BPF_K) => next += branch(accumulator == k),
            _ if is(BPF_JMP | BPF_JGT | BPF_K) => next += branch(accumulator > k),
            _ if is(BPF_JMP | BPF_JGE | BPF_K) => next += branch(accumulator >= k),
            _ if is(BPF_JMP | BPF_JSET | BPF_K) => next += branch(accumulator & k != 0),
            _ => return is(BPF_RET | BPF_K).then_some(k),
        }
    }
}
