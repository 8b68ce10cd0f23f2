//! Perf events that count a thread's CPU time, and the buffers that they write to.

#![allow(unsafe_code)]

use super::seccomp::Filter;
use nix::errno::Errno;
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use perf_event_open_sys::bindings::{self, perf_event_attr};
use perf_event_open_sys::ioctls;
use std::ffi::c_void;
use std::num::NonZeroUsize;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

fn page() -> usize {
    flarewalk_ring::arch::page_bytes() as usize
}

/// An event that overflows each time a thread has run `period_ns` in user mode.
pub(crate) fn clock(period_ns: u64) -> perf_event_attr {
    let mut attributes = perf_event_attr {
        size: size_of::<perf_event_attr>() as u32,
        type_: bindings::PERF_TYPE_SOFTWARE,
        config: bindings::PERF_COUNT_SW_TASK_CLOCK.into(),
        ..Default::default()
    };
    attributes.sample_period = period_ns;
    attributes.set_exclude_kernel(1);
    attributes.set_exclude_hv(1);
    attributes.set_use_clockid(1);
    attributes.clockid = libc::CLOCK_MONOTONIC;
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

pub(crate) fn may_sample_kernel() -> bool {
    let mut attributes = clock(0);
    attributes.set_exclude_kernel(0);
    open(attributes, 0, None).is_ok()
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

/// The number by which records name an event, and the copies of it that threads inherit.
pub(crate) fn id(event: &OwnedFd) -> Result<u64, Errno> {
    let mut id = 0;
    // SAFETY: the kernel writes one number.
    Errno::result(unsafe { ioctls::ID(event.as_raw_fd(), &mut id) }).map(|_| id)
}

/// Where the kernel writes the records of one core's events.
pub(crate) struct Buffer {
    event: OwnedFd,
    memory: NonNull<c_void>,
    capacity: usize,
}

// SAFETY: the mapping is the buffer's own, and is read only through `&mut self`.
unsafe impl Send for Buffer {}

impl Buffer {
    /// `capacity` is a power of two, and counts as locked memory. The event that holds the buffer
    /// is the calling thread's, and writes nothing.
    pub fn open(core: usize, capacity: usize) -> Result<Self, Errno> {
        let mut attributes = clock(0);
        attributes.config = bindings::PERF_COUNT_SW_DUMMY.into();
        let event = open(attributes, 0, Some(core))?;
        let len = NonZeroUsize::MIN.saturating_add(page() + capacity - 1);
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: this is a fresh mapping, which `drop` undoes.
        let memory = unsafe { mmap(None, len, access, MapFlags::MAP_SHARED, &event, 0) }?;
        Ok(Self { event, memory, capacity })
    }

    pub fn receive_from(&self, event: &OwnedFd) -> Result<(), Errno> {
        // SAFETY: the argument is a descriptor, and no pointer.
        Errno::result(unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), self.event.as_raw_fd()) })
            .map(drop)
    }

    /// Visits the header and the rest of each record that has come since the last call.
    /// Returns the least room that the buffer had meanwhile.
    pub fn drain(&mut self, mut visit: impl FnMut(u32, u16, &[u8])) -> usize {
        let control = self.memory.cast::<bindings::perf_event_mmap_page>().as_ptr();
        // SAFETY: the first page holds the two positions, which both sides treat as atomics.
        let (head, tail) = unsafe {
            (
                AtomicU64::from_ptr(&raw mut (*control).data_head),
                AtomicU64::from_ptr(&raw mut (*control).data_tail),
            )
        };
        let (end, start) = (head.load(Ordering::Acquire), tail.load(Ordering::Relaxed));
        let mut position = start;
        let part = |offset: usize, len: usize| {
            // SAFETY: the callers stay within the capacity, and between tail and head, where the
            // kernel does not write.
            unsafe {
                std::slice::from_raw_parts(
                    self.memory.cast::<u8>().as_ptr().add(page() + offset),
                    len,
                )
            }
        };
        while position < end {
            // Records are aligned to 8 bytes, so a header never wraps.
            let offset = position as usize % self.capacity;
            let &[a, b, c, d, e, f, g, h] = part(offset, 8) else { break };
            let len = usize::from(u16::from_ne_bytes([g, h])).clamp(8, self.capacity);
            let straight = len.min(self.capacity - offset);
            let wrapped = (straight < len)
                .then(|| [part(offset, straight), part(0, len - straight)].concat());
            let record = wrapped.as_deref().unwrap_or(part(offset, straight));
            visit(u32::from_ne_bytes([a, b, c, d]), u16::from_ne_bytes([e, f]), &record[8..]);
            position += len as u64;
        }
        tail.store(end, Ordering::SeqCst);
        self.capacity.saturating_sub((head.load(Ordering::SeqCst) - start) as usize)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: `open` mapped exactly this.
        let _ = unsafe { munmap(self.memory, page() + self.capacity) };
    }
}
