//! Turns the stacks that come with entries into those of the recording, and attributes time to them.

use super::Processor;
use crate::attribution::{BLOCKED_UNSEEN, IN_KERNEL, Look};
use crate::entry::RawStack;
use crate::events::Site;
use crate::sites::Picked;
use flarewalk_protocol::{Activity, Clocks, Context, SiteMark};
use flarewalk_recording::{Builder, EMPTY_STACK, Engine, Frame, FrameKind, StackId};
use flarewalk_ring::Source;
use flarewalk_stacks::arch::Registers;
use flarewalk_stacks::{Deed, Leaf, Start};

/// The kernel's slowest usual tick.
const TICK_US: u64 = 4000;

/// An entry without its body.
#[derive(Clone, Copy)]
pub(super) struct At<'a> {
    pub thread: u32,
    pub time_us: u64,
    pub context: Context,
    pub stack: RawStack<'a>,
}

impl Processor {
    pub(super) fn walk(
        &mut self,
        out: &mut Builder,
        stack: RawStack,
        leaf: Leaf,
    ) -> Option<StackId> {
        match stack {
            RawStack::None => None,
            RawStack::Remark(text) => Some(out.remark(text)),
            RawStack::Named(stack) => Some(stack),
            RawStack::Copied(capture, stack) => {
                let start =
                    Start { registers: Registers::from(capture), stack, code: &capture.code };
                Some(self.state.space.walk(out, start, leaf))
            }
        }
    }

    /// Puts a stack under its async callers, and gives it its labels.
    pub(super) fn in_context(&mut self, out: &mut Builder, at: At, mut stack: StackId) -> StackId {
        if let Some(tasks) = self.tasks.as_mut().filter(|_| self.stitches) {
            let thread = self.state.thread(out, at.thread, at.time_us);
            stack = tasks.stitch(out, thread, stack);
        }
        self.requests.label(out, stack, at.context)
    }

    pub(super) fn site(&mut self, out: &mut Builder, at: At, deed: Deed) -> Site {
        let stack = self.walk(out, at.stack, Leaf::Cause(deed)).unwrap_or(EMPTY_STACK);
        Site { time_us: at.time_us, thread: self.state.thread(out, at.thread, at.time_us), stack }
    }

    /// The same for an event that may leave out its stack, because its mark tells it.
    pub(super) fn marked_site(
        &mut self,
        out: &mut Builder,
        at: At,
        deed: Deed,
        mark: Option<SiteMark>,
    ) -> Site {
        let mut site = self.site(out, at, deed);
        match (mark, at.stack) {
            (None, _) => {}
            (Some(mark), RawStack::None) => {
                site.stack = self.sites.stack(at.thread, mark).unwrap_or(EMPTY_STACK)
            }
            (Some(mark), _) => {
                self.sites.pick(at.thread, at.time_us, mark, Picked::Stack(site.stack));
            }
        }
        site
    }

    fn sampled_stack(&mut self, out: &mut Builder, at: At) -> Option<StackId> {
        let stack = self.walk(out, at.stack, Leaf::Actual)?;
        Some(self.in_context(out, at, stack))
    }

    /// With perf events, each of their samples is worth one period of user time. The CPU timer then
    /// serves only for what is left over, which is time in the kernel.
    pub(super) fn signalled(&mut self, out: &mut Builder, at: At) {
        let (RawStack::Copied(capture, _), Some(account)) =
            (at.stack, self.state.account(at.thread))
        else {
            return;
        };
        let is_overdue = account.unpaid_cpu_us(capture.cpu_ns) > 2 * TICK_US;
        let process = &self.state.process;
        if capture.source == Source::PerfEvent {
            self.ran(out, at, capture.cpu_ns, 1_000_000 / u64::from(process.rate_hz.max(1)));
        } else if process.engine() != Engine::PerfEvents
            || capture.follows_system_call()
            || is_overdue
        {
            self.ran(out, at, capture.cpu_ns, u64::MAX);
        }
    }

    /// A running sample, which gets at most `limit_us` of CPU time.
    pub(super) fn ran(&mut self, out: &mut Builder, at: At, cpu_ns: u64, limit_us: u64) {
        if let (Some(stack), Some(account)) =
            (self.sampled_stack(out, at), self.state.account(at.thread))
        {
            if matches!(at.stack, RawStack::Remark(IN_KERNEL)) {
                self.kernel_us += account.unpaid_cpu_us(cpu_ns);
            }
            let cpu_us = account.unpaid_cpu_us(cpu_ns).min(limit_us);
            account.ran(out, at.time_us, cpu_ns, stack, limit_us);
            if runs_agent(out, stack) {
                self.agent_ns = self.agent_ns.saturating_add(cpu_us * 1000);
            }
        }
    }

    /// `snapshot` is the safepoint engine's return addresses.
    pub(super) fn polled(
        &mut self,
        out: &mut Builder,
        at: At,
        clocks: Clocks,
        activity: Activity,
        snapshot: Option<Vec<u64>>,
    ) {
        let (own, blocked) = (self.own_threads.contains(&at.thread), activity == Activity::Blocked);
        let sampled = own || snapshot.is_some() && !blocked;
        let stack = match snapshot {
            _ if own => Some(out.remark("[profiler]")),
            Some(addresses) if addresses.is_empty() => Some(out.remark("[no managed frames]")),
            Some(addresses) => Some(self.state.space.name_addresses(out, &addresses)),
            None => {
                self.sampled_stack(out, at).or_else(|| blocked.then(|| out.remark(BLOCKED_UNSEEN)))
            }
        };
        if let Some((stack, account)) = stack.filter(|_| sampled).zip(self.state.account(at.thread))
        {
            if own {
                let own_ns = account.unpaid_cpu_us(clocks.cpu_ns) * 1000;
                self.agent_ns = self.agent_ns.saturating_add(own_ns);
            }
            account.ran(out, at.time_us, clocks.cpu_ns, stack, u64::MAX);
        }
        if self.may_be_waiting.remove(&at.thread) {
            self.find_wait(out, at, stack.filter(|_| blocked));
        }
        let look = match stack.filter(|_| blocked || own) {
            Some(stack) => Look::BlockedOn(stack),
            None if activity == Activity::StillRunning => Look::StillRunning,
            None => Look::Running,
        };
        self.state.polled(out, at.thread, at.time_us, clocks, look);
    }

    /// A wait that is found so has no event for its end. It lasts until its thread is polled again.
    fn find_wait(&mut self, out: &mut Builder, at: At, blocked_on: Option<StackId>) -> Option<()> {
        let thread = self.state.known_thread(at.thread)?;
        self.events.end_found_wait(out, thread, at.time_us);
        let (RawStack::Copied(_, copy), stack) = (at.stack, blocked_on?) else { return None };
        let is_other = |os_id| os_id != at.thread && self.state.known_thread(os_id).is_some();
        self.state.process.runtime_version.as_ref()?;
        let (lock, owner) = self.state.space.awaited_lock(out, stack, copy, is_other)?;
        self.may_be_waiting.insert(at.thread);
        let site = Site { time_us: at.time_us, thread, stack: to_managed(out, stack) };
        self.events.found_wait(site, lock, self.state.known_thread(owner));
        Some(())
    }
}

/// A stack without the native frames at its leaf.
fn to_managed(out: &Builder, mut stack: StackId) -> StackId {
    while let Some(leaf) =
        out.stack_at(stack).filter(|it| out.frame_at(it.frame).kind() != FrameKind::Managed)
    {
        stack = leaf.parent;
    }
    stack
}

/// Whether a thread of the program is in one of the agent's callbacks, or in the hook.
pub(super) fn runs_agent(out: &Builder, stack: StackId) -> bool {
    let module = |frame: &Frame| frame.module.map_or("", |id| out.module_at(id).name.as_str());
    // The malloc hook is also on the stack while the real `malloc` runs.
    let all = out.walk(stack).map(|entry| out.frame_at(entry.frame)).enumerate();
    let mut frames = all
        .filter(|&(depth, it)| depth == 0 || !it.name.starts_with("flarewalk_malloc_hook::hooks::"))
        .map(|it| it.1);
    let found =
        frames.find(|it| it.kind() == FrameKind::Managed || module(it).contains("flarewalk-"));
    found.is_some_and(|frame| {
        frame.kind() != FrameKind::Managed || module(frame) == "Flarewalk.Hook"
    })
}
