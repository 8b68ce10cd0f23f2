//! A whole recording in memory.

use crate::events::*;
use crate::footprint::*;
use crate::requests::*;
use crate::samples::Samples;
use crate::snapshot::Snapshot;
use crate::source::{Location, SourceFile};
use crate::tables::*;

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
    pub samples: Samples,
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
    pub costs: Vec<Cost>,
    pub notes: Vec<String>,
    pub end: Option<End>,
    pub files: Vec<SourceFile>,
    pub locations: Vec<Location>,
    pub awaits: Vec<Awaits>,
    pub labels: Vec<Labels>,
    pub requests: Vec<Request>,
    pub served: Vec<Served>,
    pub holds: Vec<Wait>,
    pub native_allocations: Vec<Allocation>,
    pub footprints: Vec<Footprint>,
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
            samples: Samples::default(),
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
            costs: Vec::new(),
            notes: Vec::new(),
            end: None,
            files: Vec::new(),
            locations: Vec::new(),
            awaits: Vec::new(),
            labels: Vec::new(),
            requests: Vec::new(),
            served: Vec::new(),
            holds: Vec::new(),
            native_allocations: Vec::new(),
            footprints: Vec::new(),
            snapshots: Vec::new(),
            duration_us: 0,
        }
    }
}

impl Recording {
    /// The deepest stack that a file may hold.
    pub const MAX_DEPTH: usize = 1 << 24;
    /// The longest name of a frame, thread, module or type, and the longest message.
    pub const MAX_NAME_BYTES: usize = 1 << 20;

    /// Whether it holds nothing else, as an imported `.gcdump` does.
    pub fn is_only_snapshots(&self) -> bool {
        self.threads.is_empty() && !self.snapshots.is_empty()
    }

    pub fn labels_of(&self, stack: StackId) -> Labels {
        let id = self.stacks[stack as usize].labels.filter(|_| stack != EMPTY_STACK);
        id.map(|id| self.labels[id as usize]).unwrap_or_default()
    }

    /// The entries of a stack, from its leaf to its root.
    pub fn walk(&self, mut stack: StackId) -> impl Iterator<Item = &Stack> + Clone {
        std::iter::from_fn(move || {
            let entry = (stack != EMPTY_STACK).then(|| &self.stacks[stack as usize])?;
            stack = entry.parent;
            Some(entry)
        })
    }
}
