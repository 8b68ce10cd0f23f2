//! Follows requests, labels stacks with them, and decides which keep their detail.
//!
//! At a modest rate all do. Beyond it, each endpoint keeps its slowest and a fair sample, and the
//! rest are summed. So the file grows with time, and hardly with the rate.

mod keeping;

use crate::awaits::{Ended, Ledger};
use flarewalk_protocol::{Context, Finished};
use flarewalk_recording::{
    Builder, Carrier, Labels, Phase, ProcessId, Request, Served, Stack, StackId, TextId, ThreadId,
};
use keeping::Keeper;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

const MAX_OPEN: usize = 200_000;
/// Of awaits, and of phases off any thread, in one request and in all that are open.
const MAX_HELD: usize = 256;
const MAX_HELD_IN_ALL: usize = 400_000;
const SERVED_STEP_US: u64 = 250_000;
/// A request that has run for less than this when the recording ends is no news.
const STUCK_US: u64 = 1_000_000;
const UNROUTED: &str = "[not yet routed]";

#[derive(Default)]
struct Open {
    start_us: u64,
    endpoint: u16,
    /// Some record knows only its number, so it has to be kept for that to find its endpoint.
    is_cited: bool,
    awaits: Vec<Ended>,
    /// With the name of a call, or else in the pool's queue.
    phases: Vec<(Range<u64>, Option<String>)>,
}

#[derive(Default)]
struct Sums {
    time_us: u64,
    failures: u64,
    counts: BTreeMap<u64, u64>,
}

#[derive(Default)]
pub(crate) struct Requests {
    process: ProcessId,
    pub endpoints: FxHashMap<u16, String>,
    pub spans: FxHashMap<u16, String>,
    open: FxHashMap<u64, Open>,
    held: usize,
    keeper: Keeper,
    /// By the step of time, and the endpoint.
    sums: FxHashMap<(u64, u16), Sums>,
    ledger: Ledger,
}

impl Requests {
    pub fn new(process: ProcessId) -> Self {
        Self { process, ..Self::default() }
    }

    /// The hook numbers each process's requests from 1.
    fn id(&self, number: u64) -> u64 {
        if number == 0 { 0 } else { u64::from(self.process % (1 << 12)) << 40 | number }
    }

    /// The same stack, as that of a thread which works for `context`.
    #[inline]
    pub fn label(&mut self, out: &mut Builder, stack: StackId, context: Context) -> StackId {
        if context == Context::default() {
            return stack;
        } else if let Some(open) = self.open.get_mut(&context.request()) {
            open.is_cited |= context.endpoint() == 0;
            open.endpoint = open.endpoint.max(context.endpoint());
        }
        let labels = Labels {
            endpoint: self.endpoints.get(&context.endpoint()).map(|name| out.text(name)),
            span: self.spans.get(&context.span()).map(|name| out.text(name)),
            request: self.id(context.request()),
        };
        with_labels(out, stack, labels)
    }

    pub fn began(&mut self, time_us: u64, context: Context) {
        if self.open.len() < MAX_OPEN {
            let open = Open { start_us: time_us, endpoint: context.endpoint(), ..Open::default() };
            self.open.insert(context.request(), open);
        }
    }

    fn holder(&mut self, context: Context) -> Option<&mut Open> {
        let open = self.open.get_mut(&context.request())?;
        open.endpoint = open.endpoint.max(context.endpoint());
        (open.awaits.len() + open.phases.len() < MAX_HELD && self.held < MAX_HELD_IN_ALL).then(
            || {
                self.held += 1;
                open
            },
        )
    }

    pub fn phase(&mut self, context: Context, span_us: Range<u64>, call: Option<String>) {
        self.holder(context)
            .into_iter()
            .for_each(|open| open.phases.push((span_us.clone(), call.clone())));
    }

    /// An await is held until its request ends, to be summed with others unless that is kept.
    pub fn awaited(&mut self, out: &mut Builder, ended: Ended) {
        let is_open = self.open.contains_key(&ended.context.request());
        match self.holder(ended.context) {
            Some(open) => open.awaits.push(ended),
            None if is_open => self.book(out, &ended, ended.context.without_request()),
            None => self.book(out, &ended, Context::default()),
        }
    }

    fn book(&mut self, out: &mut Builder, ended: &Ended, context: Context) {
        let stack = self.label(out, ended.stack, context);
        self.ledger.add(ended.thread, stack, ended.span_us.clone(), ended.own_us);
    }

    fn endpoint(&self, out: &mut Builder, number: u16) -> TextId {
        out.text(self.endpoints.get(&number).map_or(UNROUTED, String::as_str))
    }

    /// `thread` gives the recording's id of an OS thread.
    pub fn finished(
        &mut self,
        out: &mut Builder,
        time_us: u64,
        told: Finished,
        thread: impl Fn(u32) -> Option<ThreadId>,
    ) {
        let Finished { context, duration_us, status, failed, trace, turns } = told;
        let mut open = self.open.remove(&context.request()).unwrap_or_default();
        open.endpoint = context.endpoint();
        let weight = self.keeper.keep(time_us, open.endpoint, duration_us);
        let Some(weight) = weight.or(open.is_cited.then_some(0.0)) else {
            self.release(out, 0, &open);
            let sums = self.sums.entry((time_us / SERVED_STEP_US, open.endpoint)).or_default();
            (sums.time_us, sums.failures) = (time_us, sums.failures + u64::from(failed));
            *sums.counts.entry(rounded(duration_us)).or_default() += 1;
            return;
        };
        let turns = turns.iter().filter_map(|turn| {
            let (before_us, duration_us) = (turn.before_us, turn.duration_us);
            Some(Phase { before_us, duration_us, thread: Some(thread(turn.thread)?), call: None })
        });
        let request = Request {
            end_us: time_us,
            duration_us,
            status: status.into(),
            failed,
            trace_id: trace
                .map(|ids| format!("{:032x}", u128::from_be_bytes(ids.0)))
                .unwrap_or_default(),
            span_id: trace
                .map(|ids| format!("{:016x}", u64::from_be_bytes(ids.1)))
                .unwrap_or_default(),
            weight,
            phases: turns.collect(),
            ..Request::default()
        };
        self.keep(out, context.request(), &open, request);
    }

    fn keep(&mut self, out: &mut Builder, number: u64, open: &Open, mut request: Request) {
        self.release(out, number, open);
        request.phases.extend(open.phases.iter().map(|(span_us, call)| Phase {
            before_us: request.end_us.saturating_sub(span_us.start),
            duration_us: span_us.end - span_us.start,
            thread: None,
            call: call.as_ref().map(|name| out.text(name)),
        }));
        let (id, endpoint) = (self.id(number), self.endpoint(out, open.endpoint));
        out.batch.requests.push(Request { id, endpoint, process: self.process, ..request });
    }

    /// Books a request's awaits, under its number unless that is 0.
    fn release(&mut self, out: &mut Builder, number: u64, open: &Open) {
        self.held -= open.awaits.len() + open.phases.len();
        for ended in &open.awaits {
            let context =
                number << 24 | u64::from(open.endpoint) << 12 | u64::from(ended.context.span());
            self.book(out, ended, Context(context));
        }
    }

    pub fn flush(&mut self, out: &mut Builder) {
        self.ledger.flush(out);
        for ((_, endpoint), Sums { time_us, failures, counts }) in std::mem::take(&mut self.sums) {
            let (endpoint, (durations_us, counts)) =
                (self.endpoint(out, endpoint), counts.into_iter().unzip());
            let process = self.process;
            out.batch.served.push(Served {
                time_us,
                process,
                endpoint,
                failures,
                durations_us,
                counts,
            });
        }
    }

    pub fn carry_over(&mut self, carrier: &mut Carrier) {
        self.ledger.carry_over(carrier);
        for ended in self.open.values_mut().flat_map(|open| &mut open.awaits) {
            (ended.thread, ended.stack) =
                (carrier.thread(ended.thread), carrier.stack(ended.stack));
        }
    }

    pub fn finish(&mut self, out: &mut Builder, time_us: u64) {
        const MOST: usize = 1000;
        let mut left: Vec<_> = self.open.drain().collect();
        left.sort_unstable_by_key(|&(number, _)| number);
        for (rank, (number, open)) in left.iter().enumerate() {
            let duration_us = time_us.saturating_sub(open.start_us);
            if duration_us >= STUCK_US && rank < MOST {
                let request = Request {
                    end_us: time_us,
                    duration_us,
                    unfinished: true,
                    ..Request::default()
                };
                self.keep(out, *number, open, request);
            } else {
                self.release(out, 0, open);
            }
        }
        self.flush(out);
    }
}

fn with_labels(out: &mut Builder, stack: StackId, labels: Labels) -> StackId {
    let Some(leaf) = out.stack_at(stack) else { return stack };
    let labels = Some(out.labels(labels));
    out.stack(Stack { labels, ..leaf })
}

/// The same stack, for a record that sums the events of many requests.
pub(crate) fn without_request(out: &mut Builder, stack: StackId) -> StackId {
    let labels = out.stack_at(stack).and_then(|leaf| Some(out.labels_at(leaf.labels?)));
    labels.map_or(stack, |labels| with_labels(out, stack, Labels { request: 0, ..labels }))
}

/// To the nearest number with six leading bits, which is within 1.6%.
fn rounded(duration_us: u64) -> u64 {
    let step = 1 << duration_us.checked_ilog2().unwrap_or(0).saturating_sub(5);
    duration_us.saturating_add(step / 2) / step * step
}
