//! Counters that one thread of the target raises, and that the agent's thread reports.
//!
//! The exact modes see far too many events to send each, so they count, and the recording grows
//! with the number of counters and with time.

use crate::lock;
use crate::output::send;
use flarewalk_protocol::{Growth, Message};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

const GROWTHS_PER_MESSAGE: usize = 4096;

static NEXT_ID: AtomicU64 = AtomicU64::new(0);
static FRESH: Mutex<Vec<Reported>> = Mutex::new(Vec::new());
/// Apart from `FRESH`, so that a long report never holds up the target.
static REPORTED: Mutex<Vec<Reported>> = Mutex::new(Vec::new());

/// Only its owner raises it, so it needs no locked instruction.
#[derive(Default)]
pub struct Tally(AtomicU64);

impl Tally {
    #[inline(always)]
    pub fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Ordering::Relaxed);
    }

    #[inline(always)]
    pub fn set(&self, value: u64) {
        self.0.store(value, Ordering::Relaxed);
    }

    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Default)]
pub struct Counter {
    pub id: u64,
    pub count: Tally,
    /// Bytes, or clock ticks.
    pub amount: Tally,
    /// For a call path, the traced calls that it made.
    pub callees: Tally,
}

struct Reported {
    counter: Arc<Counter>,
    /// Turns the counter's amount into what is reported.
    amount_of: fn(&Counter) -> u64,
    count: u64,
    amount: u64,
}

/// `announce` describes the counter to the collector, before anything can be reported of it.
pub fn create(amount_of: fn(&Counter) -> u64, announce: impl FnOnce(u64)) -> Arc<Counter> {
    let counter =
        Arc::new(Counter { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), ..Counter::default() });
    announce(counter.id);
    lock(&FRESH).push(Reported { counter: counter.clone(), amount_of, count: 0, amount: 0 });
    counter
}

pub fn report() {
    let mut reported = lock(&REPORTED);
    reported.append(&mut lock(&FRESH));
    let mut growths = Vec::new();
    reported.retain_mut(|old| {
        let last = Arc::get_mut(&mut old.counter).is_some();
        let (count, amount) =
            (old.counter.count.get(), (old.amount_of)(&old.counter).max(old.amount));
        if last || count != old.count || amount != old.amount {
            growths.push(Growth {
                counter: old.counter.id,
                count: count - old.count,
                amount: amount - old.amount,
                last,
            });
            (old.count, old.amount) = (count, amount);
        }
        !last
    });
    growths.chunks(GROWTHS_PER_MESSAGE).for_each(|chunk| send(&Message::Counts(chunk.to_vec())));
}

pub fn forget() {
    lock(&FRESH).clear();
    *lock(&REPORTED) = Vec::new();
}
