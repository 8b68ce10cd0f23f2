//! This process's threads, and what their polls write into the ring.

use super::hijack::{self, ThreadRecord};
use crate::lock;
use crate::os::send_about;
use flarewalk_protocol::{Activity, Clocks, Message, encode};
use flarewalk_ring::os::{MAX_STACK_BYTES, now_ns};
use flarewalk_ring::{Capture, Loss};
use flarewalk_windows::{Process, Thread, prepare_names, thread_name};
use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

static STARTED: AtomicBool = AtomicBool::new(false);

pub(super) fn thread_started() {
    STARTED.store(true, Ordering::Relaxed);
}

pub struct Tasks {
    process: Process,
    /// For the copy of one stack. Only the pages that a copy reaches are ever touched.
    room: Mutex<Vec<u8>>,
    first: Option<u32>,
}

impl Tasks {
    pub fn open() -> Result<Self, String> {
        thread_started();
        hijack::prepare();
        prepare_names();
        let process = Process::current();
        let first = process.threads().first().copied();
        Ok(Self { process, room: Mutex::new(vec![0; MAX_STACK_BYTES]), first })
    }

    /// The rounds are the samples here, so none is left out.
    pub fn have_run(&self, _assumed: bool) -> bool {
        true
    }

    /// The loader tells of nearly every new thread, and a thorough round finds the rest.
    pub fn may_have_new(&self, _known: usize, thorough: bool) -> bool {
        STARTED.swap(false, Ordering::Relaxed) || thorough
    }

    pub fn list(&self) -> Vec<u32> {
        self.process.threads()
    }

    pub fn name(&self, thread: u32) -> Option<String> {
        let program =
            || Some(std::env::current_exe().ok()?.file_stem()?.to_string_lossy().into_owned());
        // The first thread goes by the program's name, as it does on Linux.
        thread_name(thread).or_else(|| (Some(thread) == self.first).then(program)?)
    }

    /// `None` once the thread has gone.
    pub fn find(&self, id: u32) -> Option<(Task, Clocks)> {
        Thread::find(&self.process, id).map(|(thread, clocks)| (Task(thread), clocks))
    }
}

pub struct Task(Thread);

impl Task {
    /// `None` once the thread has gone.
    pub fn cpu_ns(&mut self) -> Option<u64> {
        self.0.cpu_ns()
    }

    pub fn clocks(&self, _: &Tasks) -> Option<Clocks> {
        self.0.clocks()
    }

    pub fn is_still_blocked(&mut self, tasks: &Tasks, _cpu_ns: u64) -> bool {
        self.0.is_still_blocked(&tasks.process, &mut lock(&tasks.room))
    }

    pub fn state(&mut self, tasks: &Tasks) -> Option<(Clocks, Activity)> {
        self.0.poll(&tasks.process, &mut lock(&tasks.room), |_| {});
        Some(self.0.state())
    }

    /// The polls alone tell here how long a thread was runnable, so a hold needs no correction.
    pub fn resumed(&mut self, _: &Tasks) {}

    /// Only the agent's thread suspends others, and its rounds come often enough to find them.
    pub fn send_if_blocked(&mut self, _: &Tasks, _: &Message) -> Option<()> {
        None
    }

    /// Sends where the thread is blocked, or a sample of it running.
    /// `record` gives the address of the runtime's record of it, if it is a managed one.
    pub fn observe(&mut self, tasks: &Tasks, cpu_ns: u64, record: impl FnOnce() -> Option<u64>) {
        const MESSAGE_BYTES: usize = 32;
        let Some(ring) = super::ring() else { return };
        let (address, mut record) = (record(), None);
        let (mut room, mut claimed) = (lock(&tasks.room), None);
        // A place taken now keeps the sample in order with the thread's own events.
        let copied = self.0.poll(&tasks.process, &mut room, |len| {
            let slot = ring.claim(MESSAGE_BYTES + Capture::BYTES + len, ring.sample_backlog());
            claimed = slot.map(|slot| (slot, now_ns()));
            record = address.and_then(ThreadRecord::read);
        });
        let (clocks, activity) = self.0.state();
        let observed = |activity| Message::Observed { clocks, activity, snapshot: None };
        match (copied, claimed) {
            (Some(mut copied), Some((mut slot, time_ns))) => {
                if let Some(record) = record {
                    record.restore(&mut copied);
                }
                let blocked = activity == Activity::Blocked;
                let message = if blocked { encode(&observed(activity)) } else { Vec::new() };
                let mut head = [0; Capture::BYTES];
                Capture { cpu_ns, ..copied.capture }.encode(&mut head);
                let mut out = slot.bytes();
                for part in [&message, head.as_slice(), copied.stack] {
                    let _ = out.write_all(part);
                }
                slot.commit(self.0.id, time_ns, message.len(), head.len() + copied.stack.len());
                if blocked {
                    return;
                }
            }
            (Some(_), None) => ring.count_loss(Loss::Sample),
            (None, _) => {}
        }
        self.0.assume_running();
        send_about(self.0.id, &observed(Activity::Running));
    }
}
