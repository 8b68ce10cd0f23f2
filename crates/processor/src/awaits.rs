//! Puts the work after an `await` under its callers, and times the awaits.
//!
//! When an async method first has to wait, it and its callers are still on the thread's stack. That
//! stack is remembered. While the method has a later turn, on whichever thread, the scheduler's frames
//! above it are swapped for the remembered callers. Those were stitched the same way, so chains reach back
//! over any number of awaits. If a method other than its caller awaits it, that one takes over.

mod ledger;
mod places;

use flarewalk_clr::task_events::{TaskEvent, TaskId, WorkId};
use flarewalk_protocol::Context;
use flarewalk_recording::{Builder, Carrier, Stack, StackId, ThreadId};
pub(crate) use ledger::Ledger;
use places::{Anchor, Place, Places, is_under};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Tasks that never complete are never heard of again.
const MAX_TASKS: usize = 1_000_000;
/// Nor are timers. Work items and timers go by hash codes of 26 bits, which must seldom clash.
const MAX_ITEMS: usize = 100_000;

/// A shorter time in the pool's queue is part of the await.
const LEAST_QUEUEING_US: u64 = 200;

/// When and where a task event came.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub time_us: u64,
    pub thread: ThreadId,
    pub context: Context,
}

/// An await that is over.
pub(crate) struct Ended {
    pub thread: ThreadId,
    pub stack: StackId,
    pub span_us: Range<u64>,
    /// The part that no callee's await explains.
    pub own_us: u64,
    pub context: Context,
}

/// What ends a wait.
#[derive(Clone, Copy, PartialEq, Eq)]
enum On {
    Task(TaskId),
    /// Something that no event names. `callee` had to wait just before, and may be an async iterator.
    Untold {
        callee: Option<TaskId>,
    },
}

struct Wait {
    since_us: u64,
    /// The method at its `await`.
    stack: StackId,
    on: On,
    /// If it awaits an async method's own task, how long that had waited by then.
    linked: Option<u64>,
    /// The part that is charged to the methods that it awaits.
    covered_us: u64,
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
    /// As it was when the task last told of an await. At the end of a turn it has been restored.
    context: Context,
    thread: ThreadId,
    /// The next turn can begin before another thread has left the last one.
    turns: u32,
    wait: Option<Wait>,
    /// Its last turn ended without the await of a task.
    has_yielded: bool,
    waited_us: u64,
    spell: Spell,
    /// The method whose wait this one may end, though it does not await this one's task.
    consumer: Option<TaskId>,
}

impl Task {
    fn waited_us(&self, now_us: u64) -> u64 {
        let current = self.wait.as_ref().map_or(0, |wait| now_us.saturating_sub(wait.since_us));
        self.waited_us.saturating_add(current)
    }

    /// Takes a callee's spell out of the current wait, and returns what is left of that spell.
    fn cover(&mut self, spell: Spell, now_us: u64) -> Option<Spell> {
        let wait = self.wait.as_mut().filter(|wait| wait.linked.is_none())?;
        let too_early_us = wait.since_us.saturating_sub(spell.since_us);
        wait.covered_us =
            wait.covered_us.saturating_add(spell.waited_us.saturating_sub(too_early_us));
        Some(Spell { since_us: now_us, waited_us: 0 })
    }
}

#[derive(Default)]
struct Thread {
    /// Outermost first.
    turns: Vec<Turn>,
    /// The work item or timer that it took last.
    item: Option<Place>,
    /// When that was queued, until a turn begins.
    queued_us: Option<u64>,
    /// The async method that last had to wait here, within the current turn.
    last_waiter: Option<TaskId>,
}

#[derive(Default)]
pub(crate) struct Tasks {
    tasks: FxHashMap<TaskId, Task>,
    /// The first async method to await each task, which may be of any kind.
    awaiters: FxHashMap<TaskId, TaskId>,
    /// Work items that are queued, and timers.
    items: FxHashMap<WorkId, Place>,
    threads: FxHashMap<ThreadId, Thread>,
    places: Places,
    /// When each work item was queued.
    queued_us: FxHashMap<WorkId, u64>,
    /// These three are for the caller to take.
    pub ended: Vec<Ended>,
    /// The time for which a turn has waited for a thread of the pool.
    pub queueing: Option<(Context, Range<u64>)>,
    pub pool_delay_us: u64,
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
        let Some(Thread { turns, item, .. }) = self.threads.get(&thread) else { return (stack, 0) };
        // Just before and after the method itself runs, its turn has no frame on the stack.
        let mut places = turns.iter().rev().filter_map(|turn| Some(turn.known?.0)).chain(*item);
        let stitched =
            places.find_map(|place| Some((self.places.graft(out, place, stack)?, place.chain)));
        stitched.unwrap_or((stack, 0))
    }

    /// `stack` is the thread's own, and empty for an event that comes without one.
    pub fn take(&mut self, out: &mut Builder, at: Moment, stack: StackId, event: TaskEvent) {
        let Moment { time_us, thread, context } = at;
        match event {
            TaskEvent::Suspended(id) => _ = self.start(out, at, stack, id, true),
            TaskEvent::Scheduled(id) => _ = self.start(out, at, stack, id, false),
            TaskEvent::Awaits { awaiter, task } => {
                let stack = self.stitch(out, thread, stack);
                self.threads.entry(thread).or_default().last_waiter = Some(awaiter);
                self.tasks.entry(awaiter).and_modify(|awaiter| awaiter.context = context);
                self.awaits(out, time_us, stack, awaiter, task);
            }
            TaskEvent::TurnBegan(id) => {
                self.queueing = self.time_in_queue(time_us, thread, id);
                self.woken(out, time_us, thread, id);
                self.end_wait(id, time_us);
                let known = self.tasks.get_mut(&id).map(|task| {
                    (task.turns, task.thread) = (task.turns.saturating_add(1), thread);
                    (task.place, task.spell)
                });
                let thread = self.threads.entry(thread).or_default();
                thread.last_waiter = None;
                thread.turns.push(Turn { id, known });
            }
            TaskEvent::TurnEnded => _ = self.end_turn(out, time_us, thread),
            TaskEvent::Completed(id) => {
                if let Some(&awaiter) = self.awaiters.get(&id) {
                    self.settle(awaiter, time_us);
                    self.woken(out, time_us, thread, awaiter);
                }
                if let Some(consumer) = self.tasks.get(&id).and_then(|task| task.consumer) {
                    self.consumed(consumer, time_us);
                }
                self.tasks.remove(&id);
            }
            TaskEvent::Queued(id) => {
                if self.queued_us.len() >= MAX_ITEMS {
                    self.queued_us.clear();
                }
                self.queued_us.insert(id, time_us);
                self.hand_over(out, thread, stack, id, Anchor::Item);
            }
            TaskEvent::TimerSet(id) => self.hand_over(out, thread, stack, id, Anchor::Timer),
            TaskEvent::Dequeued(id) => {
                let is_item = self.items.get(&id).is_some_and(|place| place.anchor == Anchor::Item);
                let thread = self.threads.entry(thread).or_default();
                thread.item = is_item.then(|| self.items.remove(&id)).flatten();
                thread.queued_us = self.queued_us.remove(&id);
                let delay_us = time_us.saturating_sub(thread.queued_us.unwrap_or(time_us));
                self.pool_delay_us = self.pool_delay_us.max(delay_us);
            }
            TaskEvent::TimerFired(id) => {
                self.threads.entry(thread).or_default().item = self.items.get(&id).copied()
            }
        }
    }

    fn time_in_queue(
        &mut self,
        time_us: u64,
        thread: ThreadId,
        id: TaskId,
    ) -> Option<(Context, Range<u64>)> {
        let queued_us = self.threads.get_mut(&thread).and_then(|thread| thread.queued_us.take());
        let task = self.tasks.get(&id)?;
        let since_us = match &task.wait {
            Some(wait) => queued_us?.max(wait.since_us),
            // A delegate's own item is not told of.
            None if task.place.anchor == Anchor::Task => queued_us.unwrap_or(task.spell.since_us),
            None => return None,
        };
        (time_us.saturating_sub(since_us) >= LEAST_QUEUEING_US)
            .then_some((task.context, since_us..time_us))
    }

    fn hand_over(
        &mut self,
        out: &mut Builder,
        thread: ThreadId,
        stack: StackId,
        id: WorkId,
        anchor: Anchor,
    ) {
        if self.places.queued_by(out, stack).is_none() {
            return;
        } else if self.items.len() >= MAX_ITEMS {
            self.items.clear();
        }
        let (stack, chain) = self.stitch_counting(out, thread, stack);
        let callers = self.places.queued_by(out, stack).unwrap_or(stack);
        self.items.insert(id, self.places.under(out, callers, chain, anchor));
    }

    fn start(
        &mut self,
        out: &mut Builder,
        Moment { time_us, thread, context }: Moment,
        stack: StackId,
        id: TaskId,
        is_async: bool,
    ) -> Option<()> {
        self.overflowed |= self.tasks.len() >= MAX_TASKS;
        (self.tasks.len() < MAX_TASKS).then_some(())?;
        let (stack, chain) = self.stitch_counting(out, thread, stack);
        let stack = self.places.without_leaves(out, stack, !is_async);
        let leaf = if is_async { Some(out.stack_at(stack)?) } else { None };
        let (callers, anchor) =
            leaf.map_or((stack, Anchor::Task), |leaf| (leaf.parent, Anchor::Method(leaf.frame)));
        let place = self.places.under(out, callers, chain, anchor);
        let spell = Spell { since_us: time_us, waited_us: 0 };
        self.tasks.insert(
            id,
            Task {
                place,
                context,
                thread,
                turns: 0,
                wait: None,
                has_yielded: false,
                waited_us: 0,
                spell,
                consumer: None,
            },
        );
        self.begin_wait(out, time_us, thread, id, leaf?)
    }

    /// A method awaits something. If that is a task, the next event says so.
    fn begin_wait(
        &mut self,
        out: &mut Builder,
        time_us: u64,
        thread: ThreadId,
        id: TaskId,
        leaf: Stack,
    ) -> Option<()> {
        let place = self.tasks.get(&id)?.place;
        let callee =
            self.threads.entry(thread).or_default().last_waiter.replace(id).filter(|callee| {
                let callee =
                    self.tasks.get_mut(callee).filter(|callee| is_under(out, callee.place, place));
                callee.map(|callee| callee.consumer = Some(id)).is_some()
            });
        let (stack, on) =
            (out.stack(Stack { parent: place.callers, ..leaf }), On::Untold { callee });
        self.tasks.get_mut(&id)?.wait =
            Some(Wait { since_us: time_us, stack, on, linked: None, covered_us: 0 });
        Some(())
    }

    fn end_turn(&mut self, out: &mut Builder, time_us: u64, thread: ThreadId) -> Option<()> {
        let id = self.threads.get_mut(&thread)?.turns.pop()?.id;
        let task = self.tasks.get_mut(&id)?;
        task.turns = task.turns.saturating_sub(1);
        let Anchor::Method(frame) = task.place.anchor else { return None };
        // Nothing tells at which line.
        (task.turns == 0 && task.wait.is_none()).then_some(())?;
        task.has_yielded = true;
        self.begin_wait(out, time_us, thread, id, Stack { frame, ..Stack::default() })
    }

    fn awaits(
        &mut self,
        out: &mut Builder,
        time_us: u64,
        stack: StackId,
        awaiter: TaskId,
        id: TaskId,
    ) -> Option<()> {
        let is_first = id != awaiter && !self.awaiters.contains_key(&id);
        let linked = self.tasks.get(&id).filter(|_| is_first).map(|task| task.waited_us(time_us));
        let outer = self.tasks.get_mut(&awaiter)?;
        let (place, Anchor::Method(frame)) = (outer.place, outer.place.anchor) else { return None };
        // An async iterator goes on after a `yield` without a turn, and was awaiting nothing there.
        let has_yielded = std::mem::take(&mut outer.has_yielded);
        let begun = outer.wait.take().filter(|_| !has_yielded);
        let (since_us, stack) = begun.map_or_else(
            || {
                let leaf = out
                    .stack_at(self.places.without_leaves(out, stack, false))
                    .filter(|leaf| leaf.frame == frame);
                let leaf = leaf.unwrap_or(Stack { frame, ..Stack::default() });
                (time_us, out.stack(Stack { parent: place.callers, ..leaf }))
            },
            |begun| (begun.since_us, begun.stack),
        );
        outer.wait = Some(Wait { since_us, stack, on: On::Task(id), linked, covered_us: 0 });
        is_first.then(|| self.awaiters.insert(id, awaiter))?;
        let inner = self.tasks.get_mut(&id)?;
        if !is_under(out, inner.place, place) && !place.is_last_link() {
            inner.place = self.places.under(out, stack, place.chain, inner.place.anchor);
            let wait = inner.wait.as_mut()?;
            wait.stack =
                out.stack(Stack { parent: inner.place.callers, ..out.stack_at(wait.stack)? });
        }
        Some(())
    }

    /// Notes how much of a method's wait was the waiting of the async method whose task it awaits.
    fn settle(&mut self, id: TaskId, time_us: u64) -> Option<()> {
        let &Wait { on: On::Task(inner), linked: Some(before_us), .. } =
            self.tasks.get(&id)?.wait.as_ref()?
        else {
            return None;
        };
        let covered_us = self.tasks.get(&inner)?.waited_us(time_us).saturating_sub(before_us);
        self.tasks.get_mut(&id)?.wait.as_mut()?.covered_us = covered_us;
        Some(())
    }

    /// The same through `Task.WhenAll`, `Task.Run` and the like, where no event links the two. But
    /// what the method awaits is completed within the turn of the one that it waited for.
    fn woken(&mut self, out: &Builder, time_us: u64, thread: ThreadId, id: TaskId) -> Option<()> {
        let waker = self.threads.get_mut(&thread)?.turns.last_mut()?;
        let ((place, spell), task) = (waker.known?, self.tasks.get_mut(&id)?);
        is_under(out, place, task.place).then_some(())?;
        let spent = task.cover(spell, time_us)?;
        waker.known = Some((place, spent));
        self.tasks.get_mut(&waker.id)?.spell = spent;
        Some(())
    }

    /// The same for `await foreach`, where no task is completed.
    fn consumed(&mut self, id: TaskId, time_us: u64) -> Option<()> {
        let On::Untold { callee: Some(callee) } = self.tasks.get(&id)?.wait.as_ref()?.on else {
            return None;
        };
        let iterator = self.tasks.get(&callee).filter(|it| it.wait.is_none() || it.has_yielded)?;
        let spell = iterator.spell;
        let spent = self.tasks.get_mut(&id)?.cover(spell, time_us)?;
        self.tasks.get_mut(&callee)?.spell = spent;
        Some(())
    }

    fn end_wait(&mut self, id: TaskId, time_us: u64) -> Option<()> {
        self.consumed(id, time_us);
        let task = self.tasks.get_mut(&id)?;
        let wait = task.wait.take()?;
        let duration_us = time_us.saturating_sub(wait.since_us);
        task.has_yielded = false;
        task.waited_us = task.waited_us.saturating_add(duration_us);
        task.spell.waited_us = task.spell.waited_us.saturating_add(duration_us);
        let own_us = duration_us.saturating_sub(wait.covered_us);
        let (thread, context, span_us) = (task.thread, task.context, wait.since_us..time_us);
        self.ended.push(Ended { thread, stack: wait.stack, span_us, own_us, context });
        if let On::Task(awaited) = wait.on
            && self.awaiters.get(&awaited) == Some(&id)
        {
            self.awaiters.remove(&awaited);
        }
        Some(())
    }

    pub fn carry_over(&mut self, carrier: &mut Carrier) {
        self.places = Places::default();
        for task in self.tasks.values_mut() {
            task.place.carry_over(carrier);
            carrier.thread(task.thread);
            task.wait.iter_mut().for_each(|wait| wait.stack = carrier.stack(wait.stack));
        }
        for Thread { turns, item, .. } in self.threads.values_mut() {
            let known = turns.iter_mut().filter_map(|turn| turn.known.as_mut());
            known.map(|(place, _)| place).chain(item).for_each(|place| place.carry_over(carrier));
        }
        self.items.values_mut().for_each(|place| place.carry_over(carrier));
    }

    pub fn thread_ended(&mut self, thread: ThreadId) {
        self.threads.remove(&thread);
    }

    /// After lost events, a thread's turns can't be trusted. No callers are better than wrong ones.
    pub fn forget_turns(&mut self) {
        self.threads.clear();
    }

    /// Counts the awaits that are still under way up to now.
    pub fn finish(&mut self, time_us: u64) {
        let ids: Vec<TaskId> = self.tasks.keys().copied().collect();
        ids.iter().for_each(|&id| _ = self.settle(id, time_us));
        ids.iter().for_each(|&id| _ = self.end_wait(id, time_us));
    }
}
