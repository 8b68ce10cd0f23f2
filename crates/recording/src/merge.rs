//! Joins segments into one recording: those of a file, of a folder, or of the last minutes.
//!
//! Names and stacks that are equal become one. Processes, threads and survivors of one run are matched
//! by their ids. Time zero is the start of the first segment.

mod times;

use crate::batch::Batch;
use crate::events::Reading;
use crate::ids::{Record, Table};
use crate::outline::SECOND_US;
use crate::recording::Recording;
use crate::samples::Samples;
use crate::tables::{EMPTY_STACK, Process, ProcessId, Thread, ThreadId};
use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::hash::{BuildHasher, Hash};
use std::mem::take;
use std::ops::Range;

/// A batch refers to something that its segment does not hold.
#[derive(Debug, thiserror::Error)]
#[error("a record refers to {0} that does not exist")]
pub struct InvalidBatch(&'static str);

/// How a file fits to those before it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Joint {
    /// Of its run, from 0.
    pub number: u32,
    /// Its run records the same processes as the one before.
    pub goes_on: bool,
    /// Up to this time of its run, an earlier file had the same batches.
    pub known_to_us: Option<u64>,
}

/// From the ids of a run, which is known by when it started, to those of the recording.
type RunIds = FxHashMap<(u64, u32), u32>;

/// What the ids in the current segment stand for.
struct Ids {
    tables: [Vec<u32>; Table::PER_SEGMENT],
    run: u64,
    processes: RunIds,
    threads: RunIds,
    survivors: RunIds,
    snapshots: RunIds,
}

impl Ids {
    fn empty_tables() -> [Vec<u32>; Table::PER_SEGMENT] {
        std::array::from_fn(|at| {
            Vec::from_iter((at == Table::Stack as usize).then_some(EMPTY_STACK))
        })
    }

    fn renumber(&self, record: &mut impl Record) {
        record.each_id(&mut |table, id| {
            *id = match table {
                Table::Process => self.processes[&(self.run, *id)],
                Table::Thread => self.threads[&(self.run, *id)],
                _ => self.tables[table as usize][*id as usize],
            }
        });
    }
}

pub struct Merger {
    recording: Recording,
    ids: Ids,
    pub(crate) joint: Joint,
    /// Each table's ids, by the hash of their entries.
    indexes: [HashTable<u32>; Table::PER_SEGMENT],
    /// Time zero, once a segment has set it.
    origin_unix_us: Option<u64>,
    /// What to add to the current segment's times.
    shift_us: i64,
    /// Each process's CPU time at time zero, and the time of its latest reading.
    gauges: FxHashMap<ProcessId, (u64, u64)>,
    /// The time that each run covers.
    runs: FxHashMap<u64, Range<u64>>,
    /// Those that the current run may meet again, by their process and their id in the system.
    earlier_threads: FxHashMap<(ProcessId, u32), ThreadId>,
}

impl Default for Merger {
    fn default() -> Self {
        let (processes, threads, survivors, snapshots, recording, indexes, gauges, runs) =
            Default::default();
        let ids =
            Ids { tables: Ids::empty_tables(), run: 0, processes, threads, survivors, snapshots };
        let (joint, earlier_threads) = Default::default();
        Self {
            recording,
            ids,
            joint,
            indexes,
            origin_unix_us: None,
            shift_us: 0,
            gauges,
            runs,
            earlier_threads,
        }
    }
}

impl Merger {
    pub(crate) fn starting_at(origin_unix_us: u64) -> Self {
        Self { origin_unix_us: Some(origin_unix_us), ..Self::default() }
    }

    pub fn recording(&self) -> &Recording {
        &self.recording
    }

    pub fn finish(mut self) -> Recording {
        self.free_what_earlier_runs_left();
        self.end_what_killed_recorders_left();
        let Recording { notes, processes, .. } = &mut self.recording;
        notes.extend(processes.iter_mut().flat_map(|process| take(&mut process.notes)));
        let mut seen = FxHashSet::default();
        notes.retain(|note| seen.insert(note.clone()));
        self.recording
    }

    /// What was alive at the end of a run must not add to what a later run holds.
    fn free_what_earlier_runs_left(&mut self) {
        let last_start_us = self.runs.values().map(|run| run.start).max().unwrap_or(0);
        for (&(run, _), &id) in &self.ids.survivors {
            let end_us = self.runs[&run].end;
            if end_us < last_start_us {
                self.recording.survivors[id as usize].freed_us.get_or_insert(end_us + 1);
            }
        }
    }

    fn end_what_killed_recorders_left(&mut self) {
        let Self { recording: all, ids, runs, .. } = self;
        let last_start_us = runs.values().map(|run| run.start).max().unwrap_or(0);
        let mut ends = vec![0; all.processes.len()];
        for (&(run, _), &id) in &ids.processes {
            ends[id as usize] = ends[id as usize].max(runs[&run].end);
        }
        let end_of = |id: ProcessId| Some(ends[id as usize]).filter(|&end| end < last_start_us);
        all.processes.iter_mut().for_each(|it| it.end_us = it.end_us.or(end_of(it.id)));
        all.threads.iter_mut().for_each(|it| it.end_us = it.end_us.or(end_of(it.process)));
    }

    /// Adds all of a batch, or none of it if it is invalid.
    pub fn append(&mut self, mut batch: Batch) -> Result<(), InvalidBatch> {
        let mut samples = Samples::default();
        samples.push_all(&take(&mut batch.samples));
        self.append_packed(batch, samples)
    }

    pub(crate) fn append_packed(
        &mut self,
        mut batch: Batch,
        mut samples: Samples,
    ) -> Result<(), InvalidBatch> {
        self.validate(&mut batch, &mut samples)?;
        if self.joint.known_to_us.is_some_and(|known_us| latest_us(&batch, &samples) <= known_us) {
            batch = Batch { readings: Vec::new(), ..batch.without_events() };
            samples = Samples::default();
        }
        self.tell_requests_apart(&mut batch);
        if let Some(segment) = batch.segment {
            if self.joint.goes_on && !self.runs.contains_key(&self.run_of(&batch)) {
                self.list_last_threads();
            }
            (self.ids.tables, self.ids.run) = (Ids::empty_tables(), self.run_of(&batch));
            let origin =
                *self.origin_unix_us.get_or_insert(self.ids.run.saturating_add(segment.start_us));
            self.shift_us = self.ids.run.wrapping_sub(origin).cast_signed();
        }
        if let Some(mut run) = batch.run.take() {
            run.started_unix_us = self.origin_unix_us.unwrap_or(run.started_unix_us);
            let before = &self.recording.run;
            run.live |= before.live;
            run.awaits |= before.awaits;
            run.requests |= before.requests;
            run.native_allocations |= before.native_allocations;
            self.recording.run = run;
        }
        if self.shift_us != 0 {
            times::shift(&mut batch, self.shift_us);
            samples.shift(self.shift_us);
        }
        let latest_us = latest_us(&batch, &samples);
        self.recording.duration_us = self.recording.duration_us.max(latest_us);
        let run = self.runs.entry(self.ids.run).or_insert(latest_us..latest_us);
        run.end = run.end.max(latest_us);
        self.add_tables(&mut batch);
        self.add_processes_and_threads(&mut batch);
        self.ids.renumber(&mut batch);
        self.ids.renumber(&mut samples);
        self.recording.samples.append(samples);
        self.add_events(batch);
        Ok(())
    }

    /// Each run numbers its requests from 1, under twelve bits for the process. The run takes those from the top.
    fn tell_requests_apart(&self, batch: &mut Batch) {
        let mark = u64::from(self.joint.number.reverse_bits() >> 20) << 40;
        let labels = batch.labels.iter_mut().map(|labels| &mut labels.request);
        let ids = labels.chain(batch.requests.iter_mut().map(|request| &mut request.id));
        ids.filter(|id| **id != 0).for_each(|id| *id ^= mark);
    }

    /// A thread that ended well before the recording did has left its id to another.
    fn list_last_threads(&mut self) {
        let Recording { threads, duration_us, .. } = &self.recording;
        let lasted =
            |it: &&Thread| it.end_us.is_none_or(|end| end.saturating_add(SECOND_US) > *duration_us);
        self.earlier_threads =
            threads.iter().filter(lasted).map(|it| ((it.process, it.os_id), it.id)).collect();
    }

    fn run_of(&self, batch: &Batch) -> u64 {
        let run = batch.run.as_ref().filter(|_| batch.segment.is_some());
        run.map_or(self.ids.run, |run| run.started_unix_us)
    }

    fn validate(&self, batch: &mut Batch, samples: &mut Samples) -> Result<(), InvalidBatch> {
        let (fresh, run) = (Ids::empty_tables(), self.run_of(batch));
        let earlier = if batch.segment.is_some() { &fresh } else { &self.ids.tables };
        let Batch { modules, texts, files, locations, frames, labels, stacks, .. } = &*batch;
        let added = [
            modules.len(),
            texts.len(),
            files.len(),
            locations.len(),
            frames.len(),
            labels.len(),
            stacks.len(),
        ];
        let lens: [usize; Table::PER_SEGMENT] =
            std::array::from_fn(|at| earlier[at].len() + added[at]);
        let mut stacks = (earlier[Table::Stack as usize].len()..).zip(stacks);
        if stacks.any(|(id, stack)| stack.parent as usize >= id) {
            return Err(InvalidBatch("a stack"));
        } else if !batch.snapshots.iter().all(|snapshot| snapshot.lists_agree()) {
            return Err(InvalidBatch("an object"));
        }
        let processes: FxHashSet<_> = batch.processes.iter().map(|process| process.id).collect();
        let threads: FxHashSet<_> = batch.threads.iter().map(|thread| thread.id).collect();
        let mut missing = None;
        let mut check = |table, &mut id: &mut u32| {
            let exists = match table {
                Table::Process => {
                    self.ids.processes.contains_key(&(run, id)) || processes.contains(&id)
                }
                Table::Thread => self.ids.threads.contains_key(&(run, id)) || threads.contains(&id),
                _ => (id as usize) < lens[table as usize],
            };
            if !exists {
                missing = Some(table);
            }
        };
        batch.each_id(&mut check);
        samples.each_id(&mut check);
        const NAMES: [&str; 9] = [
            "a module",
            "a text",
            "a file",
            "a line",
            "a frame",
            "a label",
            "a stack",
            "a process",
            "a thread",
        ];
        missing.map_or(Ok(()), |table| Err(InvalidBatch(NAMES[table as usize])))
    }

    fn add_tables(&mut self, batch: &mut Batch) {
        let Self { recording: all, ids, indexes, .. } = self;
        let mut tables = Interner { ids, indexes };
        tables.add(Table::Module, &mut all.modules, &mut batch.modules, |_, _| ());
        tables.add(Table::Text, &mut all.texts, &mut batch.texts, |_, _| ());
        tables.add(Table::File, &mut all.files, &mut batch.files, |_, _| ());
        tables.add(Table::Location, &mut all.locations, &mut batch.locations, Ids::renumber);
        tables.add(Table::Frame, &mut all.frames, &mut batch.frames, Ids::renumber);
        tables.add(Table::Labels, &mut all.labels, &mut batch.labels, Ids::renumber);
        tables.add(Table::Stack, &mut all.stacks, &mut batch.stacks, Ids::renumber);
    }

    fn add_processes_and_threads(&mut self, batch: &mut Batch) {
        let Self { recording: all, ids, joint, earlier_threads, .. } = self;
        for mut process in take(&mut batch.processes) {
            ids.renumber(&mut process);
            process.id = *ids.processes.entry((ids.run, process.id)).or_insert_with(|| {
                let mut earlier = all.processes.iter();
                let same =
                    joint.goes_on.then(|| earlier.rfind(|it| it.pid == process.pid)).flatten();
                same.map_or(all.processes.len() as u32, |same| same.id)
            });
            let before = all.processes.get(process.id as usize).filter(|_| joint.goes_on);
            process.start_us = before.map_or(process.start_us, |it| it.start_us);
            // A later segment lists only the modules that were still loaded.
            let earlier =
                all.processes.get_mut(process.id as usize).map(|old| take(&mut old.modules));
            let mut seen = FxHashSet::default();
            let modules = earlier.into_iter().flatten().chain(take(&mut process.modules));
            let modules = modules.filter(|&module| seen.insert(module)).collect();
            put(&mut all.processes, process.id, Process { modules, ..process });
        }
        for mut thread in take(&mut batch.threads) {
            ids.renumber(&mut thread);
            let same = earlier_threads.remove(&(thread.process, thread.os_id));
            let fresh = same.unwrap_or(all.threads.len() as u32);
            thread.id = *ids.threads.entry((ids.run, thread.id)).or_insert(fresh);
            let before = all.threads.get(thread.id as usize).filter(|_| joint.goes_on);
            thread.start_us = before.map_or(thread.start_us, |it| it.start_us);
            put(&mut all.threads, thread.id, thread);
        }
    }

    fn add_events(&mut self, batch: Batch) {
        batch.readings.into_iter().for_each(|reading| self.add_reading(reading));
        let Self { recording: all, ids, .. } = self;
        for mut survivor in batch.survivors {
            survivor.id = place(&mut ids.survivors, ids.run, survivor.id);
            put(&mut all.survivors, survivor.id, survivor);
        }
        for mut snapshot in batch.snapshots {
            snapshot.id = place(&mut ids.snapshots, ids.run, snapshot.id);
            match all.snapshots.get_mut(snapshot.id as usize) {
                Some(begun) => begun.append(snapshot),
                None => all.snapshots.push(snapshot),
            }
        }
        all.end = batch.end.or(all.end.filter(|_| batch.segment.is_none()));
        all.allocations.extend(batch.allocations);
        all.exceptions.extend(batch.exceptions);
        all.collections.extend(batch.collections);
        all.compilations.extend(batch.compilations);
        all.waits.extend(batch.waits);
        all.calls.extend(batch.calls);
        all.call_spans.extend(batch.call_spans);
        all.awaits.extend(batch.awaits);
        all.requests.extend(batch.requests);
        all.served.extend(batch.served);
        all.holds.extend(batch.holds);
        all.native_allocations.extend(batch.native_allocations);
        all.footprints.extend(batch.footprints);
        all.losses.extend(batch.losses);
        all.costs.extend(batch.costs);
        all.notes.extend(batch.notes);
    }

    /// A segment repeats each process's last reading, from which CPU time counts if it is the first.
    fn add_reading(&mut self, reading: Reading) {
        let (base_us, latest_us) = self.gauges.entry(reading.process).or_insert((0, u64::MAX));
        let is_repeated = std::mem::replace(latest_us, reading.time_us) == reading.time_us;
        if reading.time_us == 0 && self.shift_us < 0 {
            *base_us = reading.cpu_us;
        } else if !is_repeated {
            let cpu_us = reading.cpu_us.saturating_sub(*base_us);
            self.recording.readings.push(Reading { cpu_us, ..reading });
        }
    }
}

struct Interner<'a> {
    ids: &'a mut Ids,
    indexes: &'a mut [HashTable<u32>; Table::PER_SEGMENT],
}

impl Interner<'_> {
    fn add<T: Hash + Eq>(
        &mut self,
        table: Table,
        all: &mut Vec<T>,
        new: &mut Vec<T>,
        renumber: impl Fn(&Ids, &mut T),
    ) {
        for mut entry in new.drain(..) {
            renumber(self.ids, &mut entry);
            let found = self.indexes[table as usize].entry(
                FxBuildHasher.hash_one(&entry),
                |&id| all[id as usize] == entry,
                |&id| FxBuildHasher.hash_one(&all[id as usize]),
            );
            let id = *found.or_insert(all.len() as u32).get();
            if id as usize == all.len() {
                all.push(entry);
            }
            self.ids.tables[table as usize].push(id);
        }
    }
}

fn latest_us(batch: &Batch, samples: &Samples) -> u64 {
    samples.blocks().iter().map(|block| block.span_us().end).fold(batch.latest_us(), u64::max)
}

fn place(ids: &mut RunIds, run: u64, id: u32) -> u32 {
    let fresh = ids.len() as u32;
    *ids.entry((run, id)).or_insert(fresh)
}

fn put<T>(table: &mut Vec<T>, id: u32, record: T) {
    match table.get_mut(id as usize) {
        Some(slot) => *slot = record,
        None => table.push(record),
    }
}
