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
    Stack(Option<MethodId>),
    Handle,
    PinnedHandle,
    Finalizer,
    Other,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum HeapPart<'a> {
    /// `packed` is an encoded `Vec<HeapObject>`.
    Objects {
        new_classes: Vec<TypeId>,
        packed: &'a [u8],
    },
    /// An encoded `Vec<i64>` of the steps from one address referred to, or 0, to the next.
    References(&'a [u8]),
    Roots(Vec<(u64, Holder)>),
    /// Each key keeps its value alive.
    Dependents(Vec<(u64, u64)>),
    End {
        pause_ns: u64,
    },
}
