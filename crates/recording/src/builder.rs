//! Gives ids to names and stacks, and gathers the records of the next batch.

use crate::*;
use rustc_hash::FxBuildHasher;
use std::hash::Hash;

type Table<T> = indexmap::IndexSet<T, FxBuildHasher>;

#[derive(Default)]
pub struct Builder {
    /// The records since the last [`Builder::take`]. Push events here; tables have methods.
    pub batch: Batch,
    modules: Table<Module>,
    frames: Table<Frame>,
    stacks: Table<Stack>,
    texts: Table<String>,
    files: Table<SourceFile>,
    locations: Table<Location>,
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
        self.find_text(text)
            .unwrap_or_else(|| intern(&mut self.texts, &mut self.batch.texts, text.to_owned(), 0))
    }

    pub fn find_text(&self, text: &str) -> Option<TextId> {
        self.texts.get_index_of(text).map(|index| index as TextId)
    }

    pub fn frame_at(&self, id: FrameId) -> &Frame {
        &self.frames[id as usize]
    }

    /// `None` for the empty stack.
    pub fn stack_at(&self, id: StackId) -> Option<Stack> {
        self.stacks.get_index(id.checked_sub(1)? as usize).copied()
    }

    pub fn text_at(&self, id: TextId) -> &str {
        &self.texts[id as usize]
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
    table: &mut Table<T>,
    fresh: &mut Vec<T>,
    value: T,
    first_id: u32,
) -> u32 {
    let (index, is_new) = table.insert_full(value);
    if is_new {
        fresh.push(table[index].clone());
    }
    first_id + index as u32
}
