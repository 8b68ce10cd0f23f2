//! Queries over a recording. Reports, exports and the viewer all get their figures here, and
//! an exported page runs this same code as WebAssembly.
//!
//! A [`Filter`] applied to a recording is a [`Selection`], and every query is a method of that, or
//! of the [`Tree`] that it gives.
//!
//! Invariants: there is no I/O, and no recursion, since a stack may have 20,000 frames. Tables come
//! heaviest first, and the same recording always gives the same order.

mod allocations;
mod awaits;
mod calls;
mod category;
mod compare;
mod cost;
mod exceptions;
mod filter;
mod findings;
mod functions;
mod gc;
mod heap;
mod history;
mod holders;
mod idle;
mod interpret;
mod jit;
mod labels;
mod lambdas;
mod lines;
mod locks;
mod memory;
mod metric;
mod names;
pub mod page;
mod plumbing;
mod rank;
mod requests;
mod reshape;
mod scan;
mod scope;
mod series;
mod shape;
mod summary;
mod threads;
mod timeline;
mod tree;
mod tree_builder;

pub use allocations::{AllocationSite, Allocations, Amounts, TypeAllocations};
pub use awaits::AwaitSite;
pub use calls::{CallPath, CalledMethod, Calls};
pub use category::{Category, CategoryTotal};
pub use compare::{Change, Compared, ComparedNode, Comparison};
pub use cost::ProfilingCost;
pub use exceptions::{ExceptionSite, ExceptionType, Exceptions};
pub use filter::{Filter, Pattern, Selection};
pub use findings::{Finding, FindingKind};
pub use functions::{Function, Neighbour, Neighbours, Sort};
pub use gc::{CollectionRow, Gc, GenerationTotal};
pub use heap::{
    ComparedType, HeapComparison, HeapType, Holder, NO_SNAPSHOT, Retention, RootPath, Step,
    ToldStep, compare_heaps, snapshot_note,
};
pub use history::{Measure, Period, periods, round_length_s};
pub use holders::{Deadlocked, Lock, Party, describe_deadlock};
pub use interpret::{Grouping, interpret};
pub use jit::{CompiledMethod, Jit, JitTotal};
pub use labels::{endpoint_names, matching, span_names};
pub use lambdas::match_lambdas;
pub use lines::{FileTotal, Line, LineValues, Lines, TierTotal, missing_lines};
pub use locks::{Locks, WaitSite, Waits};
pub use memory::{GenerationRow, MemoryPart, MemoryRow, NO_FOOTPRINTS};
pub use metric::{Metric, Unit, Weight};
pub use names::{Chain, Label, Place, process_name, thread_name};
pub use plumbing::stacks_without_plumbing;
pub use requests::{
    Breakdowns, Difference, Endpoint, Part, PartKind, Piece, RequestRow, Tail, missing_requests,
};
pub use scope::split_name;
pub use series::{ReadingRow, Series};
pub use shape::{GroupBy, Shape};
pub use summary::{GapRow, LossTotal, ProcessRow, Summary};
pub use threads::ThreadRow;
pub use timeline::{Stretch, Timeline};
pub use tree::{Mark, Node, Tree};
pub use tree_builder::Share;

/// Sums figures from a file, which may be large enough to overflow.
fn sum(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, u64::saturating_add)
}

fn add(total: &mut u64, value: u64) {
    *total = total.saturating_add(value);
}

fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 * 100.0 / whole as f64 }
}
