//! Opens perf events that count a thread's CPU time.

#![allow(unsafe_code)]

use super::seccomp::Filter;
use nix::errno::Errno;
use perf_event_open_sys::bindings::{self, perf_event_attr};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::LazyLock;

/// An event that overflows each time a thread has run `period_ns` in user mode.
pub(crate) fn clock(period_ns: u64) -> perf_event_attr {
    let mut attributes = perf_event_attr::default();
    attributes.size = size_of::<perf_event_attr>() as u32;
    attributes.type_ = bindings::PERF_TYPE_SOFTWARE;
    attributes.config = bindings::PERF_COUNT_SW_TASK_CLOCK.into();
    attributes.sample_period = period_ns;
    attributes.set_exclude_kernel(1);
    attributes.set_exclude_hv(1);
    attributes
}

/// `core` is `None` for wherever the thread runs.
pub(crate) fn open(
    mut attributes: perf_event_attr,
    thread: u32,
    core: Option<usize>,
) -> Result<OwnedFd, Errno> {
    static SAFE: LazyLock<bool> =
        LazyLock::new(|| Filter::own().is_safe(&[libc::SYS_perf_event_open]));
    if !*SAFE {
        return Err(Errno::EPERM);
    }
    let (core, flags) =
        (core.map_or(-1, |core| core as i32), bindings::PERF_FLAG_FD_CLOEXEC.into());
    // SAFETY: the attributes are whole, and the new descriptor is owned at once.
    unsafe {
        let opened =
            perf_event_open_sys::perf_event_open(&mut attributes, thread as i32, core, -1, flags);
        Errno::result(opened).map(|opened| OwnedFd::from_raw_fd(opened))
    }
}

/// Whether events can be opened on a process. 0 is this one.
pub(crate) fn try_on(pid: u32) -> Result<(), Errno> {
    let mut attributes = clock(1_000_000);
    attributes.set_disabled(1);
    let task = flarewalk_stacks::living_task(pid);
    let thread = task.file_name().and_then(|name| name.to_str()?.parse().ok());
    open(attributes, thread.unwrap_or(pid), None).map(drop)
}

/// Has each overflow of a thread's own event send it SIGURG.
pub(super) fn signal_on_overflow(event: &OwnedFd, thread: u32) -> Result<(), Errno> {
    const F_SETSIG: i32 = 10;
    const F_SETOWN_EX: i32 = 15;
    const F_OWNER_TID: i32 = 0;
    let event = event.as_raw_fd();
    // SAFETY: the one pointer is to a local of the layout that the kernel expects.
    unsafe {
        Errno::result(libc::fcntl(event, F_SETOWN_EX, &[F_OWNER_TID, thread as i32]))?;
        Errno::result(libc::fcntl(event, F_SETSIG, libc::SIGURG))?;
        Errno::result(libc::fcntl(event, libc::F_SETFL, libc::O_ASYNC)).map(drop)
    }
}
