//! Sees every allocation, to count them exactly or to pick some without bias.
//!
//! A real stack walk costs microseconds, so each thread remembers the stacks that it has seen.
//! A glance at the stack is quick but skips frames, so it serves only as a hash.
//! What proves two stacks equal is that every return address, whose place one real walk has found,
//! is still in that place.

use crate::modes::counters::{self, Counter};
use crate::modes::survivors;
use crate::os::{OwnStack, Returns};
use crate::output::{IfFull, send_with_stack};
use crate::runtime;
use flarewalk_clr::events::SAMPLING_DISTANCE;
use flarewalk_clr::profiling::{Class, Info, Object};
use flarewalk_protocol::{Counted, Message};
use flarewalk_ring::Random;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

/// A thread forgets its stacks when they hold this many return addresses, about 8 MB.
const MAX_REMEMBERED: usize = 400_000;

const RECENT: usize = 512;

static COUNTING: AtomicBool = AtomicBool::new(false);
static PICKING: AtomicBool = AtomicBool::new(false);
/// Goes up when a module is unloaded, after which addresses and classes may mean something else.
static GENERATION: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static ALLOCATOR: RefCell<Option<Allocator>> = const { RefCell::new(None) };
}

pub fn configure(counting: bool, picking: bool) {
    COUNTING.store(counting, Ordering::Relaxed);
    PICKING.store(picking, Ordering::Relaxed);
}

pub fn module_unloading() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
}

#[inline(always)]
pub fn allocated(object: Object, class: Class) {
    let (counting, picking) = (COUNTING.load(Ordering::Relaxed), PICKING.load(Ordering::Relaxed));
    let Some(info) = runtime::in_callback().filter(|_| counting || picking) else { return };
    let _ = ALLOCATOR.try_with(|allocator| {
        let Ok(mut allocator) = allocator.try_borrow_mut() else { return };
        let allocator = allocator.get_or_insert_with(|| Allocator::new(info));
        let bytes = info.object_bytes(object);
        if counting {
            allocator.count(info, object, class, bytes);
        }
        if picking {
            allocator.until_pick -= bytes as i64;
            if allocator.until_pick < 0 {
                allocator.pick(info, object, class, bytes);
            }
        }
    });
}

struct Site {
    class: Class,
    large: bool,
    returns: Returns,
    counter: Arc<Counter>,
}

struct Allocator {
    stack: OwnStack,
    large_bytes: u64,
    generation: u64,
    sites: FxHashMap<u64, Vec<Rc<Site>>>,
    /// The last site for a class and a depth, which is tried before any walk.
    recent: Box<[Option<Rc<Site>>; RECENT]>,
    remembered: usize,
    random: Random,
    until_pick: i64,
}

impl Allocator {
    #[cold]
    fn new(info: Info) -> Self {
        let mut allocator = Self {
            stack: OwnStack::above(&crate::arch::capture_here()),
            large_bytes: info.large_object_bytes().filter(|&bytes| bytes > 0).unwrap_or(85_000),
            generation: 0,
            sites: FxHashMap::default(),
            recent: Box::new([const { None }; RECENT]),
            remembered: 0,
            random: Random::new(flarewalk_ring::os::now_ns()),
            until_pick: 0,
        };
        allocator.draw_distance();
        allocator
    }

    #[inline(always)]
    fn count(&mut self, info: Info, object: Object, class: Class, bytes: u64) {
        let (large, sp) = (bytes >= self.large_bytes, crate::arch::capture_here().sp());
        if self.generation != GENERATION.load(Ordering::Relaxed) || self.remembered > MAX_REMEMBERED
        {
            self.forget();
        }
        let known =
            |site: &&Rc<Site>| site.class == class && site.large == large && site.returns.hold(sp);
        let slot =
            ((class.get() ^ sp << 20).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 48) as usize % RECENT;
        let site = match self.recent[slot].as_ref().filter(known) {
            Some(site) => site,
            None => {
                let mut hash = class.get();
                self.stack.glance(|place, address| {
                    hash = hash.rotate_left(7) ^ address.wrapping_add(place << 20)
                });
                let site =
                    self.sites.get(&hash).and_then(|sites| sites.iter().find(known)).cloned();
                let site = site.unwrap_or_else(|| self.learn(info, object, class, large, sp, hash));
                self.recent[slot].insert(site)
            }
        };
        site.counter.count.add(1);
        site.counter.amount.add(bytes);
    }

    #[cold]
    fn forget(&mut self) {
        self.sites.clear();
        self.recent.fill(None);
        (self.generation, self.remembered) = (GENERATION.load(Ordering::Relaxed), 0);
    }

    #[cold]
    #[inline(never)]
    fn learn(
        &mut self,
        info: Info,
        object: Object,
        class: Class,
        large: bool,
        sp: u64,
        hash: u64,
    ) -> Rc<Site> {
        let returns = self.stack.returns(info, sp);
        self.remembered += returns.len() + 8;
        let pinned = info.is_on_pinned_heap(object);
        let counted = Counted::Objects { type_id: info.type_id(class), large, pinned };
        let announce = |id| _ = send_with_stack(&Message::Counter { id, counted }, IfFull::Wait);
        let counter = counters::create(|counter| counter.amount.get(), announce);
        self.sites
            .entry(hash)
            .or_default()
            .push_mut(Rc::new(Site { class, large, returns, counter }))
            .clone()
    }

    #[cold]
    fn pick(&mut self, info: Info, object: Object, class: Class, bytes: u64) {
        self.draw_distance();
        if let Some(tracked) = survivors::track(info, object) {
            let large = bytes >= self.large_bytes;
            let pinned = info.is_on_pinned_heap(object);
            send_with_stack(
                &Message::Picked { type_id: info.type_id(class), bytes, large, pinned, tracked },
                IfFull::Drop,
            );
        }
    }

    /// Exponential distances give every byte the same chance, whatever the program's rhythm.
    fn draw_distance(&mut self) {
        let uniform = ((self.random.draw() >> 11) + 1) as f64 / (1u64 << 53) as f64;
        self.until_pick = (-uniform.ln() * SAMPLING_DISTANCE) as i64;
    }
}
