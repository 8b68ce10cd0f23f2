//! Listens to task events for `--requests`, for as much of the time as their budget pays for.
//!
//! The runtime's own work to raise them can be a fifth of a busy server's, and no event can be
//! asked for alone. So their session is stopped when the budget is spent, and started when it is half back.

use crate::output::send;
use crate::{lock, os, runtime};
use flarewalk_clr::profiling::{Info, Session};
use flarewalk_clr::task_events;
use flarewalk_protocol::{Hook, Message};
use flarewalk_ring::os::now_ns;
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

const EVENTS_PER_SECOND: u64 = 30_000;
const BURST_NS: u64 = 8_000_000_000;
const EVENTS_PER_PAYMENT: u64 = 64;

/// The time until which events have come in advance.
static SPENT_NS: AtomicU64 = AtomicU64::new(0);
static WANTED: AtomicBool = AtomicBool::new(false);
static LISTENING: AtomicBool = AtomicBool::new(false);
/// Held while the session starts or stops.
static SESSION: Mutex<Option<Session>> = Mutex::new(None);

#[inline]
pub fn count_event() {
    thread_local!(static COUNT: Cell<u64> = const { Cell::new(0) });
    if COUNT.replace(COUNT.get() + 1).is_multiple_of(EVENTS_PER_PAYMENT) {
        SPENT_NS.fetch_max(now_ns(), Ordering::Relaxed);
        SPENT_NS
            .fetch_add(EVENTS_PER_PAYMENT * 1_000_000_000 / EVENTS_PER_SECOND, Ordering::Relaxed);
    }
}

pub fn start(info: Info) {
    SPENT_NS.store(0, Ordering::Relaxed);
    WANTED.store(true, Ordering::Relaxed);
    LISTENING.store(true, Ordering::Relaxed);
    apply(info);
}

pub fn stop() {
    if WANTED.swap(false, Ordering::Relaxed) {
        runtime::on_spare_thread(apply);
    }
}

/// For each round. It waits for nothing, since the change runs managed code.
pub fn keep_to_budget() {
    let (debt_ns, is_listening) = (
        SPENT_NS.load(Ordering::Relaxed).saturating_sub(now_ns()),
        LISTENING.load(Ordering::Relaxed),
    );
    let can_pay = debt_ns < if is_listening { BURST_NS } else { BURST_NS / 2 };
    if WANTED.load(Ordering::Relaxed) && can_pay != is_listening {
        LISTENING.store(can_pay, Ordering::Relaxed);
        let _ = os::spawn(|| runtime::with(apply));
    }
}

fn apply(info: Info) {
    let mut session = lock(&SESSION);
    let wanted = WANTED.load(Ordering::Relaxed) && LISTENING.load(Ordering::Relaxed);
    if wanted != session.is_some() {
        send(&Message::Hook(Hook::Following(wanted)));
        match session.take() {
            Some(session) => info.stop_events(session),
            None => *session = info.start_events(&task_events::PROVIDERS, None).ok(),
        }
    }
}
