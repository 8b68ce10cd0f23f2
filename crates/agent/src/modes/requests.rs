//! What the managed hook calls. `crates/collect/hook/Agent.cs` has the other side of each layout.

use crate::os;
use crate::output::send;
use flarewalk_protocol::{Context, Finished, Hook, Message, Turn};
use flarewalk_ring::contexts::{self, Slot};
use flarewalk_ring::os::current_thread;

#[repr(C)]
struct Functions(
    extern "system" fn() -> i32,
    extern "system" fn() -> &'static Slot,
    unsafe extern "system" fn(u32, u64, *const u16, u32),
    extern "system" fn(u64),
    unsafe extern "system" fn(&RawFinished),
);

static FUNCTIONS: Functions = Functions(is_recording, own_slot, tell, began, ended);

#[repr(C)]
struct RawTurn {
    start: u64,
    end: u64,
    thread: u32,
}

#[repr(C)]
struct RawFinished {
    context: u64,
    start: u64,
    end: u64,
    ticks_per_second: u64,
    turns: *const RawTurn,
    turn_count: u32,
    status: u32,
    failed: u32,
    trace_id: [u8; 16],
    span_id: [u8; 8],
}

struct Claim(&'static Slot);

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.release();
    }
}

thread_local! {
    static CLAIM: Claim = Claim(contexts::claim(current_thread()));
}

/// For the hook's event source.
pub fn arguments() -> String {
    contexts::clear();
    format!("agent={}", (&raw const FUNCTIONS).expose_provenance())
}

fn say(news: Hook) {
    send(&Message::Hook(news));
}

extern "system" fn is_recording() -> i32 {
    os::is_recording().into()
}

extern "system" fn own_slot() -> &'static Slot {
    CLAIM.try_with(|claim| claim.0).unwrap_or_else(|_| contexts::claim(0))
}

unsafe extern "system" fn tell(what: u32, number: u64, text: *const u16, len: u32) {
    // SAFETY: the hook has pinned a string of this length.
    let name = String::from_utf16_lossy(unsafe { std::slice::from_raw_parts(text, len as usize) });
    say(match what {
        0 => Hook::Endpoint(number as u16, name),
        1 => Hook::Span(number as u16, name),
        2 => Hook::Called { name, duration_us: number },
        _ => Hook::Ready,
    });
}

extern "system" fn began(context: u64) {
    say(Hook::Began(Context(context)));
}

unsafe extern "system" fn ended(raw: &RawFinished) {
    // SAFETY: the hook has pinned an array of at least this length.
    let turns = unsafe { std::slice::from_raw_parts(raw.turns, raw.turn_count as usize) };
    let us_per_tick = 1e6 / raw.ticks_per_second as f64;
    let before_us = |ticks: u64| (raw.end.saturating_sub(ticks) as f64 * us_per_tick) as u64;
    let turn = |&RawTurn { start, end, thread }| Turn {
        thread,
        before_us: before_us(start),
        duration_us: before_us(start).saturating_sub(before_us(end)),
    };
    say(Hook::Finished(Finished {
        context: Context(raw.context),
        duration_us: before_us(raw.start),
        status: raw.status as u16,
        failed: raw.failed != 0,
        trace: Some((raw.trace_id, raw.span_id)).filter(|ids| ids.0 != [0; 16]),
        turns: turns.iter().map(turn).collect(),
    }));
}
