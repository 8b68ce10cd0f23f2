//! The source for programs without a .NET runtime: turns what the tracer sees into records.

use crate::account::remark;
use crate::recorder::{Context, Source};
use crate::subject::Subject;
use crate::tracer::{self, Entry, Event, Scope, Stack, Tracer};
use crate::{Options, Problem, os};
use flarewalk_protocol::{Library, Message};
use flarewalk_recording::{Builder, Engine, Loss, Process, StackId};
use flarewalk_stacks::unwind::{Registers, StackCopy};
use flarewalk_stacks::{Leaf, Space, Start};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

pub(crate) use tracer::checks;

/// The longest that one poll goes on, so that signals and flushes get their turn.
const POLL_BUDGET: Duration = Duration::from_millis(50);
/// Less CPU time than this, or than a twentieth of all, may go unseen without a warning.
const NEGLIGIBLE_US: u64 = 50_000;
const IN_KERNEL: &str = "[in the kernel, stack unknown]";

pub(crate) fn attach(process: &os::Process, options: &Options) -> Result<Box<dyn Source>, Problem> {
    tracer::check_access(process.pid, options.ptrace)?;
    Native::start(process.pid, options, Scope { attached: true, only_ptrace: options.ptrace })
}

/// A machine's first perf event takes 10 ms or more to open, which must not be the command's first.
pub(crate) fn prepare() {
    let _ = os::perf::try_on(0);
}

/// Follows a command that has just been started. It must be polled after the agents' source.
pub(crate) fn follow(pid: u32, options: &Options) -> Result<Box<dyn Source>, Problem> {
    Native::start(pid, options, Scope { attached: false, only_ptrace: options.ptrace })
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
    kernel_us: u64,
    /// The engine that the processes are expected to get.
    engine: Engine,
}

struct Traced {
    subject: Subject,
    libraries: Vec<Library>,
    /// Its CPU time in the kernel, where that has no stacks.
    kernel_us: u64,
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
            kernel_us: 0,
            engine: if !scope.only_ptrace && os::perf::try_on(0).is_ok() {
                Engine::PerfEvents
            } else {
                Engine::Ptrace
            },
        }))
    }

    fn take(&mut self, context: &mut Context, pid: u32, event: Event) {
        match (event, self.traced.get_mut(&pid)) {
            (Event::Joined { time_ns, command, earlier }, _) => {
                let (start_us, engine) = (context.time_us(time_ns), self.engine.into());
                let process = Process {
                    pid,
                    command,
                    start_us,
                    engine,
                    rate_hz: self.rate_hz,
                    ..Process::default()
                };
                let space = Space::new(pid, None, context.shelf.clone(), None);
                let subject = Subject::new(context, process, space, !earlier);
                self.traced.insert(pid, Traced { subject, libraries: Vec::new(), kernel_us: 0 });
            }
            (Event::Left, Some(traced)) => {
                self.seen_us += traced.subject.finish(&mut context.out);
                self.used_us += traced.subject.cpu_us();
                self.kernel_us += traced.kernel_us;
                self.traced.remove(&pid);
            }
            (Event::HandedOver, _) => self.handed_over.push(pid),
            (event, Some(traced)) => traced.take(context, event),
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
        if self.kernel_us > NEGLIGIBLE_US.max(self.seen_us / 20) {
            context.warnings.push(format!(
                "{} ms of CPU time reads {IN_KERNEL}: {}.",
                self.kernel_us / 1000,
                Problem::KernelHidden
            ));
        }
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
    fn take(&mut self, context: &mut Context, event: Event) {
        match event {
            Event::Executed { command } => self.subject.process.command = command,
            Event::Libraries(libraries) => {
                self.libraries = libraries;
                self.subject.space.set_libraries(&mut context.out, &self.libraries);
            }
            Event::Mapped { range, library } => {
                let before = self.libraries.len();
                self.libraries.retain(|old| {
                    old.end <= range.start
                        || range.end <= old.start
                        || Some(old) == library.as_ref()
                });
                let library = library.filter(|new| !self.libraries.contains(new));
                if library.is_some() || self.libraries.len() < before {
                    self.libraries.extend(library);
                    self.subject.space.set_libraries(&mut context.out, &self.libraries);
                }
            }
            Event::Ran { thread, time_ns, cpu_ns, stack } => {
                let (time_us, in_kernel) =
                    (context.time_us(time_ns), matches!(stack, Stack::InKernel));
                let stack = walk(&mut self.subject.space, &mut context.out, stack);
                if let Some(account) = self.subject.account(thread) {
                    self.kernel_us += if in_kernel { account.unpaid_cpu_us(cpu_ns) } else { 0 };
                    account.ran(&mut context.out, time_us, cpu_ns, stack, u64::MAX);
                }
            }
            Event::Lost { time_ns, count } => {
                let time_us = context.time_us(time_ns);
                context.out.batch.losses.push(Loss { time_us, what: "samples".into(), count });
            }
            Event::Entry(entry) => self.take_entry(context, *entry),
            Event::Joined { .. } | Event::Left | Event::HandedOver => {}
        }
    }

    fn take_entry(&mut self, context: &mut Context, entry: Entry) {
        let (thread, time_us) = (entry.thread, context.time_us(entry.time_ns));
        let (out, subject) = (&mut context.out, &mut self.subject);
        match entry.message {
            Message::ThreadStarted { clocks, earlier, .. } => {
                subject.thread_started(out, thread, time_us, clocks, earlier)
            }
            Message::ThreadNamed { name, .. } => {
                subject.thread_named(out, thread, time_us, name, false)
            }
            Message::ThreadEnded(clocks) => _ = subject.thread_ended(out, thread, time_us, clocks),
            Message::Observed { clocks, .. } => {
                let stack = entry.stack.map(|stack| walk(&mut subject.space, out, stack));
                subject.looked(out, thread, time_us, clocks, stack)
            }
            Message::Round => subject.round(time_us),
            Message::Reading { cpu_ns, resident_bytes } => {
                out.batch.readings.push(subject.reading(time_us, cpu_ns, resident_bytes));
            }
            Message::Note(note) => context.warnings.push(note),
            _ => {}
        }
    }
}

fn walk(space: &mut Space, out: &mut Builder, stack: Stack) -> StackId {
    let (capture, piece) = match stack {
        Stack::Copied(copy) => *copy,
        Stack::Remark(text) => return remark(out, text),
        Stack::InKernel => return remark(out, IN_KERNEL),
    };
    let mut registers = Registers::new(capture.pc, capture.sp());
    for (number, &value) in (0..).zip(&capture.registers) {
        registers.set(number, (capture.known >> number & 1 == 1).then_some(value));
    }
    let stack = StackCopy { start: piece.start, bytes: &piece.bytes };
    space.walk(out, Start { registers, stack, code: &[] }, Leaf::Actual)
}
