//! A round's polls of the threads of one process.

use super::{Process, Round};
use crate::engines::native::event::{NO_PROGRAM, Stack};
use crate::engines::native::system::means::Means;
use crate::engines::native::system::meter::Reading;
use crate::engines::native::system::sampler::Refusal;
use crate::engines::native::system::stopper::Request;
use crate::engines::native::system::task::{Counts, HAS_SCHEDSTAT, State, Status, Task};
use crate::engines::native::system::thread::Thread;
use flarewalk_processor::{BEFORE_SAMPLING, BLOCKED_UNSEEN};
use flarewalk_protocol::Message;
use flarewalk_ring::linux::now_ns;

/// Where there are more threads than this, those that have slept through `DORMANT_POLLS` take turns.
const THREADS_PER_STRIDE: usize = 64;
const DORMANT_POLLS: u32 = 3;
const MAX_STRIDE: usize = 64;
/// All are looked at once the process has used this much CPU time that no poll has explained.
const UNEXPLAINED_NS: u64 = 10_000_000;
/// A round takes the stacks of this many threads that it has never looked at, and that lie still.
const FIRST_POLLS: usize = 128;
/// A thread that is never caught running gets its events once it has used this much CPU time.
const WORTH_SAMPLING_NS: u64 = 1_000_000;

enum Found {
    Asleep,
    Awake,
    Gone,
    /// Another thread has its id now.
    Replaced(Counts),
}

impl Process {
    /// Also returns whether all have slept since the last round.
    pub(super) fn poll_threads(&mut self, means: &mut Means) -> (Round, bool) {
        let (mut round, mut slept, mut first_polls) = (Round::default(), true, 0);
        let (stride, mut successors) = (self.stride(), Vec::new());
        let has_ends = self.threads.values().any(|thread| thread.gone);
        let used_ns = has_ends.then(|| self.cpu_ns()).flatten();
        let is_crowded = self.threads.values().filter(|thread| !thread.gone).count() > 1;
        let mut threads = std::mem::take(&mut self.threads);
        let ended = threads.extract_if(.., |&id, thread| {
            let must_wait = thread.postponed && first_polls >= FIRST_POLLS;
            let dormant = (thread.quiet_polls >= DORMANT_POLLS || must_wait)
                && thread.samples.is_empty()
                && thread.ended_ns.is_none();
            if dormant && !(self.rounds + id as usize).is_multiple_of(stride) {
                return false;
            }
            let found = if thread.stopping {
                Found::Awake
            } else {
                self.poll_thread(thread, is_crowded, means, &mut round, &mut first_polls)
            };
            let asleep = matches!(found, Found::Asleep);
            slept &= asleep;
            thread.quiet_polls = if asleep { thread.quiet_polls.saturating_add(1) } else { 0 };
            match found {
                Found::Asleep | Found::Awake => false,
                Found::Gone => !self.uses_perf || std::mem::replace(&mut thread.gone, true),
                Found::Replaced(counts) => {
                    thread.replaced = true;
                    successors.push((id, counts));
                    true
                }
            }
        });
        let ended = ended.map(|(_, thread)| thread).collect();
        self.threads = threads;
        self.end_threads(ended, used_ns, means);
        for (id, counts) in successors {
            self.add_thread(Task::new(self.pid, id), counts, true, false);
        }
        (round, slept)
    }

    /// Every how many rounds a dormant thread is looked at.
    fn stride(&mut self) -> usize {
        let stride = self.threads.len().div_ceil(THREADS_PER_STRIDE).clamp(1, MAX_STRIDE);
        match self.cpu_ns().filter(|_| stride > 1) {
            Some(cpu_ns) if cpu_ns > self.explained_ns + UNEXPLAINED_NS => {
                self.explained_ns = cpu_ns;
                1
            }
            cpu_ns => {
                self.explained_ns = self.explained_ns.min(cpu_ns.unwrap_or(0));
                stride
            }
        }
    }

    fn poll_thread(
        &mut self,
        thread: &mut Thread,
        is_crowded: bool,
        means: &mut Means,
        round: &mut Round,
        first_polls: &mut usize,
    ) -> Found {
        let task = thread.task.clone();
        let Some(counts) = task.counts() else { return Found::Gone };
        if !thread.could_have(counts, now_ns()) {
            return Found::Replaced(counts);
        }
        let (before, mut status) = (thread.seen.0, None);
        // Any thread may have executed the new program, and its counts can pass for the main one's.
        if task.id == self.pid && is_crowded && counts != before {
            status = task.status();
            if status.as_ref().is_some_and(|status| self.notice_exec(&task, status)) {
                return Found::Replaced(counts);
            }
        }
        thread.seen = (counts, now_ns());
        self.counted_ns += counts.clocks.cpu_ns - before.clocks.cpu_ns;
        self.explained_ns += counts.clocks.cpu_ns - before.clocks.cpu_ns;
        let still = counts == before && thread.samples.is_empty();
        if still && thread.blocked && *HAS_SCHEDSTAT && self.libraries_were_known(thread) {
            return Found::Asleep;
        }
        let is_first = thread.name.is_empty();
        *first_polls += usize::from(is_first && still);
        thread.postponed = is_first && still && *first_polls > FIRST_POLLS;
        if thread.postponed {
            return Found::Awake;
        } else if !is_first && !still {
            task.keep_files_open();
        }
        thread.blocked = false;
        round.children.extend(task.children());
        let Some(status) = status.or_else(|| task.status()) else { return Found::Gone };
        self.take_status(thread, &status);

        let state = task.state();
        let running = matches!(state, State::Running);
        if matches!(state, State::Ended) {
            return Found::Gone;
        }
        let must_stop = !self.sample_with_perf(thread, &status, running, means);
        let blocked_on = match state {
            State::Running if must_stop && now_ns() >= thread.spared_until_ns => {
                self.refresh_libraries_for_copy(&task, None);
                let (stack_base, core) = (status.stack_base, status.core);
                round.running.push(Request {
                    process: self.pid,
                    task: task.clone(),
                    stack_base,
                    core,
                    libraries: self.libraries.unloadable.clone(),
                });
                None
            }
            State::Running | State::Ended => None,
            State::Blocked => Some(Stack::Remark(BLOCKED_UNSEEN)),
            // Its registers belong to a program whose memory is gone.
            State::BlockedAt(_) if status.image().is_none() => Some(Stack::Remark(NO_PROGRAM)),
            State::BlockedAt(capture) => {
                let piece = task.copy_stack(&capture, &task.stack(capture.sp(), status.stack_base));
                if !self.libraries.unloadable.are_in_place(task.id, capture.pc, &piece) {
                    self.libraries.expire();
                }
                self.refresh_libraries_for_copy(&task, Some(capture.pc));
                Some(Stack::copied(capture, piece))
            }
        };
        // It may have woken meanwhile. The time is read first, as the stack may not hold after the check.
        let time_ns = now_ns();
        let blocked_on = blocked_on.filter(|_| task.counts() == Some(counts));
        thread.blocked = blocked_on.is_some();
        thread.unconfirmed = (self.libraries.suspect
            && matches!(blocked_on, Some(Stack::Copied(_))))
        .then_some(self.libraries.version);
        self.observe(time_ns, task.id, counts.clocks, thread.activity(before), blocked_on);
        Found::Awake
    }

    fn take_status(&mut self, thread: &mut Thread, status: &Status) {
        if status.name != thread.name {
            thread.name.clone_from(&status.name);
            self.journal.send(
                thread.task.id,
                Message::ThreadNamed { name: status.name.clone(), managed: false },
            );
        }
        self.notice_exec(&thread.task, status);
        // No library is loaded without a page fault.
        self.libraries.suspect |= status.page_faults != thread.page_faults;
        thread.page_faults = status.page_faults;
        // A thread that is half-way through its exit shows no program either.
        if status.image().is_none() && status.resident_pages > 0 && thread.task.is_closed() {
            self.note("hides its stacks, because it is set-uid or not dumpable; record as root to see them");
        }
    }

    /// Pays the thread's samples, and gives it events if it needs them. Returns whether perf sees to it.
    fn sample_with_perf(
        &mut self,
        thread: &mut Thread,
        status: &Status,
        running: bool,
        means: &mut Means,
    ) -> bool {
        let (id, cpu_ns) = (thread.task.id, thread.seen.0.clocks.cpu_ns);
        if means.covers(id) || !thread.samples.is_empty() {
            let base_ns = *thread.kernel_base_ns.get_or_insert(status.kernel_ns);
            let unsampled_kernel_ns =
                if means.sees_kernel() { 0 } else { status.kernel_ns.saturating_sub(base_ns) };
            self.refresh_libraries(&thread.task, None);
            thread.fit_samples(self.image.unwrap_or_default().0, &self.libraries);
            thread.pay(
                &mut self.journal,
                means.period_ns(),
                Reading { cpu_ns, running, unsampled_kernel_ns },
            );
            return true;
        }
        // The threads that a new program's main thread starts will inherit its events.
        let is_new = id == self.pid && self.grace_until.is_some();
        let is_working = running || cpu_ns >= thread.meter.paid_ns + WORTH_SAMPLING_NS;
        if !is_new && !is_working || means.leave_dotnet && self.is_dotnet() {
            return true;
        }
        let Some(sampler) = means.sampler() else { return false };
        match sampler.cover(self.pid, id) {
            Ok(()) => {
                self.uses_perf = true;
                // Libraries that came just before are in no record, so no sample has names until now.
                self.libraries.expire();
                self.refresh_libraries(&thread.task, None);
                (thread.sampled_from_ns, self.blocks_ns) = (now_ns(), now_ns());
                let cpu_ns = thread.task.counts().map_or(cpu_ns, |counts| counts.clocks.cpu_ns);
                if cpu_ns > thread.meter.paid_ns + sampler.period_ns() {
                    thread.meter.paid_ns = cpu_ns;
                    self.journal.ran(now_ns(), id, cpu_ns, Stack::Remark(BEFORE_SAMPLING));
                }
                true
            }
            // What perf may not touch, ptrace may not either.
            Err(Refusal::Denied) => true,
            Err(Refusal::NoDescriptors) => false,
        }
    }

    /// A blocked stack may stand for hours, so it is taken again if it could run through a library
    /// that was too new to be listed.
    fn libraries_were_known(&mut self, thread: &mut Thread) -> bool {
        let Some(then) = thread.unconfirmed else { return true };
        self.refresh_libraries(&thread.task, None);
        let now = self.libraries.version;
        thread.unconfirmed = (now.readings == then.readings).then_some(then);
        now.changes == then.changes
    }
}
