//! Turns one agent's messages into records.
//!
//! Messages are taken in the order of the ring, in which code is described before it can run.
//! Native libraries are the exception: the agent lists them only at the end of each round. So
//! entries wait for the end of their round.

mod captures;

use super::awaits::Tasks;
use super::connection::{Entries, Joined};
use super::counts::Counts;
use super::heap::HeapDump;
use crate::Problem;
use crate::recorder::Context;
use crate::subject::Subject;
use captures::locator;
use flarewalk_clr::events::Event;
use flarewalk_events::{Folder, Site};
use flarewalk_protocol::{Allocations, Channel, Libraries, Message, Sampler, Settings, decode};
use flarewalk_recording::{self as recording, AllocationMode, Engine, FrameId, Process, Reading};
use flarewalk_ring::{Entry, Loss};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::sync::Arc;

/// Entries do not wait for the end of a round behind more chunks than this.
const MAX_WAITING: usize = 32;

pub(super) struct Interpreter {
    pub subject: Subject,
    /// The call patterns that matched, by index.
    pub matched: Vec<u32>,
    /// What to subtract from the agent's clock to get the recording's.
    origin_ns: u64,
    events: bool,
    live: bool,
    folder: Folder,
    counts: Counts,
    /// Only with `--async`.
    tasks: Option<Tasks>,
    /// Only with `--heap`.
    heap: Option<HeapDump>,
    /// Chunks, each with how many of its entries are done.
    waiting: VecDeque<(Entries, usize)>,
    /// The method that each thread compiled last.
    compiled: FxHashMap<u32, FrameId>,
    own_thread: Option<u32>,
    latest_us: u64,
    finished: bool,
    channel: Arc<Channel>,
}

impl Interpreter {
    pub fn new(
        context: &mut Context,
        joined: Joined,
        settings: &Settings,
        withhold_messages: bool,
    ) -> Self {
        let Joined { pid, command, terms, hello, clock_offset_ns, memory, channel } = joined;
        if std::mem::take(&mut context.origin_floats) {
            context.origin_ns = hello.time_ns.wrapping_add(clock_offset_ns);
        }
        let origin_ns = context.origin_ns.wrapping_sub(clock_offset_ns);
        let start_us = hello.time_ns.wrapping_sub(origin_ns) / 1000;
        let engine = match hello.sampler {
            Sampler::CpuTimer => Engine::CpuTimer,
            Sampler::PerfEvents => Engine::PerfEvents,
            Sampler::Safepoint => Engine::Safepoint,
            Sampler::Suspend => Engine::Suspend,
        };
        let allocation_mode = match hello.allocations {
            Allocations::Off => AllocationMode::Off,
            Allocations::Sampled if hello.rough_allocations => AllocationMode::Rough,
            Allocations::Sampled => AllocationMode::Sampled,
            Allocations::Exact => AllocationMode::Exact,
        };
        if terms.avoid_timers && !settings.safepoint {
            context.warnings.push(format!(
                "{}.",
                Problem::UnsafeTimers { pid, perf: terms.perf_errno.is_none() }
            ));
        } else if let Some(errno) = hello.perf_errno {
            let problem = Problem::PerfDenied(std::io::Error::from_raw_os_error(errno));
            context.warnings.push(format!(
                "Sampling at {} Hz, not {}: {problem}.",
                hello.rate_hz, settings.rate_hz
            ));
        }
        let process = Process {
            pid,
            command,
            runtime_version: Some(hello.runtime_version.map(|part| part.to_string()).join(".")),
            start_us,
            engine: engine.into(),
            rate_hz: hello.rate_hz,
            allocation_mode: allocation_mode.into(),
            runtime_events: settings.events,
            ..Process::default()
        };
        let space = crate::os::space(
            pid,
            memory,
            context.shelf.clone(),
            (!hello.from_start || hello.callbacks).then(|| locator(channel.clone())),
        );
        let mut folder = Folder::default();
        folder.withhold_messages = withhold_messages || hello.callbacks;
        if hello.from_start {
            folder.start_with_empty_heap();
        }
        Self {
            subject: Subject::new(context, process, space, hello.from_start),
            matched: Vec::new(),
            origin_ns,
            events: settings.events,
            live: settings.live,
            folder,
            counts: Counts::new(allocation_mode == AllocationMode::Exact),
            tasks: settings.awaits.then(Tasks::default),
            heap: settings.heap.then(HeapDump::default),
            waiting: VecDeque::new(),
            compiled: FxHashMap::default(),
            own_thread: None,
            latest_us: start_us,
            finished: false,
            channel,
        }
    }

    /// Whether the process went away without ending the session.
    pub fn died(&self) -> bool {
        !self.finished
    }

    pub fn take(&mut self, context: &mut Context, entries: Entries) {
        for &(loss, count) in &entries.losses {
            if loss == Loss::Description {
                self.tasks.iter_mut().for_each(Tasks::forget_turns);
            }
            let what = match loss {
                Loss::Sample => "samples",
                Loss::Event => "events",
                Loss::Description => "other records",
            };
            context.out.batch.losses.push(recording::Loss {
                time_us: self.latest_us,
                what: what.into(),
                count,
            });
        }
        let mut done = 0;
        for index in 0..entries.len() {
            let libraries = match flarewalk_protocol::round_boundary(entries.get(index).message) {
                Some(Message::Libraries(listed)) => Some(listed),
                Some(_) => None,
                None => continue,
            };
            if let Some(Libraries { loaded, doubtful }) = &libraries {
                self.subject.space.blend_libraries(&mut context.out, loaded, doubtful);
            }
            self.drain(context);
            (done..=index).for_each(|index| self.entry(context, entries.get(index)));
            if let Some(Libraries { loaded, .. }) = &libraries {
                self.subject.space.set_libraries(&mut context.out, loaded);
            }
            done = index + 1;
        }
        if done < entries.len() {
            self.waiting.push_back((entries, done));
        }
        if self.waiting.len() > MAX_WAITING {
            self.drain(context);
        }
    }

    /// Takes in the entries that were waiting for the end of their round.
    pub fn drain(&mut self, context: &mut Context) {
        while let Some((entries, done)) = self.waiting.pop_front() {
            (done..entries.len()).for_each(|index| self.entry(context, entries.get(index)));
        }
    }

    pub fn finish(mut self, context: &mut Context, crashed: bool) {
        self.folder.finish(&mut context.out, self.latest_us, crashed);
        self.finish_tasks(context);
        self.finish_survivors(context);
        self.finish_heap(context);
        let seen_us = self.subject.finish(&mut context.out);
        let missed_ms = self.subject.cpu_us().saturating_sub(seen_us + seen_us / 20) / 1000;
        if missed_ms >= 20 {
            let (pid, missed_ms) =
                (self.subject.process.pid, (self.subject.cpu_us() - seen_us) / 1000);
            context.warnings.push(format!("Process {pid} used {missed_ms} ms of CPU time on threads that ended before they were seen."));
        }
    }

    fn finish_tasks(&mut self, context: &mut Context) {
        let Some(tasks) = &mut self.tasks else { return };
        tasks.finish(&mut context.out, self.latest_us);
        if tasks.overflowed {
            let note =
                "Over a million tasks were under way at once, so some lack their async callers.";
            context.warnings.push(note.to_owned());
        }
    }

    fn finish_survivors(&mut self, context: &mut Context) {
        if !self.live || self.counts.collected {
            return;
        }
        let earlier = self.counts.end_unchecked(&mut context.out).map(|time_us| {
            format!(" `--to {}ms` shows what earlier collections had left.", time_us / 1000)
        });
        context.warnings.push(format!(
            "Process {} made no last collection, so what was alive at its end is unknown, and none of it is shown.{} To check it, end the recording with `-d`, or with SIGTERM to Flarewalk.",
            self.subject.process.pid,
            earlier.unwrap_or_default()
        ));
    }

    fn finish_heap(&mut self, context: &mut Context) {
        let Some(heap) = self.heap.take() else { return };
        let Process { id, pid, .. } = self.subject.process;
        match heap.finish(&mut context.out, &mut self.subject.space) {
            Some(pieces) => context.snapshots.push((id, pieces)),
            None => context.warnings.push(format!(
                "Process {pid} ended before it could list its heap. To take the snapshot earlier, end the recording with `-d`."
            )),
        }
    }

    fn recording_ns(&self, agent_ns: u64) -> u64 {
        (agent_ns.wrapping_sub(self.origin_ns).cast_signed()).max(0).cast_unsigned()
    }

    fn entry(&mut self, context: &mut Context, entry: Entry) {
        let (out, thread, time_us) =
            (&mut context.out, entry.thread, self.recording_ns(entry.time_ns) / 1000);
        self.latest_us = self.latest_us.max(time_us);
        if entry.message.is_empty() {
            return self.sample(out, entry, time_us).unwrap_or(());
        }
        let Some(message) = decode(entry.message) else {
            return out.batch.losses.push(recording::Loss {
                time_us,
                what: "unreadable records".into(),
                count: 1,
            });
        };
        match message {
            Message::ThreadStarted { clocks, earlier, own } => {
                self.own_thread = own.then_some(thread).or(self.own_thread);
                self.subject.thread_started(out, thread, time_us, clocks, earlier);
            }
            Message::ThreadNamed { name, managed } => {
                self.subject.thread_named(out, thread, time_us, name, managed)
            }
            Message::ThreadEnded(clocks) => {
                self.compiled.remove(&thread);
                if let Some(id) = self.subject.thread_ended(out, thread, time_us, clocks) {
                    self.folder.end_thread(out, id, time_us);
                    self.tasks.iter_mut().for_each(|tasks| tasks.thread_ended(id));
                }
            }
            Message::Observed { clocks, blocked, snapshot } => {
                self.observed(out, entry, time_us, clocks, blocked, snapshot)
            }
            Message::Round if self.finished => {}
            Message::Round => {
                self.subject.round(time_us);
                self.counts.forget_ended();
            }
            Message::Reading { cpu_ns, resident_bytes } => {
                self.tasks.iter_mut().for_each(|tasks| tasks.flush(out, time_us));
                let reading = self.subject.reading(time_us, cpu_ns, resident_bytes);
                out.batch
                    .readings
                    .push(Reading { heap_bytes: self.folder.heap_bytes(), ..reading });
            }
            Message::Libraries(_) => {}
            Message::ModuleLoaded(module) => {
                self.subject.correct_runtime_version(&module.path);
                self.subject.space.load_module(out, &module)
            }
            Message::ModuleUnloaded(module) => self.subject.space.unload_module(module),
            Message::AppDomain(name) => self.subject.process.app_domain = Some(name),
            Message::Compiled(code) => {
                _ = self.compiled.insert(thread, self.subject.space.add_code(out, code))
            }
            Message::CodeMapped { start, map } => self.subject.space.map_code(start, map),
            Message::CodeFreed(start) => self.subject.space.free_code(start),
            Message::Event { id, payload, type_id, tracked } => {
                let Some(event) = Event::parse(id, payload).filter(|_| self.events) else { return };
                let mut site = self.site(out, entry, time_us);
                site.stack = self.mend(out, thread, time_us, site.stack);
                let method = match event {
                    Event::CatchStart { address, .. } => self.subject.space.frame_at(out, address),
                    Event::MethodLoad(_) => self.compiled.remove(&thread),
                    _ => None,
                };
                let type_name = type_id.and_then(|id| self.subject.space.type_name(out, &id));
                self.folder.fold(
                    out,
                    site,
                    &event,
                    flarewalk_events::Subject { method, type_name },
                );
                if let Some((tracked, &allocation)) = tracked.zip(out.batch.allocations.last()) {
                    self.counts.track(tracked, allocation);
                }
            }
            Message::Callback { event, type_id, method } => {
                let site = self.site(out, entry, time_us);
                let space = &mut self.subject.space;
                let method = method.map(|method| space.method_frame(out, &method));
                let type_name = type_id.and_then(|id| space.type_name(out, &id));
                self.folder.fold(
                    out,
                    site,
                    &event,
                    flarewalk_events::Subject { method, type_name },
                );
            }
            Message::Task(event) => {
                let Site { thread, stack, .. } = self.site(out, entry, time_us);
                self.tasks
                    .iter_mut()
                    .for_each(|tasks| tasks.take(out, time_us, thread, stack, event));
            }
            Message::Heap { number, part } => {
                if let Some(heap) = &mut self.heap {
                    heap.take(time_us, number, part);
                    context.taking_snapshot = true;
                }
            }
            Message::PatternMatched(index) => self.matched.push(index),
            Message::Collected => self.counts.collected = true,
            Message::Note(note) => context.warnings.push(note),
            Message::Finished => {
                self.finished = true;
                self.channel.hang_up();
            }
            Message::Spans(mut spans) => {
                spans.iter_mut().for_each(|span| span.start_ns = self.recording_ns(span.start_ns));
                self.counts.spans(out, &spans);
            }
            counted @ (Message::Picked { .. }
            | Message::Swept { .. }
            | Message::Counter { .. }
            | Message::Counts(_)
            | Message::Traced { .. }) => {
                let mut site = self.site(out, entry, time_us);
                // A counter serves every later turn with the same stack, whoever awaits it.
                if matches!(counted, Message::Picked { .. }) {
                    site.stack = self.mend(out, thread, time_us, site.stack);
                }
                let bytes = self.counts.take(out, &mut self.subject.space, site, counted);
                self.folder.count_allocated(bytes);
            }
        }
    }
}
