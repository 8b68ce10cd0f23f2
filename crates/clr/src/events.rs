//! The payloads of the provider `Microsoft-Windows-DotNETRuntime`, as a 64-bit runtime writes them.
//!
//! Newer versions of an event only add fields at the end, so one parser reads them all.

use crate::bytes::Bytes;
use serde::{Deserialize, Serialize};

pub const PROVIDER: &str = "Microsoft-Windows-DotNETRuntime";

pub const PRIVATE_PROVIDER: &str = "Microsoft-Windows-DotNETRuntimePrivate";

pub mod keyword {
    /// Of the private provider.
    pub const RICH_DEBUG_INFO: u64 = 0x4_0000;
    pub const GC: u64 = 0x1;
    pub const LOADER: u64 = 0x8;
    pub const JIT: u64 = 0x10;
    pub const CONTENTION: u64 = 0x4000;
    pub const EXCEPTION: u64 = 0x8000;
    pub const WAIT_HANDLE: u64 = 0x400_0000_0000;
    pub const ALLOCATION_SAMPLING: u64 = 0x800_0000_0000;
}

pub mod id {
    pub const GC_START: u32 = 1;
    pub const GC_END: u32 = 2;
    pub const RESTART_END: u32 = 3;
    pub const HEAP_STATS: u32 = 4;
    pub const RESTART_BEGIN: u32 = 7;
    pub const SUSPEND_BEGIN: u32 = 9;
    pub const ALLOCATION_TICK: u32 = 10;
    pub const GC_TRIGGERED: u32 = 35;
    pub const EXCEPTION_THROWN: u32 = 80;
    pub const CONTENTION_START: u32 = 81;
    pub const CONTENTION_STOP: u32 = 91;
    pub const METHOD_LOAD: u32 = 143;
    pub const METHOD_UNLOAD: u32 = 144;
    pub const JIT_STARTED: u32 = 145;
    /// The last event of a runtime that shuts down in good order.
    pub const DOMAIN_UNLOAD: u32 = 157;
    pub const HEAP_HISTORY: u32 = 204;
    pub const CATCH_START: u32 = 250;
    pub const EXCEPTION_HANDLED: u32 = 256;
    pub const WAIT_START: u32 = 301;
    pub const WAIT_STOP: u32 = 302;
    pub const ALLOCATION_SAMPLED: u32 = 303;
}

/// The mean number of bytes between two sampled allocations.
pub const SAMPLING_DISTANCE: f64 = 102_400.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    /// 0 for the small object heap, 1 for the large and 2 for the pinned.
    pub heap: u32,
    pub type_id: u64,
    pub type_name: String,
    pub address: u64,
    /// 0 when an old runtime does not say.
    pub object_bytes: u64,
    /// For a tick, the bytes since the last one. A random sample has none.
    pub tick_bytes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Default, Serialize, Deserialize)]
pub struct MethodCode {
    pub method_id: u64,
    pub module_id: u64,
    pub start: u64,
    pub len: u32,
    pub flags: u32,
    pub type_name: String,
    pub name: String,
    pub signature: String,
}

const JITTED: u32 = 0x8;

impl MethodCode {
    /// The payload of a method's load or unload, or of its line in a rundown.
    pub fn parse(payload: &[u8]) -> Option<Self> {
        let mut bytes = Bytes(payload);
        Some(Self {
            method_id: bytes.u64()?,
            module_id: bytes.u64()?,
            start: bytes.u64()?,
            len: bytes.u32()?,
            flags: bytes.take(4).and_then(|_token| bytes.u32())?,
            type_name: bytes.utf16()?,
            name: bytes.utf16()?,
            signature: bytes.utf16()?,
        })
    }

    /// Code from the JIT, of which nothing more is known.
    pub fn untold(method_id: u64) -> Self {
        Self { method_id, flags: JITTED, ..Self::default() }
    }

    /// Whether the JIT made it, as opposed to a stub or precompiled code.
    pub fn jitted(&self) -> bool {
        self.flags & JITTED != 0
    }

    pub fn tier(&self) -> &'static str {
        match self.flags >> 7 & 7 {
            1 => "unoptimized",
            2 => "fully optimized",
            3 => "tier 0",
            4 => "tier 1",
            5 => "tier 1 OSR",
            6 => "tier 0 instrumented",
            7 => "tier 1 instrumented",
            _ => "unknown",
        }
    }

    /// The name as C# would write it, as far as the event's text tells.
    pub fn display_name(&self) -> String {
        crate::spelling::method(&self.type_name, &self.name, &self.signature)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// Comes on the thread that asked for the collection.
    GcTriggered,
    SuspendBegin {
        for_gc: bool,
    },
    /// `kind` is 0 for blocking, 1 for background and 2 for foreground.
    GcStart {
        number: u32,
        generation: u32,
        reason: u32,
        kind: u32,
    },
    /// One heap's size before the collection that is about to end.
    HeapHistory {
        before_bytes: u64,
    },
    GcEnd {
        number: u32,
        generation: u32,
    },
    HeapStats {
        generation_bytes: Vec<u64>,
        promoted_bytes: u64,
    },
    RestartEnd,
    Allocation(Allocation),
    Thrown {
        type_name: String,
        message: Option<String>,
    },
    /// `method` is the catching method in the runtime's own spelling.
    CatchStart {
        address: u64,
        method: String,
    },
    /// The exception's handling is over, whoever handled it.
    Handled,
    /// From .NET 8 on it tells the lock, and the OS's id of the thread that has it. Either is else 0.
    ContentionStart {
        lock: u64,
        owner: u32,
    },
    ContentionStop,
    WaitStart,
    WaitStop,
    JitStarted {
        method_id: u64,
    },
    MethodLoad(MethodCode),
}

impl Event {
    /// `None` for an event that Flarewalk has no use for, or that is too short.
    pub fn parse(event_id: u32, payload: &[u8]) -> Option<Self> {
        let mut bytes = Bytes(payload);
        Some(match event_id {
            id::GC_TRIGGERED => Self::GcTriggered,
            id::SUSPEND_BEGIN => Self::SuspendBegin { for_gc: matches!(bytes.u32()?, 1 | 6) },
            id::GC_START => Self::GcStart {
                number: bytes.u32()?,
                generation: bytes.u32()?,
                reason: bytes.u32()?,
                kind: bytes.u32()?,
            },
            id::HEAP_HISTORY => {
                bytes.take(2 + 6 * 8 + 6 * 4 + 8)?;
                let mut before_bytes = 0u64;
                for _ in 0..bytes.u32()? {
                    before_bytes = before_bytes.saturating_add(Bytes(bytes.take(10 * 8)?).u64()?);
                }
                Self::HeapHistory { before_bytes }
            }
            id::GC_END => Self::GcEnd { number: bytes.u32()?, generation: bytes.u32()? },
            id::HEAP_STATS => heap_stats(bytes)?,
            id::RESTART_END => Self::RestartEnd,
            id::ALLOCATION_TICK | id::ALLOCATION_SAMPLED => {
                Self::Allocation(allocation(event_id, bytes, Bytes::utf16)?)
            }
            id::EXCEPTION_THROWN => Self::Thrown {
                type_name: bytes.utf16()?,
                // That is how the runtime spells a missing one.
                message: Some(bytes.utf16()?).filter(|message| message != "NULL"),
            },
            id::CATCH_START => Self::CatchStart {
                address: bytes.u64()?,
                method: bytes.u64().and_then(|_method_id| bytes.utf16())?,
            },
            id::EXCEPTION_HANDLED => Self::Handled,
            id::CONTENTION_START => {
                let word = |at| Bytes::at(payload, at).and_then(|mut it| it.u64()).unwrap_or(0);
                Self::ContentionStart { lock: word(3), owner: word(19) as u32 }
            }
            id::CONTENTION_STOP => Self::ContentionStop,
            id::WAIT_START => Self::WaitStart,
            id::WAIT_STOP => Self::WaitStop,
            id::JIT_STARTED => Self::JitStarted { method_id: bytes.u64()? },
            id::METHOD_LOAD => Self::MethodLoad(MethodCode::parse(payload)?),
            _ => return None,
        })
    }
}

fn heap_stats(mut bytes: Bytes) -> Option<Event> {
    let mut generations = Vec::new();
    for _ in 0..4 {
        generations.push((bytes.u64()?, bytes.u64()?));
    }
    // The pinned object heap was added after the counts of finalizers, pins and handles.
    generations.extend(bytes.take(8 + 8 + 3 * 4 + 2).and_then(|_| bytes.u64().zip(bytes.u64())));
    Some(Event::HeapStats {
        generation_bytes: generations.iter().map(|&(size, _)| size).collect(),
        promoted_bytes: generations
            .iter()
            .fold(0, |sum, &(_, promoted)| promoted.saturating_add(sum)),
    })
}

impl Allocation {
    /// Without the type's name, which takes most of the time.
    pub fn parse_unnamed(event_id: u32, payload: &[u8]) -> Option<Self> {
        allocation(event_id, Bytes(payload), |bytes| bytes.utf16_units().map(|_| String::new()))
    }

    /// The object's room in the heap.
    pub fn size(&self) -> f64 {
        self.object_bytes.clamp(1, 1 << 48).next_multiple_of(8) as f64
    }

    /// A tick stands for the bytes since the last. A random sample stands for its own size divided
    /// by the chance that an object of that size is picked.
    pub fn weight(&self) -> f64 {
        let by_chance = || self.size() / -(-self.size() / SAMPLING_DISTANCE).exp_m1();
        self.tick_bytes.map_or_else(by_chance, |bytes| bytes as f64)
    }
}

fn allocation<'a>(
    event_id: u32,
    mut bytes: Bytes<'a>,
    name: impl FnOnce(&mut Bytes<'a>) -> Option<String>,
) -> Option<Allocation> {
    let tick = event_id == id::ALLOCATION_TICK;
    bytes.take(if tick { 4 } else { 0 })?;
    let (heap, _runtime) = (bytes.u32()?, bytes.u16()?);
    let tick_bytes = if tick { Some(bytes.u64()?) } else { None };
    let (type_id, type_name) = (bytes.u64()?, name(&mut bytes)?);
    bytes.take(if tick { 4 } else { 0 })?;
    let (address, object_bytes) = (bytes.u64().unwrap_or(0), bytes.u64().unwrap_or(0));
    Some(Allocation { heap, type_id, type_name, address, object_bytes, tick_bytes })
}

/// Why a collection started, in words.
pub fn gc_reason(reason: u32) -> &'static str {
    match reason {
        0 => "small allocation",
        1 => "induced",
        2 | 9 | 12 => "low memory",
        3 => "empty",
        4 => "large allocation",
        5 => "out of small object space",
        6 => "out of large object space",
        7 => "induced, not forced",
        8 => "stress",
        10 => "induced, compacting",
        11 => "low memory in the host",
        13 => "provisional mode",
        17 => "induced, aggressive",
        _ => "other",
    }
}
