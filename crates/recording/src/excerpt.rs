//! Copies events into a recording of their own, with new ids and times from a new start.

use crate::*;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

pub(crate) struct Excerpt<'a> {
    names: &'a Batch,
    processes: &'a BTreeMap<ProcessId, Process>,
    threads: &'a BTreeMap<ThreadId, Thread>,
    start_us: u64,
    out: Builder,
    new_processes: FxHashMap<ProcessId, ProcessId>,
    new_threads: FxHashMap<ThreadId, ThreadId>,
    new_frames: FxHashMap<FrameId, FrameId>,
    new_stacks: FxHashMap<StackId, StackId>,
    new_files: FxHashMap<FileId, FileId>,
}

impl<'a> Excerpt<'a> {
    /// Starts with the processes and threads that had not ended by `start_us`.
    pub fn new(
        names: &'a Batch,
        processes: &'a BTreeMap<ProcessId, Process>,
        threads: &'a BTreeMap<ThreadId, Thread>,
        start_us: u64,
    ) -> Self {
        let mut excerpt = Self {
            names,
            processes,
            threads,
            start_us,
            out: Builder::default(),
            new_processes: FxHashMap::default(),
            new_threads: FxHashMap::default(),
            new_frames: FxHashMap::default(),
            new_files: FxHashMap::default(),
            new_stacks: FxHashMap::from_iter([(EMPTY_STACK, EMPTY_STACK)]),
        };
        let lived = |end_us: Option<u64>| end_us.is_none_or(|end_us| end_us >= start_us);
        for process in processes.values().filter(|process| lived(process.end_us)) {
            excerpt.process(process.id);
        }
        for thread in threads.values().filter(|thread| lived(thread.end_us)) {
            excerpt.thread(thread.id);
        }
        excerpt
    }

    pub fn add(&mut self, batch: &Batch) {
        for sample in &batch.samples {
            let (time_us, thread, stack) = self.site(sample.time_us, sample.thread, sample.stack);
            self.out.batch.samples.push(Sample { time_us, thread, stack, ..*sample });
        }
        for allocation in &batch.allocations {
            let allocation = self.allocation(allocation);
            self.out.batch.allocations.push(allocation);
        }
        for thrown in &batch.exceptions {
            let (time_us, thread, stack) = self.site(thrown.time_us, thrown.thread, thrown.stack);
            let type_name = self.text(thrown.type_name);
            let message = thrown.message.map(|id| self.text(id));
            let catcher = thrown.catcher.map(|id| self.frame(id));
            let copy = Exception { time_us, thread, stack, type_name, message, catcher, ..*thrown };
            self.out.batch.exceptions.push(copy);
        }
        for gc in &batch.collections {
            let (time_us, thread, stack) = self.site(gc.time_us, gc.thread, gc.stack);
            let duration_us = self.clipped(gc.time_us, gc.duration_us);
            let mut copy = Collection { time_us, thread, stack, duration_us, ..gc.clone() };
            copy.pauses.iter_mut().for_each(|pause| pause.time_us = self.time(pause.time_us));
            self.out.batch.collections.push(copy);
        }
        for jit in &batch.compilations {
            let (time_us, thread, stack) = self.site(jit.time_us, jit.thread, jit.stack);
            let (method, tier) = (self.frame(jit.method), self.text(jit.tier));
            let copy = Compilation { time_us, thread, stack, method, tier, ..*jit };
            self.out.batch.compilations.push(copy);
        }
        for wait in &batch.waits {
            let (time_us, thread, stack) = self.site(wait.time_us, wait.thread, wait.stack);
            let duration_us = self.clipped(wait.time_us, wait.duration_us);
            self.out.batch.waits.push(Wait { time_us, thread, stack, duration_us, ..*wait });
        }
        for calls in &batch.calls {
            let (time_us, thread, stack) = self.site(calls.time_us, calls.thread, calls.stack);
            self.out.batch.calls.push(Calls { time_us, thread, stack, ..*calls });
        }
        for awaits in &batch.awaits {
            let (time_us, thread, stack) = self.site(awaits.time_us, awaits.thread, awaits.stack);
            self.out.batch.awaits.push(Awaits { time_us, thread, stack, ..*awaits });
        }
        for span in &batch.call_spans {
            let (thread, stack) = (self.thread(span.thread), self.stack(span.stack));
            let start_ns = self.start_us.saturating_mul(1000);
            let time_ns = span.time_ns.saturating_sub(start_ns);
            let duration_ns =
                span.duration_ns.saturating_sub(start_ns.saturating_sub(span.time_ns));
            self.out.batch.call_spans.push(CallSpan { time_ns, thread, stack, duration_ns });
        }
        for reading in &batch.readings {
            let (time_us, process) = (self.time(reading.time_us), self.process(reading.process));
            self.out.batch.readings.push(Reading { time_us, process, ..*reading });
        }
        for loss in &batch.losses {
            let time_us = self.time(loss.time_us);
            self.out.batch.losses.push(Loss { time_us, ..loss.clone() });
        }
    }

    /// A reading counts CPU time from when its process joined, which here is the new start.
    pub fn count_cpu_from(&mut self, process: ProcessId, cpu_us: u64) {
        let Some(&process) = self.new_processes.get(&process) else { return };
        for reading in self.out.batch.readings.iter_mut().filter(|r| r.process == process) {
            reading.cpu_us = reading.cpu_us.saturating_sub(cpu_us);
        }
    }

    pub fn add_survivor(&mut self, survivor: &Survivor) {
        let copy = Survivor {
            id: self.out.batch.survivors.len() as u32,
            allocation: self.allocation(&survivor.allocation),
            freed_us: survivor.freed_us.map(|us| self.time(us)),
        };
        self.out.batch.survivors.push(copy);
    }

    pub fn finish(mut self, end_us: u64) -> Batch {
        let mut run = self.names.run.clone().unwrap_or_default();
        run.started_unix_us = run.started_unix_us.saturating_add(self.start_us);
        let exit_code = self.names.end.and_then(|end| end.exit_code);
        let end = End { time_us: self.time(end_us), exit_code };
        Batch { run: Some(run), end: Some(end), notes: self.names.notes.clone(), ..self.out.take() }
    }

    fn time(&self, time_us: u64) -> u64 {
        time_us.saturating_sub(self.start_us)
    }

    /// A wait is recorded when it ends, and may have begun long before the start.
    fn clipped(&self, time_us: u64, duration_us: u64) -> u64 {
        duration_us.saturating_sub(self.start_us.saturating_sub(time_us))
    }

    fn site(&mut self, time_us: u64, thread: ThreadId, stack: StackId) -> (u64, ThreadId, StackId) {
        (self.time(time_us), self.thread(thread), self.stack(stack))
    }

    fn allocation(&mut self, old: &Allocation) -> Allocation {
        let (time_us, thread, stack) = self.site(old.time_us, old.thread, old.stack);
        Allocation { time_us, thread, stack, type_name: self.text(old.type_name), ..*old }
    }

    fn process(&mut self, id: ProcessId) -> ProcessId {
        if let Some(&new) = self.new_processes.get(&id) {
            return new;
        }
        let mut process = self.processes.get(&id).cloned().unwrap_or_default();
        process.start_us = self.time(process.start_us);
        process.end_us = process.end_us.map(|us| self.time(us));
        process.modules.iter_mut().for_each(|module| *module = self.module(*module));
        *self.new_processes.entry(id).or_insert(self.out.process(process).id)
    }

    fn thread(&mut self, id: ThreadId) -> ThreadId {
        if let Some(&new) = self.new_threads.get(&id) {
            return new;
        }
        let forgotten =
            || Thread { name: "[ended earlier]".into(), end_us: Some(0), ..Thread::default() };
        let mut thread = self.threads.get(&id).cloned().unwrap_or_else(forgotten);
        thread.process = self.process(thread.process);
        thread.start_us = self.time(thread.start_us);
        thread.end_us = thread.end_us.map(|us| self.time(us));
        *self.new_threads.entry(id).or_insert(self.out.thread(thread).id)
    }

    fn module(&mut self, id: ModuleId) -> ModuleId {
        self.out.module(self.names.modules[id as usize].clone())
    }

    fn text(&mut self, id: TextId) -> TextId {
        self.out.text(&self.names.texts[id as usize])
    }

    fn frame(&mut self, id: FrameId) -> FrameId {
        if let Some(&new) = self.new_frames.get(&id) {
            return new;
        }
        let frame = &self.names.frames[id as usize];
        let module = frame.module.map(|id| self.module(id));
        *self.new_frames.entry(id).or_insert(self.out.frame(&frame.name, module, frame.kind()))
    }

    fn location(&mut self, id: LocationId) -> LocationId {
        let Location { file, line, tier } = self.names.locations[id as usize];
        let copy = || self.out.file(self.names.files[file as usize].clone());
        let file = *self.new_files.entry(file).or_insert_with(copy);
        let tier = tier.map(|id| self.text(id));
        self.out.location(Location { file, line, tier })
    }

    fn stack(&mut self, mut id: StackId) -> StackId {
        let mut missing = Vec::new();
        let known = loop {
            if let Some(&new) = self.new_stacks.get(&id) {
                break new;
            }
            // A batch has no entry for the empty stack.
            let entry = self.names.stacks[id as usize - 1];
            missing.push((id, entry));
            id = entry.parent;
        };
        missing.into_iter().rev().fold(known, |parent, (id, entry)| {
            let frame = self.frame(entry.frame);
            let location = entry.location.map(|id| self.location(id));
            let copy = self.out.stack(Stack { parent, frame, location, ..entry });
            *self.new_stacks.entry(id).or_insert(copy)
        })
    }
}
