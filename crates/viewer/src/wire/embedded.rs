//! The data inside an exported file. The events that come in great numbers are tuples.

use super::{
    CollectionRow, CompilationRow, Findings, Heap, Label, Mark, Overview, RootPaths, SourceText,
};

wire! { Serialize:
    pub struct Embedded {
        pub overview: Overview,
        pub frames: Vec<Label>,
        pub texts: Vec<String>,
        /// Parent, frame, mark, location.
        pub stacks: Vec<(u32, u32, Option<Mark>, Option<u32>)>,
        /// The stacks that differ without task plumbing: id, parent, mark.
        pub folded: Vec<(u32, u32, Option<Mark>)>,
        /// File, line, tier.
        pub locations: Vec<(u32, u32, Option<u32>)>,
        pub sources: Vec<SourceText>,
        /// For each file, whether the recording has its text or its checksum.
        pub known_files: Vec<bool>,
        pub snapshots: Vec<EmbeddedSnapshot>,
        pub findings: Findings,
        /// Time, thread, stack, duration.
        pub awaits: Vec<(u64, u32, u32, u64)>,
        /// Time, thread, stack, blocked, CPU time, wall time.
        pub samples: Vec<(u64, u32, u32, bool, u64, u64)>,
        /// Time, thread, stack, type, on the large object heap, bytes, objects.
        pub allocations: Vec<(u64, u32, u32, u32, bool, u64, u64)>,
        /// Time, thread, stack, type, bytes, time freed.
        pub survivors: Vec<(u64, u32, u32, u32, u64, Option<u64>)>,
        /// Time, thread, stack, type, message, catching frame, unhandled.
        #[expect(clippy::type_complexity)]
        pub exceptions: Vec<(u64, u32, u32, u32, Option<u32>, Option<u32>, bool)>,
        /// Time, thread, stack, duration, on a wait handle.
        pub waits: Vec<(u64, u32, u32, u64, bool)>,
        /// Time, thread, stack, count, self time in nanoseconds.
        pub calls: Vec<(u64, u32, u32, u64, u64)>,
        /// Time and duration in nanoseconds, thread, stack.
        pub call_spans: Vec<(u64, u64, u32, u32)>,
        /// Time, process, bytes.
        pub heap: Vec<(u64, u32, u64)>,
        pub collections: Vec<EmbeddedCollection>,
        /// With the thread.
        pub compilations: Vec<(CompilationRow, u32)>,
    }

    /// What the server would answer, in place of the objects.
    pub struct EmbeddedSnapshot {
        pub heap: Heap,
        /// For the first of its rows.
        pub paths: Vec<RootPaths>,
    }

    pub struct EmbeddedCollection {
        pub row: CollectionRow,
        pub thread: u32,
        /// Time, duration.
        pub pauses: Vec<(u64, u64)>,
    }
}
