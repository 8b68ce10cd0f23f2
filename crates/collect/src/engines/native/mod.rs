//! The engine for programs without a .NET runtime, which samples a process and its descendants
//! from outside.
//!
//! Each system's tracer says of a process what an agent inside it would.

mod event;
#[cfg_attr(unix, path = "linux/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod system;

#[cfg(windows)]
pub use system::guard;
pub(crate) use system::{Blocks, checks, prepare, ptrace_exists};

use crate::engine::{Context, Engine, POLL_BUDGET};
use crate::gauge::MemoryGauge;
use crate::{Options, Problem};
use event::{Event, Stack};
use flarewalk_processor::{Body, Entry, IN_KERNEL, Processor, RawStack, Setup, Totals};
use flarewalk_protocol::Message;
use flarewalk_recording::Process;
use flarewalk_stacks::arch::StackCopy;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::time::Instant;
use system::Tracer;

/// Less CPU time than this, or than a twentieth of all, may go unseen without a warning.
const NEGLIGIBLE_US: u64 = 50_000;
/// How many of the processes that each engine has told of are remembered.
const MOST_REMEMBERED: usize = 1024;

const NO_HOOK: &str = "No process loaded the hook of `--native-alloc`, so native allocations are missing. The program must be linked dynamically, keep LD_PRELOAD, and not be set-user-ID.";

#[derive(Clone, Copy)]
pub(crate) struct Scope {
    /// The process is older than the recording. Its older children are then left out.
    attached: bool,
    /// Neither perf events nor the agent are used. Otherwise a launched .NET process is left to the agent.
    #[cfg_attr(windows, expect(dead_code, reason = "`--engine ptrace` is refused there"))]
    only_ptrace: bool,
}

pub(crate) fn attach(
    process: &crate::os::Process,
    options: &Options,
) -> Result<Box<dyn Engine>, Problem> {
    if options.settings.native_allocations {
        return Err(Problem::LaunchOnly("For a native program, `--native-alloc`"));
    }
    system::check_access(process.pid, options.ptrace)?;
    Native::start(process.pid, options, Scope { attached: true, only_ptrace: options.ptrace }, None)
}

/// Follows a command that has just been started. It must be polled after the agents' engine.
pub(crate) fn follow(
    pid: u32,
    options: &Options,
    blocks: Option<Blocks>,
) -> Result<Box<dyn Engine>, Problem> {
    Native::start(pid, options, Scope { attached: false, only_ptrace: options.ptrace }, blocks)
}

struct Native {
    tracer: Tracer,
    waiting: VecDeque<(u32, Event)>,
    /// What the processes' records start from.
    template: Process,
    processors: FxHashMap<u32, Processor>,
    /// The last processes that were left to an agent that has not joined, and those whose agent has.
    handed_over: VecDeque<u32>,
    taken_over: VecDeque<u32>,
    /// Of the processes that have ended.
    totals: Totals,
    /// The malloc hook was preloaded, and no process has been heard of through it.
    misses_hook: bool,
}

impl Native {
    fn start(
        pid: u32,
        options: &Options,
        scope: Scope,
        blocks: Option<Blocks>,
    ) -> Result<Box<dyn Engine>, Problem> {
        let (rate_hz, misses_hook) =
            (options.settings.rate_hz.clamp(1, system::MAX_RATE_HZ), blocks.is_some());
        let tracer = Tracer::start(pid, rate_hz, scope, blocks)
            .map_err(Problem::doing("follow the process"))?;
        let engine = system::engine(scope);
        let template = Process { engine: engine.into(), rate_hz, ..Process::default() };
        let (waiting, processors, handed_over, taken_over, totals) = Default::default();
        Ok(Box::new(Self {
            tracer,
            waiting,
            template,
            processors,
            handed_over,
            taken_over,
            totals,
            misses_hook,
        }))
    }

    fn take(&mut self, context: &mut Context, pid: u32, event: Event) {
        match event {
            Event::Joined { time_ns, command, earlier } => {
                let start_us = context.time_us(time_ns);
                let process = Process { pid, command, start_us, ..self.template.clone() };
                let gauge = Box::new(MemoryGauge::new(pid, context.origin_ns));
                let setup =
                    Setup { process, from_start: !earlier, gauge: Some(gauge), ..Setup::default() };
                let space = crate::os::space(pid, None, context.images.clone(), None);
                self.processors.insert(pid, Processor::new(&mut context.output, setup, space));
            }
            Event::Entry(entry) => {
                let Some(processor) = self.processors.get_mut(&pid) else { return };
                let event::Entry { thread, time_ns, body, stack } = *entry;
                self.misses_hook &= !matches!(body, Body::Message(Message::Block { .. }));
                let stack = match &stack {
                    Some(Stack::Copied(copy)) => RawStack::Copied(
                        &copy.0,
                        StackCopy { start: copy.1.start, bytes: &copy.1.bytes },
                    ),
                    Some(Stack::Remark(text)) => RawStack::Remark(text),
                    None => RawStack::None,
                };
                let time_us = context.time_us(time_ns);
                processor.take(&mut context.output, Entry { thread, time_us, body, stack });
            }
            Event::Left => {
                let Some(processor) = self.processors.remove(&pid) else { return };
                let Totals { used_us, seen_us, kernel_us } =
                    processor.finish(&mut context.output, false);
                self.totals.used_us += used_us;
                self.totals.seen_us += seen_us;
                self.totals.kernel_us += kernel_us;
            }
            // Either engine may tell of a .NET process first. This one does twice if it met it in `execve`.
            Event::HandedOver if self.taken_over.contains(&pid) => {}
            Event::HandedOver => remember(&mut self.handed_over, pid),
        }
    }

    fn has_met_dotnet(&self) -> bool {
        !(self.handed_over.is_empty() && self.taken_over.is_empty())
    }

    /// Threads and children that live for less than a period can come and go between two polls.
    fn warn_of_unseen_time(&self, context: &mut Context) {
        let all_native = context.exit.is_some() && !self.has_met_dotnet();
        let children_us = if all_native { self.tracer.launched_cpu_us() } else { 0 };
        let used_us = self.totals.used_us.max(children_us);
        let missed_us = used_us.saturating_sub(self.totals.seen_us);
        if missed_us > NEGLIGIBLE_US.max(used_us / 20) {
            context.output.warnings.push(format!(
                "Of the CPU time of native programs, {} of {} ms went to threads and processes that ended before they were seen; a higher --rate sees more.",
                missed_us / 1000,
                used_us / 1000
            ));
        }
    }
}

fn remember(processes: &mut VecDeque<u32>, pid: u32) {
    processes.push_front(pid);
    processes.truncate(MOST_REMEMBERED);
}

impl Engine for Native {
    fn poll(&mut self, context: &mut Context) -> bool {
        for pid in context.new_agents.drain(..) {
            self.handed_over.retain(|&other| other != pid);
            remember(&mut self.taken_over, pid);
        }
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

    fn each_processor(&mut self, visit: &mut dyn FnMut(&mut Processor)) {
        self.processors.values_mut().for_each(visit);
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
        if self.totals.kernel_us > NEGLIGIBLE_US.max(self.totals.seen_us / 20) {
            context.output.warnings.push(format!(
                "{} ms of CPU time reads {IN_KERNEL}: {}.",
                self.totals.kernel_us / 1000,
                Problem::KernelHidden
            ));
        }
        if self.misses_hook && !self.has_met_dotnet() {
            context.output.warnings.push(NO_HOOK.into());
        }
        // With nothing recorded at all, the recorder says why.
        let recorded = self.totals.used_us > 0 || !self.taken_over.is_empty();
        let missed = self.handed_over.back();
        if let Some(pid) = missed.filter(|_| recorded) {
            context.output.warnings.push(format!(
                "Process {pid} is a .NET host that did not load the agent, so it is not recorded; \
                 check that it runs .NET 8 or later, keeps its environment, and has no \
                 DOTNET_EnableDiagnostics variable set to 0."
            ));
        }
    }
}
