//! One process in the recording: its code, and an account for each of its threads.
//!
//! Every engine feeds one of these. Threads go by their OS id, and times are the recording's.

use crate::account::Account;
use flarewalk_protocol::Clocks;
use flarewalk_recording::{Builder, Process, Reading, StackId, Thread, ThreadId};
use flarewalk_stacks::Space;
use rustc_hash::FxHashMap;

/// A thread that is found with more CPU time than this has run unwatched.
const UNWATCHED_NS: u64 = 1_000_000;

struct Followed {
    record: Thread,
    /// `None` before its start is known, and after its end.
    account: Option<Account>,
    has_managed_name: bool,
}

pub(crate) struct Subject {
    /// Changes reach the file at the next flush.
    pub process: Process,
    pub space: Space,
    written: Process,
    threads: FxHashMap<u32, Followed>,
    round_us: u64,
    ended_cpu_us: u64,
}

impl Subject {
    pub fn new(out: &mut Builder, process: Process, space: Space) -> Self {
        let process = out.process(process);
        Self {
            written: process.clone(),
            round_us: process.start_us,
            process,
            space,
            threads: FxHashMap::default(),
            ended_cpu_us: 0,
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
        let period_us = 1_000_000 / u64::from(self.process.rate_hz.max(1));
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
            account.ran_unseen(out, time_us, clocks, "[before sampling began]");
        }
        thread.account = Some(account);
        if std::mem::replace(&mut thread.record.start_us, start_us) != start_us {
            out.batch.threads.push(thread.record.clone());
        }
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

    /// A look at a thread that has run since the last round.
    pub fn looked(
        &mut self,
        out: &mut Builder,
        os_id: u32,
        time_us: u64,
        clocks: Clocks,
        blocked_on: Option<StackId>,
    ) {
        let round_us = self.round_us;
        if let Some(account) = self.account(os_id) {
            account.looked(out, round_us, time_us, clocks, blocked_on);
        }
    }

    /// Ends a round of looks. A blocked thread that it passed over is still blocked.
    pub fn round(&mut self, time_us: u64) {
        self.round_us = time_us;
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

    /// The process's gauges, with the size of the thread pool filled in for a .NET process.
    pub fn reading(&self, time_us: u64, cpu_us: u64, resident_bytes: u64) -> Reading {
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
            heap_bytes: None,
            pool_threads,
        }
    }

    /// Brings the batch up to the last round.
    pub fn flush(&mut self, out: &mut Builder) {
        const LINGER_US: u64 = 1_000_000;
        // An ended thread is kept a little, for the events that it raises on its way out.
        self.threads.retain(|_, thread| {
            thread.record.end_us.is_none_or(|end_us| end_us + LINGER_US > self.round_us)
        });
        for account in self.threads.values_mut().filter_map(|thread| thread.account.as_mut()) {
            account.stayed(out, self.round_us);
            account.flush(out);
        }
        self.space.modules().clone_into(&mut self.process.modules);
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
        self.process.end_us = self
            .threads
            .values()
            .filter_map(|thread| thread.record.end_us)
            .chain([self.round_us])
            .max();
        self.flush(out);
        self.ended_cpu_us
    }
}
