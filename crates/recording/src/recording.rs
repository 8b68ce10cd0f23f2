//! A whole recording in memory, and the batches that it is made of.

use crate::*;
use prost::Message;

/// The records of one chunk. Modules, frames, stacks, texts, files and locations are numbered in
/// order of arrival.
#[derive(Clone, PartialEq, Message)]
pub struct Batch {
    #[prost(message, optional, tag = "1")]
    pub run: Option<Run>,
    #[prost(message, repeated, tag = "2")]
    pub processes: Vec<Process>,
    #[prost(message, repeated, tag = "3")]
    pub threads: Vec<Thread>,
    #[prost(message, repeated, tag = "4")]
    pub modules: Vec<Module>,
    #[prost(message, repeated, tag = "5")]
    pub frames: Vec<Frame>,
    #[prost(message, repeated, tag = "6")]
    pub stacks: Vec<Stack>,
    #[prost(string, repeated, tag = "7")]
    pub texts: Vec<String>,
    #[prost(message, repeated, tag = "8")]
    pub samples: Vec<Sample>,
    #[prost(message, repeated, tag = "9")]
    pub allocations: Vec<Allocation>,
    #[prost(message, repeated, tag = "10")]
    pub survivors: Vec<Survivor>,
    #[prost(message, repeated, tag = "11")]
    pub exceptions: Vec<Exception>,
    #[prost(message, repeated, tag = "12")]
    pub collections: Vec<Collection>,
    #[prost(message, repeated, tag = "13")]
    pub compilations: Vec<Compilation>,
    #[prost(message, repeated, tag = "14")]
    pub waits: Vec<Wait>,
    #[prost(message, repeated, tag = "15")]
    pub calls: Vec<Calls>,
    #[prost(message, repeated, tag = "16")]
    pub call_spans: Vec<CallSpan>,
    #[prost(message, repeated, tag = "17")]
    pub readings: Vec<Reading>,
    #[prost(message, repeated, tag = "18")]
    pub losses: Vec<Loss>,
    /// Sentences for the reader about how far the recording can be trusted.
    #[prost(string, repeated, tag = "19")]
    pub notes: Vec<String>,
    #[prost(message, optional, tag = "20")]
    pub end: Option<End>,
    #[prost(message, repeated, tag = "21")]
    pub files: Vec<SourceFile>,
    #[prost(message, repeated, tag = "22")]
    pub locations: Vec<Location>,
    #[prost(message, repeated, tag = "23")]
    pub awaits: Vec<Awaits>,
    #[prost(message, repeated, tag = "24")]
    pub snapshots: Vec<Snapshot>,
}

/// A batch refers to something that the recording does not hold.
#[derive(Debug, thiserror::Error)]
#[error("{0} refers to a record that does not exist")]
pub struct InvalidBatch(&'static str);

#[derive(Clone, Debug, PartialEq)]
pub struct Recording {
    pub run: Run,
    pub processes: Vec<Process>,
    pub threads: Vec<Thread>,
    pub modules: Vec<Module>,
    pub frames: Vec<Frame>,
    /// Entry [`EMPTY_STACK`] is a placeholder whose fields mean nothing.
    pub stacks: Vec<Stack>,
    pub texts: Vec<String>,
    pub samples: Vec<Sample>,
    pub allocations: Vec<Allocation>,
    pub survivors: Vec<Survivor>,
    pub exceptions: Vec<Exception>,
    pub collections: Vec<Collection>,
    pub compilations: Vec<Compilation>,
    pub waits: Vec<Wait>,
    pub calls: Vec<Calls>,
    pub call_spans: Vec<CallSpan>,
    pub readings: Vec<Reading>,
    pub losses: Vec<Loss>,
    pub notes: Vec<String>,
    pub end: Option<End>,
    pub files: Vec<SourceFile>,
    pub locations: Vec<Location>,
    pub awaits: Vec<Awaits>,
    pub snapshots: Vec<Snapshot>,
    /// The latest moment that the recording covers, whether or not it has an end.
    pub duration_us: u64,
}

impl Default for Recording {
    fn default() -> Self {
        Self {
            run: Run::default(),
            processes: Vec::new(),
            threads: Vec::new(),
            modules: Vec::new(),
            frames: Vec::new(),
            stacks: vec![Stack::default()],
            texts: Vec::new(),
            samples: Vec::new(),
            allocations: Vec::new(),
            survivors: Vec::new(),
            exceptions: Vec::new(),
            collections: Vec::new(),
            compilations: Vec::new(),
            waits: Vec::new(),
            calls: Vec::new(),
            call_spans: Vec::new(),
            readings: Vec::new(),
            losses: Vec::new(),
            notes: Vec::new(),
            end: None,
            files: Vec::new(),
            locations: Vec::new(),
            awaits: Vec::new(),
            snapshots: Vec::new(),
            duration_us: 0,
        }
    }
}

impl Recording {
    /// The entries of a stack, from its leaf to its root.
    pub fn walk(&self, mut stack: StackId) -> impl Iterator<Item = &Stack> {
        std::iter::from_fn(move || {
            let entry = (stack != EMPTY_STACK).then(|| &self.stacks[stack as usize])?;
            stack = entry.parent;
            Some(entry)
        })
    }

    /// Adds all of a batch, or none of it if it is invalid.
    pub fn append(&mut self, batch: Batch) -> Result<(), InvalidBatch> {
        self.validate(&batch)?;
        self.duration_us = self.duration_us.max(batch.latest_us());
        if let Some(run) = batch.run {
            self.run = run;
        }
        self.end = batch.end.or(self.end);
        upsert(&mut self.processes, batch.processes, |process| process.id);
        upsert(&mut self.threads, batch.threads, |thread| thread.id);
        upsert(&mut self.survivors, batch.survivors, |survivor| survivor.id);
        self.modules.extend(batch.modules);
        self.frames.extend(batch.frames);
        self.stacks.extend(batch.stacks);
        self.texts.extend(batch.texts);
        self.samples.extend(batch.samples);
        self.allocations.extend(batch.allocations);
        self.exceptions.extend(batch.exceptions);
        self.collections.extend(batch.collections);
        self.compilations.extend(batch.compilations);
        self.waits.extend(batch.waits);
        self.calls.extend(batch.calls);
        self.call_spans.extend(batch.call_spans);
        self.readings.extend(batch.readings);
        self.losses.extend(batch.losses);
        self.notes.extend(batch.notes);
        self.files.extend(batch.files);
        self.locations.extend(batch.locations);
        self.awaits.extend(batch.awaits);
        for snapshot in batch.snapshots {
            match self.snapshots.get_mut(snapshot.id as usize) {
                Some(begun) => begun.append(snapshot),
                None => self.snapshots.push(snapshot),
            }
        }
        Ok(())
    }

    fn validate(&self, batch: &Batch) -> Result<(), InvalidBatch> {
        let below = |count: usize| move |id: u32| (id as usize) < count;
        let process = below(grown(self.processes.len(), "a process", &batch.processes, |p| p.id)?);
        let thread = below(grown(self.threads.len(), "a thread", &batch.threads, |t| t.id)?);
        grown(self.survivors.len(), "a survivor", &batch.survivors, |s| s.id)?;
        let module = below(self.modules.len() + batch.modules.len());
        let frame = below(self.frames.len() + batch.frames.len());
        let stack = below(self.stacks.len() + batch.stacks.len());
        let text = below(self.texts.len() + batch.texts.len());
        let file = below(self.files.len() + batch.files.len());
        let location = below(self.locations.len() + batch.locations.len());
        grown(self.snapshots.len(), "a heap snapshot", &batch.snapshots, |s| s.id)?;
        let site = |t: ThreadId, s: StackId| thread(t) && stack(s);
        let allocation = |a: &Allocation| site(a.thread, a.stack) && text(a.type_name);

        all("a process", &batch.processes, |p| p.modules.iter().copied().all(module))?;
        all("a thread", &batch.threads, |t| process(t.process))?;
        all("a frame", &batch.frames, |f| f.module.is_none_or(module))?;
        all("a stack", (self.stacks.len()..).zip(&batch.stacks), |(id, s)| {
            (s.parent as usize) < id && frame(s.frame) && s.location.is_none_or(location)
        })?;
        all("a source line", &batch.locations, |l| file(l.file) && l.tier.is_none_or(text))?;
        all("an await", &batch.awaits, |a| site(a.thread, a.stack))?;
        all("a heap snapshot", &batch.snapshots, |s| {
            process(s.process)
                && s.lists_agree()
                && s.type_names.iter().copied().all(text)
                && s.roots.iter().all(|root| root.name.is_none_or(text))
        })?;
        all("a sample", &batch.samples, |s| site(s.thread, s.stack))?;
        all("an allocation", &batch.allocations, allocation)?;
        all("a survivor", &batch.survivors, |s| allocation(&s.allocation))?;
        all("an exception", &batch.exceptions, |e| {
            site(e.thread, e.stack)
                && text(e.type_name)
                && e.message.is_none_or(text)
                && e.catcher.is_none_or(frame)
        })?;
        all("a collection", &batch.collections, |c| site(c.thread, c.stack))?;
        all("a compilation", &batch.compilations, |c| {
            site(c.thread, c.stack) && frame(c.method) && text(c.tier)
        })?;
        all("a wait", &batch.waits, |w| site(w.thread, w.stack))?;
        all("a call count", &batch.calls, |c| site(c.thread, c.stack))?;
        all("a call span", &batch.call_spans, |c| site(c.thread, c.stack))?;
        all("a reading", &batch.readings, |r| process(r.process))
    }
}

impl Batch {
    pub(crate) fn latest_us(&self) -> u64 {
        let samples = self.samples.iter().map(|s| s.time_us.saturating_add(s.wall_us.into()));
        samples
            .chain(self.allocations.iter().map(|a| a.time_us))
            .chain(self.exceptions.iter().map(|e| e.time_us))
            .chain(self.collections.iter().map(|c| c.time_us.saturating_add(c.duration_us)))
            .chain(self.compilations.iter().map(|c| c.time_us.saturating_add(c.duration_us)))
            .chain(self.waits.iter().map(|w| w.time_us.saturating_add(w.duration_us)))
            .chain(self.calls.iter().map(|c| c.time_us))
            .chain(self.awaits.iter().map(|a| a.time_us))
            .chain(self.readings.iter().map(|r| r.time_us))
            .chain(self.end.map(|end| end.time_us))
            .max()
            .unwrap_or(0)
    }
}

fn all<T>(
    what: &'static str,
    records: impl IntoIterator<Item = T>,
    valid: impl Fn(T) -> bool,
) -> Result<(), InvalidBatch> {
    records.into_iter().all(valid).then_some(()).ok_or(InvalidBatch(what))
}

/// The length of a table after `records` replace or extend it. New ids must leave no gap.
fn grown<T>(
    len: usize,
    what: &'static str,
    records: &[T],
    id: impl Fn(&T) -> u32,
) -> Result<usize, InvalidBatch> {
    records.iter().try_fold(len, |len, record| match id(record) as usize {
        id if id <= len => Ok(len.max(id + 1)),
        _ => Err(InvalidBatch(what)),
    })
}

fn upsert<T>(table: &mut Vec<T>, records: Vec<T>, id: impl Fn(&T) -> u32) {
    for record in records {
        match table.get_mut(id(&record) as usize) {
            Some(slot) => *slot = record,
            None => table.push(record),
        }
    }
}
