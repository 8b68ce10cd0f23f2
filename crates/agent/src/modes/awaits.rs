//! Passes on what the class library tells of tasks, for `--async`.

use crate::output::{IfFull, send, send_with_stack};
use flarewalk_clr::task_events::TaskEvent;
use flarewalk_protocol::Message;
use std::cell::Cell;

thread_local! {
    static LAST: Cell<Option<TaskEvent>> = const { Cell::new(None) };
}

pub fn delivered(event: Option<TaskEvent>) {
    let Some(event) = event else { return };
    // The event before may have sent this very stack.
    let with_stack = match (LAST.replace(Some(event)), event) {
        (Some(TaskEvent::Scheduled(_)), TaskEvent::Queued(_)) => return,
        (Some(TaskEvent::Suspended(task)), TaskEvent::Awaits { awaiter, .. }) => task != awaiter,
        (_, TaskEvent::Suspended(_) | TaskEvent::Awaits { .. } | TaskEvent::Scheduled(_)) => true,
        (_, event) => matches!(event, TaskEvent::Queued(_) | TaskEvent::TimerSet(_)),
    };
    // Waiting here keeps room in the ring for the events without a stack, none of which may be lost.
    if with_stack {
        send_with_stack(&Message::Task(event), IfFull::Wait);
    } else {
        send(&Message::Task(event));
    }
}
