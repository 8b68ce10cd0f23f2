//! Turns what is in one agent's ring into entries.
//!
//! They are taken in the order of the ring, in which code is described before it can run. Native
//! libraries are the exception: the agent lists them only at the end of each round. So entries wait
//! for the end of their round.

use super::connection::{Entries, Joined};
use crate::Problem;
use crate::engine::Context;
use crate::gauge::MemoryGauge;
use flarewalk_processor::{Body, Entry, Output, Processor, RawStack, Setup};
use flarewalk_protocol::{
    Allocations, Channel, Code, Exceptions, Message, Request, Sampler, Settings, decode,
};
use flarewalk_recording::{AllocationMode, Engine, Process};
use flarewalk_ring::{Capture, Loss};
use flarewalk_stacks::Locator;
use flarewalk_stacks::arch::StackCopy;
use std::cell::Cell;
use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

/// Entries do not wait for the end of a round behind more chunks than this.
const MAX_WAITING: usize = 32;

pub(super) struct Stream {
    pub processor: Processor,
    /// What to subtract from the agent's clock to get the recording's.
    origin_ns: u64,
    /// Chunks, each with how many of its entries are done.
    waiting: VecDeque<(Entries, usize)>,
    channel: Arc<Channel>,
}

impl Stream {
    pub fn new(
        context: &mut Context,
        joined: Joined,
        settings: &Settings,
        withhold_messages: bool,
    ) -> Self {
        let Joined { pid, command, terms, hello, clock_offset_ns, memory, hook, channel } = joined;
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
            Sampler::None => Engine::None,
        };
        let allocation_mode = match hello.allocations {
            Allocations::Off => AllocationMode::Off,
            Allocations::Sampled if hello.rough_allocations => AllocationMode::Rough,
            Allocations::Sampled => AllocationMode::Sampled,
            Allocations::Exact => AllocationMode::Exact,
        };
        let process = Process {
            pid,
            command,
            runtime_version: Some(hello.runtime_version.map(|part| part.to_string()).join(".")),
            start_us,
            engine: engine.into(),
            rate_hz: hello.rate_hz,
            allocation_mode: allocation_mode.into(),
            runtime_events: settings.events,
            exceptions_off: settings.exceptions == Exceptions::Off || !hello.hears_exceptions,
            ..Process::default()
        };
        let space = crate::os::space(
            pid,
            memory,
            context.images.clone(),
            (!hello.from_start || hello.undescribed).then(|| locator(channel.clone())),
        );
        let setup = Setup {
            process,
            from_start: hello.from_start,
            withhold_messages,
            live: settings.live,
            awaits: settings.awaits,
            heap: settings.heap,
            hook,
            gauge: Some(MemoryGauge::dotnet(pid, space.memory(), context.origin_ns)),
        };
        let mut processor = Processor::new(&mut context.output, setup, space);
        if terms.avoid_timers && !settings.safepoint {
            let problem = Problem::UnsafeTimers { pid, perf: terms.perf_errno.is_none() };
            processor.warn(&mut context.output, format!("{problem}."));
        } else if let Some(errno) = hello.perf_errno {
            let problem = Problem::PerfDenied(io::Error::from_raw_os_error(errno));
            let note =
                format!("Sampling at {} Hz, not {}: {problem}.", hello.rate_hz, settings.rate_hz);
            processor.warn(&mut context.output, note);
        }
        context.new_agents.push(pid);
        Self { processor, origin_ns, waiting: VecDeque::new(), channel }
    }

    pub fn take(&mut self, output: &mut Output, entries: Entries) {
        for &(loss, count) in &entries.losses {
            let what = match loss {
                Loss::Sample => "samples",
                Loss::Event => "events",
                Loss::Description => "other records",
            };
            self.emit(output, Body::Lost { what, count });
            if loss == Loss::Description {
                self.processor.forget_turns();
            }
        }
        let mut done = 0;
        for index in 0..entries.len() {
            let Some(boundary) = flarewalk_protocol::round_boundary(entries.get(index).message)
            else {
                continue;
            };
            let Message::Libraries(libraries) = boundary else {
                self.drain(output);
                (done..=index).for_each(|index| self.decode(output, entries.get(index)));
                done = index + 1;
                continue;
            };
            let loaded = libraries.loaded.clone();
            self.emit(output, Body::Message(Message::Libraries(libraries)));
            self.drain(output);
            (done..index).for_each(|index| self.decode(output, entries.get(index)));
            self.emit(output, Body::Loaded(loaded));
            done = index + 1;
        }
        if done < entries.len() {
            self.waiting.push_back((entries, done));
        }
        if self.waiting.len() > MAX_WAITING {
            self.drain(output);
        }
        if self.processor.is_finished() {
            self.channel.hang_up();
        }
    }

    /// Takes in the entries that were waiting for the end of their round.
    pub fn drain(&mut self, output: &mut Output) {
        while let Some((entries, done)) = self.waiting.pop_front() {
            (done..entries.len()).for_each(|index| self.decode(output, entries.get(index)));
        }
    }

    /// For what concerns no thread.
    pub fn emit(&mut self, output: &mut Output, body: Body) {
        let time_us = self.processor.latest_us();
        self.processor.take(output, Entry { thread: 0, time_us, body, stack: RawStack::None });
    }

    fn recording_ns(&self, agent_ns: u64) -> u64 {
        (agent_ns.wrapping_sub(self.origin_ns).cast_signed()).max(0).cast_unsigned()
    }

    fn decode(&mut self, output: &mut Output, entry: flarewalk_ring::Entry) {
        let body = match (!entry.message.is_empty()).then(|| decode(entry.message)) {
            None => Body::Signalled,
            Some(None) => Body::Lost { what: "unreadable records", count: 1 },
            Some(Some(Message::Spans(mut spans))) => {
                spans.iter_mut().for_each(|span| span.start_ns = self.recording_ns(span.start_ns));
                Body::Message(Message::Spans(spans))
            }
            Some(Some(message)) => Body::Message(message),
        };
        let captured = Capture::decode(entry.capture);
        let stack = captured.as_ref().map_or(RawStack::None, |(capture, bytes)| {
            RawStack::Copied(capture, StackCopy { start: capture.stack_start(), bytes })
        });
        let time_us = self.recording_ns(entry.time_ns) / 1000;
        let context = flarewalk_protocol::Context(entry.context);
        self.processor.take_in(
            output,
            context,
            Entry { thread: entry.thread, time_us, body, stack },
        );
    }
}

/// A process that leaves a question unanswered, as a stopped one does, is asked no more until it
/// has answered.
fn locator(channel: Arc<Channel>) -> Locator {
    const PATIENCE: Duration = Duration::from_secs(10);
    let overdue = Cell::new(false);
    Box::new(move |address| {
        if overdue.get() {
            channel.receive::<Option<Code>>(Duration::ZERO).ok()?;
        }
        channel.send(&Request::Locate(address), None).ok()?;
        let answer = channel.receive::<Option<Code>>(PATIENCE);
        overdue.set(answer.as_ref().is_err_and(|error| error.kind() == ErrorKind::TimedOut));
        answer.ok()?.0
    })
}
