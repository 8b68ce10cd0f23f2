//! Passes on what the class library tells of tasks, for `--async`.

use crate::output::{IfFull, send, send_with_stack};
use flarewalk_clr::task_events::{TaskEvent, TaskId};
use flarewalk_protocol::Message;
use std::cell::Cell;

thread_local! {
    /// The async method that this thread's last event suspended, and sent the stack of.
    static JUST_SUSPENDED: Cell<Option<TaskId>> = const { Cell::new(None) };
}

pub fn delivered(event: u32, payload: &[u8]) {
    let Some(event) = TaskEvent::parse(event, payload) else { return };
    let suspended = JUST_SUSPENDED.take();
    let with_stack = match event {
        TaskEvent::Suspended(task) => {
            JUST_SUSPENDED.set(Some(task));
            true
        }
        TaskEvent::Awaits { awaiter, .. } => suspended != Some(awaiter),
        TaskEvent::Scheduled(_) => true,
        TaskEvent::TurnBegan(_) | TaskEvent::TurnEnded | TaskEvent::Completed(_) => false,
    };
    // Waiting here keeps room in the ring for the events without a stack, none of which may be lost.
    if with_stack {
        send_with_stack(&Message::Task(event), IfFull::Wait);
    } else {
        send(&Message::Task(event));
    }
}
