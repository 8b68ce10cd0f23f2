//! Writes messages into the ring, with a stack where one is wanted.

pub use crate::os::{send, send_about};

use crate::{arch, os};
use flarewalk_protocol::{Message, encode};
use flarewalk_ring::os::now_ns;
use flarewalk_ring::{Capture, Loss, Ring, Slot};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

/// A burst of events stops here, which bounds the memory that it adds to the target.
const EVENT_BACKLOG: usize = 12 << 20;
/// A collector that reads nothing for this long is taken for stopped or dead.
const STALL: Duration = Duration::from_secs(2);

/// The reader's position when it last stalled. Nobody waits again until it has moved.
static STALLED_AT: AtomicU64 = AtomicU64::new(u64::MAX);

/// What to do when the ring is full.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfFull {
    Drop,
    Wait,
}

fn event_backlog(ring: &Ring) -> usize {
    EVENT_BACKLOG.min(ring.capacity() / 2)
}

/// Whether the collector keeps up.
pub fn has_room() -> bool {
    os::ring().is_some_and(|ring| ring.unread() <= event_backlog(&ring))
}

/// Sends a message with the stack of the calling thread. Returns whether there was room.
#[inline(always)]
pub fn send_with_stack(message: &Message, if_full: IfFull) -> bool {
    send_with_at_most(message, if_full, usize::MAX)
}

/// Sends a message with all that its nearest callers keep, in their frames or in registers.
pub fn send_with_locals(message: &Message) {
    const BYTES: usize = 4096;
    let registers = arch::callee_saved();
    std::hint::black_box(&registers);
    if !send_with_at_most(message, IfFull::Drop, BYTES) {
        send(message);
    }
    std::hint::black_box(&registers);
}

#[inline(never)]
fn send_with_at_most(message: &Message, if_full: IfFull, stack_bytes: usize) -> bool {
    let Some(ring) = os::ring() else { return false };
    let time_ns = now_ns();
    let bytes = encode(message);
    let capture = arch::capture_here();
    let stack = os::OwnStack::above(&capture).within(stack_bytes.min(ring.capacity() / 4));
    let len = bytes.len() + Capture::BYTES + stack.len();
    let slot = match if_full {
        IfFull::Drop => ring.claim(len, ring.sample_backlog()),
        IfFull::Wait => claim_patiently(&ring, len),
    };
    let Some(mut slot) = slot else {
        ring.count_loss(Loss::Event);
        return false;
    };
    let (head, rest) = slot.bytes()[..len].split_at_mut(bytes.len());
    head.copy_from_slice(&bytes);
    let written = stack.write(&capture, rest);
    slot.commit(stack.thread, time_ns, bytes.len(), written);
    true
}

fn claim_patiently(ring: &Ring, len: usize) -> Option<Slot<'_>> {
    let mut progress = (ring.read_position(), Instant::now());
    loop {
        if let Some(slot) = ring.claim(len, event_backlog(ring)) {
            return Some(slot);
        }
        let position = ring.read_position();
        if position != progress.0 {
            progress = (position, Instant::now());
        } else if progress.1.elapsed() > STALL || STALLED_AT.load(Ordering::Relaxed) == position {
            STALLED_AT.store(position, Ordering::Relaxed);
            return None;
        }
        std::thread::sleep(Duration::from_micros(500));
    }
}
