//! Puts the work after an `await` under its callers, and times the awaits.
//!
//! When an async method first has to wait, it and its callers are still on the thread's stack. That
//! stack is remembered. While the method has a later turn, on whichever thread, the scheduler's frames
//! above it are swapped for the remembered callers. Those were stitched the same way, so chains reach back
//! over any number of awaits. If a method other than its caller awaits it, that one takes over.

use flarewalk_clr::task_events::{TaskEvent, TaskId};
use flarewalk_recording::{
    Awaits, Builder, Carrier, EMPTY_STACK, FrameId, FrameKind, Stack, StackId, Table, ThreadId,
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

impl Place {
    fn carry_over(&mut self, carrier: &mut Carrier) {
        self.callers = carrier.stack(self.callers);
        self.method = self.method.map(|frame| carrier.id(Table::Frame, frame));
    }
}

struct Wait {
    since_us: u64,
    /// The method at its `await`.
    stack: StackId,
    /// The async method that it awaits, and how long that had waited by then.
    on: Option<(TaskId, u64)>,
    /// The part that is charged to the awaited method, once that is known.
    covered_us: Option<u64>,
}

impl Wait {
    fn new(since_us: u64, stack: StackId) -> Self {
        Self { since_us, stack, on: None, covered_us: None }
    }
}

/// A task's waiting since it began, or since it last woke a caller.
#[derive(Clone, Copy)]
struct Spell {
    since_us: u64,
    waited_us: u64,
}

struct Turn {
    id: TaskId,
    /// A task from before the recording has neither.
    known: Option<(Place, Spell)>,
}

struct Task {
    place: Place,
    thread: ThreadId,
    /// The next turn can begin before another thread has left the last one.
    turns: u32,
    wait: Option<Wait>,
    waited_us: u64,
    spell: Spell,
    awaiter: Option<TaskId>,
}

impl Task {
    fn waited_us(&self, now_us: u64) -> u64 {
        let current = self.wait.as_ref().map_or(0, |wait| now_us.saturating_sub(wait.since_us));
        self.waited_us.saturating_add(current)
    }
}

#[derive(Default)]
pub(crate) struct Tasks {
    tasks: FxHashMap<TaskId, Task>,
    /// Each thread's turns, outermost first.
    turns: FxHashMap<ThreadId, Vec<Turn>>,
    stitched: FxHashMap<(Place, StackId), Option<StackId>>,
    marked: FxHashMap<StackId, StackId>,
    /// The count and the time of the awaits that are not in the batch yet.
    ended: FxHashMap<(ThreadId, StackId), (u64, u64)>,
    pub overflowed: bool,
}

impl Tasks {
    /// The stack as the program's author thinks of it.
    pub fn stitch(&mut self, out: &mut Builder, thread: ThreadId, stack: StackId) -> StackId {
        self.stitch_counting(out, thread, stack).0
    }

    fn stitch_counting(
        &mut self,
        out: &mut Builder,
        thread: ThreadId,
        stack: StackId,
    ) -> (StackId, u16) {
        // Just before and after the method itself runs, its turn has no frame on the stack.
        for turn in self.turns.get(&thread).into_iter().flatten().rev() {
            let Some((place, _)) = turn.known else { break };
            let stitched =
                self.stitched.entry((place, stack)).or_insert_with(|| graft(out, place, stack));
            if let Some(stitched) = *stitched {
                return (stitched, place.chain);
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
                let stack = self.stitch(out, thread, stack);
                self.awaits(out, time_us, stack, awaiter, task);
            }
            TaskEvent::TurnBegan(id) => {
                self.woken(out, time_us, thread, id);
                self.end_wait(id, time_us);
                let known = self.tasks.get_mut(&id).map(|task| {
                    (task.turns, task.thread) = (task.turns.saturating_add(1), thread);
                    (task.place, task.spell)
                });
                self.turns.entry(thread).or_default().push(Turn { id, known });
            }
            TaskEvent::TurnEnded => {
                let ended = self.turns.get_mut(&thread).and_then(Vec::pop);
                let Some(task) = ended.and_then(|turn| self.tasks.get_mut(&turn.id)) else {
                    return;
                };
                task.turns = task.turns.saturating_sub(1);
                // It awaits something other than a task, at a line that nothing tells.
                if let Some(frame) =
                    task.place.method.filter(|_| task.turns == 0 && task.wait.is_none())
                {
                    let stack =
                        out.stack(Stack { parent: task.place.callers, frame, ..Stack::default() });
                    task.wait = Some(Wait::new(time_us, stack));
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
        let (stack, mut chain) = self.stitch_counting(out, thread, stack);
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
        let wait =
            leaf.map(|leaf| Wait::new(time_us, out.stack(Stack { parent: callers, ..leaf })));
        let place = Place { callers, method: leaf.map(|leaf| leaf.frame), chain: chain + 1 };
        let spell = Spell { since_us: time_us, waited_us: 0 };
        self.tasks
            .insert(id, Task { place, thread, turns: 0, wait, waited_us: 0, spell, awaiter: None });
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
            outer.wait = Some(Wait::new(time_us, stack));
        }
        let wait = outer.wait.as_mut()?;
        wait.on = Some(on?);
        let (stack, inner) = (wait.stack, self.tasks.get_mut(&id)?);
        inner.awaiter = Some(awaiter);
        if !is_under(out, inner.place, place) && place.chain < MAX_CHAIN {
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
        self.tasks.get_mut(&id)?.wait.as_mut()?.covered_us = Some(covered_us);
        Some(())
    }

    /// The same through `Task.WhenAll`, `await foreach` and the like, where no event links the two.
    /// But the method that ends such a wait runs its caller's next turn within its own.
    fn woken(&mut self, out: &Builder, time_us: u64, thread: ThreadId, id: TaskId) -> Option<()> {
        let waker = self.turns.get_mut(&thread)?.last_mut()?;
        let ((place, spell), task) = (waker.known?, self.tasks.get_mut(&id)?);
        let wait = task.wait.as_mut().filter(|wait| wait.covered_us.is_none())?;
        is_under(out, place, task.place).then_some(())?;
        let too_early_us = wait.since_us.saturating_sub(spell.since_us);
        wait.covered_us = Some(spell.waited_us.saturating_sub(too_early_us));
        let spent = Spell { since_us: time_us, waited_us: 0 };
        waker.known = Some((place, spent));
        self.tasks.get_mut(&waker.id)?.spell = spent;
        Some(())
    }

    fn end_wait(&mut self, id: TaskId, time_us: u64) -> Option<()> {
        let task = self.tasks.get_mut(&id)?;
        let wait = task.wait.take()?;
        let duration_us = time_us.saturating_sub(wait.since_us);
        task.waited_us = task.waited_us.saturating_add(duration_us);
        task.spell.waited_us = task.spell.waited_us.saturating_add(duration_us);
        let (count, own_us) = self.ended.entry((task.thread, wait.stack)).or_default();
        *count += 1;
        *own_us = own_us.saturating_add(duration_us.saturating_sub(wait.covered_us.unwrap_or(0)));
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

    pub fn carry_over(&mut self, carrier: &mut Carrier) {
        (self.stitched, self.marked) = Default::default();
        for task in self.tasks.values_mut() {
            task.place.carry_over(carrier);
            carrier.thread(task.thread);
            task.wait.iter_mut().for_each(|wait| wait.stack = carrier.stack(wait.stack));
        }
        let known = self.turns.values_mut().flatten().filter_map(|turn| turn.known.as_mut());
        known.for_each(|(place, _)| place.carry_over(carrier));
        let ended = self
            .ended
            .drain()
            .map(|((thread, stack), sums)| ((carrier.thread(thread), carrier.stack(stack)), sums));
        self.ended = ended.collect();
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

fn is_under(out: &Builder, inner: Place, outer: Place) -> bool {
    ancestry(out, inner.callers).any(|entry| Some(entry.frame) == outer.method)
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
