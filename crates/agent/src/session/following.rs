//! Listens to task events for `--requests`, for as much of the time as their budget pays for.
//!
//! The runtime's own work to raise them can be a fifth of a busy server's, and no event can be
//! asked for alone. So their session is stopped when the budget is spent, and started when it is half back.

use crate::output::send;
use crate::{lock, runtime};
use flarewalk_clr::profiling::{Info, Session};
use flarewalk_clr::task_events;
use flarewalk_protocol::{Hook, Message};
use flarewalk_ring::os::now_ns;
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

const EVENTS_PER_SECOND: u64 = 30_000;
const BURST: u64 = 8 * EVENTS_PER_SECOND;
const EVENTS_PER_PAYMENT: u64 = 64;
/// A process that is stopped or frozen earns no more than one that is idle for a round.
const LONGEST_ROUND_NS: u64 = 200_000_000;

/// The events that have come in advance.
static DEBT: AtomicU64 = AtomicU64::new(0);
static LAST_ROUND_NS: AtomicU64 = AtomicU64::new(0);
static WANTED: AtomicBool = AtomicBool::new(false);
static LISTENING: AtomicBool = AtomicBool::new(false);
/// Held while the session starts or stops.
static SESSION: Mutex<Option<Session>> = Mutex::new(None);

#[inline]
pub fn count_event() {
    thread_local!(static COUNT: Cell<u64> = const { Cell::new(0) });
    if COUNT.replace(COUNT.get() + 1).is_multiple_of(EVENTS_PER_PAYMENT) {
        DEBT.fetch_add(EVENTS_PER_PAYMENT, Relaxed);
    }
}

pub fn start(info: Info) {
    DEBT.store(0, Relaxed);
    WANTED.store(true, Relaxed);
    LISTENING.store(true, Relaxed);
    apply(info);
}

pub fn stop() {
    if WANTED.swap(false, Relaxed) {
        runtime::on_spare_thread(apply);
    }
}

/// For each round. It waits for nothing, since the change runs managed code.
pub fn keep_to_budget() {
    let now_ns = now_ns();
    let round_ns = now_ns.saturating_sub(LAST_ROUND_NS.swap(now_ns, Relaxed));
    let earned = round_ns.min(LONGEST_ROUND_NS) * EVENTS_PER_SECOND / 1_000_000_000;
    let _ = DEBT.fetch_update(Relaxed, Relaxed, |debt| Some(debt.saturating_sub(earned)));
    let is_listening = LISTENING.load(Relaxed);
    let can_pay = DEBT.load(Relaxed) < if is_listening { BURST } else { BURST / 2 };
    if WANTED.load(Relaxed) && can_pay != is_listening {
        LISTENING.store(can_pay, Relaxed);
        let _ = runtime::start_spare_thread(apply);
    }
}

fn apply(info: Info) {
    let mut session = lock(&SESSION);
    let wanted = WANTED.load(Relaxed) && LISTENING.load(Relaxed);
    if wanted != session.is_some() {
        send(&Message::Hook(Hook::Following(wanted)));
        match session.take() {
            Some(session) => info.stop_events(session),
            None => *session = info.start_events(&task_events::PROVIDERS, None).ok(),
        }
    }
}
