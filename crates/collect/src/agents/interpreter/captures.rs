//! Turns the stacks that come with entries into those of the recording, and pays out time to them.

use super::Interpreter;
use crate::account::{BLOCKED_UNSEEN, remark};
use flarewalk_events::Site;
use flarewalk_protocol::{Channel, Clocks, Code, Request};
use flarewalk_recording::{Builder, EMPTY_STACK, Engine, StackId};
use flarewalk_ring::{Capture, Entry, Source};
use flarewalk_stacks::unwind::{Registers, StackCopy};
use flarewalk_stacks::{Leaf, Locator, Start};
use std::cell::Cell;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

/// The kernel's slowest usual tick.
const TICK_US: u64 = 4000;

impl Interpreter {
    fn walk(&mut self, out: &mut Builder, capture: &[u8], leaf: Leaf) -> Option<StackId> {
        let (capture, bytes) = Capture::decode(capture)?;
        let mut registers = Registers::new(capture.pc, capture.sp());
        for (number, &value) in
            (0..).zip(&capture.registers).filter(|(number, _)| capture.known >> number & 1 == 1)
        {
            registers.set(number, Some(value));
        }
        let start = Start {
            registers,
            stack: StackCopy { start: capture.stack_start(), bytes },
            code: &capture.code,
        };
        Some(self.subject.space.walk(out, start, leaf))
    }

    /// Puts a stack under its async callers.
    pub(super) fn mend(
        &mut self,
        out: &mut Builder,
        os_thread: u32,
        time_us: u64,
        stack: StackId,
    ) -> StackId {
        let Some(tasks) = &mut self.tasks else { return stack };
        let thread = self.subject.thread(out, os_thread, time_us);
        tasks.mend(out, thread, stack)
    }

    pub(super) fn site(&mut self, out: &mut Builder, entry: Entry, time_us: u64) -> Site {
        let stack = self.walk(out, entry.capture, Leaf::Cause).unwrap_or(EMPTY_STACK);
        Site { time_us, thread: self.subject.thread(out, entry.thread, time_us), stack }
    }

    /// With perf events, each of their samples is worth one period of user time. The CPU timer then
    /// serves only for what is left over, which is time in the kernel.
    pub(super) fn sample(&mut self, out: &mut Builder, entry: Entry, time_us: u64) -> Option<()> {
        const RCX: usize = 2;
        let (capture, _) = Capture::decode(entry.capture)?;
        let period_us = 1_000_000 / u64::from(self.subject.process.rate_hz.max(1));
        let unpaid_us = self.subject.account(entry.thread)?.unpaid_cpu_us(capture.cpu_ns);
        let after_system_call = capture.registers[RCX] == capture.pc;
        let limit_us = match capture.source {
            Source::PerfEvent => period_us,
            _ if self.subject.process.engine() != Engine::PerfEvents
                || after_system_call
                || unpaid_us > 2 * TICK_US =>
            {
                u64::MAX
            }
            _ => return None,
        };
        let stack = self.walk(out, entry.capture, Leaf::Actual)?;
        let stack = self.mend(out, entry.thread, time_us, stack);
        self.subject.account(entry.thread)?.ran(out, time_us, capture.cpu_ns, stack, limit_us);
        Some(())
    }

    pub(super) fn observed(
        &mut self,
        out: &mut Builder,
        entry: Entry,
        time_us: u64,
        clocks: Clocks,
        blocked: bool,
        snapshot: Option<Vec<u64>>,
    ) {
        let own = self.own_thread == Some(entry.thread);
        let sampled = own || snapshot.is_some() && !blocked;
        let stack = match snapshot {
            _ if own => Some(remark(out, "[profiler]")),
            Some(addresses) if addresses.is_empty() => Some(remark(out, "[no managed frames]")),
            Some(addresses) => Some(self.subject.space.name_addresses(out, &addresses)),
            None => self
                .walk(out, entry.capture, Leaf::Actual)
                .map(|stack| self.mend(out, entry.thread, time_us, stack))
                .or_else(|| blocked.then(|| remark(out, BLOCKED_UNSEEN))),
        };
        if let Some((stack, account)) =
            stack.filter(|_| sampled).zip(self.subject.account(entry.thread))
        {
            account.ran(out, time_us, clocks.cpu_ns, stack, u64::MAX);
        }
        self.subject.looked(out, entry.thread, time_us, clocks, stack.filter(|_| blocked || own));
    }
}

/// A process that leaves a question unanswered, as a stopped one does, is asked no more until it
/// has answered.
pub(super) fn locator(channel: Arc<Channel>) -> Locator {
    const PATIENCE: Duration = Duration::from_secs(10);
    let overdue = Cell::new(false);
    Box::new(move |address| {
        if overdue.get() {
            channel.receive::<Option<Code>>(Duration::ZERO).ok()?;
        }
        channel.send(&Request::Locate(address), None).ok()?;
        let answer = channel.receive::<Option<Code>>(PATIENCE);
        overdue.set(answer.as_ref().is_err_and(|error| error.kind() == ErrorKind::TimedOut));
        answer.ok()?.0
    })
}
