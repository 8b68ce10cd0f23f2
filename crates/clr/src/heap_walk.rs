//! The payloads in which the runtime lists its heap, after a collection that a profiler forced.
//!
//! Objects and references come as two streams. Each object says how many of the references are its own.

use crate::bytes::Bytes;

pub const KEYWORD: u64 = 0x10_0000;

pub const ROOTS: u32 = 16;
pub const DEPENDENTS: u32 = 17;
pub const OBJECTS: u32 = 18;
pub const REFERENCES: u32 = 19;
pub const STATICS: u32 = 38;

pub struct Object {
    pub address: u64,
    pub bytes: u64,
    pub class: u64,
    pub references: u64,
}

pub enum Root {
    /// With the function whose frame holds it, or 0.
    Stack(u64),
    Finalizer,
    Handle,
    PinnedHandle,
    Other,
}

pub struct Static {
    /// Where the field is.
    pub slot: u64,
    pub address: u64,
    /// Without its class.
    pub field: String,
}

/// The entries of a payload whose header has a sequence number, their count and the runtime's id.
fn entries<T>(payload: &[u8], entry: impl Fn(&mut Bytes) -> Option<T>) -> impl Iterator<Item = T> {
    let mut bytes = Bytes::at(payload, 4 + 4 + 2).unwrap_or(Bytes(&[]));
    std::iter::from_fn(move || entry(&mut bytes))
}

pub fn objects(payload: &[u8]) -> impl Iterator<Item = Object> {
    entries(payload, |bytes| {
        Some(Object {
            address: bytes.u64()?,
            bytes: bytes.u64()?,
            class: bytes.u64()?,
            references: bytes.u64()?,
        })
    })
}

/// The addresses referred to. The runtime has a place for the field, and leaves it empty.
pub fn references(payload: &[u8]) -> impl Iterator<Item = u64> {
    entries(payload, |bytes| bytes.u64().filter(|_| bytes.u32().is_some()))
}

/// The roots that keep an object alive, each after that object's address.
pub fn roots(payload: &[u8]) -> impl Iterator<Item = (u64, Root)> {
    const PINNING: u32 = 1;
    const WEAK: u32 = 2;
    entries(payload, |bytes| Some((bytes.u64()?, bytes.u8()?, bytes.u32()?, bytes.u64()?)))
        .filter(|&(address, _, flags, _)| address != 0 && flags & WEAK == 0)
        .map(|(address, kind, flags, id)| match kind {
            0 => (address, Root::Stack(id)),
            1 => (address, Root::Finalizer),
            2 if flags & PINNING != 0 => (address, Root::PinnedHandle),
            2 => (address, Root::Handle),
            _ => (address, Root::Other),
        })
}

/// The keys and values of dependent handles, as in a `ConditionalWeakTable`.
pub fn dependents(payload: &[u8]) -> impl Iterator<Item = (u64, u64)> {
    entries(payload, |bytes| bytes.u64().zip(bytes.u64()).filter(|_| bytes.u64().is_some()))
}

pub fn statics(payload: &[u8]) -> impl Iterator<Item = Static> {
    let mut bytes = Bytes::at(payload, 4 + 8 + 2).unwrap_or(Bytes(&[]));
    std::iter::from_fn(move || {
        let (slot, address, _class_and_flags) = (bytes.u64()?, bytes.u64()?, bytes.take(8 + 4)?);
        Some(Static { slot, address, field: bytes.utf16()? })
    })
}
