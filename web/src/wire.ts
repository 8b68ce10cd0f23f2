// Generated from crates/query/src/page/wire; do not edit.

export type Metric = "cpu" | "wall" | "lock" | "wait" | "alloc" | "objects" | "live" | "exceptions" | "calls" | "call_time" | "await" | "blocking" | "native_alloc" | "native_live";

export type Filter = { from_us: number | null, to_us: number | null, threads: Array<number> | null, endpoint: string | null, request: number | null, };

export type Selection = { filter: Filter, metric: Metric, own_code: boolean, fold_tasks: boolean, group_by: GroupBy,
/**
 * Whether idleness counts.
 */
idle: boolean, type_name: string | null, };

export type Page = {
/**
 * A field of the rows. Any other name leaves them in the query layer's order.
 */
sort: string, descending: boolean, search: string, limit: number, };

export type TreeView = { inverted: boolean,
/**
 * Paths of label ids, below which the tree is wanted in as much detail as at its root.
 */
zooms: Array<Array<number>>, min_share: number, search: string,
/**
 * Whether the paths to what matches are wanted, however small.
 */
reveal: boolean, };

export type Query = { "kind": "overview" } | { "kind": "activity", filter: Filter, buckets: number, } | { "kind": "tree", selection: Selection, view: TreeView, } | { "kind": "methods", selection: Selection, page: Page, min_share: number, } | { "kind": "neighbours", selection: Selection, label: number, } | { "kind": "types", filter: Filter, page: Page, } | { "kind": "exceptions", filter: Filter, page: Page, } | { "kind": "throws", filter: Filter, type_name: string, buckets: number, } | { "kind": "collections", filter: Filter, page: Page, } | { "kind": "collection", pid: number, number: number, } | { "kind": "compilations", filter: Filter, tier: string | null, assembly: string | null, page: Page, } | { "kind": "locks", selection: Selection, page: Page, } | { "kind": "categories", filter: Filter, } | { "kind": "threads", filter: Filter, } | { "kind": "changes", selection: Selection, before: boolean, view: TreeView, page: Page, } | { "kind": "lanes", filter: Filter, buckets: number, } | { "kind": "chart", selection: Selection, thread: number, exact: boolean, buckets: number, } | { "kind": "lines", selection: Selection, label: number | null, file: number | null, page: Page, } | { "kind": "source", file: number, } | { "kind": "heap", snapshot: number, page: Page, } | { "kind": "paths", snapshot: number, type_id: number, } | { "kind": "heap_changes", page: Page, } | { "kind": "memory", filter: Filter, } | { "kind": "findings" } | { "kind": "endpoints", filter: Filter, page: Page, } | { "kind": "requests", filter: Filter, } | { "kind": "request", id: number, } | { "kind": "holders", filter: Filter, };

export type AllocationMode = "off" | "sampled" | "exact";

export type Target = { "command": string } | { "pid": number };

export type Launch = { target: Target,
/**
 * Where it runs, and where the file goes.
 */
folder: string, alloc: AllocationMode, live: boolean, heap: boolean, awaits: boolean, requests: boolean, native_alloc: boolean, embed_source: boolean, calls: Array<string>, rate_hz: number | null, seconds: number | null, };

export type Label = { id: number, name: string, module: string, category: Category, };

export type Mark = "inlined" | "awaiting";

export type Site = {
/**
 * File and line.
 */
place: [number, number] | null, mark: Mark | null, plumbing: boolean,
/**
 * Its mark once the plumbing is gone, which may have held its caller.
 */
folded_mark: Mark | null, };

export type Trace = {
/**
 * The innermost frames, leaf first.
 */
frames: Array<Label>, sites: Array<Site>, depth: number, };

export type Finding = { kind: string, title: string, evidence: string, remedy: string, pid: number,
/**
 * Whose flame graph shows it.
 */
metric: Metric, type_name: string | null, trace: Trace | null,
/**
 * An index into the trace's frames.
 */
blamed: number | null, };

export type Findings = { rows: Array<Finding>, };

export type ProcessInfo = { pid: number, name: string, runtime_version: string | null, engine: string, rate_hz: number, allocation_mode: string, runtime_events: boolean, };

export type ThreadInfo = { process: number, os_id: number, name: string, start_us: number, end_us: number | null, cpu_us: number, traced: boolean, };

export type Baseline = { name: string,
/**
 * Those that both recordings measured.
 */
metrics: Array<Metric>, snapshots: Array<SnapshotInfo>, };

export type Overview = { name: string, baseline: Baseline | null, command: Array<string>, recorder: string, platform: string, cores: number, attached: boolean, live: boolean, messages_withheld: boolean,
/**
 * If the source had only counts of samples, how many microseconds stand for one.
 */
sample_us: number, call_patterns: Array<string>,
/**
 * At time zero, which is earlier than `from_us` in a range of a folder.
 */
started_unix_us: number, from_us: number, to_us: number, joined: boolean, gaps: Array<Gap>, exit_code: number | null, processes: Array<ProcessInfo>, threads: Array<ThreadInfo>,
/**
 * Those that the recording has anything for.
 */
metrics: Array<Metric>, caveats: Array<[Metric, string]>, samples: number, broken_samples: number, collections: number, compilations: number, losses: Array<[string, number]>,
/**
 * What recording cost, in words.
 */
profiling: string | null, notes: Array<string>,
/**
 * The paths of the source files, as they were compiled.
 */
files: Array<string>,
/**
 * The label ids of the methods that have lines.
 */
located: Array<number>,
/**
 * Why none has.
 */
no_lines: string | null,
/**
 * Whether there is task plumbing to fold.
 */
plumbing: boolean, snapshots: Array<SnapshotInfo>, has_memory: boolean,
/**
 * Why there are no requests.
 */
no_requests: string | null, };

export type Activity = { from_us: number,
/**
 * The end of the last bucket, which may be past the range.
 */
to_us: number, cpu_us: Array<number>, alloc_bytes: Array<number>,
/**
 * The most and the last, in each bucket that has a reading.
 */
heap_bytes: Array<[number, number] | null>, pause_us: Array<number>, pause_percent: number, exceptions: Array<number>, jit_us: Array<number>, lock_us: Array<number>, wait_us: Array<number>, collections: number, compilations: number, objects: number, };

export type Tree = { labels: Array<Label>,
/**
 * An index into `labels`.
 */
label: Array<number>, depth: Array<number>, start: Array<number>, total: Array<number>, own: Array<number>,
/**
 * The parts of the total in which the frame had each mark. In an inverted tree they are
 * good only for telling which holds in most.
 */
inlined: Array<number>, awaiting: Array<number>,
/**
 * The value of the stacks that hold a match for the search.
 */
matched: number,
/**
 * What was set aside.
 */
idle: number, };

export type MethodRow = { label: Label, own: number, total: number, };

export type Methods = { rows: Array<MethodRow>, count: number, total: number, idle: number, };

export type Neighbours = { method: MethodRow | null, callers: Array<[Label, number]>, callees: Array<[Label, number]>, };

export type Change = { before: number, after: number,
/**
 * The largest difference that sampling alone would explain.
 */
noise: number, };

export type ChangeRow = { label: Label,
/**
 * Its label id in the recording itself, if it has lines there.
 */
method: number | null, own: Change, total: Change, };

export type Changes = { tree: Tree,
/**
 * For each of the tree's nodes, the change of its self value and of its total.
 */
nodes: Array<[Change, Change]>,
/**
 * For each of the tree's labels, as in a row.
 */
methods: Array<number | null>, rows: Array<ChangeRow>, count: number, };

export type TypeRow = { name: string, bytes: number, objects: number, large_bytes: number, live_bytes: number, };

export type Types = { rows: Array<TypeRow>, count: number, bytes: number, };

export type ExceptionRow = { name: string, count: number, rethrows: number, unhandled: number, };

export type Exceptions = { rows: Array<ExceptionRow>, count: number, throws: number, };

export type ThrowSite = { count: number, rethrows: number, first_us: number, catcher: string | null, unhandled: boolean, trace: Trace, };

export type MessageRow = { text: string | null, count: number, first_us: number, last_us: number, };

export type Throws = { from_us: number, to_us: number, times: Array<number>, messages: Array<MessageRow>, message_count: number,
/**
 * Thread ids, with their counts.
 */
threads: Array<[number, number]>, thread_count: number, sites: Array<ThrowSite>, site_count: number, };

export type CollectionRow = { number: number, pid: number, time_us: number, generation: number | null, reason: string, kind: string, duration_us: number, pause_us: number, heap_before_bytes: number | null, heap_after_bytes: number | null, generation_bytes: Array<number>, promoted_bytes: number, };

export type CollectionDetail = { row: CollectionRow,
/**
 * The one that set it off.
 */
thread: number, trace: Trace,
/**
 * The start and the length of each.
 */
pauses: Array<[number, number]>, };

export type Generation = { generation: number | null, count: number, pause_us: number, max_pause_us: number, };

export type Collections = { rows: Array<CollectionRow>, count: number, generations: Array<Generation>, pause_us: number, max_pause_us: number, pause_percent: number, };

export type CompilationRow = { label: Label, tier: string, time_us: number, duration_us: number, code_bytes: number, };

export type JitTotal = { name: string, count: number, duration_us: number, code_bytes: number, };

export type Compilations = { rows: Array<CompilationRow>, count: number, tiers: Array<JitTotal>, assemblies: Array<JitTotal>, };

export type LockRow = { stack: number,
/**
 * The innermost frame of own code, or else the leaf.
 */
label: Label, count: number, wait_us: number, max_wait_us: number, trace: Trace, };

export type Locks = { rows: Array<LockRow>, count: number, waits: number, wait_us: number, idle: number, };

export type Lane = { thread: number, cpu_us: number, on_cpu: Array<number>,
/**
 * On a core, or waiting for one.
 */
running: Array<number>, blocked: Array<number>, lock: Array<number>,
/**
 * Blocked where the program's own code waits for a semaphore, a mutex or the like.
 */
waiting: Array<number>, paused: Array<number>, jit: Array<number>, exceptions: Array<number>, };

export type Lanes = { from_us: number, to_us: number, lanes: Array<Lane>, };

export type Chart = { labels: Array<Label>, label: Array<number>, depth: Array<number>, start_us: Array<number>, duration_us: Array<number>,
/**
 * Whether this stands for a run of calls too short to draw apart.
 */
merged: Array<boolean>,
/**
 * What holds all through the box.
 */
mark: Array<Mark | null>, too_deep: boolean, };

export type EndpointRow = { name: string, count: number, errors: number, p50_us: number, p99_us: number, max_us: number, cpu_us: number, alloc_bytes: number, exceptions: number, };

export type Endpoints = { rows: Array<EndpointRow>, count: number, cpu_us: number, };

export type RequestDot = { id: number, trace_id: string | null, endpoint: string, status: number | null, failed: boolean, unfinished: boolean, start_us: number, duration_us: number, };

export type PartRow = { kind: string, what: string, duration_us: number, place: string | null, trace: Trace | null, };

export type Requests = {
/**
 * Slowest first.
 */
dots: Array<RequestDot>, count: number,
/**
 * For a single endpoint, where its slow requests spend more, and what a typical one spends there.
 */
differences: Array<[PartRow, number]>, };

export type PieceRow = { from_us: number, to_us: number, part: number, thread: number | null, };

export type RequestDetail = { request: RequestDot, parts: Array<PartRow>, pieces: Array<PieceRow>, };

export type PartyRow = { name: string, wait_us: number,
/**
 * That of its longest stretch.
 */
thread: number, trace: Trace, };

export type HeldLock = { name: string, count: number, wait_us: number, max_wait_us: number, longest_at_us: number,
/**
 * The thread of that wait.
 */
waiter: number, holders: Array<PartyRow>, };

export type Holders = { locks: Array<HeldLock>, count: number, deadlocks: Array<string>, };

export type LineRow = { file: number, line: number,
/**
 * The heaviest of the methods on the line.
 */
label: Label, own: number,
/**
 * Its own value, and that of callees without source.
 */
innermost: number, total: number,
/**
 * Each with its total.
 */
tiers: Array<[string, number]>, };

export type Lines = { rows: Array<LineRow>, count: number,
/**
 * Of all selected stacks.
 */
total: number,
/**
 * Of those that have source.
 */
located: number, method: Label | null,
/**
 * The file and line to open: in own code if any is, whatever the page's search and order.
 */
hottest: [number, number] | null,
/**
 * File, its hottest line, its innermost value.
 */
files: Array<[number, number, number]>, };

export type SourceText = { text: string | null,
/**
 * Absent if the text was embedded.
 */
read_from: string | null,
/**
 * Why there is no text, and what to do about it.
 */
problem: string, cure: string,
/**
 * Whether a checkout in another folder could help.
 */
findable: boolean, };

export type SnapshotInfo = { pid: number, time_us: number, pause_us: number, objects: number,
/**
 * Why objects are missing, in words that follow "because".
 */
partial: string | null,
/**
 * What it cannot show.
 */
note: string | null, };

export type HeapType = { id: number, name: string, objects: number, bytes: number, retained_bytes: number, };

export type Heap = { rows: Array<HeapType>, count: number, types: number, objects: number, bytes: number, unrooted_bytes: number, };

export type Step = { label: string,
/**
 * Of the type.
 */
name: string, objects: number,
/**
 * Steps before this one are left out.
 */
after_gap: boolean, };

export type RootPath = { root: string, steps: Array<Step>, objects: number, retained_bytes: number, };

export type RootPaths = { paths: Array<RootPath>, more: boolean, };

export type MemoryReading = { time_us: number,
/**
 * They add up to the resident size.
 */
parts: Array<number>, };

export type ProcessMemory = { pid: number, readings: Array<MemoryReading>,
/**
 * This and the rest are of the last reading: the name, the used bytes and the committed ones.
 */
generations: Array<[string, number, number]>, limit_bytes: number | null, container_bytes: number | null, };

export type Memory = { part_names: Array<string>,
/**
 * The largest first.
 */
processes: Array<ProcessMemory>, };

export type HeapChangeRow = { name: string, objects: Change, bytes: Change, retained_bytes: Change, };

export type HeapChanges = { rows: Array<HeapChangeRow>, count: number, bytes: Change, };

export type Hello = { start_page: boolean, folder: boolean, windows: boolean, max_rate_hz: number, settings: string | null, };

export type Entry = { name: string, path: string,
/**
 * Absent for a folder.
 */
bytes: number | null, modified_unix_s: number, };

export type Folder = { path: string, parent: string | null, entries: Array<Entry>,
/**
 * The file that was named, if the path was not a folder's.
 */
file: string | null, };

export type RunningProcess = { pid: number, runtime_version: string | null, command: Array<string>, };

export type Phase = "recording" | "stopping" | "ended";

export type Preview = { finished: boolean, samples: number, activity: Activity, methods: Methods, };

export type Status = { phase: Phase,
/**
 * The same recording as a command, to run by hand.
 */
command: Array<string>, attached: boolean, file: string, file_bytes: number, elapsed_us: number, exit_code: number | null,
/**
 * The user ended it.
 */
stopped: boolean,
/**
 * The end of what the recorder and its target wrote.
 */
output: string, preview: Preview | null, };

export type Gap = { start_us: number, end_us: number, restarted: boolean, };

export type Peak = { unix_s: number, value: number, };

export type History = { name: string, start_unix_us: number, end_unix_us: number, files: number, bytes: number, unfinished: boolean,
/**
 * Where the first cell starts, in time since 1970.
 */
first_s: number, step_s: number,
/**
 * The highest second of each, if any was recorded.
 */
cells: Array<number | null>, peaks: Array<Peak>,
/**
 * In time since 1970.
 */
gaps: Array<Gap>, warnings: Array<string>, };

export type Measure = "cpu" | "pauses" | "exceptions" | "resident";

export type Category = "own" | "libraries" | "framework" | "jit" | "gc" | "runtime" | "native" | "profiler" | "type" | "unknown";

export type GroupBy = "method" | "type" | "namespace" | "assembly" | "category";
