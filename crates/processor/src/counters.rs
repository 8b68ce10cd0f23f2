//! The exact modes and survivors, whose messages refer to earlier ones by number.

use crate::events::{Estimator, Site};
use flarewalk_clr::names::TypeId;
use flarewalk_protocol::{Counted, Growth, Message, Span};
use flarewalk_recording::{
    Allocation, Builder, CallSpan, Calls, Carrier, EMPTY_STACK, FrameId, FrameKind, Heap, Stack,
    Survivor, Table, TextId,
};
use flarewalk_stacks::AddressSpace;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

#[derive(Clone, Copy)]
enum Counter {
    Objects(Allocation),
    Calls(Calls),
}

#[derive(Default)]
pub(crate) struct Counts {
    /// Every object is counted, so a picked one adds nothing to the allocations.
    exact: bool,
    counters: FxHashMap<u64, Counter>,
    /// Counters that have ended. They are kept until the round ends, for spans that come after.
    ended: Vec<u64>,
    traced: FxHashMap<u64, FrameId>,
    estimator: Estimator,
    /// Tracked objects that no collection has examined yet: the small ones, and the others.
    young: [BTreeMap<u64, Allocation>; 2],
    survivors: FxHashMap<u64, Survivor>,
    swept_us: u64,
    /// A full collection has ended the recording, so the survivors are known to be alive.
    pub collected: bool,
}

impl Counts {
    pub fn new(exact: bool) -> Self {
        Self { exact, ..Self::default() }
    }

    pub fn carry_over(&mut self, carrier: &mut Carrier) {
        self.estimator = Estimator::default();
        for counter in self.counters.values_mut() {
            match counter {
                Counter::Objects(site) => carrier.record(site),
                Counter::Calls(path) => carrier.record(path),
            }
        }
        self.traced.values_mut().for_each(|frame| *frame = carrier.id(Table::Frame, *frame));
        self.young.iter_mut().flatten().for_each(|(_, allocation)| carrier.record(allocation));
        self.survivors.values_mut().for_each(|survivor| carrier.record(survivor));
    }

    pub fn track(&mut self, number: u64, allocation: Allocation) {
        self.young[usize::from(allocation.heap() != Heap::Small)].insert(number, allocation);
    }

    /// Returns the bytes that the message adds to the allocations.
    pub fn take(
        &mut self,
        out: &mut Builder,
        space: &mut AddressSpace,
        site: Site,
        message: Message,
    ) -> u64 {
        let before = out.batch.allocations.len();
        match message {
            Message::Traced { function, method } => {
                _ = self.traced.insert(function, space.method_frame(out, &method))
            }
            Message::Counter { id, counted } => {
                let counter = self.counter(out, space, site, counted);
                self.counters.insert(id, counter);
            }
            Message::Counts(growths) => {
                growths.into_iter().for_each(|growth| self.grow(out, site.time_us, growth))
            }
            Message::Picked { type_id, bytes, large, pinned, tracked } => {
                let allocation = self.estimator.estimate(
                    site,
                    type_name(out, space, &type_id),
                    heap(large, pinned),
                    &flarewalk_clr::events::Allocation {
                        object_bytes: bytes,
                        ..Default::default()
                    },
                );
                out.batch.allocations.extend((!self.exact).then_some(allocation));
                self.track(tracked, allocation);
            }
            Message::Swept { freed, small_below, old_below } => {
                self.sweep(out, site.time_us, &freed, [small_below, old_below])
            }
            _ => {}
        }
        out.batch.allocations[before..]
            .iter()
            .fold(0, |sum, allocation| allocation.bytes.saturating_add(sum))
    }

    fn counter(
        &self,
        out: &mut Builder,
        space: &mut AddressSpace,
        site: Site,
        counted: Counted,
    ) -> Counter {
        let Site { thread, stack, .. } = site;
        match counted {
            Counted::Objects { type_id, large, pinned } => {
                let (type_name, heap) =
                    (type_name(out, space, &type_id), heap(large, pinned).into());
                Counter::Objects(Allocation {
                    thread,
                    stack,
                    type_name,
                    heap,
                    ..Allocation::default()
                })
            }
            Counted::Calls { caller, function } => {
                let parent = caller
                    .and_then(|caller| self.calls(caller))
                    .map_or(EMPTY_STACK, |calls| calls.stack);
                let frame = self
                    .traced
                    .get(&function)
                    .copied()
                    .unwrap_or_else(|| out.frame("[unknown code]", None, FrameKind::Remark));
                Counter::Calls(Calls {
                    thread,
                    stack: out.stack(Stack { parent, frame, ..Stack::default() }),
                    ..Calls::default()
                })
            }
        }
    }

    fn calls(&self, counter: u64) -> Option<&Calls> {
        match self.counters.get(&counter)? {
            Counter::Calls(calls) => Some(calls),
            Counter::Objects(_) => None,
        }
    }

    fn grow(
        &mut self,
        out: &mut Builder,
        time_us: u64,
        Growth { counter, count, amount, last }: Growth,
    ) {
        match self.counters.get(&counter).filter(|_| count > 0 || amount > 0) {
            Some(&Counter::Objects(site)) => out.batch.allocations.push(Allocation {
                time_us,
                objects: count,
                bytes: amount,
                ..site
            }),
            Some(&Counter::Calls(path)) => {
                out.batch.calls.push(Calls { time_us, count, self_ns: amount, ..path })
            }
            None => {}
        }
        self.ended.extend(last.then_some(counter));
    }

    pub fn spans(&self, out: &mut Builder, spans: &[Span]) {
        out.batch.call_spans.extend(spans.iter().filter_map(|span| {
            let &Calls { thread, stack, .. } = self.calls(span.counter)?;
            Some(CallSpan { time_ns: span.start_ns, thread, stack, duration_ns: span.duration_ns })
        }));
    }

    /// An object that dies in the first collection to examine it was garbage all along.
    fn sweep(&mut self, out: &mut Builder, time_us: u64, freed: &[u64], examined_below: [u64; 2]) {
        self.swept_us = time_us;
        for number in freed {
            self.young.iter_mut().for_each(|young| _ = young.remove(number));
            out.batch.survivors.extend(
                self.survivors
                    .remove(number)
                    .map(|dead| Survivor { freed_us: Some(time_us), ..dead }),
            );
        }
        for (young, below) in self.young.iter_mut().zip(examined_below) {
            let examined = young.extract_if(..below, |_, _| true);
            self.survivors
                .extend(examined.map(|(number, allocation)| (number, out.survivor(allocation))));
        }
    }

    /// Without a last collection, an object is alive only until the last one that there was.
    /// Returns the time of that, if any object was alive then.
    pub fn end_unchecked(&mut self, out: &mut Builder) -> Option<u64> {
        let freed_us = (!self.survivors.is_empty()).then_some(self.swept_us);
        let ended = self.survivors.drain().map(|(_, survivor)| Survivor { freed_us, ..survivor });
        out.batch.survivors.extend(ended);
        freed_us
    }

    pub fn forget_ended(&mut self) {
        self.ended.drain(..).for_each(|counter| _ = self.counters.remove(&counter));
    }
}

fn type_name(out: &mut Builder, space: &mut AddressSpace, id: &TypeId) -> TextId {
    space.type_name(out, id).unwrap_or_else(|| out.text("[type without metadata]"))
}

fn heap(large: bool, pinned: bool) -> Heap {
    match (large, pinned) {
        (_, true) => Heap::Pinned,
        (true, false) => Heap::Large,
        (false, false) => Heap::Small,
    }
}
