//! Sorts a process's mappings into parts, and finds how much of each is resident.

mod container;
mod glibc;
mod musl;
mod pages;
mod stacks;

use flarewalk_clr::gc_heap::Read;
use flarewalk_protocol::RING_NAME;
use flarewalk_recording::{Footprint, Parts};
use flarewalk_ring::arch::page_bytes;
use flarewalk_stacks::{Memory, file_reader, living_task};
use glibc::Malloc;
use musl::Groups;
use pages::Pages;
use stacks::{Guards, USUAL_STACK_BYTES};
use std::fs::File;
use std::ops::Range;

/// The GC's regions start at multiples of this.
const REGION_BYTES: u64 = 1 << 20;
/// What the GC has reserved and never used is larger than any gap between its regions.
const UNUSED_RESERVE_BYTES: u64 = 1 << 30;

/// A line of `maps`.
pub(crate) struct Mapping<'a> {
    pub range: Range<u64>,
    pub rights: &'a str,
    pub offset: u64,
    /// The device and inode.
    pub file: (&'a str, u64),
    pub path: &'a str,
}

impl<'a> Mapping<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let (hex, mut fields) = (|word| u64::from_str_radix(word, 16).ok(), line.splitn(6, ' '));
        let (start, end) = fields.next()?.split_once('-')?;
        Some(Self {
            range: hex(start)?..hex(end)?,
            rights: fields.next()?,
            offset: hex(fields.next()?)?,
            file: (fields.next()?, fields.next()?.parse().ok()?),
            path: fields.next().unwrap_or_default().trim_start(),
        })
    }

    fn bytes(&self) -> u64 {
        self.range.end - self.range.start
    }

    fn is_plain(&self) -> bool {
        self.path.is_empty() && self.rights == "rw-p"
    }

    fn is_glibc(&self) -> bool {
        ["/libc.so.6", "/libc-2."].iter().any(|name| self.path.contains(name))
    }

    fn is_reserve(&self) -> bool {
        self.path.is_empty() && self.rights == "---p"
    }
}

/// `regions` are the GC's, in order. `None` if the process has gone, or may not be looked at.
pub(crate) fn footprint(
    pid: u32,
    memory: Option<Memory>,
    regions: &[Range<u64>],
) -> Option<Footprint> {
    let task = living_task(pid);
    let memory = memory.or_else(|| File::open(task.join("mem")).ok().map(file_reader));
    let read = |address, bytes: &mut [u8]| memory.as_ref().is_some_and(|read| read(address, bytes));
    let resident =
        || super::process::read(pid, "statm").ok()?.split(' ').nth(1)?.parse::<u64>().ok();
    let resident_before = resident()?;
    let (text, pages) = (super::process::read(pid, "maps").ok()?, Pages::open(&task));
    let mappings: Vec<_> = text.lines().filter_map(Mapping::parse).collect();
    let measured = pages.as_ref().map(|pages| measure(&mappings, pages, &read, regions));
    let (mut parts, counted) = measured.unzip();
    // What it has gained meanwhile is in no part, and would read as other.
    let by_kernel = resident()?.min(resident_before) * page_bytes();
    (by_kernel > 0 && !mappings.is_empty()).then_some(())?;
    // Before Linux 6.2, that lags by up to 64 pages for each thread.
    let resident_bytes = by_kernel.max(counted.flatten().unwrap_or(0));
    parts.iter_mut().for_each(|parts| fit(parts, resident_bytes));
    Some(Footprint { resident_bytes, parts, container: container::of(pid), ..Footprint::default() })
}

/// The parts, and all resident bytes unless some were estimated.
fn measure(
    mappings: &[Mapping],
    pages: &Pages,
    read: Read,
    regions: &[Range<u64>],
) -> (Parts, Option<u64>) {
    let guards = Guards::of(mappings);
    let mappings = &guards.split(mappings, pages, read);
    let (mut parts, is_gcs) = (Parts::default(), gc_mappings(mappings, regions));
    let (mut malloc, groups) = (Malloc::new(read, pages), Groups::find(mappings, read));
    let mut counted = Some(0);
    for (at, mapping) in mappings.iter().enumerate() {
        let Mapping { range, path, rights, .. } = mapping;
        // The runtime takes all rights from some pages of its images, which stay resident.
        if rights.starts_with("---") && path.is_empty() {
            continue;
        }
        let (all, in_groups) =
            (pages.resident_bytes(range.clone()), groups.resident_bytes(range, pages));
        counted = counted.filter(|_| !Pages::estimates(range)).map(|sum| sum + all);
        let resident = all.saturating_sub(in_groups);
        parts.malloc += in_groups;
        let after = mappings.get(at + 1).filter(|it| it.range.start == range.end);
        let is_guarded = guards.is_below(mappings[..at].last(), mapping);
        if path.contains(RING_NAME) || path.contains("/libflarewalk-") {
            parts.profiler += resident;
        } else if path.starts_with("/memfd:doublemapper") {
            parts.runtime += resident;
        } else if is_gcs[at] {
            (parts.gc_heap, parts.gc_committed) =
                (parts.gc_heap + resident, parts.gc_committed + mapping.bytes());
        } else if *path == "[stack]"
            || is_guarded && mapping.is_plain() && mapping.bytes() <= USUAL_STACK_BYTES
        {
            parts.stacks += resident;
        } else if path.starts_with('/') && !path.starts_with("/dev/zero") {
            malloc.take_library(mapping);
            parts.files += resident;
        } else {
            // The kernel joins neighbours that are alike, so malloc's blocks may be only a part.
            let rest = resident.saturating_sub(malloc.take(mapping, resident));
            // The runtime reserves addresses first, and then commits some of them.
            let is_runtimes = rights.contains('x')
                || after.is_some_and(|it| it.is_reserve() && !guards.is_one(it));
            if is_guarded {
                parts.stacks += rest;
            } else if is_runtimes && path.is_empty() && !regions.is_empty() {
                parts.runtime += rest;
            }
        }
    }
    let (in_heaps, malloc_free) = malloc.finish();
    (Parts { malloc: parts.malloc + in_heaps, malloc_free, ..parts }, counted)
}

/// Those that hold a region, and their neighbours in the same reserve, which hold free ones.
fn gc_mappings(mappings: &[Mapping], regions: &[Range<u64>]) -> Vec<bool> {
    let holds_region = |Mapping { range, .. }: &Mapping| {
        regions
            .get(regions.partition_point(|it| it.end <= range.start))
            .is_some_and(|it| it.start < range.end)
    };
    let mut found: Vec<_> = mappings.iter().map(holds_region).collect();
    let mut spread = |from: usize, to: usize| {
        let (old, new) = (&mappings[from], &mappings[to]);
        let is_beside = old.range.end == new.range.start || new.range.end == old.range.start;
        let may_be = new.is_plain() && new.range.start % REGION_BYTES == 0
            || new.is_reserve() && new.bytes() < UNUSED_RESERVE_BYTES;
        found[to] |= found[from] && is_beside && may_be;
    };
    (1..mappings.len()).for_each(|at| spread(at - 1, at));
    (1..mappings.len()).rev().for_each(|at| spread(at, at - 1));
    found
}

/// Estimates can come to a little more than the whole.
fn fit(parts: &mut Parts, whole: u64) {
    let Parts { gc_heap, runtime, stacks, malloc, files, profiler, .. } = parts;
    let all = [gc_heap, runtime, stacks, malloc, files, profiler];
    let sum: u64 = all.iter().map(|bytes| **bytes).sum();
    for bytes in all.into_iter().filter(|_| sum > whole) {
        *bytes = (u128::from(*bytes) * u128::from(whole) / u128::from(sum)) as u64;
    }
    parts.malloc_free = parts.malloc_free.map(|free| free.min(parts.malloc));
}
