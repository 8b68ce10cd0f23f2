//! The payloads in which the class library tells of tasks and async methods.
//!
//! An async method gets a task, and with it an id, only when it first has to wait.

use crate::bytes::Bytes;
use serde::{Deserialize, Serialize};

pub const PROVIDER: &str = "System.Threading.Tasks.TplEventSource";
/// Transfers, operations and synchronous work. Activity ids would change what the program logs.
const KEYWORDS: u64 = 0x1 | 0x8 | 0x20;

pub const POOL_PROVIDER: &str = "System.Diagnostics.Eventing.FrameworkEventSource";
/// The thread pool's queue, and timers.
const POOL_KEYWORDS: u64 = 0x2 | 0x10;

pub const PROVIDERS: [(&str, u64); 2] = [(PROVIDER, KEYWORDS), (POOL_PROVIDER, POOL_KEYWORDS)];

/// The hash code of a work item or a timer.
pub type WorkId = u32;
pub type TaskId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TaskEvent {
    /// An async method is about to wait for the first time. It is still on the thread's stack.
    Suspended(TaskId),
    /// A delegate was handed to a scheduler, as by `Task.Run`.
    Scheduled(TaskId),
    /// The async method `awaiter` is about to wait for a task.
    Awaits {
        awaiter: TaskId,
        task: TaskId,
    },
    /// This thread goes on with an async method, or starts a delegate. Turns can nest.
    TurnBegan(TaskId),
    TurnEnded,
    Completed(TaskId),
    Queued(WorkId),
    /// This thread starts on a work item. Nothing tells of its end.
    Dequeued(WorkId),
    TimerSet(WorkId),
    TimerFired(WorkId),
}

impl TaskEvent {
    /// An event of [`POOL_PROVIDER`].
    pub fn parse_pool(event_id: u32, payload: &[u8]) -> Option<Self> {
        const TIMER: u32 = 1;
        let mut bytes = Bytes(payload);
        let work = bytes.u64()? as WorkId;
        match event_id {
            30 => Some(Self::Queued(work)),
            31 => Some(Self::Dequeued(work)),
            150 => (bytes.u32()? == TIMER).then_some(Self::TimerSet(work)),
            151 => (bytes.u32()? == TIMER).then_some(Self::TimerFired(work)),
            _ => None,
        }
    }

    pub fn parse(event_id: u32, payload: &[u8]) -> Option<Self> {
        const ASYNCHRONOUS: u32 = 2;
        const EXECUTION: u32 = 2;
        let mut bytes = Bytes(payload);
        match event_id {
            10 => {
                bytes.take(8)?;
                let (task, behaviour, awaiter) = (bytes.u32()?, bytes.u32()?, bytes.u32()?);
                (behaviour == ASYNCHRONOUS && awaiter != 0)
                    .then_some(Self::Awaits { awaiter, task })
            }
            14 => {
                let task = bytes.u32()?;
                let named = |prefix: &str| {
                    let mut name = bytes;
                    prefix.encode_utf16().all(|unit| name.u16() == Some(unit))
                };
                if named("Async: ") {
                    Some(Self::Suspended(task))
                } else {
                    (named("Task: ") || named("Task.ContinueWith: "))
                        .then_some(Self::Scheduled(task))
                }
            }
            15 => bytes.u32().map(Self::Completed),
            17 => bytes.u32().filter(|_| bytes.u32() == Some(EXECUTION)).map(Self::TurnBegan),
            18 => (bytes.u32()? == EXECUTION).then_some(Self::TurnEnded),
            _ => None,
        }
    }
}
