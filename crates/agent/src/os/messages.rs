//! Writes messages without a stack into the ring.

use super::system::ring;
use flarewalk_protocol::{Message, encode};
use flarewalk_ring::Loss;
use flarewalk_ring::os::{current_thread, now_ns};

/// Sends a message about this thread, or about the whole process.
pub fn send(message: &Message) {
    send_about(current_thread(), message);
}

pub fn send_about(thread: u32, message: &Message) {
    let Some(ring) = ring() else { return };
    let bytes = encode(message);
    match ring.claim(bytes.len(), ring.capacity()) {
        Some(mut slot) => {
            slot.bytes()[..bytes.len()].copy_from_slice(&bytes);
            slot.commit(thread, now_ns(), bytes.len(), 0);
        }
        None => ring.count_loss(Loss::Description),
    }
}
