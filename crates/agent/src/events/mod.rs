//! Passes on the runtime's events, which arrive on the thread that caused them.

mod allocations;
mod awaits;
pub mod callbacks;
mod census;
pub mod exceptions;
mod providers;
pub mod sites;
mod waits;

use crate::modes::{heap, survivors};
use crate::output::{IfFull, send, send_with_stack};
use crate::{code, os, runtime};
use flarewalk_clr::events::{Event, MethodCode, id};
use flarewalk_clr::heap_walk;
use flarewalk_clr::profiling::{Info, Provider};
use flarewalk_clr::task_events::TaskEvent;
use flarewalk_protocol::Message;
use providers::Known;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

/// The event that samples allocations, or 0 for none.
static ALLOCATION_EVENT: AtomicU32 = AtomicU32::new(0);
/// Only what describes code is passed on.
static HELD_BACK: AtomicBool = AtomicBool::new(false);
static EXITING: AtomicBool = AtomicBool::new(false);
static TRACK_SURVIVORS: AtomicBool = AtomicBool::new(false);

/// Until [`configure`] is called.
pub fn hold_back() {
    HELD_BACK.store(true, Ordering::Relaxed);
}

/// `sampled` is `None` for no allocations, and else says whether the unbiased event exists.
pub fn configure(sampled: Option<bool>, track_survivors: bool) {
    let event = sampled
        .map_or(0, |unbiased| if unbiased { id::ALLOCATION_SAMPLED } else { id::ALLOCATION_TICK });
    ALLOCATION_EVENT.store(event, Ordering::Relaxed);
    census::objects_may_move();
    TRACK_SURVIVORS.store(track_survivors, Ordering::Relaxed);
    HELD_BACK.store(false, Ordering::Relaxed);
}

/// `exiting` is called at the last moment at which the heap can be listed.
pub fn delivered(provider: Provider, event: u32, payload: &[u8], exiting: impl FnOnce()) {
    os::raised_event();
    let Some(info) = runtime::in_callback().filter(|_| os::is_recording()) else { return };
    match providers::identify(info, provider) {
        Known::Runtime => from_runtime(info, event, payload),
        Known::Private => code::private_event(info, event, payload),
        Known::Tasks | Known::Pool if HELD_BACK.load(Ordering::Relaxed) => {}
        Known::Tasks => awaits::delivered(info, TaskEvent::parse(event, payload)),
        Known::Pool => awaits::delivered(info, TaskEvent::parse_pool(event, payload)),
        // By the `Shutdown` callback the runtime sends no events, and so can't list its heap. The last
        // chance is EventPipe's own event as it closes a session. Unlike those before it, that one
        // comes on a thread that does not hold up a collection.
        Known::Other if EXITING.load(Ordering::Relaxed) => exiting(),
        Known::Other => {}
    }
}

fn from_runtime(info: Info, event: u32, payload: &[u8]) {
    let plain = Message::Event { id: event, payload, type_id: None, tracked: None, site: None };
    let is_held_back = HELD_BACK.load(Ordering::Relaxed);
    if event == id::RESTART_END {
        code::unloads::threads_resumed();
    }
    match event {
        id::METHOD_LOAD => {
            if let Some(loaded) = MethodCode::parse(payload).filter(MethodCode::jitted) {
                code::compiled(info, &loaded);
                if !is_held_back {
                    send_with_stack(&plain, IfFull::Drop);
                }
            }
        }
        id::METHOD_UNLOAD => {
            if let Some(freed) = MethodCode::parse(payload) {
                send(&Message::CodeFreed(freed.start));
            }
        }
        id::DOMAIN_UNLOAD => EXITING.store(true, Ordering::Relaxed),
        _ if is_held_back => {}
        id::ALLOCATION_TICK | id::ALLOCATION_SAMPLED
            if event == ALLOCATION_EVENT.load(Ordering::Relaxed) =>
        {
            allocations::sampled(info, event, payload, TRACK_SURVIVORS.load(Ordering::Relaxed));
        }
        id::CONTENTION_START | id::WAIT_START => waits::started(info, event, payload),
        id::CONTENTION_STOP | id::WAIT_STOP => waits::ended(event, &plain),
        id::JIT_STARTED => send(&plain),
        id::GC_TRIGGERED
        | id::GC_START
        | id::GC_END
        | id::SUSPEND_BEGIN
        | id::RESTART_END
        | id::HEAP_STATS
        | id::HEAP_HISTORY => {
            if matches!(event, id::GC_START | id::GC_END) {
                exceptions::objects_may_move();
                census::objects_may_move();
            }
            let parsed = Event::parse(event, payload);
            parsed.iter().for_each(heap::collection_event);
            match parsed {
                Some(Event::GcStart { number, .. }) => survivors::collection_started(number),
                Some(Event::GcEnd { number, generation }) => {
                    survivors::collection_ended(number, generation)
                }
                _ => {}
            }
            if survivors::is_collecting_garbage() {
                // The agent's own last collection is none of the program's.
            } else if event == id::GC_TRIGGERED {
                send_with_stack(&plain, IfFull::Drop);
            } else {
                send(&plain);
            }
        }
        heap_walk::ROOTS..=heap_walk::REFERENCES | heap_walk::STATICS | id::RESTART_BEGIN => {
            heap::listed(info, event, payload)
        }
        _ => {}
    }
}
