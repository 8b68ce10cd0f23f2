//! Writes messages without a stack into the ring.

use super::system::ring;
use flarewalk_protocol::{Message, encode, encode_into};
use flarewalk_ring::Loss;
use flarewalk_ring::os::{current_thread, now_ns};
use std::cell::{Cell, OnceCell};

/// Sends a message about this thread, or about the whole process.
pub fn send(message: &Message) {
    thread_local! {
        /// Asking is a system call.
        static THREAD: Cell<u32> = const { Cell::new(0) };
    }
    if THREAD.get() == 0 {
        THREAD.set(current_thread());
    }
    send_about(THREAD.get(), message);
}

pub fn send_about(thread: u32, message: &Message) {
    let Some(ring) = ring() else { return };
    let (mut short, long) = ([0; 128], OnceCell::new());
    let bytes = encode_into(message, &mut short)
        .unwrap_or_else(|| long.get_or_init(|| encode(message)).as_slice());
    match ring.claim(bytes.len(), ring.capacity()) {
        Some(mut slot) => {
            slot.bytes()[..bytes.len()].copy_from_slice(bytes);
            slot.commit(thread, now_ns(), bytes.len(), 0);
        }
        None => ring.count_loss(Loss::Description),
    }
}
