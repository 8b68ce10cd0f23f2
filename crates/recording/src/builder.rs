//! Gives ids to names and stacks, and gathers the records of the next batch.

use crate::*;
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;

#[derive(Default)]
pub struct Builder {
    /// The records since the last [`Builder::take`]. Push events here; tables have methods.
    pub batch: Batch,
    modules: FxHashMap<Module, ModuleId>,
    frames: FxHashMap<Frame, FrameId>,
    stacks: FxHashMap<Stack, StackId>,
    texts: FxHashMap<String, TextId>,
    files: FxHashMap<SourceFile, FileId>,
    locations: FxHashMap<Location, LocationId>,
    processes: u32,
    threads: u32,
    survivors: u32,
}

impl Builder {
    pub fn module(&mut self, module: Module) -> ModuleId {
        intern(&mut self.modules, &mut self.batch.modules, module, 0)
    }

    pub fn frame(&mut self, name: &str, module: Option<ModuleId>, kind: FrameKind) -> FrameId {
        let frame = Frame { name: name.to_owned(), module, kind: kind.into() };
        intern(&mut self.frames, &mut self.batch.frames, frame, 0)
    }

    pub fn file(&mut self, file: SourceFile) -> FileId {
        intern(&mut self.files, &mut self.batch.files, file, 0)
    }

    pub fn location(&mut self, location: Location) -> LocationId {
        intern(&mut self.locations, &mut self.batch.locations, location, 0)
    }

    pub fn stack(&mut self, stack: Stack) -> StackId {
        intern(&mut self.stacks, &mut self.batch.stacks, stack, EMPTY_STACK + 1)
    }

    /// The stack of `frames`, given root first.
    pub fn stack_of(&mut self, frames: impl IntoIterator<Item = FrameId>) -> StackId {
        frames.into_iter().fold(EMPTY_STACK, |parent, frame| {
            self.stack(Stack { parent, frame, ..Stack::default() })
        })
    }

    pub fn text(&mut self, text: &str) -> TextId {
        match self.texts.get(text) {
            Some(&id) => id,
            None => intern(&mut self.texts, &mut self.batch.texts, text.to_owned(), 0),
        }
    }

    /// Adds a process and returns it with its id. To change it later, push it to the batch again.
    pub fn process(&mut self, process: Process) -> Process {
        let process = Process { id: next(&mut self.processes), ..process };
        self.batch.processes.push(process.clone());
        process
    }

    /// Adds a thread and returns it with its id. To change it later, push it to the batch again.
    pub fn thread(&mut self, thread: Thread) -> Thread {
        let thread = Thread { id: next(&mut self.threads), ..thread };
        self.batch.threads.push(thread.clone());
        thread
    }

    /// Adds a survivor. When it dies, push it to the batch again with `freed_us`.
    pub fn survivor(&mut self, allocation: Allocation) -> Survivor {
        let survivor = Survivor { id: next(&mut self.survivors), allocation, freed_us: None };
        self.batch.survivors.push(survivor);
        survivor
    }

    pub fn take(&mut self) -> Batch {
        std::mem::take(&mut self.batch)
    }

    /// The recording of a builder from which no batch was taken.
    pub fn finish(self) -> Result<Recording, InvalidBatch> {
        let mut recording = Recording::default();
        recording.append(self.batch)?;
        Ok(recording)
    }
}

fn next(counter: &mut u32) -> u32 {
    std::mem::replace(counter, *counter + 1)
}

fn intern<T: Clone + Eq + Hash>(
    ids: &mut FxHashMap<T, u32>,
    fresh: &mut Vec<T>,
    value: T,
    first_id: u32,
) -> u32 {
    let id = first_id + ids.len() as u32;
    match ids.entry(value) {
        Entry::Occupied(entry) => *entry.get(),
        Entry::Vacant(entry) => {
            fresh.push(entry.key().clone());
            *entry.insert(id)
        }
    }
}
