//! Follows the threads of one process, and says of them what an agent inside it would.

use super::libraries::{Libraries, Version};
use super::stopper::{Miss, Request, Sample};
use super::task::{Counts, State, Status, Task};
use super::{Entry, Event};
use crate::os::command_of;
use flarewalk_protocol::{Clocks, Message};
use flarewalk_ring::Capture;
use flarewalk_ring::linux::now_ns;
use nix::time::{ClockId, clock_getcpuclockid};
use nix::unistd::Pid;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Duration;

/// A program is not stopped until it has used this much CPU time. A child often calls
/// `PTRACE_TRACEME` or starts a set-uid program at once, and neither works while it is traced.
const GRACE_NS: u64 = 5_000_000;
/// What is seen of a new process is kept back, in case it becomes a .NET host, until it has used this
/// much CPU time or has slept that long.
const PROBATION_CPU_NS: u64 = 30_000_000;
const PROBATION_NS: u64 = 100_000_000;
/// Any other time, such as a wait for a core, counts this many times less.
const AWAKE_DISCOUNT: u64 = 30;
/// A thread that is exiting refuses a stop too, but not this many.
const REFUSALS_TO_NOTE: u64 = 5;
const READING_INTERVAL_NS: u64 = 100_000_000;

struct Thread {
    task: Arc<Task>,
    name: String,
    page_faults: u64,
    /// Its counts when it was last seen blocked. Its stack is good until they move.
    blocked_at: Option<Counts>,
    /// The list of libraries that its stack went with, until a later reading has confirmed that.
    unconfirmed: Option<Version>,
    /// A stopper is at work on it.
    stopping: bool,
    /// How many stops in a row were refused.
    refusals: u64,
}

/// What one round found to do.
#[derive(Default)]
pub struct Round {
    pub running: Vec<Request>,
    pub children: Vec<u32>,
}

pub struct Process {
    pid: u32,
    /// `/proc/PID/task`, whose link count tells how many threads there are.
    folder: File,
    clock: ClockId,
    threads: BTreeMap<u32, Thread>,
    /// Threads that have ended but are still listed, as a main thread is until the last one ends.
    zombies: Vec<u32>,
    libraries: Libraries,
    /// The stack's base and the code's end, which change when another program is executed.
    image: Option<(u64, u64)>,
    /// The CPU clock from which on threads may be stopped, until it is reached.
    grace_until: Option<u64>,
    /// How much longer it may sleep before what is kept back is told.
    probation_ns: u64,
    looked_ns: u64,
    has_told: bool,
    next_reading: u64,
    resident_bytes: u64,
    notes: Vec<&'static str>,
    events: Vec<Event>,
}

impl Process {
    /// `earlier` tells that the process is older than the recording.
    pub fn open(pid: u32, earlier: bool) -> io::Result<Self> {
        let time_ns = now_ns();
        let mut process = Self {
            pid,
            folder: File::open(format!("/proc/{pid}/task"))?,
            clock: clock_getcpuclockid(Pid::from_raw(pid as i32))?,
            threads: BTreeMap::new(),
            zombies: Vec::new(),
            libraries: Libraries::default(),
            image: None,
            grace_until: (!earlier).then_some(GRACE_NS),
            probation_ns: if earlier { 0 } else { PROBATION_NS },
            looked_ns: time_ns,
            has_told: false,
            next_reading: 0,
            resident_bytes: 0,
            notes: Vec::new(),
            events: vec![Event::Joined { time_ns, command: command_of(pid), earlier }],
        };
        process.find_threads(earlier);
        Ok(process)
    }

    pub fn has_ended(&self) -> bool {
        self.threads.is_empty()
    }

    pub fn is_dotnet(&self) -> bool {
        self.libraries.dotnet
    }

    pub fn children(&self) -> Vec<u32> {
        self.threads.values().flat_map(|thread| thread.task.children()).collect()
    }

    /// Looks at every thread that has run since the last round.
    pub fn look(&mut self, buffer: &mut Vec<u8>) -> Round {
        let mut round = Round::default();
        self.find_threads(false);
        let mut threads = std::mem::take(&mut self.threads);
        let slept = self.probation_ns > 0
            && threads.values().all(|thread| {
                thread.blocked_at.is_some() && thread.blocked_at == thread.task.counts()
            });
        threads.retain(|&id, thread| {
            let alive = thread.stopping || self.look_at(thread, buffer, &mut round);
            if !alive {
                self.libraries.suspect = true;
                let last = thread.task.counts();
                self.zombies.extend(last.map(|_| id));
                self.send(id, Message::ThreadEnded(last.map(|counts| counts.clocks)));
            }
            alive
        });
        self.threads = threads;
        // An end and a start in one period leave the count as it was, until now.
        self.find_threads(false);

        let last_look_ns = std::mem::replace(&mut self.looked_ns, now_ns());
        let passed_ns = (self.looked_ns - last_look_ns) / if slept { 1 } else { AWAKE_DISCOUNT };
        self.probation_ns = self.probation_ns.saturating_sub(passed_ns);
        if self.grace_until.is_some_and(|until| self.cpu_ns().is_some_and(|used| used >= until)) {
            self.grace_until = None;
        }
        if self.grace_until.is_some() {
            round.running.clear();
        } else if self.libraries.are_foreign() {
            round.running.clear();
            self.note("is not an x86-64 program, so its stacks cannot be walked");
        }
        if now_ns() >= self.next_reading {
            self.next_reading = now_ns() + READING_INTERVAL_NS;
            self.send_reading();
        }
        self.send(self.pid, Message::Round);
        round
    }

    /// Whether the thread is still there.
    fn look_at(&mut self, thread: &mut Thread, buffer: &mut Vec<u8>, round: &mut Round) -> bool {
        let task = thread.task.clone();
        let Some(counts) = task.counts() else { return false };
        if thread.blocked_at == Some(counts) && self.libraries_were_known(thread) {
            return true;
        }
        thread.blocked_at = None;
        round.children.extend(task.children());
        let Some(status) = task.status() else { return false };
        if status.name != thread.name {
            thread.name.clone_from(&status.name);
            self.send(task.id, Message::ThreadNamed { name: status.name.clone(), managed: false });
        }
        self.notice_exec(&task, &status);
        // No library is loaded without a page fault.
        self.libraries.suspect |= status.page_faults != thread.page_faults;
        thread.page_faults = status.page_faults;

        let mut blocked = None;
        match task.state() {
            State::Ended => return false,
            State::Hidden if task.is_zombie() => return false,
            // So is a thread that is half-way through its exit.
            State::Hidden if status.resident_pages == 0 => {}
            State::Hidden => self.note(
                "could not be sampled, because it is set-uid, not dumpable, or no longer a \
                 descendant; record as root to see it",
            ),
            State::Running => {
                task.keep_files_open();
                self.refresh_libraries(&task, None);
                let stack_tops = task.stack_tops(status.stack_base);
                round.running.push(Request {
                    process: self.pid,
                    task: task.clone(),
                    stack_tops,
                    core: status.core,
                });
            }
            // Its registers belong to a program whose memory is gone.
            State::Blocked { .. } if !status.has_program() && task.counts() == Some(counts) => {
                let clocks = counts.clocks;
                self.send(task.id, Message::Observed { clocks, blocked: true, snapshot: None });
                (thread.blocked_at, thread.unconfirmed) = (Some(counts), None);
                return true;
            }
            State::Blocked { pc, sp } => {
                let capture = Capture::at(pc, sp);
                let stack = task.copy_stack(&capture, &task.stack_tops(status.stack_base), buffer);
                // It may have woken during the copy.
                if task.counts() == Some(counts) {
                    thread.blocked_at = Some(counts);
                    blocked = Some((capture, stack.to_vec()));
                    self.refresh_libraries(&task, Some(pc));
                    thread.unconfirmed = self.libraries.suspect.then_some(self.libraries.version);
                }
            }
        }
        self.observe(task.id, counts.clocks, blocked);
        true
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

    pub fn stop_began(&mut self, id: u32) {
        self.threads.entry(id).and_modify(|thread| thread.stopping = true);
    }

    pub fn stop_ended(&mut self, task: &Arc<Task>, sample: Result<Sample, Miss>) {
        let Some(thread) = self.threads.get_mut(&task.id) else { return };
        thread.stopping = false;
        thread.refusals =
            if matches!(sample, Err(Miss::Refused)) { thread.refusals + 1 } else { 0 };
        match sample {
            Ok(Sample { capture, stack, counts, waking }) => {
                self.refresh_libraries(task, Some(capture.pc));
                if waking {
                    self.observe(task.id, counts.clocks, Some((capture, stack)));
                } else {
                    self.push(task.id, None, Some((capture, stack)));
                }
            }
            Err(Miss::Refused) if thread.refusals == REFUSALS_TO_NOTE => self.note(
                "could not be stopped for a sample, because a debugger traces it or a sandbox \
                 forbids ptrace; only its blocked stacks are known",
            ),
            Err(_) => {}
        }
    }

    /// What there is to tell so far.
    pub fn take_events(&mut self) -> Vec<Event> {
        if self.probation_ns > 0 && self.cpu_ns().is_some_and(|used| used < PROBATION_CPU_NS) {
            return Vec::new();
        }
        self.probation_ns = 0;
        self.has_told = true;
        std::mem::take(&mut self.events)
    }

    /// The last events, when the process or its recording ends.
    pub fn finish(mut self) -> Vec<Event> {
        for (id, thread) in std::mem::take(&mut self.threads) {
            if let Some(counts) = thread.task.counts().filter(|&now| thread.blocked_at != Some(now))
            {
                self.observe(id, counts.clocks, None);
            }
        }
        self.send_reading();
        self.send(self.pid, Message::Round);
        self.events.push(Event::Left);
        self.events
    }

    /// The last events of a process that the agent takes over. What was kept back is dropped.
    pub fn hand_over(mut self) -> Vec<Event> {
        // A wrapper that did work of its own stays in the recording, but under its own name.
        self.events.retain(|event| !matches!(event, Event::Executed { .. }));
        let mut events = if self.has_told { self.finish() } else { Vec::new() };
        events.push(Event::HandedOver);
        events
    }

    fn find_threads(&mut self, earlier: bool) {
        let listed = self.folder.metadata().map_or(0, |folder| folder.nlink().saturating_sub(2));
        // A thread that executes a program takes over the main thread's id.
        let unchanged = listed as usize == self.threads.len() + self.zombies.len();
        if listed == 0 || unchanged && !self.threads.is_empty() {
            return;
        }
        self.zombies.clear();
        let entries =
            fs::read_dir(format!("/proc/{}/task", self.pid)).into_iter().flatten().flatten();
        for id in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
            if self.threads.contains_key(&id) {
                continue;
            }
            match Task::open(self.pid, id) {
                Ok(task) if task.is_zombie() => self.zombies.push(id),
                Ok(task) => {
                    let clocks = task.counts().unwrap_or_default().clocks;
                    self.send(id, Message::ThreadStarted { clocks, earlier, own: false });
                    let task = Arc::new(task);
                    let thread = Thread {
                        task,
                        name: String::new(),
                        page_faults: 0,
                        blocked_at: None,
                        unconfirmed: None,
                        stopping: false,
                        refusals: 0,
                    };
                    self.threads.insert(id, thread);
                }
                Err(error) if error.raw_os_error() == Some(nix::libc::EMFILE) => {
                    self.note(
                        "has threads that were left out for want of descriptors; raise ulimit -n",
                    );
                }
                Err(_) => {}
            }
        }
    }

    fn notice_exec(&mut self, task: &Task, status: &Status) {
        if !status.has_program() {
            return;
        }
        self.resident_bytes = status.resident_pages * 4096;
        let image = Some((status.stack_base, status.code_end));
        let earlier_image = std::mem::replace(&mut self.image, image);
        if earlier_image != image {
            self.libraries.expire();
            self.events.push(Event::Executed { command: command_of(task.id) });
            if earlier_image.is_some() {
                self.grace_until = self.cpu_ns().map(|used| used + GRACE_NS);
            }
            // At once, so that a .NET host is known for one before anything is told of it.
            self.refresh_libraries(task, None);
        }
    }

    fn refresh_libraries(&mut self, task: &Task, pc: Option<u64>) {
        // A program that has just started is still loading them.
        if self.grace_until.is_some() {
            self.libraries.expire();
        }
        if let Some(libraries) = self.libraries.refresh(task, pc) {
            self.send(
                task.id,
                Message::Libraries(flarewalk_protocol::Libraries {
                    loaded: libraries,
                    doubtful: Vec::new(),
                }),
            );
        }
    }

    fn cpu_ns(&self) -> Option<u64> {
        self.clock.now().ok().map(|time| Duration::from(time).as_nanos() as u64)
    }

    fn send_reading(&mut self) {
        if let Some(cpu_ns) = self.cpu_ns() {
            self.send(self.pid, Message::Reading { cpu_ns, resident_bytes: self.resident_bytes });
        }
    }

    fn note(&mut self, text: &'static str) {
        if !self.notes.contains(&text) {
            self.notes.push(text);
            // By name and not by pid, so that a program that is run a thousand times is noted once.
            let program = command_of(self.pid).into_iter().next().unwrap_or_default();
            self.send(self.pid, Message::Note(format!("The program {program:?} {text}.")));
        }
    }

    fn observe(&mut self, id: u32, clocks: Clocks, stack: Option<(Capture, Vec<u8>)>) {
        self.push(
            id,
            Some(Message::Observed { clocks, blocked: stack.is_some(), snapshot: None }),
            stack,
        );
    }

    fn send(&mut self, id: u32, message: Message<'static>) {
        self.push(id, Some(message), None);
    }

    fn push(
        &mut self,
        thread: u32,
        message: Option<Message<'static>>,
        stack: Option<(Capture, Vec<u8>)>,
    ) {
        self.events.push(Event::Entry(Box::new(Entry {
            thread,
            time_ns: now_ns(),
            message,
            stack,
        })));
    }
}
