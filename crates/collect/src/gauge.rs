//! Takes a process's footprint now and then. It only reads, and does so from outside.

use crate::os;
use flarewalk_clr::gc_heap::{GENERATIONS, GcHeap, Region};
use flarewalk_processor::Gauge;
use flarewalk_protocol::Library;
use flarewalk_recording::{Footprint, Generation};
use flarewalk_stacks::Memory;
use std::ops::Range;

/// The least time between two footprints, and the same in multiples of what one took.
const WHILE_CHANGING: (u64, u64) = (200_000_000, 200);
const WHILE_STEADY: (u64, u64) = (10_000_000_000, 2000);
/// It is a tenth above the last, which cannot go on for long. A process that dies is then known to within that.
const AT_NEW_PEAK: (u64, u64) = (100_000_000, 20);
/// Most native processes of a build or a script are gone by then.
const NATIVE_DELAY_NS: u64 = 100_000_000;
/// The GC starts after the agent does.
const SEARCHES: u8 = 4;

pub(crate) struct MemoryGauge {
    pid: u32,
    memory: Option<Memory>,
    origin_ns: u64,
    searches_left: u8,
    heap: Option<GcHeap>,
    /// The GC's regions, as last seen.
    regions: Vec<Range<u64>>,
    /// The times from which the next footprint is due: at a new peak, if the size has changed, and if it has not.
    due_ns: [u64; 3],
    peak_bytes: u64,
    last_bytes: u64,
}

impl MemoryGauge {
    pub fn dotnet(pid: u32, memory: Option<Memory>, origin_ns: u64) -> Box<dyn Gauge> {
        Box::new(Self {
            memory,
            searches_left: SEARCHES,
            due_ns: [0; 3],
            ..Self::new(pid, origin_ns)
        })
    }

    pub fn new(pid: u32, origin_ns: u64) -> Self {
        let (memory, searches_left, heap, regions, peak_bytes, last_bytes) = Default::default();
        let due_ns = [os::now_ns() + NATIVE_DELAY_NS; 3];
        Self {
            pid,
            memory,
            origin_ns,
            searches_left,
            heap,
            regions,
            due_ns,
            peak_bytes,
            last_bytes,
        }
    }

    fn regions(&mut self, libraries: &[Library]) -> Option<Vec<Region>> {
        let read = &**self.memory.as_ref()?;
        if self.heap.is_none() {
            self.searches_left = self.searches_left.checked_sub(1)?;
            let is_runtime = |it: &&Library| {
                ["libcoreclr.so", "coreclr.dll"].iter().any(|name| it.path.ends_with(name))
            };
            let image = libraries.iter().find(is_runtime).or(libraries.first())?;
            self.heap = GcHeap::find(read, image.start..image.end);
        }
        (0..3).find_map(|_| self.heap.as_ref()?.regions(read))
    }
}

impl Gauge for MemoryGauge {
    fn read(
        &mut self,
        libraries: &[Library],
        resident_bytes: u64,
        is_last: bool,
    ) -> Option<Footprint> {
        let (now_ns, began_ns) = (os::now_ns(), os::own_cpu_ns());
        let is_steady = resident_bytes.abs_diff(self.last_bytes) < self.last_bytes / 50;
        let is_new_peak = resident_bytes > self.peak_bytes + self.peak_bytes / 10;
        if !is_last
            && now_ns < self.due_ns[if is_new_peak { 0 } else { 1 + usize::from(is_steady) }]
        {
            return None;
        }
        self.peak_bytes = self.peak_bytes.max(resident_bytes);
        let mut generations = Vec::new();
        if let Some(regions) = self.regions(libraries) {
            generations.resize(GENERATIONS, Generation::default());
            for Region { generation, used, committed_to } in &regions {
                let Generation { used_bytes, committed_bytes } = &mut generations[*generation];
                *used_bytes = used_bytes.saturating_add(used.end - used.start);
                *committed_bytes = committed_bytes.saturating_add(committed_to - used.start);
            }
            self.regions = regions.iter().map(|it| it.used.start..it.committed_to).collect();
            self.regions.sort_unstable_by_key(|region| region.start);
        }
        let missed_heap = self.heap.is_some() && generations.is_empty();
        let measured = os::footprint(self.pid, self.memory.clone(), &self.regions);
        let cost_ns = os::own_cpu_ns().saturating_sub(began_ns);
        self.due_ns = [AT_NEW_PEAK, WHILE_CHANGING, WHILE_STEADY]
            .map(|(least, times)| now_ns + least.max(cost_ns * times));
        self.last_bytes = if missed_heap { 0 } else { resident_bytes };
        // The GC's heap would be shown as something else.
        if missed_heap && self.regions.is_empty() {
            return None;
        }
        let (time_us, bare) = (
            now_ns.saturating_sub(self.origin_ns) / 1000,
            Footprint { resident_bytes, ..Default::default() },
        );
        let footprint =
            measured.or((resident_bytes > 0 && !generations.is_empty()).then_some(bare))?;
        Some(Footprint { time_us, generations, ..footprint })
    }
}
