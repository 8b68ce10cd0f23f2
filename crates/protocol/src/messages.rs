//! What the agent writes into the ring. Each entry also has a time and names a thread.
//!
//! An entry with a capture and no message is a sample of a running thread.

use crate::{Code, HeapPart, Library, Method, Module, SourceMap};
use flarewalk_clr::events::Event;
use flarewalk_clr::names::TypeId;
use flarewalk_clr::task_events::TaskEvent;
use serde::{Deserialize, Serialize};
use std::sync::LazyLock;

/// What the kernel has counted for a thread since it started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clocks {
    pub cpu_ns: u64,
    /// Time spent ready to run, waiting for a core.
    pub queued_ns: u64,
}

/// What a poll finds a thread doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Activity {
    Blocked,
    /// Or ready to.
    Running,
    /// And it has not blocked once since the poll before.
    StillRunning,
}

/// What one of the agent's counters counts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Counted {
    /// Objects and bytes, allocated from the entry's stack.
    Objects { type_id: TypeId, large: bool, pinned: bool },
    /// Calls and their own nanoseconds. `caller` is the counter of the traced call above.
    Calls { caller: Option<u64>, function: u64 },
}

/// The objects of one type in a stretch of the heap that was just allocated.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Headcount {
    pub type_id: TypeId,
    /// Each has at least [`Self::BIG_BYTES`].
    pub big: bool,
    pub objects: u32,
    pub bytes: u32,
}

impl Headcount {
    /// The bias of ticks goes by size, so an array type's big and small objects are counted apart.
    pub const BIG_BYTES: u64 = 2048;
}

/// How much a counter grew.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Growth {
    pub counter: u64,
    pub count: u64,
    pub amount: u64,
    /// The counter will not be heard of again.
    pub last: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Span {
    pub counter: u64,
    pub start_ns: u64,
    pub duration_ns: u64,
}

/// Puts an event that is beyond its budget at one of its thread's sites. If it comes with a stack,
/// it stands for the events that are skipped there from now on. If not, it has the site's last stack.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SiteMark {
    pub site: u32,
    /// Any earlier site of this number is gone.
    pub is_new: bool,
    /// All events at the site have the very same stack.
    pub is_proven: bool,
    /// The site's total so far.
    pub skipped: u64,
}

/// The throws, or the allocated bytes, that were only counted at a site since it was new.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Skipped {
    pub thread: u32,
    pub site: u32,
    pub total: u64,
    /// Of the latest.
    pub age_us: u64,
}

/// Whether an object was thrown before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Again {
    #[default]
    No,
    /// Under the same number.
    Known,
    /// This is a rethrow, of an exception that was only counted.
    AfterSkipped,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Throw {
    /// 0 if it is not followed.
    pub object: u64,
    pub again: Again,
    pub type_id: TypeId,
    pub message: Option<String>,
    pub site: Option<SiteMark>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Message<'a> {
    /// `earlier` is set for a thread that is older than the session; `own` for the agent's.
    ThreadStarted {
        clocks: Clocks,
        earlier: bool,
        own: bool,
    },
    ThreadNamed {
        name: String,
        managed: bool,
    },
    /// The clocks are absent when the thread was found gone.
    ThreadEnded(Option<Clocks>),
    /// A poll of a thread that has run since the last one. If it is blocked, its stack is in the
    /// capture. The safepoint engine gives return addresses in `snapshot` instead, leaf first.
    Observed {
        clocks: Clocks,
        activity: Activity,
        snapshot: Option<Vec<u64>>,
    },
    /// Ends a round of polls. A blocked thread that the round did not mention is still blocked.
    Round,
    Reading {
        cpu_ns: u64,
        resident_bytes: u64,
        /// Spent in the sampling signal's handler since the last reading.
        sampling_ns: u64,
    },

    /// All native libraries, sent when the set has changed since the last round.
    Libraries(Libraries),
    #[serde(borrow)]
    ModuleLoaded(Module<'a>),
    ModuleUnloaded(u64),
    AppDomain(String),
    Compiled(Code),
    /// Where the code that starts here came from, which the runtime tells after announcing it.
    CodeMapped {
        start: u64,
        map: SourceMap,
    },
    /// The code that starts here was freed.
    CodeFreed(u64),

    /// An event of the runtime's provider. `tracked` numbers an allocation whose fate is followed.
    Event {
        id: u32,
        payload: &'a [u8],
        type_id: Option<TypeId>,
        tracked: Option<u64>,
        site: Option<SiteMark>,
    },
    Thrown(Throw),
    /// The `catch` at an address has an object or, if that is not told, the thread's newest exception.
    /// An attached profiler is not told the address, and sends the top of the stack, where it lies.
    Caught {
        address: Option<u64>,
        object: Option<u64>,
        method: Option<Method>,
    },
    Skipped(Vec<Skipped>),
    /// What was truly allocated before the allocation tick that follows on this thread.
    Census(Vec<Headcount>),
    /// An event that the agent made of a callback, with the method that was compiled.
    Callback {
        event: Event,
        method: Option<Method>,
    },
    /// An object picked by the agent's own sampling, to follow its fate.
    Picked {
        type_id: TypeId,
        bytes: u64,
        large: bool,
        pinned: bool,
        tracked: u64,
    },
    /// The tracked objects that died. The others have outlived a collection if their number is below
    /// `small_below` or, for large and pinned objects, `old_below`.
    Swept {
        freed: Vec<u64>,
        small_below: u64,
        old_below: u64,
    },
    /// The full collection that ends a session was made.
    Collected,

    Counter {
        id: u64,
        counted: Counted,
    },
    Counts(Vec<Growth>),
    Spans(Vec<Span>),
    /// The method behind a function id that has hooks.
    Traced {
        function: u64,
        method: Method,
    },
    Task(TaskEvent, Option<SiteMark>),
    Hook(crate::Hook),
    /// Native processes share a ring, so each says who it is.
    Block {
        process: u32,
        block: crate::Block,
    },
    /// This thread is blocked while it holds the lock that another has begun to wait for.
    Holding {
        waiter: u32,
    },
    /// Parts are numbered from 0, so that a lost one shows.
    Heap {
        number: u64,
        #[serde(borrow)]
        part: HeapPart<'a>,
    },
    /// The call pattern with this index matched a method.
    PatternMatched(u32),
    /// A sentence for the reader of the recording.
    Note(String),
    /// The session ended in good order.
    Finished,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Libraries {
    pub loaded: Vec<Library>,
    /// Those whose addresses may have been an unseen library's for a part of this round.
    pub doubtful: Vec<Library>,
}

/// The message, if it is [`Message::Round`] or [`Message::Libraries`]. No other is decoded.
pub fn round_boundary(bytes: &[u8]) -> Option<Message<'_>> {
    static TAGS: LazyLock<[u8; 2]> = LazyLock::new(|| {
        [Message::Round, Message::Libraries(Libraries::default())]
            .map(|message| crate::encode(&message)[0])
    });
    TAGS.contains(bytes.first()?).then(|| crate::decode(bytes))?
}
