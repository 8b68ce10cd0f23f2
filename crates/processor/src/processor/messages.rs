//! What each of the protocol's messages does.

use super::Processor;
use super::stacks::At;
use crate::output::Output;
use flarewalk_protocol::{Counted, Libraries, Message};
use flarewalk_recording::{Builder, Footprint, Reading};
use flarewalk_stacks::Deed;

/// A hook runs before `Main`, or as the recording attaches.
const HOOK_PATIENCE_US: u64 = 10_000_000;

impl Processor {
    fn take_footprint(&mut self, out: &mut Builder, resident_bytes: u64, is_last: bool) {
        let read = |gauge: &mut Box<dyn super::Gauge>| {
            gauge.read(&self.libraries, resident_bytes, is_last)
        };
        let Some(footprint) = self.gauge.as_mut().and_then(read) else { return };
        if self.events.heap_bytes().is_none() && self.state.process.runtime_events {
            let used =
                footprint.generations.iter().map(|it| it.used_bytes).reduce(u64::saturating_add);
            used.into_iter().for_each(|bytes| self.events.start_with_heap(bytes));
        }
        out.batch.footprints.push(Footprint { process: self.state.process.id, ..footprint });
    }

    pub(super) fn take_message(&mut self, output: &mut Output, at: At, message: Message) {
        let (At { thread, time_us, .. }, out) = (at, &mut output.builder);
        match message {
            Message::ThreadStarted { clocks, earlier, own } => {
                self.own_threads.extend(own.then_some(thread));
                self.may_be_waiting.extend(earlier.then_some(thread));
                self.state.thread_started(out, thread, time_us, clocks, earlier);
            }
            Message::ThreadNamed { name, managed } => {
                self.state.thread_named(out, thread, time_us, name, managed)
            }
            Message::ThreadEnded(clocks) => {
                self.compiled.remove(&thread);
                self.own_threads.remove(&thread);
                self.sites.end_thread(thread);
                if let Some(id) = self.state.thread_ended(out, thread, time_us, clocks) {
                    self.events.end_thread(out, id, time_us);
                    self.census.end_thread(id);
                    self.tasks.iter_mut().for_each(|tasks| tasks.thread_ended(id));
                }
            }
            Message::Observed { clocks, activity, snapshot } => {
                self.polled(out, at, clocks, activity, snapshot)
            }
            Message::Round if self.finished => {}
            Message::Round => {
                self.state.round(time_us);
                self.counts.forget_ended();
            }
            Message::Reading { cpu_ns, resident_bytes, sampling_ns } => {
                self.reading_us = time_us;
                let agent_ns = std::mem::take(&mut self.agent_ns).saturating_add(sampling_ns);
                output.agent_ns = output.agent_ns.saturating_add(agent_ns);
                let pool_delay_us =
                    self.tasks.as_mut().map_or(0, |tasks| std::mem::take(&mut tasks.pool_delay_us));
                self.take_footprint(out, resident_bytes, false);
                self.state.pay_unseen(out);
                let reading = self.state.reading(time_us, cpu_ns, resident_bytes);
                out.batch.readings.push(Reading {
                    heap_bytes: self.events.heap_bytes(),
                    pool_delay_us,
                    ..reading
                });
                if time_us > self.state.process.start_us.saturating_add(HOOK_PATIENCE_US) {
                    self.miss_hook(output);
                }
            }
            Message::Libraries(Libraries { loaded, doubtful }) => {
                self.state.space.blend_libraries(out, &loaded, &doubtful)
            }
            Message::ModuleLoaded(module) => {
                self.state.correct_runtime_version(&module.path);
                self.state.space.load_module(out, &module)
            }
            Message::ModuleUnloaded(module) => self.state.space.unload_module(module),
            Message::AppDomain(name) => self.state.process.app_domain = Some(name),
            Message::Compiled(code) => {
                _ = self.compiled.insert(thread, self.state.space.add_code(out, code))
            }
            Message::CodeMapped { start, map } => self.state.space.map_code(start, map),
            Message::CodeFreed(start) => self.state.space.free_code(start),
            Message::Event { .. }
            | Message::Callback { .. }
            | Message::Thrown(_)
            | Message::Caught { .. }
            | Message::Skipped(_)
            | Message::Census(_) => self.take_event(out, at, message),
            Message::Task(event, mark) => self.take_task(out, at, event, mark),
            Message::Hook(news) => self.take_hook(output, at, news),
            Message::Holding { waiter } => {
                let stack = self.stitched_site(out, at, Deed::Unknown).stack;
                self.state
                    .known_thread(waiter)
                    .into_iter()
                    .for_each(|it| self.events.saw_holder(it, stack));
            }
            Message::Heap { number, part } => {
                if let Some(heap) = &mut self.heap {
                    heap.take(time_us, number, part);
                    output.taking_snapshot = true;
                }
            }
            Message::PatternMatched(index) => self.matched.push(index),
            Message::Collected => self.counts.collected = true,
            Message::Note(note) => self.warn(output, note),
            Message::Finished => {
                self.finished = true;
                self.take_footprint(out, 0, true);
            }
            Message::Block { block, .. } => self.take_block(out, at, block),
            Message::Spans(spans) => self.counts.spans(out, &spans),
            counted @ (Message::Picked { .. }
            | Message::Swept { .. }
            | Message::Counter { .. }
            | Message::Counts(_)
            | Message::Traced { .. }) => {
                let deed = match &counted {
                    Message::Picked { type_id, .. }
                    | Message::Counter { counted: Counted::Objects { type_id, .. }, .. } => {
                        self.making(out, Some(type_id)).1
                    }
                    _ => Deed::Unknown,
                };
                let mut site = self.site(out, at, deed);
                // A counter serves every later turn with the same stack, whoever awaits it.
                if matches!(counted, Message::Picked { .. }) {
                    site.stack = self.in_context(out, at, site.stack);
                }
                let bytes = self.counts.take(out, &mut self.state.space, site, counted);
                self.events.count_allocated(bytes);
                self.events.discount_collected(bytes, self.reading_us..time_us);
            }
        }
    }
}
