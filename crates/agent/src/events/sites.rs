//! Decides which events get a stack, and counts the others.
//!
//! Within its kind's budget, every event has its stack. Beyond it, each thread sorts events by their
//! *site*. The first at a site is sent, then some by chance, and the rest only raise the site's tally.
//! So totals stay exact, and a rare site is never drowned by a common one.
//!
//! A site is a whole stack, which its return addresses prove to be the same each time. New ones have
//! a budget too, and beyond that a site is all stacks that end alike, of which a program has only so many.

use crate::modes::counters::Tally;
use crate::os::{self, OwnStack, Returns};
use crate::output::{IfFull, has_room, send, send_with_stack};
use crate::{arch, lock};
use flarewalk_clr::profiling::Info;
use flarewalk_protocol::{Context, EVENT_STACKS_PER_SECOND, Message, SiteMark, Skipped};
use flarewalk_ring::Budget;
use flarewalk_ring::Random;
use flarewalk_ring::contexts;
use flarewalk_ring::os::now_ns;
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

/// All threads forget their sites when these take this many bytes together.
const MAX_BYTES: usize = 6 << 20;
const BYTES_PER_SITE: usize = 250;
/// Of the stacks that a glance cannot tell apart, only so many become sites.
const MAX_ALIKE: usize = 8;
/// A site that has sent nothing for this long is rare again.
const QUIET_NS: u64 = 1_000_000_000;
const BURST: u64 = 1000;
const SCATTER: u64 = 0x9E37_79B9_7F4A_7C15;

/// Goes up when the sites may no longer mean what they did.
static GENERATION: AtomicU64 = AtomicU64::new(0);
static BYTES: AtomicUsize = AtomicUsize::new(0);
/// A Bloom filter of the return addresses that events have had.
static CALLS: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; 1 << 14];
/// The tallies that have grown since the last report.
static GROWN: Mutex<Vec<Arc<Tallies>>> = Mutex::new(Vec::new());
/// Apart from `GROWN`, so that a long report holds up no event.
static REPORTING: Mutex<()> = Mutex::new(());

thread_local! {
    static SITES: RefCell<Option<Sites>> = const { RefCell::new(None) };
}

pub struct Kind {
    stacks: Budget,
    /// For new and rare sites.
    novelties: Budget,
    /// How many events a site sends before it leaves them to chance.
    first_events: u32,
    /// How many return addresses, the runtime's among them, make stacks end alike.
    inner_frames: usize,
    /// A stack with a call that is new to this kind is a site, whatever the budget.
    keeps_new_calls: bool,
    /// Those of other endpoints or spans never share a site, so that each one's total is exact.
    by_labels: bool,
}

pub static THROWS: Kind = Kind { keeps_new_calls: true, by_labels: true, ..Kind::new(10, 14) };
pub static WAITS: Kind = Kind::new(1, 16);
pub static TASKS: Kind = Kind::new(1, 0);
/// These are samples to begin with, and nearly every program has them at a steady rate.
pub static ALLOCATIONS: Kind = Kind {
    stacks: Budget::new(100, BURST),
    novelties: Budget::new(50, BURST / 2),
    by_labels: true,
    ..Kind::new(1, 0)
};

struct Tallies {
    thread: u32,
    site: u32,
    skipped: Tally,
    latest_ns: Tally,
    is_listed: AtomicBool,
}

pub struct Site {
    returns: Option<Returns>,
    tallies: Arc<Tallies>,
    sent: Cell<u32>,
    sent_ns: Cell<u64>,
    /// How close to the root of its stack the search for a catch has come without ending the program.
    pub closest_search: Cell<i64>,
}

/// An event beyond its budget.
pub struct Visit {
    pub site: Rc<Site>,
    /// Whether it is to be sent with its stack.
    pub is_picked: bool,
    /// About how many frames that has.
    pub frames: usize,
    now_ns: u64,
}

struct Sites {
    stack: OwnStack,
    generation: u64,
    by_hash: FxHashMap<u64, Vec<Rc<Site>>>,
    count: u32,
    random: Random,
}

impl Kind {
    const fn new(first_events: u32, inner_frames: usize) -> Self {
        let (stacks, novelties) = (
            Budget::new(EVENT_STACKS_PER_SECOND, BURST),
            Budget::new(EVENT_STACKS_PER_SECOND / 2, BURST),
        );
        Self {
            stacks,
            novelties,
            first_events,
            inner_frames,
            keeps_new_calls: false,
            by_labels: false,
        }
    }

    /// `None` for an event within the budget. Events that differ in `what` never share a site.
    #[inline(always)]
    pub fn visit(&'static self, info: Info, what: u64) -> Option<Visit> {
        let now_ns = now_ns();
        let is_modest = self.stacks.take(now_ns) && has_room();
        if is_modest { None } else { self.at_site(info, what, now_ns, true) }
    }

    /// The same for an event that spends no budget, and is picked only as the first at its site.
    #[inline(always)]
    pub fn visit_quietly(&'static self, info: Info, what: u64) -> Option<Visit> {
        self.at_site(info, what, now_ns(), false)
    }

    #[inline(always)]
    fn at_site(&'static self, info: Info, what: u64, now_ns: u64, may_pick: bool) -> Option<Visit> {
        let visit = |sites: &RefCell<Option<Sites>>| {
            let mut sites = sites.try_borrow_mut().ok()?;
            let sites = sites.get_or_insert_with(Sites::new);
            let (site, frames) = sites.find(self, info, what, now_ns);
            let is_picked = site.sent.get() == 0
                || may_pick && self.picks(&site, now_ns, sites.random.draw()) && has_room();
            Some(Visit { site, is_picked, frames, now_ns })
        };
        SITES.try_with(visit).ok()?
    }

    fn picks(&self, site: &Site, now_ns: u64, random: u64) -> bool {
        let is_rare = site.sent.get() < self.first_events
            || self.first_events > 1 && now_ns > site.sent_ns.get() + QUIET_NS;
        is_rare && self.novelties.take(now_ns) || self.stacks.pick(now_ns, random)
    }
}

impl Sites {
    #[cold]
    fn new() -> Self {
        let stack = OwnStack::above(&arch::capture_here());
        // An earlier thread may have had this id.
        os::ring().inspect(|ring| ring.board().erase(stack.thread));
        Self {
            stack,
            generation: GENERATION.load(Ordering::Relaxed),
            by_hash: FxHashMap::default(),
            count: 0,
            random: Random::new(now_ns()),
        }
    }

    #[inline(never)]
    fn find(
        &mut self,
        kind: &'static Kind,
        info: Info,
        what: u64,
        now_ns: u64,
    ) -> (Rc<Site>, usize) {
        let generation = GENERATION.load(Ordering::Relaxed);
        if std::mem::replace(&mut self.generation, generation) != generation {
            // The sites' numbers are about to be used again.
            report();
            os::ring().inspect(|ring| ring.board().erase(self.stack.thread));
            (self.by_hash, self.count) = Default::default();
        }
        let labels = if kind.by_labels { contexts::of(self.stack.thread) } else { 0 };
        let what = what.wrapping_mul(SCATTER) ^ Context(labels).without_request().0;
        let seed = what.wrapping_mul(SCATTER) ^ &raw const *kind as u64;
        let (sp, mut whole, mut inner, mut frames) = (arch::capture_here().sp(), seed, !seed, 0);
        self.stack.glance(|place, address| {
            whole = whole.rotate_left(7) ^ address.wrapping_add(place << 20);
            if frames < kind.inner_frames {
                inner = inner.rotate_left(7) ^ address;
            }
            frames += 1;
        });
        let alike = self.by_hash.get(&whole).map_or(&[][..], Vec::as_slice);
        let known = alike.iter().find(|site| site.returns.as_ref().is_some_and(|it| it.hold(sp)));
        let site = match known {
            Some(site) => site.clone(),
            None if alike.len() < MAX_ALIKE
                && (kind.keeps_new_calls && self.has_new_call(seed)
                    || kind.novelties.take(now_ns)) =>
            {
                self.add(whole, Some(self.stack.returns(info, sp)))
            }
            None => match self.by_hash.get(&inner).and_then(|sites| sites.first()) {
                Some(site) => site.clone(),
                None => self.add(inner, None),
            },
        };
        (site, frames)
    }

    /// Whether some call in the stack has never yet led to such an event.
    fn has_new_call(&self, seed: u64) -> bool {
        let mut is_new = false;
        self.stack.glance(|_, address| {
            let hash = (address ^ seed).wrapping_mul(SCATTER) >> 40;
            let (word, bit) = (&CALLS[(hash >> 6) as usize % CALLS.len()], 1 << (hash % 64));
            if word.load(Ordering::Relaxed) & bit == 0 {
                word.fetch_or(bit, Ordering::Relaxed);
                is_new = true;
            }
        });
        is_new
    }

    #[cold]
    fn add(&mut self, hash: u64, returns: Option<Returns>) -> Rc<Site> {
        let bytes = BYTES_PER_SITE + returns.as_ref().map_or(0, |returns| 16 * returns.len());
        if BYTES.fetch_add(bytes, Ordering::Relaxed) > MAX_BYTES {
            forget();
        }
        let tallies = Arc::new(Tallies {
            thread: self.stack.thread,
            site: self.count,
            skipped: Tally::default(),
            latest_ns: Tally::default(),
            is_listed: false.into(),
        });
        self.count += 1;
        let (sent, sent_ns) = Default::default();
        let closest_search = Cell::new(i32::MAX.into());
        let site = Rc::new(Site { returns, tallies, sent, sent_ns, closest_search });
        self.by_hash.entry(hash).or_default().push_mut(site).clone()
    }
}

impl Visit {
    pub fn mark(&self) -> SiteMark {
        SiteMark {
            site: self.site.tallies.site,
            is_new: self.site.sent.get() == 0,
            is_proven: self.site.returns.is_some(),
            skipped: self.site.tallies.skipped.get(),
        }
    }

    /// Sends an event that has the mark. Returns whether there was room.
    pub fn send_with_stack(&self, message: &Message, if_full: IfFull) -> bool {
        self.note_sent(send_with_stack(message, if_full))
    }

    /// The same for an event that others are counted with. They need the first, even without its stack.
    pub fn send(&self, message: &Message) -> bool {
        let send_bare = || (self.site.sent.get() == 0).then(|| send(message)).is_some();
        self.note_sent(send_with_stack(message, IfFull::Drop) || send_bare())
    }

    fn note_sent(&self, is_sent: bool) -> bool {
        if is_sent {
            self.site.sent.set(self.site.sent.get().saturating_add(1));
            self.site.sent_ns.set(self.now_ns);
        }
        is_sent
    }

    /// Counts an event that is not sent, as one or as its bytes.
    #[inline]
    pub fn skip(&self, amount: u64) {
        let tallies = &self.site.tallies;
        tallies.skipped.add(amount);
        tallies.latest_ns.set(self.now_ns);
        if !tallies.is_listed.swap(true, Ordering::SeqCst) {
            lock(&GROWN).push(tallies.clone());
        }
    }

    /// Takes back the count of one event, which is sent after all.
    pub fn unskip(&self) {
        self.site.tallies.skipped.add(u64::MAX);
        self.post();
    }

    /// Puts the count where the collector finds it after a crash.
    #[inline]
    pub fn post(&self) {
        let Tallies { thread, site, skipped, .. } = &*self.site.tallies;
        os::ring().inspect(|ring| ring.board().post(*thread, *site, skipped.get()));
    }
}

/// Tells the collector of the events that were only counted.
pub fn report() {
    let _alone = lock(&REPORTING);
    let grown = std::mem::take(&mut *lock(&GROWN));
    let now_ns = now_ns();
    let row = |tallies: &Arc<Tallies>| {
        tallies.is_listed.swap(false, Ordering::SeqCst);
        Skipped {
            thread: tallies.thread,
            site: tallies.site,
            total: tallies.skipped.get(),
            age_us: now_ns.saturating_sub(tallies.latest_ns.get()) / 1000,
        }
    };
    for chunk in grown.chunks(1024).filter(|_| os::is_recording()) {
        send(&Message::Skipped(chunk.iter().map(row).collect()));
    }
}

/// For when code or classes are freed, since others may get their addresses.
pub fn forget() {
    BYTES.store(0, Ordering::Relaxed);
    GENERATION.fetch_add(1, Ordering::Relaxed);
}

/// For a new session, which knows none of the last one's sites.
pub fn start_afresh() {
    forget();
    lock(&GROWN).clear();
    let used = CALLS.iter().filter(|word| word.load(Ordering::Relaxed) != 0);
    used.for_each(|word| word.store(0, Ordering::Relaxed));
    for kind in [&THROWS, &WAITS, &TASKS, &ALLOCATIONS] {
        kind.stacks.reset();
        kind.novelties.reset();
    }
}
