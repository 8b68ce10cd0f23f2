//! Which fields of each record are ids. Checking, merging and copying records all go by this.

use crate::batch::Batch;
use crate::events::*;
use crate::footprint::*;
use crate::requests::*;
use crate::snapshot::{HeapField, Root, Snapshot};
use crate::source::Location;
use crate::tables::{Frame, Process, Stack, Thread};

/// What an id refers to. The first seven are numbered anew in each segment, and a process or a thread
/// keeps its id for the whole run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    Module,
    Text,
    File,
    Location,
    Frame,
    Labels,
    Stack,
    Process,
    Thread,
}

impl Table {
    pub(crate) const PER_SEGMENT: usize = 7;
}

pub trait Record {
    /// Visits the ids that it refers to.
    fn each_id(&mut self, visit: &mut impl FnMut(Table, &mut u32));
}

impl<R: Record> Record for Vec<R> {
    fn each_id(&mut self, visit: &mut impl FnMut(Table, &mut u32)) {
        self.iter_mut().for_each(|record| record.each_id(visit));
    }
}

/// A field that holds one id, perhaps one, or a list of them.
trait Field {
    fn ids(&mut self) -> &mut [u32];
}

impl Field for u32 {
    fn ids(&mut self) -> &mut [u32] {
        std::slice::from_mut(self)
    }
}

impl Field for Option<u32> {
    fn ids(&mut self) -> &mut [u32] {
        self.as_mut_slice()
    }
}

impl Field for Vec<u32> {
    fn ids(&mut self) -> &mut [u32] {
        self
    }
}

/// Lists each record's fields with their tables, and then the fields that are records themselves.
macro_rules! records {
    ($($record:ident { $($field:ident: $table:ident),* } $([$($inner:ident),*])?)*) => {$(
        impl Record for $record {
            fn each_id(&mut self, visit: &mut impl FnMut(Table, &mut u32)) {
                $(self.$field.ids().iter_mut().for_each(|id| visit(Table::$table, id));)*
                $($(self.$inner.each_id(visit);)*)?
            }
        }
    )*};
}

records! {
    Process { modules: Module }
    Thread { process: Process }
    Frame { module: Module }
    Location { file: File, tier: Text }
    Stack { parent: Stack, frame: Frame, location: Location, labels: Labels }
    Labels { endpoint: Text, span: Text }
    Phase { thread: Thread, call: Text }
    Request { process: Process, endpoint: Text } [phases]
    Served { process: Process, endpoint: Text }
    Sample { thread: Thread, stack: Stack }
    Allocation { thread: Thread, stack: Stack, type_name: Text }
    Survivor {} [allocation]
    Exception { thread: Thread, stack: Stack, type_name: Text, message: Text, catcher: Frame }
    Collection { thread: Thread, stack: Stack }
    Compilation { thread: Thread, stack: Stack, method: Frame, tier: Text }
    Wait { thread: Thread, stack: Stack, holder: Thread, holder_stack: Stack }
    Awaits { thread: Thread, stack: Stack }
    Calls { thread: Thread, stack: Stack }
    CallSpan { thread: Thread, stack: Stack }
    Reading { process: Process }
    Footprint { process: Process }
    Root { name: Text }
    HeapField { name: Text, site: Stack }
    Snapshot { process: Process, type_names: Text } [roots, fields]
    Batch {} [
        processes, threads, frames, locations, stacks, samples, allocations, survivors, exceptions,
        collections, compilations, waits, awaits, calls, call_spans, readings, snapshots, labels,
        requests, served, holds, native_allocations, footprints
    ]
}
