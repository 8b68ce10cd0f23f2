//! Passes on the runtime's events, which arrive on the thread that caused them.

pub mod callbacks;
mod census;
pub mod exceptions;
mod providers;

use crate::modes::{awaits, heap, survivors};
use crate::output::{IfFull, send, send_with_stack};
use crate::{code, os, runtime};
use flarewalk_clr::events::{Event, MethodCode, id};
use flarewalk_clr::heap_walk;
use flarewalk_clr::profiling::{Class, Function, Info, Object, Provider};
use flarewalk_clr::task_events::TaskEvent;
use flarewalk_protocol::Message;
use providers::Known;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

/// The event that samples allocations, or 0 for none.
static ALLOCATION_EVENT: AtomicU32 = AtomicU32::new(0);
/// Without it, throws are heard only for the sake of the sampler.
static RECORD_THROWS: AtomicBool = AtomicBool::new(false);
static EXITING: AtomicBool = AtomicBool::new(false);
static TRACK_SURVIVORS: AtomicBool = AtomicBool::new(false);

/// `sampled` is `None` for no allocations, and else says whether the unbiased event exists.
pub fn configure(sampled: Option<bool>, track_survivors: bool, throws: bool) {
    let event = sampled
        .map_or(0, |unbiased| if unbiased { id::ALLOCATION_SAMPLED } else { id::ALLOCATION_TICK });
    ALLOCATION_EVENT.store(event, Ordering::Relaxed);
    census::objects_may_move();
    TRACK_SURVIVORS.store(track_survivors, Ordering::Relaxed);
    RECORD_THROWS.store(throws, Ordering::Relaxed);
}

fn recording_throws() -> Option<Info> {
    let wanted = RECORD_THROWS.load(Ordering::Relaxed) && os::is_recording();
    runtime::in_callback().filter(|_| wanted && !callbacks::is_listening())
}

/// The profiler's callback.
pub fn thrown(exception: Object) {
    callbacks::thrown(exception);
    if let Some(info) = recording_throws() {
        os::fault_handled();
        exceptions::thrown(info, exception);
    }
}

/// The profiler's callback.
pub fn catching(function: Function, exception: Object) {
    callbacks::catching(function);
    if let Some(info) = recording_throws() {
        exceptions::catching(info, exception);
    }
}

/// `exiting` is called at the last moment at which the heap can be listed.
pub fn delivered(provider: Provider, event: u32, payload: &[u8], exiting: impl FnOnce()) {
    os::raised_event();
    let Some(info) = runtime::in_callback().filter(|_| os::is_recording()) else { return };
    match providers::identify(info, provider) {
        Known::Runtime => from_runtime(info, event, payload),
        Known::Private => code::private_event(info, event, payload),
        Known::Tasks => awaits::delivered(TaskEvent::parse(event, payload)),
        Known::Pool => awaits::delivered(TaskEvent::parse_pool(event, payload)),
        // By the `Shutdown` callback the runtime sends no events, and so can't list its heap. The last
        // chance is EventPipe's own event as it closes a session. Unlike those before it, that one
        // comes on a thread that does not hold up a collection.
        Known::Other if EXITING.load(Ordering::Relaxed) => exiting(),
        Known::Other => {}
    }
}

fn from_runtime(info: Info, event: u32, payload: &[u8]) {
    let plain = Message::Event { id: event, payload, type_id: None, tracked: None };
    match event {
        id::ALLOCATION_TICK | id::ALLOCATION_SAMPLED
            if event == ALLOCATION_EVENT.load(Ordering::Relaxed) =>
        {
            allocation(info, event, payload);
        }
        id::EXCEPTION_THROWN => {
            os::fault_handled();
            if RECORD_THROWS.load(Ordering::Relaxed) {
                send(&plain);
                exceptions::described(info, Event::parse(event, payload));
            }
        }
        id::CATCH_START => send(&Message::Event {
            id: event,
            payload,
            type_id: None,
            tracked: exceptions::caught(),
        }),
        id::CONTENTION_START | id::WAIT_START => send_with_stack(&plain, IfFull::Drop),
        id::METHOD_LOAD => {
            if let Some(loaded) = MethodCode::parse(payload).filter(MethodCode::jitted) {
                code::compiled(info, &loaded);
                send_with_stack(&plain, IfFull::Drop);
            }
        }
        id::METHOD_UNLOAD => {
            if let Some(freed) = MethodCode::parse(payload) {
                send(&Message::CodeFreed(freed.start));
            }
        }
        id::CONTENTION_STOP | id::WAIT_STOP | id::EXCEPTION_HANDLED | id::JIT_STARTED => {
            send(&plain)
        }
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
        id::DOMAIN_UNLOAD => EXITING.store(true, Ordering::Relaxed),
        heap_walk::ROOTS..=heap_walk::REFERENCES | heap_walk::STATICS => {
            heap::listed(info, event, payload)
        }
        _ => {}
    }
}

fn allocation(info: Info, event: u32, payload: &[u8]) {
    let Some(Event::Allocation(sample)) = Event::parse(event, payload) else { return };
    // SAFETY: the event is raised while the object is made, before any collection can move it.
    let (class, object) = unsafe { (Class::new(sample.type_id), Object::new(sample.address)) };
    if event == id::ALLOCATION_TICK
        && sample.heap == 0
        && let Some(counts) = census::before(info, sample.address)
    {
        send(&Message::Census(counts));
    }
    let track = TRACK_SURVIVORS.load(Ordering::Relaxed) && sample.address != 0;
    let tracked = track.then(|| survivors::track(info, object)).flatten();
    send_with_stack(
        &Message::Event { id: event, payload, type_id: Some(info.type_id(class)), tracked },
        IfFull::Drop,
    );
}
