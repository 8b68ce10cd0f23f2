//! Passes on the starts and ends of waits. Every one is sent, but not every one with a stack.

use super::sites::WAITS;
use crate::output::{IfFull, send, send_with_stack};
use crate::threads;
use flarewalk_clr::events::{Event, id};
use flarewalk_clr::profiling::Info;
use flarewalk_protocol::Message;
use flarewalk_ring::Budget;
use flarewalk_ring::os::{current_thread, now_ns};
use std::cell::Cell;

/// A wait of this length always has its own stack.
const LONG_NS: u64 = 10_000_000;

thread_local! {
    /// The start of a wait for a lock, and of one for a handle, if its stack is only that of its like.
    static UNPROVEN: [Cell<Option<u64>>; 2] = const { [Cell::new(None), Cell::new(None)] };
}

fn note_unproven(event: u32, start_ns: Option<u64>) -> Option<u64> {
    let is_handle = matches!(event, id::WAIT_START | id::WAIT_STOP);
    UNPROVEN.with(|starts| starts[usize::from(is_handle)].replace(start_ns))
}

pub fn started(info: Info, event: u32, payload: &[u8]) {
    /// A poll may come too late for a holder that is blocked, and this thread has the time to look.
    static LOOKS: Budget = Budget::new(100, 200);
    send_start(info, event, payload);
    if let Some(Event::ContentionStart { owner: owner @ 1.., .. }) = Event::parse(event, payload)
        && LOOKS.take(now_ns())
    {
        threads::send_if_blocked(owner, &Message::Holding { waiter: current_thread() });
    }
}

fn send_start(info: Info, event: u32, payload: &[u8]) {
    let message = |site| Message::Event { id: event, payload, type_id: None, tracked: None, site };
    let Some(visit) = WAITS.visit(info, event.into()) else {
        send_with_stack(&message(None), IfFull::Drop);
        return;
    };
    let mark = visit.mark();
    let is_picked = mark.is_new || visit.is_picked && !mark.is_proven;
    if !(is_picked && visit.send_with_stack(&message(Some(mark)), IfFull::Drop)) {
        send(&message(Some(mark)));
        note_unproven(event, (!mark.is_proven).then(now_ns));
    }
}

pub fn ended(event: u32, message: &Message) {
    let is_long = note_unproven(event, None).is_some_and(|start_ns| now_ns() - start_ns >= LONG_NS);
    if !(is_long && send_with_stack(message, IfFull::Drop)) {
        send(message);
    }
}
