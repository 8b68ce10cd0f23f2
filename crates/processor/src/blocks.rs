//! Follows the sampled blocks of native memory from their allocation to their end.

use crate::events::Site;
use flarewalk_protocol::{Allocator, BLOCK_DISTANCE_BYTES};
use flarewalk_recording::{Allocation, Builder, Carrier, Heap, Survivor};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

/// A block that goes sooner is only ever counted as allocated.
const FLEETING_US: u64 = 10_000;

#[derive(Clone, Copy)]
struct Held {
    bytes: u64,
    allocation: Allocation,
    /// Its id, once it is in the recording as a survivor.
    id: Option<u32>,
}

impl Held {
    fn end(self, out: &mut Builder, time_us: u64) {
        let Self { allocation, id, .. } = self;
        let has_lasted = time_us.saturating_sub(allocation.time_us) >= FLEETING_US;
        let id = id.or_else(|| has_lasted.then(|| out.survivor(allocation).id));
        out.batch.survivors.extend(id.map(|id| Survivor {
            id,
            allocation,
            freed_us: Some(time_us),
        }));
    }

    /// What has taken its place, which was sampled with the same chance.
    fn resized(self, bytes: u64, time_us: u64) -> Self {
        let weight =
            (self.allocation.bytes as f64 * bytes as f64 / self.bytes.max(1) as f64) as u64;
        Self {
            bytes,
            allocation: Allocation { time_us, bytes: weight, ..self.allocation },
            id: None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Blocks {
    allocated: FxHashMap<u64, Held>,
    mapped: BTreeMap<u64, Held>,
    /// The addresses of those that may have no id yet.
    young: Vec<u64>,
}

impl Blocks {
    pub fn taken(
        &mut self,
        out: &mut Builder,
        site: Site,
        place: Range<u64>,
        call: Allocator,
        halvings: u8,
    ) {
        let (Site { time_us, thread, stack }, bytes) = (site, (place.end - place.start).max(1));
        let chance = -(-(bytes as f64) / BLOCK_DISTANCE_BYTES as f64).exp_m1();
        let objects = f64::from(halvings).exp2() / chance;
        let allocation = Allocation {
            time_us,
            thread,
            stack,
            type_name: out.text(call.name()),
            bytes: (objects * bytes as f64).round() as u64,
            objects: objects.round() as u64,
            heap: Heap::Native.into(),
            ..Allocation::default()
        };
        out.batch.native_allocations.push(allocation);
        let held = Held { bytes, allocation, id: None };
        if call == Allocator::Mmap {
            self.unmapped(out, place.clone(), time_us);
            self.map(place.start, held);
        } else {
            self.young.push(place.start);
            self.allocated
                .insert(place.start, held)
                .into_iter()
                .for_each(|old| old.end(out, time_us));
        }
    }

    fn map(&mut self, address: u64, held: Held) {
        self.young.push(address);
        self.mapped.insert(address, held);
    }

    pub fn freed(&mut self, out: &mut Builder, address: u64, time_us: u64) {
        self.allocated.remove(&address).into_iter().for_each(|held| held.end(out, time_us));
    }

    /// Returns the last of the mappings that it took a part of.
    fn cut(&mut self, out: &mut Builder, mut gone: Range<u64>, time_us: u64) -> Option<Held> {
        gone.end = gone
            .end
            .checked_next_multiple_of(flarewalk_ring::arch::page_bytes())
            .filter(|_| !gone.is_empty())?;
        let mut last = None;
        while let Some((&start, &held)) = self.mapped.range(..gone.end).next_back()
            && let end = start.saturating_add(held.bytes)
            && end > gone.start
        {
            self.mapped.remove(&start);
            held.end(out, time_us);
            for rest in
                [start..gone.start, gone.end..end].into_iter().filter(|rest| !rest.is_empty())
            {
                self.map(rest.start, held.resized(rest.end - rest.start, time_us));
            }
            last = Some(held);
        }
        last
    }

    pub fn unmapped(&mut self, out: &mut Builder, gone: Range<u64>, time_us: u64) {
        self.cut(out, gone, time_us);
    }

    pub fn remapped(&mut self, out: &mut Builder, old: Range<u64>, new: Range<u64>, time_us: u64) {
        let (moved, bytes) = (self.cut(out, old.clone(), time_us), new.end - new.start);
        self.cut(out, new.clone(), time_us);
        if let Some(moved) = moved {
            let growth = bytes.checked_sub(old.end - old.start).filter(|&growth| growth > 0);
            out.batch
                .native_allocations
                .extend(growth.map(|it| moved.resized(it, time_us).allocation));
            self.map(new.start, moved.resized(bytes, time_us));
        }
    }

    pub fn end_all(&mut self, out: &mut Builder, time_us: u64) {
        let Self { allocated, mapped, .. } = std::mem::take(self);
        allocated.into_values().chain(mapped.into_values()).for_each(|held| held.end(out, time_us));
    }

    pub fn flush(&mut self, out: &mut Builder) {
        for address in self.young.drain(..) {
            for held in [self.allocated.get_mut(&address), self.mapped.get_mut(&address)]
                .into_iter()
                .flatten()
            {
                held.id = held.id.or_else(|| Some(out.survivor(held.allocation).id));
            }
        }
    }

    pub fn carry_over(&mut self, carrier: &mut Carrier) {
        let all = self.allocated.values_mut().chain(self.mapped.values_mut());
        all.for_each(|held| carrier.record(&mut held.allocation));
    }
}
