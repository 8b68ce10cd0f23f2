//! What the queries answer. Values without a unit in their name are in that of their metric.

use super::{Metric, SnapshotInfo};
use crate::Category;

wire! { Serialize:
    pub struct Label {
        pub id: u32,
        pub name: String,
        pub module: String,
        pub category: Category,
    }

    #[derive(Copy)]
    pub enum Mark { Inlined, Awaiting }

    /// Where a frame of a trace was, and how it came to be there.
    pub struct Site {
        /// File and line.
        pub place: Option<(u32, u32)>,
        pub mark: Option<Mark>,
        pub plumbing: bool,
        /// Its mark once the plumbing is gone, which may have held its caller.
        pub folded_mark: Option<Mark>,
    }

    pub struct Trace {
        /// The innermost frames, leaf first.
        pub frames: Vec<Label>,
        pub sites: Vec<Site>,
        pub depth: usize,
    }

    pub struct Finding {
        pub kind: String,
        pub title: String,
        pub evidence: String,
        pub remedy: String,
        pub pid: u32,
        /// Whose flame graph shows it.
        pub metric: Metric,
        pub type_name: Option<String>,
        pub trace: Option<Trace>,
        /// An index into the trace's frames.
        pub blamed: Option<usize>,
    }

    pub struct Findings {
        pub rows: Vec<Finding>,
    }

    pub struct ProcessInfo {
        pub pid: u32,
        pub name: String,
        pub runtime_version: Option<String>,
        pub engine: String,
        pub rate_hz: u32,
        pub allocation_mode: String,
        pub runtime_events: bool,
    }

    pub struct ThreadInfo {
        pub process: u32,
        pub os_id: u32,
        pub name: String,
        pub start_us: u64,
        pub end_us: Option<u64>,
        pub cpu_us: u64,
        pub traced: bool,
    }

    pub struct Baseline {
        pub name: String,
        /// Those that both recordings measured.
        pub metrics: Vec<Metric>,
        pub snapshots: Vec<SnapshotInfo>,
    }

    pub struct Overview {
        pub name: String,
        pub baseline: Option<Baseline>,
        pub command: Vec<String>,
        pub recorder: String,
        pub platform: String,
        pub cores: u32,
        pub attached: bool,
        pub live: bool,
        pub messages_withheld: bool,
        /// If the source had only counts of samples, how many microseconds stand for one.
        pub sample_us: u32,
        pub call_patterns: Vec<String>,
        /// At time zero, which is earlier than `from_us` in a range of a folder.
        pub started_unix_us: u64,
        pub from_us: u64,
        pub to_us: u64,
        pub joined: bool,
        pub gaps: Vec<super::Gap>,
        pub exit_code: Option<i32>,
        pub processes: Vec<ProcessInfo>,
        pub threads: Vec<ThreadInfo>,
        /// Those that the recording has anything for.
        pub metrics: Vec<Metric>,
        pub caveats: Vec<(Metric, String)>,
        pub samples: u64,
        pub broken_samples: u64,
        pub collections: u64,
        pub compilations: u64,
        pub losses: Vec<(String, u64)>,
        /// What recording cost, in words.
        pub profiling: Option<String>,
        pub notes: Vec<String>,
        /// The paths of the source files, as they were compiled.
        pub files: Vec<String>,
        /// The label ids of the methods that have lines.
        pub located: Vec<u32>,
        /// Why none has.
        pub no_lines: Option<String>,
        /// Whether there is task plumbing to fold.
        pub plumbing: bool,
        pub snapshots: Vec<SnapshotInfo>,
        pub has_memory: bool,
        /// Why there are no requests.
        pub no_requests: Option<String>,
    }

    pub struct Activity {
        pub from_us: u64,
        /// The end of the last bucket, which may be past the range.
        pub to_us: u64,
        pub cpu_us: Vec<u64>,
        pub alloc_bytes: Vec<u64>,
        /// The most and the last, in each bucket that has a reading.
        pub heap_bytes: Vec<Option<(u64, u64)>>,
        pub pause_us: Vec<u64>,
        pub pause_percent: f64,
        pub exceptions: Vec<u64>,
        pub jit_us: Vec<u64>,
        pub lock_us: Vec<u64>,
        pub wait_us: Vec<u64>,
        pub collections: u64,
        pub compilations: u64,
        pub objects: u64,
    }

    /// Nodes in depth-first order, one at each index of the arrays.
    #[derive(Default)]
    pub struct Tree {
        pub labels: Vec<Label>,
        /// An index into `labels`.
        pub label: Vec<u32>,
        pub depth: Vec<u32>,
        pub start: Vec<u64>,
        pub total: Vec<u64>,
        pub own: Vec<u64>,
        /// The parts of the total in which the frame had each mark. In an inverted tree they are
        /// good only for telling which holds in most.
        pub inlined: Vec<u64>,
        pub awaiting: Vec<u64>,
        /// The value of the stacks that hold a match for the search.
        pub matched: u64,
        /// What was set aside.
        pub idle: u64,
    }

    pub struct MethodRow {
        pub label: Label,
        pub own: u64,
        pub total: u64,
    }

    pub struct Methods {
        pub rows: Vec<MethodRow>,
        pub count: usize,
        pub total: u64,
        pub idle: u64,
    }

    pub struct Neighbours {
        pub method: Option<MethodRow>,
        pub callers: Vec<(Label, u64)>,
        pub callees: Vec<(Label, u64)>,
    }

    #[derive(Copy)]
    pub struct Change {
        pub before: u64,
        pub after: u64,
        /// The largest difference that sampling alone would explain.
        pub noise: u64,
    }

    pub struct ChangeRow {
        pub label: Label,
        /// Its label id in the recording itself, if it has lines there.
        pub method: Option<u32>,
        pub own: Change,
        pub total: Change,
    }

    pub struct Changes {
        pub tree: Tree,
        /// For each of the tree's nodes, the change of its self value and of its total.
        pub nodes: Vec<(Change, Change)>,
        /// For each of the tree's labels, as in a row.
        pub methods: Vec<Option<u32>>,
        pub rows: Vec<ChangeRow>,
        pub count: usize,
    }

    pub struct TypeRow {
        pub name: String,
        pub bytes: u64,
        pub objects: u64,
        pub large_bytes: u64,
        pub live_bytes: u64,
    }

    pub struct Types {
        pub rows: Vec<TypeRow>,
        pub count: usize,
        pub bytes: u64,
    }

    pub struct ExceptionRow {
        pub name: String,
        pub count: u64,
        pub rethrows: u64,
        pub unhandled: u64,
    }

    pub struct Exceptions {
        pub rows: Vec<ExceptionRow>,
        pub count: usize,
        pub throws: u64,
    }

    pub struct ThrowSite {
        pub count: u64,
        pub rethrows: u64,
        pub first_us: u64,
        pub catcher: Option<String>,
        pub unhandled: bool,
        pub trace: Trace,
    }

    pub struct MessageRow {
        pub text: Option<String>,
        pub count: u64,
        pub first_us: u64,
        pub last_us: u64,
    }

    pub struct Throws {
        pub from_us: u64,
        pub to_us: u64,
        pub times: Vec<u64>,
        pub messages: Vec<MessageRow>,
        pub message_count: usize,
        /// Thread ids, with their counts.
        pub threads: Vec<(u32, u64)>,
        pub thread_count: usize,
        pub sites: Vec<ThrowSite>,
        pub site_count: usize,
    }

    pub struct CollectionRow {
        pub number: u32,
        pub pid: u32,
        pub time_us: u64,
        pub generation: Option<u32>,
        pub reason: String,
        pub kind: String,
        pub duration_us: u64,
        pub pause_us: u64,
        pub heap_before_bytes: Option<u64>,
        pub heap_after_bytes: Option<u64>,
        pub generation_bytes: Vec<u64>,
        pub promoted_bytes: u64,
    }

    pub struct CollectionDetail {
        pub row: CollectionRow,
        /// The one that set it off.
        pub thread: u32,
        pub trace: Trace,
        /// The start and the length of each.
        pub pauses: Vec<(u64, u64)>,
    }

    pub struct Generation {
        pub generation: Option<u32>,
        pub count: u64,
        pub pause_us: u64,
        pub max_pause_us: u64,
    }

    pub struct Collections {
        pub rows: Vec<CollectionRow>,
        pub count: usize,
        pub generations: Vec<Generation>,
        pub pause_us: u64,
        pub max_pause_us: u64,
        pub pause_percent: f64,
    }

    pub struct CompilationRow {
        pub label: Label,
        pub tier: String,
        pub time_us: u64,
        pub duration_us: u64,
        pub code_bytes: u64,
    }

    pub struct JitTotal {
        pub name: String,
        pub count: u64,
        pub duration_us: u64,
        pub code_bytes: u64,
    }

    pub struct Compilations {
        pub rows: Vec<CompilationRow>,
        pub count: usize,
        pub tiers: Vec<JitTotal>,
        pub assemblies: Vec<JitTotal>,
    }

    pub struct LockRow {
        pub stack: u32,
        /// The innermost frame of own code, or else the leaf.
        pub label: Label,
        pub count: u64,
        pub wait_us: u64,
        pub max_wait_us: u64,
        pub trace: Trace,
    }

    pub struct Locks {
        pub rows: Vec<LockRow>,
        pub count: usize,
        pub waits: u64,
        pub wait_us: u64,
        pub idle: u64,
    }

    /// The percentage of each bucket spent in each state, rounded up, and its number of throws.
    pub struct Lane {
        pub thread: u32,
        pub cpu_us: u64,
        pub on_cpu: Vec<u8>,
        /// On a core, or waiting for one.
        pub running: Vec<u8>,
        pub blocked: Vec<u8>,
        pub lock: Vec<u8>,
        /// Blocked where the program's own code waits for a semaphore, a mutex or the like.
        pub waiting: Vec<u8>,
        pub paused: Vec<u8>,
        pub jit: Vec<u8>,
        pub exceptions: Vec<u32>,
    }

    pub struct Lanes {
        pub from_us: u64,
        pub to_us: u64,
        pub lanes: Vec<Lane>,
    }

    /// One thread's frames in order of time, one at each index of the arrays.
    #[derive(Default)]
    pub struct Chart {
        pub labels: Vec<Label>,
        pub label: Vec<u32>,
        pub depth: Vec<u32>,
        pub start_us: Vec<f64>,
        pub duration_us: Vec<f64>,
        /// Whether this stands for a run of calls too short to draw apart.
        pub merged: Vec<bool>,
        /// What holds all through the box.
        pub mark: Vec<Option<Mark>>,
        pub too_deep: bool,
    }
}
