//! How much one sampled object stands for.

use super::Site;
use flarewalk_clr::events;
use flarewalk_recording::{Allocation, Heap, TextId};
use rustc_hash::FxHashMap;

/// The heap that an allocation event's number means.
pub fn heap(number: u32) -> Heap {
    match number {
        1 => Heap::Large,
        2 => Heap::Pinned,
        _ => Heap::Small,
    }
}

#[derive(Default)]
pub struct Estimator {
    /// The fraction of an object that rounding left over, by type, so that rounding has no bias.
    fractions: FxHashMap<TextId, f64>,
}

impl Estimator {
    pub fn estimate(
        &mut self,
        site: Site,
        type_name: TextId,
        heap: Heap,
        sample: &events::Allocation,
    ) -> Allocation {
        let (size, bytes) = (sample.size(), sample.weight());
        let fraction = self.fractions.entry(type_name).or_insert(0.5);
        let objects =
            *fraction + if sample.object_bytes == 0 { 1.0 } else { (bytes / size).max(1.0) };
        *fraction = objects.fract();
        let Site { time_us, thread, stack } = site;
        Allocation {
            time_us,
            thread,
            stack,
            type_name,
            bytes: bytes.round() as u64,
            objects: objects as u64,
            heap: heap.into(),
            ..Allocation::default()
        }
    }
}
