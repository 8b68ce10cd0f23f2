//! Makes records of sampled allocations, as the census corrects them.

use super::Processor;
use super::stacks::At;
use crate::census::{Found, Kind, Moved, UNPLACED};
use crate::events::{Names, Site};
use crate::sites::Picked;
use flarewalk_clr::events::{self, Event};
use flarewalk_clr::names::TypeId;
use flarewalk_protocol::Headcount;
use flarewalk_recording::{Allocation, AllocationMode, Builder, EMPTY_STACK, StackId, TextId};
use flarewalk_stacks::Deed;
use std::collections::BTreeMap;

const TICK_BYTES: u64 = 100 << 10;
/// The census judges a sum by at most so many ticks, whatever its size.
const MOST_TICKS: u64 = 1 << 14;

impl Processor {
    pub(super) fn take_census(&mut self, out: &mut Builder, at: At, counts: Vec<Headcount>) {
        let thread = self.state.thread(out, at.thread, at.time_us);
        let found = counts.into_iter().filter_map(|Headcount { type_id, big, objects, bytes }| {
            Some(Found { kind: (self.state.space.type_name(out, &type_id)?, big), objects, bytes })
        });
        self.census.counted(thread, found.collect());
        // The objects that `--live` follows are still those of the ticks.
        if self.state.process.allocation_mode() == AllocationMode::Rough && !self.live {
            self.state.process.set_allocation_mode(AllocationMode::Sampled);
        }
    }

    /// Returns the allocation as it was seen.
    pub(super) fn take_allocation(
        &mut self,
        out: &mut Builder,
        at: At,
        mut sample: events::Allocation,
        type_id: Option<TypeId>,
        tracked: Option<u64>,
    ) -> Option<Picked> {
        let (seen_type, deed) = self.making(out, type_id.as_ref());
        let seen = self.stitched_site(out, at, deed);
        let (mut site, mut type_name, mut seen_objects) = (seen, seen_type, None);
        let kind = seen_type
            .filter(|_| sample.tick_bytes.is_some() && sample.heap == 0)
            .map(|it| (it, sample.object_bytes >= Headcount::BIG_BYTES));
        if let Some(Moved { type_name: name, object_bytes, witness }) =
            kind.and_then(|kind| self.census.correct(seen.thread, seen.stack, kind))
        {
            (site.thread, site.stack) =
                witness.unwrap_or_else(|| (seen.thread, self.maker(out, at, seen.stack, name)));
            seen_objects = Some((sample.weight() / sample.size()).round() as u64);
            (type_name, sample.object_bytes) = (Some(name), object_bytes);
        }
        let told = *self.add_allocation(out, site, type_name, sample)?;
        let type_name = seen_type.unwrap_or(told.type_name);
        let seen = Allocation { thread: seen.thread, stack: seen.stack, type_name, ..told };
        tracked.into_iter().for_each(|tracked| self.counts.track(tracked, seen));
        let objects = seen_objects.unwrap_or(seen.objects);
        Some(Picked::Allocation(Allocation { objects, ..seen }, kind))
    }

    /// `sum` is all that was skipped at a site. The census corrects that too, tick by tick.
    pub(super) fn take_skipped_bytes(
        &mut self,
        out: &mut Builder,
        sum: Allocation,
        kind: Option<Kind>,
    ) {
        let ticks = (sum.bytes / TICK_BYTES).clamp(1, MOST_TICKS);
        let (mut moved, mut left) = (BTreeMap::<_, u64>::new(), sum.bytes);
        let correct = |_| self.census.correct(sum.thread, sum.stack, kind?);
        for tick in (0..ticks).take_while(|_| kind.is_some()).filter_map(correct) {
            *moved.entry(tick).or_default() += sum.bytes / ticks;
        }
        for (Moved { type_name, object_bytes, witness }, bytes) in moved {
            let maker = self.census.makers.get(&(sum.stack, type_name)).copied();
            let (thread, stack) = witness
                .unwrap_or_else(|| (sum.thread, maker.unwrap_or_else(|| out.remark(UNPLACED))));
            let site = Site { time_us: sum.time_us, thread, stack };
            let sample =
                events::Allocation { object_bytes, tick_bytes: Some(bytes), ..Default::default() };
            if let Some(record) = self.add_allocation(out, site, Some(type_name), sample) {
                (record.summed, record.borrowed_stack) = (true, true);
            }
            left -= bytes;
        }
        if left > 0 {
            let objects = (sum.objects as f64 * left as f64 / sum.bytes as f64).round() as u64;
            self.events.count_allocated(left);
            out.batch.allocations.push(Allocation { bytes: left, objects, ..sum });
        }
    }

    fn add_allocation<'a>(
        &mut self,
        out: &'a mut Builder,
        site: Site,
        type_name: Option<TextId>,
        sample: events::Allocation,
    ) -> Option<&'a mut Allocation> {
        let names = Names { type_name, ..Names::default() };
        self.events.take(out, site, &Event::Allocation(sample), names);
        out.batch.allocations.last_mut()
    }

    /// The stack for a type that no tick falls on: this tick's, if its method allocates that type too.
    fn maker(&mut self, out: &mut Builder, at: At, seen: StackId, type_name: TextId) -> StackId {
        let deed = Deed::makes(out.text_at(type_name)).somewhere();
        let stack = match self.stitched_site(out, at, deed).stack {
            EMPTY_STACK => out.remark(UNPLACED),
            stack => stack,
        };
        self.census.makers.insert((seen, type_name), stack);
        stack
    }
}
