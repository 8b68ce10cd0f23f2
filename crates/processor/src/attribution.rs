//! Shares out one thread's life among its stacks.
//!
//! The kernel counts exactly how long a thread has run and how long it has waited for a core. The
//! rest of its life it was blocked, but for what a hypervisor stole. Samples decide only *where*
//! each of those goes:
//!
//! - A running sample gets the CPU time since the last one, and the wait for a core with it.
//! - A poll that finds the thread blocked gets the blocked time that is not yet paid out. If the
//!   look before found it blocked too, the two stacks share it.
//! - No blocked time fits between two polls if the thread has not blocked there. What is left over
//!   for that reason was stolen, and counts as a wait for a core.
//!
//! So wall time adds up to the thread's lifetime, and CPU time to its CPU clock.

use flarewalk_protocol::Clocks;
use flarewalk_recording::{Builder, Carrier, Sample, StackId, ThreadId};
use std::ops::RangeInclusive;

/// Blocked time that no poll has explained goes to the running samples once it is this many rounds'
/// worth, as the next blocked stack may have nothing to do with it.
const UNEXPLAINED_ROUNDS: u64 = 5;
const ROUND_US: RangeInclusive<u64> = 10_000..=100_000;
/// CPU time without a sample for this long means that the thread blocks the signal.
const MAX_UNSAMPLED_US: u64 = 500_000;

pub const BEFORE_SAMPLING: &str = "[before sampling began]";
/// For a thread that the kernel shows as blocked, without showing where.
pub const BLOCKED_UNSEEN: &str = "[blocked, stack unknown]";
/// For time in the kernel, where perf events may not sample.
pub const IN_KERNEL: &str = "[in the kernel, stack unknown]";

/// What a poll found.
#[derive(Clone, Copy)]
pub(crate) enum Look {
    BlockedOn(StackId),
    Running,
    /// It has not blocked since the poll before.
    StillRunning,
}

/// All amounts are microseconds since the account was opened.
pub(crate) struct Account {
    thread: ThreadId,
    period_us: u64,
    start_us: u64,
    base: Clocks,
    /// The latest moment at which the thread is known to have lived.
    seen_us: u64,
    /// The time of the last running sample.
    ran_us: u64,
    cpu: u64,
    cpu_paid: u64,
    queued: u64,
    /// Blocked time that was given up to the running samples.
    written_off: u64,
    queued_paid: u64,
    blocked_paid: u64,
    /// The time of the last poll, and how much blocked time fits between the polls since it woke.
    polled_us: u64,
    room: u64,
    /// Where the last poll found the thread blocked.
    blocked_on: Option<StackId>,
    last_blocked_on: Option<StackId>,
    last_ran_on: Option<StackId>,
    /// A blocked sample that may still grow.
    open: Option<Sample>,
}

impl Account {
    /// `base` is the thread's clocks at `start_us`, and `period_us` the CPU time between samples.
    pub fn open(thread: ThreadId, start_us: u64, base: Clocks, period_us: u64) -> Self {
        Self {
            thread,
            period_us,
            start_us,
            base,
            seen_us: start_us,
            ran_us: 0,
            cpu: 0,
            cpu_paid: 0,
            queued: 0,
            written_off: 0,
            queued_paid: 0,
            blocked_paid: 0,
            polled_us: start_us,
            room: 0,
            blocked_on: None,
            last_blocked_on: None,
            last_ran_on: None,
            open: None,
        }
    }

    pub fn carry_over(&mut self, carrier: &mut Carrier) {
        let stacks = [&mut self.blocked_on, &mut self.last_blocked_on, &mut self.last_ran_on];
        stacks.into_iter().flatten().for_each(|stack| *stack = carrier.stack(*stack));
        self.open.iter_mut().for_each(|sample| carrier.record(sample));
    }

    fn read_clocks(&mut self, time_us: u64, clocks: Clocks) {
        self.seen_us = self.seen_us.max(time_us);
        self.cpu = self.cpu.max(clocks.cpu_ns.saturating_sub(self.base.cpu_ns) / 1000);
        self.queued = self.queued.max(clocks.queued_ns.saturating_sub(self.base.queued_ns) / 1000);
    }

    /// All CPU time so far, given the latest clocks if there are any.
    pub fn cpu_us(&self, clocks: Clocks) -> u64 {
        self.cpu.max(self.cpu_paid + self.unpaid_cpu_us(clocks.cpu_ns))
    }

    /// The CPU time that a sample with this clock would get.
    pub fn unpaid_cpu_us(&self, cpu_ns: u64) -> u64 {
        (cpu_ns.saturating_sub(self.base.cpu_ns) / 1000).saturating_sub(self.cpu_paid)
    }

    /// A running sample, which gets at most `limit_us` of CPU time.
    pub fn ran(
        &mut self,
        out: &mut Builder,
        time_us: u64,
        cpu_ns: u64,
        stack: StackId,
        limit_us: u64,
    ) {
        self.read_clocks(time_us, Clocks { cpu_ns, queued_ns: 0 });
        self.pay_running(out, time_us, self.unpaid_cpu_us(cpu_ns).min(limit_us), stack);
        (self.last_ran_on, self.ran_us) = (Some(stack), time_us);
    }

    /// Gives a remark all CPU time so far, which no sample can explain.
    pub fn ran_unseen(&mut self, out: &mut Builder, time_us: u64, clocks: Clocks, why: &str) {
        self.read_clocks(time_us, clocks);
        let stack = out.remark(why);
        self.pay_running(out, time_us, self.cpu - self.cpu_paid, stack);
    }

    /// A poll of the thread. At `round_us`, the time of the round before, it was still as last seen.
    pub fn polled(
        &mut self,
        out: &mut Builder,
        round_us: u64,
        time_us: u64,
        clocks: Clocks,
        look: Look,
    ) {
        self.stayed(out, round_us);
        self.read_clocks(time_us, clocks);
        let passed = time_us.saturating_sub(std::mem::replace(&mut self.polled_us, time_us));
        self.room = match look {
            _ if self.blocked_on.is_some() => 0,
            Look::StillRunning => self.room,
            Look::BlockedOn(_) | Look::Running => self.room.saturating_add(passed),
        };
        let blocked_on = if let Look::BlockedOn(stack) = look { Some(stack) } else { None };
        let debt = self.blocked_debt(time_us);
        match (self.blocked_on, blocked_on) {
            (Some(before), Some(now)) if before != now => {
                self.pay_blocked(out, time_us.saturating_sub(debt / 2), debt - debt / 2, before);
                self.pay_blocked(out, time_us, debt / 2, now);
            }
            (Some(_), Some(now)) => self.pay_blocked(out, time_us, debt, now),
            (None, Some(now)) => {
                let blocked = debt.min(self.room);
                self.written_off += debt - blocked;
                if let Some(stack) = self.last_ran_on.filter(|_| debt > blocked) {
                    self.pay_running(out, time_us.saturating_sub(blocked), 0, stack);
                }
                self.pay_blocked(out, time_us, blocked, now)
            }
            (Some(before), None) => {
                self.pay_blocked(out, round_us.saturating_add(debt).min(time_us), debt, before)
            }
            // A wait for a core that is still going on is not yet in the kernel's count, and looks
            // like blocked time. So it is written off only when the thread has just run.
            (None, None) if self.ran_us > round_us => {
                let round =
                    time_us.saturating_sub(round_us).clamp(*ROUND_US.start(), *ROUND_US.end());
                let kept = self.room.saturating_add(passed).min(UNEXPLAINED_ROUNDS * round);
                self.written_off += debt.saturating_sub(kept);
            }
            (None, None) => {}
        }
        self.blocked_on = blocked_on;
        self.last_blocked_on = blocked_on.or(self.last_blocked_on);
        if self.cpu - self.cpu_paid > MAX_UNSAMPLED_US.max(4 * self.period_us) {
            self.ran_unseen(out, time_us, clocks, "[not sampled]");
        }
    }

    /// If the thread was blocked at the last poll, it still was at `time_us`.
    pub fn stayed(&mut self, out: &mut Builder, time_us: u64) {
        if let Some(stack) = self.blocked_on {
            self.seen_us = self.seen_us.max(time_us);
            self.pay_blocked(out, time_us, self.blocked_debt(time_us), stack);
        }
    }

    /// Writes out the blocked sample that was still growing.
    pub fn flush(&mut self, out: &mut Builder) {
        out.batch.samples.extend(self.open.take());
    }

    /// Pays out all that is left, and returns the moment at which the thread ended.
    pub fn close(mut self, out: &mut Builder, time_us: u64, clocks: Clocks) -> u64 {
        self.read_clocks(time_us, clocks);
        let (time_us, cpu) = (self.seen_us, self.cpu - self.cpu_paid);
        let sampled = cpu <= 4 * self.period_us;
        let unseen = if sampled { "[too short to sample]" } else { "[not sampled]" };
        if let Some(stack) = self.last_blocked_on {
            let room = self.room.saturating_add(time_us.saturating_sub(self.polled_us));
            self.pay_blocked(out, time_us, self.blocked_debt(time_us).min(room), stack);
        }
        self.written_off += self.blocked_debt(time_us);
        if cpu > 0 || self.queued + self.written_off > self.queued_paid {
            let stack = self.last_ran_on.filter(|_| sampled).unwrap_or_else(|| out.remark(unseen));
            self.pay_running(out, time_us, cpu, stack);
        }
        self.flush(out);
        time_us
    }

    fn blocked_debt(&self, time_us: u64) -> u64 {
        time_us.saturating_sub(
            self.start_us + self.cpu + self.queued + self.written_off + self.blocked_paid,
        )
    }

    fn pay_running(&mut self, out: &mut Builder, end_us: u64, cpu: u64, stack: StackId) {
        // Never more than the thread has lived, whatever was paid too early.
        let lived = self.seen_us.saturating_sub(self.start_us + self.cpu + self.blocked_paid);
        let queued = (self.queued + self.written_off).min(lived).saturating_sub(self.queued_paid);
        self.cpu_paid += cpu;
        self.queued_paid += queued;
        if cpu + queued > 0 {
            out.batch.samples.push(self.sample(end_us, cpu, cpu + queued, stack));
        }
    }

    fn pay_blocked(&mut self, out: &mut Builder, end_us: u64, amount: u64, stack: StackId) {
        const SEAM_US: u64 = 1000;
        self.blocked_paid += amount;
        let sample = Sample { blocked: true, ..self.sample(end_us, 0, amount, stack) };
        match &mut self.open {
            _ if amount == 0 => {}
            Some(open)
                if open.stack == stack
                    && sample.time_us <= open.time_us + u64::from(open.wall_us) + SEAM_US =>
            {
                open.wall_us = open.wall_us.saturating_add(sample.wall_us);
            }
            open => out.batch.samples.extend(open.replace(sample)),
        }
    }

    fn sample(&self, end_us: u64, cpu: u64, wall: u64, stack: StackId) -> Sample {
        let narrow = |us: u64| u32::try_from(us).unwrap_or(u32::MAX);
        let time_us = end_us.saturating_sub(wall).max(self.start_us);
        Sample {
            time_us,
            thread: self.thread,
            stack,
            cpu_us: narrow(cpu),
            wall_us: narrow(wall),
            blocked: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clocks(cpu_ms: u64, queued_ms: u64) -> Clocks {
        Clocks { cpu_ns: cpu_ms * 1_000_000, queued_ns: queued_ms * 1_000_000 }
    }

    /// CPU and wall milliseconds of a stack.
    fn total(out: &Builder, stack: StackId) -> (u32, u32) {
        let samples = out.batch.samples.iter().filter(|sample| sample.stack == stack);
        let (cpu, wall) = samples
            .fold((0, 0), |(cpu, wall), sample| (cpu + sample.cpu_us, wall + sample.wall_us));
        (cpu / 1000, wall / 1000)
    }

    #[test]
    fn a_wait_for_a_core_is_not_blocked_time() {
        let mut out = Builder::default();
        let [work, sleep] = ["work", "sleep"].map(|name| out.remark(name));
        let mut account = Account::open(0, 0, clocks(0, 0), 4000);
        account.ran(&mut out, 4000, 4_000_000, work, u64::MAX);
        // Preempted for 200 ms, which the kernel counts only when the thread runs again.
        for round in 1..=20 {
            account.polled(
                &mut out,
                round * 10_000 - 10_000,
                round * 10_000,
                clocks(4, 0),
                Look::Running,
            );
        }
        account.ran(&mut out, 208_000, 8_000_000, work, u64::MAX);
        account.polled(&mut out, 200_000, 210_000, clocks(8, 200), Look::BlockedOn(sleep));
        account.stayed(&mut out, 500_000);
        assert_eq!(account.close(&mut out, 508_000, clocks(8, 200)), 508_000);
        assert_eq!((total(&out, work), total(&out, sleep)), ((8, 208), (0, 300)));
    }

    #[test]
    fn stolen_time_stays_with_the_work_that_it_was_stolen_from() {
        let mut out = Builder::default();
        let [first, second, sleep] = ["first", "second", "sleep"].map(|name| out.remark(name));
        let mut account = Account::open(0, 0, clocks(0, 0), 4000);
        let mut cpu_ms = 0;
        // Ten rounds of work, of which two fifths are stolen, and then ten of sleep.
        for round in 0..400 {
            let (time_us, step) = (round * 10_000 + 10_000, round % 20);
            if step < 10 {
                cpu_ms += 6;
                let work = if round % 40 < 20 { first } else { second };
                account.ran(&mut out, time_us, cpu_ms * 1_000_000, work, u64::MAX);
            }
            let look = match step {
                0 | 1 => Look::Running,
                2..10 => Look::StillRunning,
                _ => Look::BlockedOn(sleep),
            };
            account.polled(&mut out, time_us - 10_000, time_us, clocks(cpu_ms, 0), look);
        }
        account.close(&mut out, 4_000_000, clocks(cpu_ms, 0));
        // Each change of state is placed within a round.
        for work in [first, second] {
            assert!(matches!(total(&out, work), (600, 850..=1000)), "{:?}", total(&out, work));
        }
        assert!(matches!(total(&out, sleep), (0, 2000..=2300)), "{:?}", total(&out, sleep));
    }

    #[test]
    fn short_blocks_that_few_looks_see_get_all_their_time() {
        for round_ms in [10, 40, 100] {
            let mut out = Builder::default();
            let [work, sleep] = ["work", "sleep"].map(|name| out.remark(name));
            let mut account = Account::open(0, 0, clocks(0, 0), 4000);
            let round_us = round_ms * 1000;
            for round in 1..=100 {
                let (time_us, clocks) = (round * round_us, clocks(round * round_ms * 7 / 10, 0));
                account.ran(&mut out, time_us, clocks.cpu_ns, work, u64::MAX);
                let look = if round % 10 == 0 { Look::BlockedOn(sleep) } else { Look::Running };
                account.polled(&mut out, time_us - round_us, time_us, clocks, look);
            }
            account.close(&mut out, 100 * round_us, clocks(70 * round_ms, 0));
            let (ran, slept) = (70 * round_ms as u32, 30 * round_ms as u32);
            assert_eq!((total(&out, work), total(&out, sleep)), ((ran, ran), (0, slept)));
        }
    }
}
