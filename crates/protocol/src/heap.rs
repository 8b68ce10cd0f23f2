//! A heap snapshot on its way to the collector.
//!
//! The program stands still while it is sent. So the long lists are packed small, and the collector
//! puts them aside unread.

use flarewalk_clr::names::{MethodId, TypeId};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct HeapObject {
    /// From the address of the object before it in the list, or from 0.
    pub step: i64,
    pub bytes: u64,
    /// Classes are numbered in the order in which they are sent.
    pub class: u32,
    pub references: u64,
    /// Each of its references has an entry in the list of fields.
    pub has_fields: bool,
}

/// What a reference is held in.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FieldId {
    Declared {
        module: u64,
        token: u32,
    },
    /// The target of a delegate that calls this method.
    Handler(MethodId),
}

/// What keeps an object alive.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Holder {
    /// `slot` is the address of the field itself.
    Static {
        owner: Option<TypeId>,
        field: String,
        slot: u64,
    },
    /// A static field that the runtime does not list.
    Found {
        owner: TypeId,
        field: FieldId,
        is_per_thread: bool,
    },
    Stack(Option<MethodId>),
    Handle,
    PinnedHandle,
    Finalizer,
    Other,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum HeapPart<'a> {
    /// `packed` is an encoded `Vec<HeapObject>`, and `fields` a `Vec<u32>`. Fields are numbered from 1 in
    /// the order in which they are sent, and 0 is an unknown one.
    Objects {
        new_classes: Vec<TypeId>,
        new_fields: Vec<FieldId>,
        packed: &'a [u8],
        fields: &'a [u8],
    },
    /// An encoded `Vec<i64>` of the steps from one address referred to, or 0, to the next.
    References(&'a [u8]),
    Roots(Vec<(u64, Holder)>),
    /// Each key keeps its value alive.
    Dependents(Vec<(u64, u64)>),
    End {
        pause_ns: u64,
        at_exit: bool,
    },
}
