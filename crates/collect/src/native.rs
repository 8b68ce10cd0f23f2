//! The source for programs without a .NET runtime: turns what the tracer sees into records.

use crate::account::remark;
use crate::ptrace::{self, Entry, Event, Scope, Tracer};
use crate::recorder::{Context, Source};
use crate::subject::Subject;
use crate::{Options, Problem, os};
use flarewalk_protocol::Message;
use flarewalk_recording::{Builder, Engine, Process, StackId};
use flarewalk_ring::Capture;
use flarewalk_stacks::unwind::{Registers, StackCopy};
use flarewalk_stacks::{Leaf, Space, Start};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// The longest that one poll goes on, so that signals and flushes get their turn.
const POLL_BUDGET: Duration = Duration::from_millis(50);
/// Less CPU time than this, or than a twentieth of all, may go unseen without a warning.
const NEGLIGIBLE_US: u64 = 50_000;

pub(crate) fn attach(process: &os::Process, options: &Options) -> Result<Box<dyn Source>, Problem> {
    ptrace::check_access(process.pid)?;
    Native::start(process.pid, options, Scope { attached: true, leave_dotnet: false })
}

/// Follows a command that has just been started. It must be polled after the agents' source.
pub(crate) fn follow(pid: u32, options: &Options) -> Result<Box<dyn Source>, Problem> {
    Native::start(pid, options, Scope { attached: false, leave_dotnet: !options.ptrace })
}

struct Native {
    tracer: Tracer,
    waiting: VecDeque<(u32, Event)>,
    rate_hz: u32,
    traced: FxHashMap<u32, Traced>,
    /// The processes that were left to the agent, and those that it has taken on.
    handed_over: Vec<u32>,
    taken_over: FxHashSet<u32>,
    /// The CPU time of the processes that have ended: by their clocks, and on threads that were seen.
    used_us: u64,
    seen_us: u64,
}

struct Traced {
    subject: Subject,
    /// The process's CPU clock when it joined, and now.
    cpu_ns: (Option<u64>, u64),
}

impl Native {
    fn start(pid: u32, options: &Options, scope: Scope) -> Result<Box<dyn Source>, Problem> {
        let rate_hz = options.settings.rate_hz;
        let tracer = Tracer::start(pid, rate_hz, scope)
            .map_err(Problem::doing("follow the process in /proc"))?;
        let (waiting, traced, handed_over, taken_over) = Default::default();
        Ok(Box::new(Self {
            tracer,
            waiting,
            rate_hz,
            traced,
            handed_over,
            taken_over,
            used_us: 0,
            seen_us: 0,
        }))
    }

    fn take(&mut self, context: &mut Context, pid: u32, event: Event) {
        match (event, self.traced.get_mut(&pid)) {
            (Event::Joined { time_ns, command, earlier }, _) => {
                let (start_us, engine) = (context.time_us(time_ns), Engine::Ptrace.into());
                let process = Process {
                    pid,
                    command,
                    start_us,
                    engine,
                    rate_hz: self.rate_hz,
                    ..Process::default()
                };
                let space = Space::new(pid, None, context.shelf.clone(), None);
                let subject = Subject::new(&mut context.out, process, space);
                self.traced.insert(pid, Traced { subject, cpu_ns: ((!earlier).then_some(0), 0) });
            }
            (Event::Executed { command }, Some(traced)) => traced.subject.process.command = command,
            (Event::Entry(entry), Some(traced)) => traced.take(context, *entry),
            (Event::Left, Some(traced)) => {
                self.seen_us += traced.subject.finish(&mut context.out);
                self.used_us += traced.cpu_us();
                self.traced.remove(&pid);
            }
            (Event::HandedOver, _) => self.handed_over.push(pid),
            (_, None) => {}
        }
    }

    /// Threads and children that live for less than a period can come and go between two looks.
    fn warn_of_unseen_time(&self, context: &mut Context) {
        let all_native =
            context.exit.is_some() && self.handed_over.is_empty() && self.taken_over.is_empty();
        let children = getrusage(UsageWho::RUSAGE_CHILDREN).ok().filter(|_| all_native);
        let children_us = children
            .map_or(0, |usage| (usage.user_time() + usage.system_time()).num_microseconds());
        let used_us = self.used_us.max(children_us.cast_unsigned());
        let missed_us = used_us.saturating_sub(self.seen_us);
        if missed_us > NEGLIGIBLE_US.max(used_us / 20) {
            context.warnings.push(format!(
                "{} of {} ms of CPU time went to threads and processes that ended before they were seen; a higher --rate sees more.",
                missed_us / 1000,
                used_us / 1000
            ));
        }
    }
}

impl Source for Native {
    fn poll(&mut self, context: &mut Context) -> bool {
        let managed =
            context.out.batch.processes.iter().filter(|process| process.runtime_version.is_some());
        self.taken_over.extend(managed.map(|process| process.pid));
        if self.waiting.is_empty() {
            self.waiting = self.tracer.drain().into();
        }
        let started = Instant::now();
        while let Some((pid, event)) = self.waiting.pop_front() {
            // The duration counts from when the recorder hears of a process, so it hears at once.
            let joined = matches!(event, Event::Joined { .. });
            self.take(context, pid, event);
            if joined || started.elapsed() > POLL_BUDGET {
                return true;
            }
        }
        false
    }

    fn flush(&mut self, context: &mut Context) {
        self.traced.values_mut().for_each(|traced| traced.subject.flush(&mut context.out));
    }

    fn stop(&mut self) {
        self.tracer.stop();
    }

    fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.tracer.is_done()
    }

    fn finish(&mut self, context: &mut Context) {
        while !self.is_idle() {
            self.poll(context);
        }
        self.warn_of_unseen_time(context);
        // With nothing recorded at all, the recorder says why.
        let recorded = self.used_us > 0 || !self.taken_over.is_empty();
        let missed = self.handed_over.iter().find(|pid| !self.taken_over.contains(pid));
        if let Some(pid) = missed.filter(|_| recorded) {
            context.warnings.push(format!(
                "Process {pid} is a .NET host that did not load the agent, so it is not recorded; \
                 check that it runs .NET 8 or later, keeps its environment, and has no \
                 DOTNET_EnableDiagnostics variable set to 0."
            ));
        }
    }
}

impl Traced {
    fn cpu_us(&self) -> u64 {
        self.cpu_ns.1.saturating_sub(self.cpu_ns.0.unwrap_or(0)) / 1000
    }

    fn take(&mut self, context: &mut Context, entry: Entry) {
        let (thread, time_us) = (entry.thread, context.time_us(entry.time_ns));
        let (out, subject) = (&mut context.out, &mut self.subject);
        let walked = entry.stack.map(|(capture, bytes)| {
            (capture.cpu_ns, walk(&mut subject.space, out, &capture, &bytes))
        });
        let Some(message) = entry.message else {
            if let Some(((cpu_ns, stack), account)) = walked.zip(subject.account(thread)) {
                account.ran(out, time_us, cpu_ns, stack, u64::MAX);
            }
            return;
        };
        match message {
            Message::ThreadStarted { clocks, earlier, .. } => {
                subject.thread_started(out, thread, time_us, clocks, earlier)
            }
            Message::ThreadNamed { name, .. } => {
                subject.thread_named(out, thread, time_us, name, false)
            }
            Message::ThreadEnded(clocks) => _ = subject.thread_ended(out, thread, time_us, clocks),
            Message::Observed { clocks, blocked, .. } => {
                let unwalked = || blocked.then(|| remark(out, "[in execve or exit]"));
                let stack = walked.map(|(_, stack)| stack).or_else(unwalked);
                subject.looked(out, thread, time_us, clocks, stack)
            }
            Message::Round => subject.round(time_us),
            Message::Libraries(libraries) => subject.space.set_libraries(out, &libraries.loaded),
            Message::Reading { cpu_ns, resident_bytes } => {
                self.cpu_ns = (self.cpu_ns.0.or(Some(cpu_ns)), cpu_ns);
                out.batch.readings.push(self.subject.reading(
                    time_us,
                    self.cpu_us(),
                    resident_bytes,
                ));
            }
            Message::Note(note) => context.warnings.push(note),
            _ => {}
        }
    }
}

fn walk(space: &mut Space, out: &mut Builder, capture: &Capture, bytes: &[u8]) -> StackId {
    let mut registers = Registers::new(capture.pc, capture.sp());
    for (number, &value) in (0..).zip(&capture.registers) {
        registers.set(number, (capture.known >> number & 1 == 1).then_some(value));
    }
    let stack = StackCopy { start: capture.stack_start(), bytes };
    space.walk(out, Start { registers, stack, code: &[] }, Leaf::Actual)
}
