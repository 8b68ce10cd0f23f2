//! Puts the work after an `await` under its callers, and times the awaits.
//!
//! When an async method first has to wait, it and its callers are still on the thread's stack. That
//! stack is remembered. While the method has a later turn, on whichever thread, the scheduler's frames
//! above it are swapped for the remembered callers. Those were mended the same way, so chains reach back
//! over any number of awaits. If a method other than its caller awaits it, that one takes over.

use flarewalk_clr::task_events::{TaskEvent, TaskId};
use flarewalk_recording::{
    Awaits, Builder, EMPTY_STACK, FrameId, FrameKind, Stack, StackId, ThreadId,
};
use rustc_hash::FxHashMap;

/// A method that starts itself anew for ever would otherwise make a chain without end.
const MAX_CHAIN: u16 = 128;
/// Tasks that never complete are never heard of again.
const MAX_TASKS: usize = 1_000_000;

/// The frames between an async method, or the caller of `Task.Run`, and the event that it raises.
const RAISING: [&str; 4] =
    ["System.Diagnostics.Tracing.", "System.Runtime.CompilerServices.", "IL_STUB", "[stub]"];
const SCHEDULING: [&str; 4] = [
    "System.Threading.Tasks.Task.",
    "System.Threading.Tasks.Task<",
    "System.Threading.Tasks.TaskFactory",
    "System.Threading.Tasks.ContinueWithTaskContinuation.",
];
const EVENT_SOURCE: &str = "System.Threading.Tasks.TplEventSource.";

/// Where a task's turns belong.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Place {
    /// All marked as awaiting.
    callers: StackId,
    /// `None` for a delegate.
    method: Option<FrameId>,
    /// How many tasks the callers were pieced together from.
    chain: u16,
}

struct Wait {
    since_us: u64,
    /// The method at its `await`.
    stack: StackId,
    /// The async method that it awaits, and how long that had waited by then.
    on: Option<(TaskId, u64)>,
    /// The part that is charged to the awaited method.
    covered_us: u64,
}

struct Task {
    place: Place,
    thread: ThreadId,
    /// The next turn can begin before another thread has left the last one.
    turns: u32,
    wait: Option<Wait>,
    waited_us: u64,
    awaiter: Option<TaskId>,
}

impl Task {
    fn waited_us(&self, now_us: u64) -> u64 {
        let current = self.wait.as_ref().map_or(0, |wait| now_us.saturating_sub(wait.since_us));
        self.waited_us.saturating_add(current)
    }
}

#[derive(Default)]
pub(super) struct Tasks {
    tasks: FxHashMap<TaskId, Task>,
    /// Each thread's turns, outermost first. A task from before the recording has no place.
    turns: FxHashMap<ThreadId, Vec<(TaskId, Option<Place>)>>,
    mended: FxHashMap<(Place, StackId), Option<StackId>>,
    marked: FxHashMap<StackId, StackId>,
    /// The count and the time of the awaits that are not in the batch yet.
    ended: FxHashMap<(ThreadId, StackId), (u64, u64)>,
    pub overflowed: bool,
}

impl Tasks {
    /// The stack as the program's author thinks of it.
    pub fn mend(&mut self, out: &mut Builder, thread: ThreadId, stack: StackId) -> StackId {
        self.mend_counting(out, thread, stack).0
    }

    fn mend_counting(
        &mut self,
        out: &mut Builder,
        thread: ThreadId,
        stack: StackId,
    ) -> (StackId, u16) {
        // Just before and after the method itself runs, its turn has no frame on the stack.
        for &(_, place) in self.turns.get(&thread).into_iter().flatten().rev() {
            let Some(place) = place else { break };
            let mended =
                self.mended.entry((place, stack)).or_insert_with(|| graft(out, place, stack));
            if let Some(mended) = *mended {
                return (mended, place.chain);
            }
        }
        (stack, 0)
    }

    /// `stack` is the thread's own, and empty for an event that comes without one.
    pub fn take(
        &mut self,
        out: &mut Builder,
        time_us: u64,
        thread: ThreadId,
        stack: StackId,
        event: TaskEvent,
    ) {
        match event {
            TaskEvent::Suspended(id) => self.start(out, time_us, thread, stack, id, true),
            TaskEvent::Scheduled(id) => self.start(out, time_us, thread, stack, id, false),
            TaskEvent::Awaits { awaiter, task } => {
                let stack = self.mend(out, thread, stack);
                self.awaits(out, time_us, stack, awaiter, task);
            }
            TaskEvent::TurnBegan(id) => {
                let place = self.tasks.get_mut(&id).map(|task| {
                    (task.turns, task.thread) = (task.turns.saturating_add(1), thread);
                    task.place
                });
                self.end_wait(id, time_us);
                self.turns.entry(thread).or_default().push((id, place));
            }
            TaskEvent::TurnEnded => {
                let ended = self.turns.get_mut(&thread).and_then(Vec::pop);
                let Some(task) = ended.and_then(|(id, _)| self.tasks.get_mut(&id)) else { return };
                task.turns = task.turns.saturating_sub(1);
                // It awaits something other than a task, at a line that nothing tells.
                if let Some(frame) =
                    task.place.method.filter(|_| task.turns == 0 && task.wait.is_none())
                {
                    let stack =
                        out.stack(Stack { parent: task.place.callers, frame, ..Stack::default() });
                    task.wait = Some(Wait { since_us: time_us, stack, on: None, covered_us: 0 });
                }
            }
            TaskEvent::Completed(id) => {
                if let Some(awaiter) = self.tasks.get(&id).and_then(|task| task.awaiter) {
                    self.settle(awaiter, time_us);
                }
                self.tasks.remove(&id);
            }
        }
    }

    fn start(
        &mut self,
        out: &mut Builder,
        time_us: u64,
        thread: ThreadId,
        stack: StackId,
        id: TaskId,
        is_async: bool,
    ) {
        if self.tasks.len() >= MAX_TASKS {
            self.overflowed = true;
            return;
        }
        let (stack, mut chain) = self.mend_counting(out, thread, stack);
        let stack = without_leaves(out, stack, if is_async { &[] } else { &SCHEDULING });
        let leaf = out.stack_at(stack).filter(|_| is_async);
        if is_async && leaf.is_none() {
            return;
        }
        let mut callers = leaf.map_or(stack, |leaf| leaf.parent);
        if chain >= MAX_CHAIN {
            let remark = out.frame("[earlier async callers]", None, FrameKind::Remark);
            (callers, chain) = (out.stack_of([remark]), 0);
        }
        let callers = self.marked(out, callers);
        let wait = leaf.map(|leaf| {
            let stack = out.stack(Stack { parent: callers, ..leaf });
            Wait { since_us: time_us, stack, on: None, covered_us: 0 }
        });
        let place = Place { callers, method: leaf.map(|leaf| leaf.frame), chain: chain + 1 };
        self.tasks.insert(id, Task { place, thread, turns: 0, wait, waited_us: 0, awaiter: None });
    }

    fn awaits(
        &mut self,
        out: &mut Builder,
        time_us: u64,
        stack: StackId,
        awaiter: TaskId,
        id: TaskId,
    ) -> Option<()> {
        let on = self.tasks.get(&id).filter(|task| task.awaiter.is_none() && id != awaiter);
        let on = on.map(|task| (id, task.waited_us(time_us)));
        let outer = self.tasks.get_mut(&awaiter)?;
        let place = outer.place;
        if outer.wait.is_none() {
            let stack = without_leaves(out, stack, &[]);
            let leaf = out.stack_at(stack).filter(|leaf| Some(leaf.frame) == place.method);
            let leaf = leaf.unwrap_or(Stack { frame: place.method?, ..Stack::default() });
            let stack = out.stack(Stack { parent: place.callers, ..leaf });
            outer.wait = Some(Wait { since_us: time_us, stack, on: None, covered_us: 0 });
        }
        let wait = outer.wait.as_mut()?;
        wait.on = Some(on?);
        let (stack, inner) = (wait.stack, self.tasks.get_mut(&id)?);
        inner.awaiter = Some(awaiter);
        let started_it =
            ancestry(out, inner.place.callers).any(|entry| Some(entry.frame) == place.method);
        if !started_it && place.chain < MAX_CHAIN {
            let callers = self.marked(out, stack);
            let inner = self.tasks.get_mut(&id)?;
            (inner.place.callers, inner.place.chain) = (callers, place.chain + 1);
            let wait = inner.wait.as_mut()?;
            wait.stack = out.stack(Stack { parent: callers, ..out.stack_at(wait.stack)? });
        }
        Some(())
    }

    /// Notes how much of a method's wait was the waiting of the async method that it awaits.
    fn settle(&mut self, id: TaskId, time_us: u64) -> Option<()> {
        let (inner, before_us) = self.tasks.get_mut(&id)?.wait.as_mut()?.on.take()?;
        let covered_us = self.tasks.get(&inner)?.waited_us(time_us).saturating_sub(before_us);
        self.tasks.get_mut(&id)?.wait.as_mut()?.covered_us = covered_us;
        Some(())
    }

    fn end_wait(&mut self, id: TaskId, time_us: u64) -> Option<()> {
        let task = self.tasks.get_mut(&id)?;
        let wait = task.wait.take()?;
        let duration_us = time_us.saturating_sub(wait.since_us);
        task.waited_us = task.waited_us.saturating_add(duration_us);
        let (count, own_us) = self.ended.entry((task.thread, wait.stack)).or_default();
        *count += 1;
        *own_us = own_us.saturating_add(duration_us.saturating_sub(wait.covered_us));
        Some(())
    }

    fn marked(&mut self, out: &mut Builder, stack: StackId) -> StackId {
        if let Some(&known) = self.marked.get(&stack) {
            return known;
        }
        let entries: Vec<_> =
            ancestry(out, stack).map(|entry| Stack { awaiting: true, ..entry }).collect();
        *self.marked.entry(stack).or_insert(extend(out, EMPTY_STACK, &entries))
    }

    pub fn thread_ended(&mut self, thread: ThreadId) {
        self.turns.remove(&thread);
    }

    /// After lost events, a thread's turns can't be trusted. No callers are better than wrong ones.
    pub fn forget_turns(&mut self) {
        self.turns.clear();
    }

    pub fn flush(&mut self, out: &mut Builder, time_us: u64) {
        let record = |((thread, stack), (count, duration_us))| Awaits {
            time_us,
            thread,
            stack,
            count,
            duration_us,
        };
        out.batch.awaits.extend(self.ended.drain().map(record));
    }

    /// Counts the awaits that are still under way up to now.
    pub fn finish(&mut self, out: &mut Builder, time_us: u64) {
        let ids: Vec<TaskId> = self.tasks.keys().copied().collect();
        ids.iter().for_each(|&id| _ = self.settle(id, time_us));
        ids.iter().for_each(|&id| _ = self.end_wait(id, time_us));
        self.flush(out, time_us);
    }
}

/// The entries of a stack, leaf first.
fn ancestry(out: &Builder, stack: StackId) -> impl Iterator<Item = Stack> {
    std::iter::successors(out.stack_at(stack), |entry| out.stack_at(entry.parent))
}

/// `entries`, given leaf first, on top of `root`.
fn extend(out: &mut Builder, root: StackId, entries: &[Stack]) -> StackId {
    entries.iter().rev().fold(root, |parent, &entry| out.stack(Stack { parent, ..entry }))
}

/// Inlined leaves go too: an async method is never inlined, and the plumbing inlines all sorts.
fn without_leaves(out: &Builder, mut stack: StackId, more: &[&str]) -> StackId {
    while let Some(leaf) = out.stack_at(stack) {
        let name = &out.frame_at(leaf.frame).name;
        let mut plumbing = RAISING.iter().chain(more).chain([&EVENT_SOURCE]);
        if !leaf.inlined && !plumbing.any(|prefix| name.starts_with(prefix)) {
            break;
        }
        stack = leaf.parent;
    }
    stack
}

/// Moves the part of `stack` that belongs to a task's turn under the task's callers.
fn graft(out: &mut Builder, place: Place, stack: StackId) -> Option<StackId> {
    let mut entries: Vec<_> = ancestry(out, stack).collect();
    let name = |entry: &Stack| out.frame_at(entry.frame).name.as_str();
    let resumes = |name: &str| {
        name.starts_with("System.Threading.ExecutionContext.")
            || name.contains("AsyncStateMachineBox<")
    };
    let outermost = entries.windows(2).position(|pair| match place.method {
        // The method may also have called itself, but then its caller is not the scheduler.
        Some(method) => pair[0].frame == method && resumes(name(&pair[1])),
        None => name(&pair[1]).starts_with("System.Threading.Tasks.Task.ExecuteWithThreadLocal("),
    })?;
    entries[outermost].inlined = false;
    Some(extend(out, place.callers, &entries[..=outermost]))
}
