//! Makes events out of the profiler's callbacks, for runtimes whose own events the agent cannot hear:
//! .NET Framework, and .NET before 8.
//!
//! The callbacks tell less. There are no lock waits, exception messages, tiers or sampled allocations,
//! and code is described only when the collector asks for it, as after an attach.

use crate::output::{IfFull, send, send_with_stack};
use crate::{code, lock, runtime};
use flarewalk_clr::events::{Event, MethodCode};
use flarewalk_clr::profiling::{Function, Info, mask};
use flarewalk_protocol::{Allocations, Message, Settings};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

pub const MASK: u64 = mask::SUSPENDS | mask::BASIC_GC;
pub const NOTE: &str = "The runtime is older than .NET 8, and tells less: there are no lock waits, \
    exception messages, sampled allocations, inlined frames, JIT tiers, code sizes or promoted bytes.";

pub const FRAMEWORK_NOTE: &str = ".NET Framework tells only that the GC pauses the program. Each \
    pause counts as a collection, whose generation and sizes are unknown.";

/// As a reason or a generation.
const UNTOLD: u32 = u32::MAX;

static LISTENING: AtomicBool = AtomicBool::new(false);
/// The callbacks of collections would turn concurrent GC off, and have each one list the heap.
static ONLY_PAUSES: AtomicBool = AtomicBool::new(false);
static COLLECTIONS: Mutex<Collections> = Mutex::new(Collections { count: 0, open: Vec::new() });

struct Collections {
    count: u32,
    /// A foreground collection can run inside a background one.
    open: Vec<Open>,
}

struct Open {
    number: u32,
    generation: u32,
    induced: bool,
    /// Only the end of its first pause shows whether it runs in the background.
    announced: bool,
}

impl Open {
    fn announce(&mut self, kind: u32) {
        if !std::mem::replace(&mut self.announced, true) {
            let Self { number, generation, .. } = *self;
            let reason = if self.induced { 1 } else { UNTOLD };
            send(&told(Event::GcStart { number, generation, reason, kind }));
        }
    }
}

/// Why these settings cannot be had from the callbacks, if they can't.
pub fn refusal(info: Info, settings: &Settings, from_start: bool) -> Option<String> {
    let flags = [
        (!from_start && !info.is_framework(), "attaching"),
        (settings.live, "`--live`"),
        (settings.heap, "`--heap`"),
        (settings.awaits, "`--async`"),
        (settings.requests, "`--requests`"),
        (settings.safepoint && !info.can_suspend(), "`--engine safepoint`"),
    ];
    let (_, wish) = flags.into_iter().find(|&(wanted, _)| wanted)?;
    Some(format!(
        "{wish} needs .NET 8 or later; upgrade the runtime, or launch the program without it"
    ))
}

/// Sampling would need every allocation to take the slow way, which is too costly for a default.
pub fn allocations(wanted: Allocations) -> Allocations {
    if wanted == Allocations::Sampled { Allocations::Off } else { wanted }
}

pub fn listen(on: bool, only_pauses: bool) {
    lock(&COLLECTIONS).open.clear();
    ONLY_PAUSES.store(only_pauses, Ordering::Relaxed);
    LISTENING.store(on, Ordering::Relaxed);
}

fn listening() -> Option<Info> {
    runtime::in_callback().filter(|_| LISTENING.load(Ordering::Relaxed))
}

fn told(event: Event) -> Message<'static> {
    Message::Callback { event, method: None }
}

pub fn compiling(function: Function) {
    if listening().is_some() {
        send(&told(Event::JitStarted { method_id: function.get() }));
    }
}

pub fn compiled(function: Function) {
    if let Some(method) = listening().and_then(|info| code::method(info, function)) {
        let event = Event::MethodLoad(MethodCode::untold(function.get()));
        send_with_stack(&Message::Callback { event, method: Some(method) }, IfFull::Drop);
    }
}

pub fn freeing(function: Function) {
    for body in listening().into_iter().flat_map(|info| info.bodies(function, 0)) {
        send(&Message::CodeFreed(body.start));
    }
}

pub fn suspending(reason: u32) {
    const COLLECTION: u32 = 1;
    const BACKGROUND_PAUSE: u32 = 7;
    if listening().is_some() {
        if reason == COLLECTION {
            send_with_stack(&told(Event::GcTriggered), IfFull::Drop);
        }
        let for_gc = matches!(reason, COLLECTION | BACKGROUND_PAUSE);
        send(&told(Event::SuspendBegin { for_gc }));
        if for_gc && ONLY_PAUSES.load(Ordering::Relaxed) {
            open_collection(UNTOLD, false);
        }
    }
}

/// The runtime gives a suspension up before any collection has begun.
pub fn abandoned() {
    if ONLY_PAUSES.load(Ordering::Relaxed) {
        lock(&COLLECTIONS).open.clear();
    }
    resumed();
}

pub fn resumed() {
    const BACKGROUND: u32 = 1;
    if ONLY_PAUSES.load(Ordering::Relaxed) {
        collection_ended();
    }
    if listening().is_some() {
        lock(&COLLECTIONS).open.iter_mut().for_each(|open| open.announce(BACKGROUND));
        send(&told(Event::RestartEnd));
    }
}

fn open_collection(generation: u32, induced: bool) {
    let mut collections = lock(&COLLECTIONS);
    collections.count += 1;
    let number = collections.count;
    collections.open.push(Open { number, generation, induced, announced: false });
}

/// `collected` has a flag for each generation.
pub fn collection_started(collected: &[i32], reason: u32) {
    if listening().is_some() {
        let generation = collected.iter().take(3).rposition(|&flag| flag != 0).unwrap_or(0) as u32;
        open_collection(generation, reason == 1);
    }
}

pub fn collection_ended() {
    const BLOCKING: u32 = 0;
    const FOREGROUND: u32 = 2;
    let Some(info) = listening() else { return };
    let mut collections = lock(&COLLECTIONS);
    let Some(mut ended) = collections.open.pop() else { return };
    let inside_another = collections.open.iter().any(|open| open.announced);
    ended.announce(if inside_another { FOREGROUND } else { BLOCKING });
    send(&told(Event::GcEnd { number: ended.number, generation: ended.generation }));
    let sizes = (ended.generation != UNTOLD).then(|| info.generation_bytes()).flatten();
    if let Some(generation_bytes) = sizes {
        send(&told(Event::HeapStats { generation_bytes, promoted_bytes: 0 }));
    }
}
