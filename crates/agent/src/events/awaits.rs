//! Passes on what the class library tells of tasks, for `--async`.

use super::sites::TASKS;
use crate::output::{IfFull, send, send_with_stack};
use flarewalk_clr::profiling::Info;
use flarewalk_clr::task_events::TaskEvent;
use flarewalk_protocol::Message;
use std::cell::Cell;

thread_local! {
    static LAST: Cell<Option<TaskEvent>> = const { Cell::new(None) };
}

pub fn delivered(info: Info, event: Option<TaskEvent>) {
    crate::session::following::count_event();
    let Some(event) = event else { return };
    // The event before may have sent this very stack.
    let with_stack = match (LAST.replace(Some(event)), event) {
        (Some(TaskEvent::Scheduled(_)), TaskEvent::Queued(_)) => return,
        (Some(TaskEvent::Suspended(task)), TaskEvent::Awaits { awaiter, .. }) => task != awaiter,
        (_, TaskEvent::Suspended(_) | TaskEvent::Awaits { .. } | TaskEvent::Scheduled(_)) => true,
        (_, event) => matches!(event, TaskEvent::Queued(_) | TaskEvent::TimerSet(_)),
    };
    if !with_stack {
        return send(&Message::Task(event, None));
    }
    // Waiting here keeps room in the ring for the events without a stack, none of which may be lost.
    match TASKS.visit(info, 0).map(|visit| (visit.mark(), visit)).filter(|it| it.0.is_proven) {
        Some((mark, _)) if !mark.is_new => send(&Message::Task(event, Some(mark))),
        Some((mark, visit)) => {
            _ = visit.send_with_stack(&Message::Task(event, Some(mark)), IfFull::Wait)
        }
        None => _ = send_with_stack(&Message::Task(event, None), IfFull::Wait),
    }
}
