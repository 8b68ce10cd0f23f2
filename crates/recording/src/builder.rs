//! Gives ids to names and stacks, and gathers the records of the next batch.

use crate::batch::Batch;
use crate::events::{Allocation, Survivor};
use crate::merge::{InvalidBatch, Merger};
use crate::recording::Recording;
use crate::requests::Labels;
use crate::source::{Location, SourceFile};
use crate::tables::*;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::Hash;

type Set<T> = indexmap::IndexSet<T, FxBuildHasher>;

/// What a table spends on an entry besides the entry itself.
const INDEX_BYTES: usize = 32;

#[derive(Default)]
pub struct Builder {
    /// The records since the last [`Builder::take`]. Push events here; tables have methods.
    pub batch: Batch,
    pub(crate) tables: Tables,
    next_process: u32,
    next_thread: u32,
    next_survivor: u32,
}

#[derive(Default)]
pub(crate) struct Tables {
    pub modules: Set<Module>,
    pub frames: Set<Frame>,
    pub labels: Set<Labels>,
    pub stacks: Set<Stack>,
    pub texts: Set<String>,
    pub files: Set<SourceFile>,
    pub locations: Set<Location>,
    /// The latest state of each, as far as a segmenter has seen it. Freed survivors are gone.
    pub processes: FxHashMap<ProcessId, Process>,
    pub threads: FxHashMap<ThreadId, Thread>,
    pub survivors: FxHashMap<u32, Survivor>,
    /// About how much memory has gone into new entries.
    pub added_bytes: usize,
}

impl Builder {
    pub fn module(&mut self, module: Module) -> ModuleId {
        let bytes = module.name.len() + module.path.len() + module.build_id.len();
        let Tables { modules, added_bytes, .. } = &mut self.tables;
        intern(modules, &mut self.batch.modules, module, bytes, added_bytes)
    }

    pub fn frame(&mut self, name: &str, module: Option<ModuleId>, kind: FrameKind) -> FrameId {
        self.add_frame(Frame {
            name: name.to_owned(),
            module,
            kind: kind.into(),
            ..Frame::default()
        })
    }

    pub fn add_frame(&mut self, frame: Frame) -> FrameId {
        let bytes = frame.name.len() + frame.definition.as_ref().map_or(0, String::len);
        let Tables { frames, added_bytes, .. } = &mut self.tables;
        intern(frames, &mut self.batch.frames, frame, bytes, added_bytes)
    }

    pub fn file(&mut self, file: SourceFile) -> FileId {
        let bytes = file.path.len() + file.text.as_ref().map_or(0, String::len);
        let Tables { files, added_bytes, .. } = &mut self.tables;
        intern(files, &mut self.batch.files, file, bytes, added_bytes)
    }

    pub fn location(&mut self, location: Location) -> LocationId {
        let Tables { locations, added_bytes, .. } = &mut self.tables;
        intern(locations, &mut self.batch.locations, location, 0, added_bytes)
    }

    pub fn labels(&mut self, labels: Labels) -> LabelsId {
        let Tables { labels: all, added_bytes, .. } = &mut self.tables;
        intern(all, &mut self.batch.labels, labels, 0, added_bytes)
    }

    pub fn labels_at(&self, id: LabelsId) -> Labels {
        self.tables.labels[id as usize]
    }

    pub fn stack(&mut self, stack: Stack) -> StackId {
        let Tables { stacks, added_bytes, .. } = &mut self.tables;
        EMPTY_STACK + 1 + intern(stacks, &mut self.batch.stacks, stack, 0, added_bytes)
    }

    /// The stack of `frames`, given root first.
    pub fn stack_of(&mut self, frames: impl IntoIterator<Item = FrameId>) -> StackId {
        frames.into_iter().fold(EMPTY_STACK, |parent, frame| {
            self.stack(Stack { parent, frame, ..Stack::default() })
        })
    }

    /// A stack that is no code but one bracketed remark.
    pub fn remark(&mut self, text: &str) -> StackId {
        let frame = self.frame(text, None, FrameKind::Remark);
        self.stack_of([frame])
    }

    pub fn text(&mut self, text: &str) -> TextId {
        let Tables { texts, added_bytes, .. } = &mut self.tables;
        match texts.get_index_of(text) {
            Some(index) => index as TextId,
            None => intern(texts, &mut self.batch.texts, text.to_owned(), text.len(), added_bytes),
        }
    }

    pub fn module_at(&self, id: ModuleId) -> &Module {
        &self.tables.modules[id as usize]
    }

    pub fn frame_at(&self, id: FrameId) -> &Frame {
        &self.tables.frames[id as usize]
    }

    /// Whose code a frame is, if it has a module.
    pub fn origin_of(&self, frame: FrameId) -> Option<Origin> {
        Some(self.tables.modules[self.frame_at(frame).module? as usize].origin())
    }

    /// The entries of a stack, from its leaf to its root.
    pub fn walk(&self, stack: StackId) -> impl Iterator<Item = Stack> {
        std::iter::successors(self.stack_at(stack), |entry| self.stack_at(entry.parent))
    }

    /// `None` for the empty stack.
    pub fn stack_at(&self, id: StackId) -> Option<Stack> {
        self.tables.stacks.get_index(id.checked_sub(1)? as usize).copied()
    }

    pub fn text_at(&self, id: TextId) -> &str {
        &self.tables.texts[id as usize]
    }

    /// Adds a process and returns it with its id. To change it later, push it to the batch again.
    pub fn process(&mut self, process: Process) -> Process {
        let words = process.command.iter().map(|word| word.len() + INDEX_BYTES);
        self.tables.added_bytes += 4 * size_of::<Process>() + words.sum::<usize>();
        let process =
            Process { id: next(&mut self.next_process, &self.tables.processes), ..process };
        self.batch.processes.push(process.clone());
        process
    }

    /// Adds a thread and returns it with its id. To change it later, push it to the batch again.
    pub fn thread(&mut self, thread: Thread) -> Thread {
        self.tables.added_bytes += 2 * size_of::<Thread>() + INDEX_BYTES;
        let thread = Thread { id: next(&mut self.next_thread, &self.tables.threads), ..thread };
        self.batch.threads.push(thread.clone());
        thread
    }

    /// Adds a survivor. When it dies, push it to the batch again with `freed_us`.
    pub fn survivor(&mut self, allocation: Allocation) -> Survivor {
        let id = next(&mut self.next_survivor, &self.tables.survivors);
        let survivor = Survivor { id, allocation, freed_us: None };
        self.batch.survivors.push(survivor);
        survivor
    }

    /// The next batch of one segment without end. A [`Segmenter`](crate::Segmenter) makes many.
    pub fn take(&mut self) -> Batch {
        std::mem::take(&mut self.batch)
    }

    /// The recording of a builder from which no batch was taken.
    pub fn finish(self) -> Result<Recording, InvalidBatch> {
        let mut merger = Merger::default();
        merger.append(self.batch)?;
        Ok(merger.finish())
    }
}

/// A run of months can use up all numbers.
fn next<T>(counter: &mut u32, taken: &FxHashMap<u32, T>) -> u32 {
    loop {
        let id = std::mem::replace(counter, counter.wrapping_add(1));
        if !taken.contains_key(&id) {
            return id;
        }
    }
}

fn intern<T: Clone + Eq + Hash>(
    table: &mut Set<T>,
    fresh: &mut Vec<T>,
    value: T,
    text_bytes: usize,
    added_bytes: &mut usize,
) -> u32 {
    let (index, is_new) = table.insert_full(value);
    if is_new {
        fresh.push(table[index].clone());
        *added_bytes += size_of::<T>() + INDEX_BYTES + text_bytes;
    }
    index as u32
}
