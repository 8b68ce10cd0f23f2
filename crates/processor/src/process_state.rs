//! One process in the recording: its code, and an account for each of its threads.
//!
//! Threads go by their OS id, and times are the recording's.

use crate::attribution::{Account, BEFORE_SAMPLING, Look};
use crate::ledger::Total;
use crate::output::Output;
use crate::unseen::Unseen;
use flarewalk_protocol::Clocks;
use flarewalk_recording::{Builder, Carrier, Process, Reading, Sample, Thread, ThreadId};
use flarewalk_stacks::AddressSpace;
use rustc_hash::FxHashMap;

/// A thread that is found with more CPU time than this has run unwatched.
pub const UNWATCHED_NS: u64 = 1_000_000;

struct Followed {
    record: Thread,
    /// `None` before its start is known, and after its end.
    account: Option<Account>,
    has_managed_name: bool,
}

pub(crate) struct ProcessState {
    /// Changes reach the file at the next flush.
    pub process: Process,
    pub space: AddressSpace,
    written: Process,
    threads: FxHashMap<u32, Followed>,
    round_us: u64,
    has_had_round: bool,
    ended_cpu_us: u64,
    unseen: Unseen,
    /// The process's CPU clock when this state took it on, and at the last reading.
    clock_us: (Option<u64>, u64),
    total: Total,
    handover: Option<Handover>,
}

/// The process was in the recording before, with another program.
struct Handover {
    before: Total,
    /// The process's clock at which this state's threads begin to count, and a thread to hold what
    /// neither state has seen.
    start: Option<(u64, ThreadId)>,
}

impl ProcessState {
    /// `from_start` tells that the process is no older than the recording.
    pub fn new(
        output: &mut Output,
        process: Process,
        space: AddressSpace,
        from_start: bool,
    ) -> Self {
        let process = output.builder.process(process);
        let (before, total) = output.ledger.open(process.pid);
        let handover = before.filter(|_| from_start).map(|before| Handover { before, start: None });
        Self {
            clock_us: ((from_start && handover.is_none()).then_some(0), 0),
            total,
            handover,
            written: process.clone(),
            round_us: process.start_us,
            has_had_round: false,
            process,
            space,
            threads: FxHashMap::default(),
            ended_cpu_us: 0,
            unseen: Unseen::default(),
        }
    }

    pub fn carry_over(&mut self, carrier: &mut Carrier) {
        carrier.process(self.process.id);
        self.space.carry_over(carrier);
        self.space.modules().clone_into(&mut self.process.modules);
        self.written.modules.clear();
        self.unseen.carry_over(carrier);
        for thread in self.threads.values_mut() {
            carrier.thread(thread.record.id);
            thread.account.iter_mut().for_each(|account| account.carry_over(carrier));
        }
        if let Some(Handover { start: Some((_, thread)), .. }) = self.handover {
            carrier.thread(thread);
        }
    }

    fn followed(&mut self, out: &mut Builder, os_id: u32, time_us: u64) -> &mut Followed {
        self.threads.entry(os_id).or_insert_with(|| {
            let record = out.thread(Thread {
                process: self.process.id,
                os_id,
                start_us: time_us,
                ..Thread::default()
            });
            Followed { record, account: None, has_managed_name: false }
        })
    }

    /// Before .NET 5, .NET Core gives the version of .NET Framework as its own. Its folder knows better.
    pub fn correct_runtime_version(&mut self, module_path: &str) {
        let mut folders = module_path.rsplit(['/', '\\']).skip(1);
        if let Some(version) =
            self.process.runtime_version.as_mut().filter(|told| told.starts_with("4."))
            && let (Some(folder), Some("Microsoft.NETCore.App")) = (folders.next(), folders.next())
        {
            folder.clone_into(version);
        }
    }

    /// The thread's id in the recording. It is added if this is the first word of it.
    pub fn thread(&mut self, out: &mut Builder, os_id: u32, time_us: u64) -> ThreadId {
        self.followed(out, os_id, time_us).record.id
    }

    pub fn known_thread(&self, os_id: u32) -> Option<ThreadId> {
        Some(self.threads.get(&os_id)?.record.id)
    }

    pub fn account(&mut self, os_id: u32) -> Option<&mut Account> {
        self.threads.get_mut(&os_id)?.account.as_mut()
    }

    /// A thread that is `earlier` than the recording is counted from now, and any other from its birth.
    pub fn thread_started(
        &mut self,
        out: &mut Builder,
        os_id: u32,
        time_us: u64,
        clocks: Clocks,
        earlier: bool,
    ) {
        if self
            .threads
            .get(&os_id)
            .is_some_and(|old| old.account.is_some() || old.record.end_us.is_some())
        {
            self.thread_ended(out, os_id, time_us, None);
            self.threads.remove(&os_id);
        }
        // The first threads' clocks hold time that was counted before: that of the program which
        // executed this one, or of this one before it loaded a runtime.
        let is_heir = self.handover.is_some() && !self.has_had_round;
        let earlier = earlier || is_heir;
        let period_us = 1_000_000u64.checked_div(self.process.rate_hz.into()).unwrap_or(0);
        let lived_us =
            if earlier { 0 } else { clocks.cpu_ns.saturating_add(clocks.queued_ns) / 1000 };
        let start_us = time_us.saturating_sub(lived_us);
        self.process.start_us = self.process.start_us.min(start_us);
        let thread = self.followed(out, os_id, start_us);
        let mut account = Account::open(
            thread.record.id,
            start_us,
            if earlier { clocks } else { Clocks::default() },
            period_us,
        );
        if !earlier && clocks.cpu_ns > UNWATCHED_NS {
            account.ran_unseen(out, time_us, clocks, BEFORE_SAMPLING);
        }
        thread.account = Some(account);
        if std::mem::replace(&mut thread.record.start_us, start_us) != start_us {
            out.batch.threads.push(thread.record.clone());
        }
    }

    /// A thread of an engine that has no clocks. Any earlier one of that id has ended.
    pub fn thread_found(&mut self, out: &mut Builder, os_id: u32, time_us: u64, name: String) {
        self.threads.remove(&os_id);
        self.thread_named(out, os_id, time_us, name, true);
    }

    /// The OS cuts names to 15 bytes, so its name never replaces a managed one.
    pub fn thread_named(
        &mut self,
        out: &mut Builder,
        os_id: u32,
        time_us: u64,
        name: String,
        managed: bool,
    ) {
        let thread = self.followed(out, os_id, time_us);
        if (managed || !thread.has_managed_name) && !name.is_empty() && name != thread.record.name {
            thread.record.name = name;
            out.batch.threads.push(thread.record.clone());
        }
        thread.has_managed_name |= managed;
    }

    /// A poll of a thread that has run since the last round.
    pub fn polled(
        &mut self,
        out: &mut Builder,
        os_id: u32,
        time_us: u64,
        clocks: Clocks,
        look: Look,
    ) {
        let round_us = self.round_us;
        if let Some(account) = self.account(os_id) {
            account.polled(out, round_us, time_us, clocks, look);
        }
    }

    /// Ends a round of polls. A blocked thread that it passed over is still blocked.
    pub fn round(&mut self, time_us: u64) {
        (self.round_us, self.has_had_round) = (time_us, true);
    }

    /// Without `clocks`, the thread was found gone, and is taken to have ended at the last round.
    pub fn thread_ended(
        &mut self,
        out: &mut Builder,
        os_id: u32,
        time_us: u64,
        clocks: Option<Clocks>,
    ) -> Option<ThreadId> {
        let thread =
            self.threads.get_mut(&os_id).filter(|thread| thread.record.end_us.is_none())?;
        let time_us =
            if clocks.is_some() { time_us } else { self.round_us.max(thread.record.start_us) };
        let clocks = clocks.unwrap_or_default();
        thread.record.end_us = Some(thread.account.take().map_or(time_us, |mut account| {
            account.stayed(out, self.round_us);
            self.ended_cpu_us += account.cpu_us(clocks);
            account.close(out, time_us, clocks)
        }));
        out.batch.threads.push(thread.record.clone());
        Some(thread.record.id)
    }

    /// The CPU time that the process has used since this state took it on.
    pub fn cpu_us(&self) -> u64 {
        self.clock_us.1.saturating_sub(self.clock_us.0.unwrap_or(0))
    }

    /// Gives a remark the CPU time between the end of the program before and the start of this one.
    fn settle_handover(&mut self, out: &mut Builder) {
        let Some(Handover { before, start: Some((start_us, thread)) }) = &self.handover else {
            return;
        };
        let Some(counted_us) = before.clock_us() else { return };
        let gap_us = u32::try_from(start_us.saturating_sub(counted_us)).unwrap_or(u32::MAX);
        if gap_us > 0 {
            let (time_us, stack) =
                (self.process.start_us.saturating_sub(gap_us.into()), out.remark(BEFORE_SAMPLING));
            out.batch.samples.push(Sample {
                time_us,
                thread: *thread,
                stack,
                cpu_us: gap_us,
                wall_us: gap_us,
                blocked: false,
            });
        }
        self.handover = None;
    }

    /// The CPU time that the threads' accounts have had so far.
    fn seen_us(&self) -> u64 {
        let accounts = self.threads.values().filter_map(|thread| thread.account.as_ref());
        self.ended_cpu_us + accounts.map(|account| account.cpu_us(Clocks::default())).sum::<u64>()
    }

    /// Call it well after the last reading, when each thread's clock has been read as far as that.
    pub fn pay_unseen(&mut self, out: &mut Builder) {
        // The native engine has ways of its own, and on Windows a process's clock is too coarse.
        if cfg!(target_os = "linux") && self.process.runtime_version.is_some() {
            let unseen_us = self.cpu_us().saturating_sub(self.seen_us());
            self.unseen.pay(out, &self.process, self.round_us, unseen_us);
        }
    }

    /// The process's gauges, with the size of the thread pool filled in for a .NET process.
    pub fn reading(&mut self, time_us: u64, clock_ns: u64, resident_bytes: u64) -> Reading {
        self.clock_us.1 = clock_ns / 1000;
        if let Some(mut handover) = self.handover.take_if(|handover| handover.start.is_none()) {
            let start_us = self.clock_us.1.saturating_sub(self.seen_us());
            handover.start = self.threads.values().map(|thread| (start_us, thread.record.id)).min();
            self.handover = Some(handover);
            self.clock_us.0 = Some(start_us);
        }
        self.clock_us.0.get_or_insert(self.clock_us.1);
        let cpu_us = self.cpu_us();
        let pooled = self
            .threads
            .values()
            .filter(|thread| thread.account.is_some() && thread.record.name == ".NET TP Worker");
        let pool_threads = self.process.runtime_version.is_some().then(|| pooled.count() as u32);
        Reading {
            time_us,
            process: self.process.id,
            cpu_us,
            resident_bytes,
            pool_threads,
            ..Reading::default()
        }
    }

    /// Brings the batch up to the last round.
    pub fn flush(&mut self, out: &mut Builder) {
        const LINGER_US: u64 = 1_000_000;
        self.settle_handover(out);
        // An ended thread is kept a little, for the events that it raises on its way out.
        self.threads.retain(|_, thread| {
            thread
                .record
                .end_us
                .is_none_or(|end_us| end_us.saturating_add(LINGER_US) > self.round_us)
        });
        for account in self.threads.values_mut().filter_map(|thread| thread.account.as_mut()) {
            account.stayed(out, self.round_us);
            account.flush(out);
        }
        if !self.space.modules().is_empty() {
            self.space.modules().clone_into(&mut self.process.modules);
        }
        if self.process != self.written {
            self.written = self.process.clone();
            out.batch.processes.push(self.process.clone());
        }
    }

    /// Ends every thread at the last round, and returns the CPU time of all that were seen.
    pub fn finish(&mut self, out: &mut Builder) -> u64 {
        let mut os_ids: Vec<u32> = self.threads.keys().copied().collect();
        os_ids.sort_unstable();
        for os_id in os_ids {
            self.thread_ended(out, os_id, self.round_us, None);
        }
        self.pay_unseen(out);
        self.unseen.finish(out);
        self.process.end_us = self
            .threads
            .values()
            .filter_map(|thread| thread.record.end_us)
            .chain([self.round_us])
            .max();
        self.flush(out);
        self.total.close(self.clock_us.1.max(self.clock_us.0.unwrap_or(0) + self.ended_cpu_us));
        self.ended_cpu_us
    }
}
