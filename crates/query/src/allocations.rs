//! What was allocated, by type and by stack.

use crate::rank::RankBy;
use crate::{Chain, Metric, Selection, add};
use flarewalk_recording::{Allocation, Heap, StackId, TextId};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::cmp::Reverse;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Amounts {
    pub bytes: u64,
    pub objects: u64,
    /// The part of `bytes` on the large object heap.
    pub large_bytes: u64,
    /// The part of `bytes` on the pinned object heap.
    pub pinned_bytes: u64,
    /// Alive at the end of the range, whenever allocated. Zero unless survivors were tracked.
    pub live_bytes: u64,
}

#[derive(Clone, Serialize)]
pub struct TypeAllocations<'a> {
    #[serde(rename = "type")]
    pub type_name: &'a str,
    #[serde(flatten)]
    pub amounts: Amounts,
}

#[derive(Clone, Serialize)]
pub struct AllocationSite<'a> {
    #[serde(rename = "type")]
    pub type_name: &'a str,
    #[serde(flatten)]
    pub amounts: Amounts,
    pub stack: Chain<'a>,
}

#[derive(Clone, Serialize)]
pub struct Allocations<'a> {
    #[serde(flatten)]
    pub amounts: Amounts,
    pub types: Vec<TypeAllocations<'a>>,
    pub sites: Vec<AllocationSite<'a>>,
}

impl Amounts {
    fn merge(&mut self, other: Amounts) {
        add(&mut self.bytes, other.bytes);
        add(&mut self.objects, other.objects);
        add(&mut self.large_bytes, other.large_bytes);
        add(&mut self.pinned_bytes, other.pinned_bytes);
        add(&mut self.live_bytes, other.live_bytes);
    }
}

impl<'a> Selection<'a> {
    pub fn allocations(&self) -> Allocations<'a> {
        self.table_of(&self.recording.allocations, Metric::Live)
    }

    /// Their types are the functions that were called.
    pub fn native_allocations(&self) -> Allocations<'a> {
        self.table_of(&self.recording.native_allocations, Metric::NativeLive)
    }

    fn table_of(&self, allocations: &[Allocation], level: Metric) -> Allocations<'a> {
        let mut by_site = FxHashMap::<(TextId, StackId), Amounts>::default();
        let mut count = |a: &Allocation, amounts| {
            by_site.entry((a.type_name, self.chain(a.stack).id)).or_default().merge(amounts);
        };
        for a in allocations {
            if self.has_time(a.time_us) && self.has_site(a.thread, a.stack, Some(a.type_name)) {
                let on = |heap| if a.heap() == heap { a.bytes } else { 0 };
                let (large_bytes, pinned_bytes) = (on(Heap::Large), on(Heap::Pinned));
                let (bytes, objects) = (a.bytes, a.objects);
                count(a, Amounts { bytes, objects, large_bytes, pinned_bytes, live_bytes: 0 });
            }
        }
        self.alive(level)
            .for_each(|a| count(a, Amounts { live_bytes: a.bytes, ..Amounts::default() }));

        let mut total = Amounts::default();
        let mut by_type = FxHashMap::<TextId, Amounts>::default();
        let mut sites = Vec::new();
        for ((type_name, stack), amounts) in by_site {
            total.merge(amounts);
            by_type.entry(type_name).or_default().merge(amounts);
            let (type_name, stack) = (self.text(type_name), self.chain(stack));
            sites.push(AllocationSite { type_name, amounts, stack });
        }
        let mut types: Vec<_> = (by_type.into_iter())
            .map(|(id, amounts)| TypeAllocations { type_name: self.text(id), amounts })
            .collect();
        types.rank_by(|row| (Reverse(row.amounts.bytes), row.type_name));
        sites.rank_by(|row| (Reverse(row.amounts.bytes), row.type_name, row.stack.id));
        Allocations { amounts: total, types, sites }
    }
}
