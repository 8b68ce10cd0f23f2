//! Where the work of a task belongs, and how a thread's stack is moved there.

use flarewalk_recording::{
    Builder, Carrier, EMPTY_STACK, FrameId, FrameKind, Origin, Stack, StackId, Table,
};
use rustc_hash::FxHashMap;

/// A method that starts itself anew for ever would otherwise make a chain without end.
const MAX_CHAIN: u16 = 128;

/// The frames between a method and the event that it raises.
const RAISING: [&str; 5] = [
    "System.Diagnostics.Tracing.",
    "System.Runtime.CompilerServices.",
    "System.Threading.Tasks.TplEventSource.",
    "IL_STUB",
    "[stub]",
];
const SCHEDULING: [&str; 4] = [
    "System.Threading.Tasks.Task.",
    "System.Threading.Tasks.Task<",
    "System.Threading.Tasks.TaskFactory",
    "System.Threading.Tasks.ContinueWithTaskContinuation.",
];
const QUEUEING: [&str; 5] = [
    "System.Threading.SynchronizationContext.",
    "System.Threading.ThreadPool",
    "System.Threading.Timer",
    "System.TimeProvider",
    "System.Timers.Timer.",
];

/// How the start of some work is found on a stack.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Anchor {
    Method(FrameId),
    /// The delegate of a task.
    Task,
    Item,
    Timer,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Place {
    /// All marked as awaiting.
    pub callers: StackId,
    pub anchor: Anchor,
    /// How many tasks the callers were pieced together from.
    pub chain: u16,
}

impl Place {
    pub fn is_last_link(self) -> bool {
        self.chain >= MAX_CHAIN
    }

    pub fn carry_over(&mut self, carrier: &mut Carrier) {
        self.callers = carrier.stack(self.callers);
        if let Anchor::Method(frame) = &mut self.anchor {
            *frame = carrier.id(Table::Frame, *frame);
        }
    }
}

/// Remembers what was worked out before.
#[derive(Default)]
pub(super) struct Places {
    grafted: FxHashMap<(Place, StackId), Option<StackId>>,
    marked: FxHashMap<StackId, StackId>,
    raisers: FxHashMap<(StackId, bool), StackId>,
    queuers: FxHashMap<StackId, Option<StackId>>,
}

impl Places {
    /// The place below callers that were pieced together from `chain` tasks.
    pub fn under(
        &mut self,
        out: &mut Builder,
        mut callers: StackId,
        mut chain: u16,
        anchor: Anchor,
    ) -> Place {
        if chain >= MAX_CHAIN {
            let remark = out.frame("[earlier async callers]", None, FrameKind::Remark);
            (callers, chain) = (out.stack_of([remark]), 0);
        }
        let callers = *self.marked.entry(callers).or_insert_with(|| {
            let entries: Vec<_> =
                out.walk(callers).map(|entry| Stack { awaiting: true, ..entry }).collect();
            extend(out, EMPTY_STACK, &entries)
        });
        Place { callers, anchor, chain: chain + 1 }
    }

    pub fn without_leaves(&mut self, out: &Builder, stack: StackId, starts_task: bool) -> StackId {
        let find = || without_leaves(out, stack, starts_task);
        *self.raisers.entry((stack, starts_task)).or_insert_with(find)
    }

    pub fn queued_by(&mut self, out: &Builder, stack: StackId) -> Option<StackId> {
        *self.queuers.entry(stack).or_insert_with(|| queued_by(out, stack))
    }

    /// Moves the part of `stack` that belongs to a place under its callers.
    pub fn graft(&mut self, out: &mut Builder, place: Place, stack: StackId) -> Option<StackId> {
        *self.grafted.entry((place, stack)).or_insert_with(|| {
            let mut entries: Vec<_> = out.walk(stack).collect();
            let outermost =
                entries.windows(2).position(|pair| begins(out, place.anchor, pair[0], pair[1]))?;
            entries[outermost].inlined = false;
            Some(extend(out, place.callers, &entries[..=outermost]))
        })
    }
}

fn is_any(out: &Builder, entry: Stack, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| out.frame_at(entry.frame).name.starts_with(prefix))
}

fn begins(out: &Builder, anchor: Anchor, entry: Stack, caller: Stack) -> bool {
    let called_by = |prefix| is_any(out, caller, &[prefix]);
    let is_pools = || {
        is_any(
            out,
            entry,
            &["System.Threading.ThreadPoolWorkQueue", "System.Threading.PortableThreadPool"],
        )
    };
    match anchor {
        // The method may also have called itself, but then its caller is not the scheduler.
        Anchor::Method(method) => {
            entry.frame == method
                && (called_by("System.Threading.ExecutionContext.")
                    || out.frame_at(caller.frame).name.contains("AsyncStateMachineBox<"))
        }
        Anchor::Task => called_by("System.Threading.Tasks.Task.ExecuteWithThreadLocal("),
        Anchor::Item => {
            called_by("System.Threading.ThreadPoolWorkQueue.Dispatch")
                && !is_pools()
                && !is_any(out, entry, &RAISING)
        }
        Anchor::Timer => {
            called_by("System.Threading.TimerQueueTimer.") && !is_any(out, entry, &RAISING)
        }
    }
}

pub(super) fn is_under(out: &Builder, inner: Place, outer: Place) -> bool {
    out.walk(inner.callers).any(|entry| Anchor::Method(entry.frame) == outer.anchor)
}

/// `entries`, given leaf first, on top of `root`.
fn extend(out: &mut Builder, root: StackId, entries: &[Stack]) -> StackId {
    entries.iter().rev().fold(root, |parent, &entry| out.stack(Stack { parent, ..entry }))
}

fn up_to(out: &Builder, mut stack: StackId, is_skipped: impl Fn(Stack) -> bool) -> StackId {
    while let Some(leaf) = out.stack_at(stack).filter(|&leaf| is_skipped(leaf)) {
        stack = leaf.parent;
    }
    stack
}

/// The stack of the method that raises an event, or that starts a task. The plumbing inlines all
/// sorts, and an async method is never inlined.
fn without_leaves(out: &Builder, stack: StackId, starts_task: bool) -> StackId {
    up_to(out, stack, |leaf| {
        let is_callers = starts_task && out.origin_of(leaf.frame) == Some(Origin::Own);
        leaf.inlined && !is_callers
            || is_any(out, leaf, &RAISING)
            || starts_task && is_any(out, leaf, &SCHEDULING)
    })
}

/// The stack of the method that queues a work item or sets a timer, if that is the program's wish.
/// The framework's own items, such as a socket's, serve others than the one that set them off.
fn queued_by(out: &Builder, stack: StackId) -> Option<StackId> {
    let is_tracing = |leaf| {
        is_any(out, leaf, &RAISING) && !is_any(out, leaf, &["System.Runtime.CompilerServices."])
    };
    let stack = up_to(out, stack, |leaf| is_tracing(leaf) || is_any(out, leaf, &QUEUEING));
    let caller = out.stack_at(stack)?;
    let is_wish = out.origin_of(caller.frame) == Some(Origin::Own)
        || is_any(out, caller, &["System.Threading.Tasks.Parallel."]);
    is_wish.then_some(stack)
}
