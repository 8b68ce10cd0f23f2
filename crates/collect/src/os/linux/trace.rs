//! The system calls that `nix` lacks, or offers without real-time signals.

#![allow(unsafe_code)]
#![cfg_attr(target_arch = "aarch64", allow(dead_code, reason = "no thread is stopped there"))]

use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;
use std::mem::MaybeUninit;

/// Why a traced thread stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// Our interrupt.
    Trap,
    /// It is joining a stop of its whole process.
    JobControl,
    /// It is about to take this signal, which is lost unless it is handed back.
    Signal(i32),
    SystemCall,
    Exit,
}

/// Waits until the one thread that this thread traces has stopped. `None` if it died instead.
/// It calls `meanwhile` for as long as that returns true, and then sleeps.
///
/// The report is only looked at. Consuming a stop would lose its signal if the profiler were then
/// killed, and consuming a death could take an exit code from whoever launched the target.
pub fn wait_for_stop(mut meanwhile: impl FnMut() -> bool) -> Option<(Pid, Stop)> {
    let flags = libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT | libc::__WALL | libc::__WNOTHREAD;
    let mut polling = true;
    let (code, thread, status) = loop {
        let flags = if polling { flags | libc::WNOHANG } else { flags };
        let mut report = MaybeUninit::<libc::siginfo_t>::zeroed();
        // SAFETY: `report` is valid for writes, and is then zero or describes a child.
        let (failed, found) = unsafe {
            let failed = libc::waitid(libc::P_ALL, 0, report.as_mut_ptr(), flags) != 0;
            let report = report.assume_init();
            (failed, (report.si_code, report.si_pid(), report.si_status()))
        };
        if failed && Errno::last() != Errno::EINTR {
            return None;
        }
        if found.1 != 0 {
            break found;
        }
        polling = meanwhile();
    };
    let stop = match (status >> 8, status & 0xff) {
        (libc::PTRACE_EVENT_EXIT, _) => Stop::Exit,
        (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Stop::Trap,
        (libc::PTRACE_EVENT_STOP, _) => Stop::JobControl,
        (_, signal) if signal == libc::SIGTRAP | 0x80 => Stop::SystemCall,
        (_, signal) => Stop::Signal(signal),
    };
    (code == libc::CLD_TRAPPED).then_some((Pid::from_raw(thread), stop))
}

/// Lets a stopped thread go on as it would have.
pub fn detach(thread: Pid, stop: Stop) -> nix::Result<()> {
    let signal = if let Stop::Signal(signal) = stop { signal as usize } else { 0 };
    // SAFETY: this request reads and writes no memory.
    Errno::result(unsafe { libc::ptrace(libc::PTRACE_DETACH, thread.as_raw(), 0_usize, signal) })
        .map(drop)
}

/// The protocol of a socket, such as `TCP`, from its link in `/proc`.
pub fn protocol_of(path: &str) -> Option<String> {
    let (path, mut name) = (std::ffi::CString::new(path).ok()?, [0_u8; 32]);
    // SAFETY: both strings end with a zero, and the kernel stays within the size given.
    let len = unsafe {
        libc::getxattr(
            path.as_ptr(),
            c"system.sockprotoname".as_ptr(),
            name.as_mut_ptr().cast(),
            name.len(),
        )
    };
    Some(
        String::from_utf8_lossy(name.get(..len.try_into().ok()?)?)
            .trim_end_matches('\0')
            .to_owned(),
    )
}

/// Asks for short time slices, with which Linux 6.12 and later run this thread as soon as it wakes.
/// Otherwise a stopped target could wait out another program's turn. New threads inherit this.
pub fn wake_promptly() {
    const SHORTEST_SLICE_NS: u64 = 100_000;
    let mut attributes = MaybeUninit::<libc::sched_attr>::zeroed();
    let size = size_of::<libc::sched_attr>();
    // SAFETY: the structure is plain numbers, and the kernel stays within the size given.
    unsafe {
        if libc::syscall(libc::SYS_sched_getattr, 0, attributes.as_mut_ptr(), size, 0) == 0 {
            attributes.assume_init_mut().sched_runtime = SHORTEST_SLICE_NS;
            libc::syscall(libc::SYS_sched_setattr, 0, attributes.as_ptr(), 0);
        }
    }
}

/// How many descriptors each of their heavy users may hold.
pub fn descriptor_share() -> usize {
    use nix::sys::resource::{Resource, getrlimit};
    getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft as usize / 4)
}

/// The CPU time of the calling thread.
pub fn own_cpu_ns() -> u64 {
    flarewalk_ring::linux::clock_ns(libc::CLOCK_THREAD_CPUTIME_ID).unwrap_or(0)
}

pub fn own_core() -> u64 {
    // SAFETY: the call has no arguments.
    unsafe { libc::sched_getcpu() as u64 }
}

/// Keeps each stop from raising SIGCHLD, which would wake the collector while the target stands still.
pub fn silence_stops() {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: the action is read, and written back with one more flag and the same handler.
    unsafe {
        if libc::sigaction(libc::SIGCHLD, std::ptr::null(), action.as_mut_ptr()) == 0 {
            action.assume_init_mut().sa_flags |= libc::SA_NOCLDSTOP;
            libc::sigaction(libc::SIGCHLD, action.as_ptr(), std::ptr::null_mut());
        }
    }
}
