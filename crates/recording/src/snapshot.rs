//! A heap snapshot: every live object's type, size and references, and none of its contents.
//!
//! The field tags are the file format. Add tags; never change or reuse one.

use crate::tables::{ProcessId, StackId, TextId};
use prost::{Enumeration, Message};

/// An object's place in its snapshot's lists.
pub type ObjectId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Enumeration)]
pub enum RootKind {
    /// The runtime holds it for reasons of its own.
    Other = 0,
    /// A static field.
    Static = 1,
    /// A local variable or an argument.
    Stack = 2,
    /// A strong `GCHandle`.
    Handle = 3,
    PinnedHandle = 4,
    /// It waits for its finalizer to run.
    Finalizer = 5,
    /// One thread's copy of a static field.
    ThreadStatic = 6,
}

/// Something outside the heap that keeps an object alive. An object may have several.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Root {
    #[prost(uint32, tag = "1")]
    pub object: ObjectId,
    #[prost(enumeration = "RootKind", tag = "2")]
    pub kind: i32,
    /// Such as `Shop.Catalog.Cache` for a static field.
    #[prost(uint32, optional, tag = "3")]
    pub name: Option<TextId>,
}

/// What a reference is held in.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct HeapField {
    /// Of the field alone or, for a handler, of its method.
    #[prost(uint32, tag = "1")]
    pub name: TextId,
    /// The reference is from a delegate to the object that its method is called on.
    #[prost(bool, tag = "2")]
    pub is_handler: bool,
    /// For a handler, the line that makes such delegates, or the empty stack.
    #[prost(uint32, tag = "3")]
    pub site: StackId,
}

/// A later record with the same id continues the earlier one: its lists are appended.
///
/// A file can be cut inside a snapshot, so a root or a reference may name an object that is not
/// listed. Take them from [`Snapshot::listed_roots`] and [`Snapshot::graph`], which leave those out.
#[derive(Clone, PartialEq, Message)]
pub struct Snapshot {
    #[prost(uint32, tag = "1")]
    pub id: u32,
    #[prost(uint32, tag = "2")]
    pub process: ProcessId,
    #[prost(uint64, tag = "3")]
    pub time_us: u64,
    /// How long the program was stopped for it.
    #[prost(uint64, tag = "4")]
    pub pause_us: u64,
    /// How many objects all its records list together.
    #[prost(uint32, tag = "5")]
    pub objects: u32,
    /// Why objects are missing, in words that follow "because".
    #[prost(string, optional, tag = "6")]
    pub missing: Option<String>,
    #[prost(message, repeated, tag = "7")]
    pub roots: Vec<Root>,
    /// One for each object, as are `bytes` and `reference_counts`.
    #[prost(uint32, repeated, tag = "8")]
    pub type_names: Vec<TextId>,
    #[prost(uint64, repeated, tag = "9")]
    pub bytes: Vec<u64>,
    #[prost(uint32, repeated, tag = "10")]
    pub reference_counts: Vec<u32>,
    /// Those of the first object, then those of the second, and so on.
    #[prost(uint32, repeated, tag = "11")]
    pub references: Vec<ObjectId>,
    #[prost(message, repeated, tag = "12")]
    pub fields: Vec<HeapField>,
    /// For each reference, or for none: one more than the index of its field, or 0.
    #[prost(uint32, repeated, tag = "13")]
    pub reference_fields: Vec<u32>,
    /// It was taken as the program exited.
    #[prost(bool, tag = "14")]
    pub at_exit: bool,
}

impl Snapshot {
    /// Why it does not hold the whole heap, in words that follow "because".
    pub fn why_partial(&self) -> Option<&str> {
        let cut = self.type_names.len() < self.objects as usize;
        self.missing.as_deref().or(cut.then_some("the recording was cut short inside it"))
    }

    /// By an entry of `reference_fields`.
    pub fn field(&self, number: u32) -> Option<HeapField> {
        self.fields.get(number.checked_sub(1)? as usize).copied()
    }

    pub fn listed_roots(&self) -> impl Iterator<Item = &Root> {
        self.roots.iter().filter(|root| (root.object as usize) < self.type_names.len())
    }

    /// For each object in turn, the objects that it refers to.
    pub fn graph(&self) -> impl Iterator<Item = impl Iterator<Item = ObjectId>> {
        let (mut rest, listed) = (self.references.as_slice(), self.type_names.len());
        self.reference_counts.iter().map(move |&count| {
            let own = rest.split_off(..count as usize).unwrap_or_default();
            own.iter().copied().filter(move |&object| (object as usize) < listed)
        })
    }

    pub(crate) fn lists_agree(&self) -> bool {
        let references: u64 = self.reference_counts.iter().copied().map(u64::from).sum();
        self.type_names.len() == self.bytes.len()
            && self.type_names.len() == self.reference_counts.len()
            && references == self.references.len() as u64
            && [0, self.references.len()].contains(&self.reference_fields.len())
    }

    pub(crate) fn append(&mut self, mut more: Self) {
        self.roots.append(&mut more.roots);
        self.type_names.append(&mut more.type_names);
        self.bytes.append(&mut more.bytes);
        self.reference_counts.append(&mut more.reference_counts);
        self.references.append(&mut more.references);
        self.reference_fields.append(&mut more.reference_fields);
    }
}
