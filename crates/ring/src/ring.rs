//! A queue with many writers and one reader, in memory that two processes share.
//!
//! A writer claims space by moving `head`, fills it, and last of all stamps it with its position
//! mixed with a random key. The reader takes entries in order and waits at the first without a
//! stamp. Old bytes never look like a stamp, so nothing has to be cleared, and once the writers
//! are dead the reader can search past an entry that was never finished.
//!
//! Every page that a writer touches counts toward the target's memory. So whenever the reader finds
//! the ring empty, it sends the writers back to the start by opening a new *epoch*, the top bits of
//! a position. The large rest of the ring is touched only by a burst.

use crate::AtomicU64;
use crate::board::Board;
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering;

const CONTROL_BYTES: usize = size_of::<Control>().next_multiple_of(4096);
const HEADER_BYTES: usize = size_of::<Header>();
/// The thread's context is in the last bytes of a claim.
const CONTEXT_BYTES: usize = size_of::<u64>();
const EPOCH: u64 = 1 << 44;
const REWIND_AFTER: u64 = if cfg!(loom) { 128 } else { 256 << 10 };

/// What was dropped for want of room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    Sample,
    Event,
    Description,
}

#[repr(C, align(128))]
struct Line(AtomicU64);

#[repr(C)]
struct Control {
    head: Line,
    tail: Line,
    key: Line,
    lost: [AtomicU64; 3],
    wants_signals: AtomicU64,
    is_closed: AtomicU64,
    board: Board,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Header {
    stamp: u64,
    claimed: u32,
    message_len: u32,
    capture_len: u32,
    thread: u32,
    time_ns: u64,
}

/// One entry: an encoded message, a [`Capture`](crate::Capture), or both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    pub thread: u32,
    pub time_ns: u64,
    /// See [`contexts`](crate::contexts).
    pub context: u64,
    pub message: &'a [u8],
    pub capture: &'a [u8],
}

#[derive(Clone, Copy)]
pub struct Ring {
    memory: NonNull<u8>,
    capacity: u64,
}

// SAFETY: the memory is reached only through atomics, or after a claim made with them.
unsafe impl Send for Ring {}
// SAFETY: as above.
unsafe impl Sync for Ring {}

impl Ring {
    /// The bytes of entries that the ring between agent and collector holds, unless the process
    /// is short of address space.
    pub const CAPACITY: usize = 64 << 20;

    /// The capacity of a ring that fills this much memory, if one does.
    pub fn capacity_of(memory_bytes: u64) -> Option<usize> {
        let capacity = usize::try_from(memory_bytes).ok()?.checked_sub(CONTROL_BYTES)?;
        (capacity.is_power_of_two() && capacity <= Self::CAPACITY).then_some(capacity)
    }

    pub fn capacity(&self) -> usize {
        self.capacity as usize
    }

    /// Samples leave the last quarter of the ring to what describes code.
    pub fn sample_backlog(&self) -> usize {
        self.capacity() / 4 * 3
    }

    /// Tells the reader whether the writer's threads are ready for the signals of perf events.
    pub fn set_wants_signals(&self, wanted: bool) {
        self.control().wants_signals.store(wanted.into(), Ordering::Relaxed);
    }

    pub fn wants_signals(&self) -> bool {
        self.control().wants_signals.load(Ordering::Relaxed) != 0
    }

    /// Tells writers that have no connection to the reader that it has gone.
    pub fn close(&self) {
        self.control().is_closed.store(1, Ordering::Relaxed);
    }

    pub fn is_closed(&self) -> bool {
        self.control().is_closed.load(Ordering::Relaxed) != 0
    }

    pub fn board(&self) -> &Board {
        &self.control().board
    }

    pub const fn memory_bytes(capacity: usize) -> usize {
        CONTROL_BYTES + capacity
    }

    /// # Safety
    /// `memory` is aligned to 128 bytes, started out as zeros, and stays valid for
    /// `memory_bytes(capacity)` bytes while any copy of the ring is in use. `capacity` is a power of two.
    pub unsafe fn new(memory: NonNull<u8>, capacity: usize) -> Self {
        Self { memory, capacity: capacity as u64 }
    }

    fn control(&self) -> &Control {
        // SAFETY: the first pages hold only atomics, for which any bits are valid.
        unsafe { self.memory.cast().as_ref() }
    }

    fn offset(&self, position: u64) -> u64 {
        position & (self.capacity - 1)
    }

    fn at(&self, position: u64) -> *mut u8 {
        // SAFETY: the offset is within the capacity.
        unsafe { self.memory.as_ptr().add(CONTROL_BYTES + self.offset(position) as usize) }
    }

    fn context(&self, position: u64, claimed: u32) -> *mut u64 {
        self.at(position.wrapping_add(claimed.into()).wrapping_sub(CONTEXT_BYTES as u64)).cast()
    }

    fn stamp(&self, position: u64) -> (&AtomicU64, u64) {
        // SAFETY: positions are multiples of the header's size, so this is aligned and in bounds.
        let cell = unsafe { &*self.at(position).cast::<AtomicU64>() };
        (cell, position ^ self.control().key.0.load(Ordering::Relaxed))
    }

    /// Claims `len` bytes, unless the reader would then be more than `backlog` bytes behind.
    pub fn claim(&self, len: usize, backlog: usize) -> Option<Slot<'_>> {
        let claimed = (HEADER_BYTES + len + CONTEXT_BYTES).next_multiple_of(HEADER_BYTES) as u64;
        let control = self.control();
        loop {
            let tail = control.tail.0.load(Ordering::Acquire);
            let head = control.head.0.load(Ordering::Acquire);
            let to_end = self.capacity - self.offset(head);
            let padding = if claimed > to_end { to_end } else { 0 };
            // A head in a newer epoch than the tail means that all before the epoch has been read.
            let unread = head.wrapping_sub(tail).min(head % EPOCH);
            let fits = unread + padding + claimed <= self.capacity
                && unread <= backlog as u64
                && head % EPOCH + padding + claimed < EPOCH;
            if !fits {
                if control.tail.0.load(Ordering::Acquire) == tail {
                    return None;
                }
                continue;
            }
            let end = head + padding + claimed;
            if control
                .head
                .0
                .compare_exchange(head, end, Ordering::AcqRel, Ordering::Relaxed)
                .is_ok()
            {
                if padding > 0 {
                    Slot { ring: self, position: head, claimed: padding as u32 }.abandon();
                }
                return Some(Slot {
                    ring: self,
                    position: head + padding,
                    claimed: claimed as u32,
                });
            }
        }
    }

    /// How many bytes the reader is behind.
    pub fn unread(&self) -> usize {
        let tail = self.control().tail.0.load(Ordering::Acquire);
        let head = self.control().head.0.load(Ordering::Acquire);
        head.wrapping_sub(tail).min(head % EPOCH) as usize
    }

    /// Changes whenever the reader makes progress.
    pub fn read_position(&self) -> u64 {
        self.control().tail.0.load(Ordering::Relaxed)
    }

    pub fn count_loss(&self, loss: Loss) {
        self.control().lost[loss as usize].fetch_add(1, Ordering::Relaxed);
    }

    /// The count since the last call.
    pub fn take_losses(&self, loss: Loss) -> u64 {
        self.control().lost[loss as usize].swap(0, Ordering::Relaxed)
    }
}

/// Claimed space. The reader waits for it, so it must be committed or abandoned.
#[must_use]
pub struct Slot<'a> {
    ring: &'a Ring,
    position: u64,
    claimed: u32,
}

impl Slot<'_> {
    pub fn bytes(&mut self) -> &mut [u8] {
        let len = self.claimed as usize - HEADER_BYTES - CONTEXT_BYTES;
        // SAFETY: the claim made these bytes ours, and it does not cross the end of the ring.
        unsafe {
            core::slice::from_raw_parts_mut(self.ring.at(self.position).add(HEADER_BYTES), len)
        }
    }

    /// Publishes the slot, whose bytes start with the message and go on with the capture.
    pub fn commit(self, thread: u32, time_ns: u64, message_len: usize, capture_len: usize) {
        let header = self.ring.at(self.position).cast::<Header>();
        #[cfg(all(loom, test))]
        crate::model::access(header.cast(), self.claimed, true);
        // SAFETY: both are within the claim. The stamp, which the reader polls, is left alone.
        unsafe {
            // In a claim that is only a header, the time then takes its place.
            self.ring.context(self.position, self.claimed).write(crate::contexts::of(thread));
            (*header).claimed = self.claimed;
            (*header).message_len = message_len as u32;
            (*header).capture_len = capture_len as u32;
            (*header).thread = thread;
            (*header).time_ns = time_ns;
        }
        let (cell, stamp) = self.ring.stamp(self.position);
        cell.store(stamp, Ordering::Release);
    }

    pub fn abandon(self) {
        self.commit(0, 0, 0, 0);
    }
}

/// The one reader. It trusts nothing that is in the ring.
pub struct Reader {
    ring: Ring,
    tail: u64,
}

impl Reader {
    /// `key` should be random. No writer may have the ring yet.
    pub fn new(ring: Ring, key: u64) -> Self {
        ring.control().key.0.store(key | 1, Ordering::Release);
        Self { ring, tail: 0 }
    }

    pub fn ring(&self) -> &Ring {
        &self.ring
    }

    /// Hands over the next entry, if it is finished. `take` should copy it and not parse it,
    /// because the other process can still write to it.
    ///
    /// With `writers_gone`, unfinished entries are skipped and not waited for.
    pub fn read(&mut self, writers_gone: bool, take: impl FnOnce(Entry)) -> bool {
        let control = self.ring.control();
        let head = control.head.0.load(Ordering::Acquire);
        let start = self.tail;
        let mut unread = head.wrapping_sub(start).min(self.ring.capacity);
        let mut found = None;
        while found.is_none() && unread >= HEADER_BYTES as u64 {
            let step = match self.finished_header() {
                Some(header) => {
                    found = (header.message_len | header.capture_len != 0)
                        .then_some((self.tail, header));
                    header.claimed.into()
                }
                None if writers_gone => HEADER_BYTES as u64,
                None => break,
            };
            self.tail = self.tail.wrapping_add(step);
            unread = unread.saturating_sub(step);
        }
        if let Some((position, header)) = found {
            let len = header.message_len as usize + header.capture_len as usize;
            // SAFETY: `finished_header` checked that these bytes lie within the ring.
            let bytes = unsafe {
                core::slice::from_raw_parts(self.ring.at(position).add(HEADER_BYTES), len)
            };
            let (message, capture) = bytes.split_at(header.message_len as usize);
            // SAFETY: so does the end of the claim, which is aligned.
            let context = unsafe { self.ring.context(position, header.claimed).read_volatile() };
            take(Entry {
                thread: header.thread,
                time_ns: header.time_ns,
                context,
                message,
                capture,
            });
        } else if self.tail % EPOCH >= REWIND_AFTER {
            let next = (self.tail | (EPOCH - 1)).wrapping_add(1);
            let head = &control.head.0;
            if head.compare_exchange(self.tail, next, Ordering::AcqRel, Ordering::Relaxed).is_ok() {
                self.tail = next;
            }
        }
        control.tail.0.store(self.tail, Ordering::Release);
        found.is_some()
    }

    fn finished_header(&self) -> Option<Header> {
        let (cell, stamp) = self.ring.stamp(self.tail);
        if cell.load(Ordering::Acquire) != stamp {
            return None;
        }
        // SAFETY: the tail is a multiple of the header's size. It is read once, then checked.
        let header = unsafe { ptr::read_volatile(self.ring.at(self.tail).cast::<Header>()) };
        #[cfg(all(loom, test))]
        crate::model::access(self.ring.at(self.tail), header.claimed, false);
        let claimed = u64::from(header.claimed);
        let used =
            HEADER_BYTES as u64 + u64::from(header.message_len) + u64::from(header.capture_len);
        let sound = claimed.is_multiple_of(HEADER_BYTES as u64)
            && used <= claimed
            && claimed <= self.ring.capacity - self.tail % self.ring.capacity;
        sound.then_some(header)
    }
}
