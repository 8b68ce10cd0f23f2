//! Cuts what a builder gathers into segments that open alone, and keeps the builder small.
//!
//! A segment gets a name or a stack from the builder's tables when one of its records first needs
//! it. So a new segment costs no symbolizing, and holds nothing that it does not use.
//!
//! The builder's tables grow with every new name. Once they have grown enough they start afresh, with
//! only what is carried over: a blocked thread's stack, a live object, the names of loaded code.

use crate::batch::{Batch, Segment};
use crate::builder::{Builder, Tables};
use crate::events::{Reading, Survivor};
use crate::ids::{Record, Table};
use crate::tables::*;
use rustc_hash::{FxHashMap, FxHashSet};
use std::mem::take;

/// How much the tables may grow. It is small in the tests, so that all of them meet a renewal.
const GROWTH_BYTES: usize = if cfg!(debug_assertions) { 64 << 10 } else { 2 << 20 };
/// They may also grow by this much for each entry that was carried over, which keeps the cost of
/// renewals in proportion to the growth.
const GROWTH_PER_CARRIED_ENTRY: usize = 16;

/// What has been copied from the builder's tables.
#[derive(Default)]
struct Copied {
    /// For each id there, one more than its new id, or zero.
    ids: [Vec<u32>; Table::PER_SEGMENT],
    counts: [u32; Table::PER_SEGMENT],
    processes: FxHashSet<ProcessId>,
    threads: FxHashSet<ThreadId>,
}

/// Copies entries out of a builder's tables, and gives their new ids.
pub struct Carrier<'a> {
    from: &'a Tables,
    copied: &'a mut Copied,
    to: &'a mut Batch,
}

impl Carrier<'_> {
    pub fn record(&mut self, record: &mut impl Record) {
        record.each_id(&mut |table, id| *id = self.id(table, *id));
    }

    pub fn id(&mut self, table: Table, id: u32) -> u32 {
        let (from, at) = (self.from, id as usize);
        match table {
            Table::Process => self.process(id),
            Table::Thread => self.thread(id),
            Table::Stack => self.stack(id),
            _ if let Some(known) = self.known(table, id) => known,
            Table::Module => self.add(table, id, |to| to.modules.push(from.modules[at].clone())),
            Table::Text => self.add(table, id, |to| to.texts.push(from.texts[at].clone())),
            Table::File => self.add(table, id, |to| to.files.push(from.files[at].clone())),
            Table::Location => {
                let location = self.renumbered(from.locations[at]);
                self.add(table, id, |to| to.locations.push(location))
            }
            Table::Labels => {
                let labels = self.renumbered(from.labels[at]);
                self.add(table, id, |to| to.labels.push(labels))
            }
            Table::Frame => {
                let frame = self.renumbered(from.frames[at].clone());
                self.add(table, id, |to| to.frames.push(frame))
            }
        }
    }

    pub fn renumbered<R: Record>(&mut self, mut record: R) -> R {
        self.record(&mut record);
        record
    }

    fn known(&self, table: Table, id: u32) -> Option<u32> {
        self.copied.ids[table as usize].get(id as usize)?.checked_sub(1)
    }

    fn add(&mut self, table: Table, id: u32, push: impl FnOnce(&mut Batch)) -> u32 {
        let (ids, count) =
            (&mut self.copied.ids[table as usize], &mut self.copied.counts[table as usize]);
        push(self.to);
        *count += 1;
        ids.resize(ids.len().max(id as usize + 1), 0);
        ids[id as usize] = *count;
        *count - 1
    }

    /// The table has no entry for the empty stack, so each is one place before its id.
    pub fn stack(&mut self, mut id: StackId) -> StackId {
        let mut missing = Vec::new();
        let known = loop {
            let Some(at) = id.checked_sub(1) else { break EMPTY_STACK };
            if let Some(known) = self.known(Table::Stack, at) {
                break known + 1;
            }
            missing.push(at);
            id = self.from.stacks[at as usize].parent;
        };
        missing.into_iter().rev().fold(known, |parent, at| {
            let entry =
                self.renumbered(Stack { parent: EMPTY_STACK, ..self.from.stacks[at as usize] });
            self.add(Table::Stack, at, |to| to.stacks.push(Stack { parent, ..entry })) + 1
        })
    }

    pub fn process(&mut self, id: ProcessId) -> ProcessId {
        if self.copied.processes.insert(id) {
            let process = self.renumbered(self.from.processes[&id].clone());
            self.to.processes.push(process);
        }
        id
    }

    /// An ended thread is forgotten unless it is carried over.
    pub fn thread(&mut self, id: ThreadId) -> ThreadId {
        if self.copied.threads.insert(id) {
            let thread = self.renumbered(self.from.threads[&id].clone());
            self.to.threads.push(thread);
        }
        id
    }

    /// Takes the processes, threads and survivors that have not ended.
    fn all_that_lives(&mut self) {
        let Tables { processes, threads, survivors, .. } = self.from;
        processes.values().filter(|it| it.end_us.is_none()).for_each(|it| _ = self.process(it.id));
        threads.values().filter(|it| it.end_us.is_none()).for_each(|it| _ = self.thread(it.id));
        self.to.survivors = self.renumbered(survivors.values().copied().collect());
    }
}

#[derive(Default)]
pub struct Segmenter {
    run: Option<Run>,
    /// `None` between segments.
    copied: Option<Copied>,
    reach_us: u64,
    last_readings: FxHashMap<ProcessId, Reading>,
    carried_entries: usize,
}

impl Segmenter {
    /// The next batch will start a segment.
    pub fn cut(&mut self) {
        self.copied = None;
    }

    /// What the builder has gathered, as the next batch of the current segment.
    pub fn take(&mut self, builder: &mut Builder) -> Batch {
        let (mut fresh, tables) = (builder.take(), &mut builder.tables);
        self.run = fresh.run.take().or(self.run.take());
        (fresh.frames, fresh.locations, fresh.labels, fresh.stacks) = Default::default();
        let (processes, threads) = (take(&mut fresh.processes), take(&mut fresh.threads));
        tables.processes.extend(processes.iter().map(|process| (process.id, process.clone())));
        tables.threads.extend(threads.iter().map(|thread| (thread.id, thread.clone())));
        let (opens, mut added) = (self.copied.is_none(), Batch::default());
        let mut carrier =
            Carrier { from: tables, copied: self.copied.get_or_insert_default(), to: &mut added };
        processes.iter().for_each(|process| _ = carrier.copied.processes.remove(&process.id));
        threads.iter().for_each(|thread| _ = carrier.copied.threads.remove(&thread.id));
        processes.iter().for_each(|process| _ = carrier.process(process.id));
        threads.iter().for_each(|thread| _ = carrier.thread(thread.id));
        if opens {
            carrier.all_that_lives();
            (fresh.segment, fresh.run) =
                (Some(Segment { start_us: self.reach_us }), self.run.clone());
            fresh.readings.splice(..0, self.last_readings.values().copied());
        }
        let survivors = fresh.survivors.clone();
        carrier.record(&mut fresh);

        for survivor in survivors {
            match survivor.freed_us {
                Some(_) => tables.survivors.remove(&survivor.id),
                None => tables.survivors.insert(survivor.id, survivor),
            };
        }
        if processes.iter().any(|process| process.end_us.is_some()) {
            let process =
                |it: &Survivor| &tables.processes[&tables.threads[&it.allocation.thread].process];
            tables.survivors.retain(|_, survivor| process(survivor).end_us.is_none());
        }
        self.last_readings.extend(fresh.readings.iter().map(|reading| (reading.process, *reading)));
        self.last_readings.retain(|id, _| tables.processes[id].end_us.is_none());
        self.reach_us = self.reach_us.max(fresh.latest_us());
        // So that a reader numbers them in the order in which they came.
        added.processes.sort_unstable_by_key(|process| process.id);
        added.threads.sort_unstable_by_key(|thread| thread.id);
        added.survivors.sort_unstable_by_key(|survivor| survivor.id);
        added.survivors.append(&mut fresh.survivors);
        let Batch {
            modules,
            texts,
            files,
            locations,
            frames,
            labels,
            stacks,
            processes,
            threads,
            survivors,
            ..
        } = added;
        Batch {
            modules,
            texts,
            files,
            locations,
            frames,
            labels,
            stacks,
            processes,
            threads,
            survivors,
            ..fresh
        }
    }

    pub fn is_renewal_due(&self, builder: &Builder) -> bool {
        builder.tables.added_bytes
            > GROWTH_BYTES.max(self.carried_entries * GROWTH_PER_CARRIED_ENTRY)
    }

    /// Starts the builder's tables afresh, which ends the segment. It must directly follow
    /// [`Self::take`], and `carry_over` must pass every id that is still held to the carrier.
    pub fn renew(&mut self, builder: &mut Builder, carry_over: impl FnOnce(&mut Carrier)) {
        self.cut();
        let (mut copied, mut kept) = (Copied::default(), Batch::default());
        let mut carrier = Carrier { from: &builder.tables, copied: &mut copied, to: &mut kept };
        carrier.all_that_lives();
        carry_over(&mut carrier);
        self.carried_entries =
            copied.counts.iter().sum::<u32>() as usize + kept.threads.len() + kept.survivors.len();
        drop(take(&mut builder.tables));
        builder.tables = Tables {
            modules: kept.modules.into_iter().collect(),
            frames: kept.frames.into_iter().collect(),
            labels: kept.labels.into_iter().collect(),
            stacks: kept.stacks.into_iter().collect(),
            texts: kept.texts.into_iter().collect(),
            files: kept.files.into_iter().collect(),
            locations: kept.locations.into_iter().collect(),
            processes: kept.processes.into_iter().map(|process| (process.id, process)).collect(),
            threads: kept.threads.into_iter().map(|thread| (thread.id, thread)).collect(),
            survivors: kept.survivors.into_iter().map(|survivor| (survivor.id, survivor)).collect(),
            added_bytes: 0,
        };
    }
}
