//! Counts and times the calls of traced methods, along each thread's tree of call paths.
//!
//! Each hook reads the processor's tick counter once, and charges the time since the last hook to
//! the path that was current. So a path's own time only grows, even while a call is under way.

use crate::arch::ticks;
use crate::lock;
use crate::modes::counters::{self, Counter, Tally};
use crate::output::send;
use flarewalk_clr::profiling::Function;
use flarewalk_protocol::{Counted, MAX_CALL_SPANS, Message, Span};
use flarewalk_ring::os::now_ns;
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

/// Beyond this many paths on a thread, a new path starts again from the root. Counts stay exact.
const MAX_PATHS: usize = 200_000;
const SPANS_PER_PAGE: usize = 500;
/// In place of a counter's id, for the path outside all traced calls.
const ROOT: u64 = u64::MAX;

static TRACING: AtomicBool = AtomicBool::new(false);
static CLOCK: OnceLock<Clock> = OnceLock::new();
static SPANS_GRANTED: AtomicU64 = AtomicU64::new(0);
/// Pages of spans, each with how many of its spans were reported.
static PAGES: Mutex<Vec<(Arc<Page>, usize)>> = Mutex::new(Vec::new());
static POSITIONS: Mutex<Vec<Arc<Position>>> = Mutex::new(Vec::new());

thread_local! {
    /// The hooks' quick way to `OWNER`'s tracer. It has no destructor, so it needs no check.
    static TRACER: Cell<*mut Tracer> = const { Cell::new(std::ptr::null_mut()) };
    static OWNER: RefCell<Owner> = const { RefCell::new(Owner(None)) };
}

struct Owner(Option<Box<Tracer>>);

impl Drop for Owner {
    fn drop(&mut self) {
        TRACER.set(std::ptr::null_mut());
    }
}

struct Clock {
    origin_ticks: u64,
    origin_ns: u64,
    ns_per_tick: f64,
    /// What the hooks themselves add to each interval between two of them.
    hook_ticks: f64,
}

/// Finished calls: the counter, the start and the end of each.
struct Page {
    spans: [[Tally; 3]; SPANS_PER_PAGE],
    len: AtomicUsize,
}

/// Where a thread is, so that a call that is still running at the end gets its time.
#[derive(Default)]
struct Position {
    since: Tally,
    counter: Tally,
}

struct Path {
    function: Function,
    /// The callee last called from here, which is usually the next one too. It is moved out for
    /// the length of the call, so the hooks count no references.
    recent: Cell<Option<Rc<Path>>>,
    counter: Arc<Counter>,
}

impl Path {
    fn new(function: Function, counter: Arc<Counter>) -> Rc<Self> {
        Rc::new(Self { function, recent: Cell::new(None), counter })
    }
}

struct Call {
    caller: Rc<Path>,
    /// 0 for a call beyond the cap on spans.
    started: u64,
}

struct Tracer {
    /// By the caller's counter and the function.
    paths: FxHashMap<(u64, Function), Rc<Path>>,
    calls: Vec<Call>,
    current: Rc<Path>,
    position: Arc<Position>,
    /// `None` once the cap on spans is reached.
    spans_left: Option<u64>,
    page: Option<Arc<Page>>,
    unwinding: Vec<Function>,
}

impl Drop for Tracer {
    /// Dropping a long chain of paths by recursion could overflow the program's stack.
    fn drop(&mut self) {
        self.paths.values().for_each(|path| path.recent.set(None));
    }
}

impl Tracer {
    fn new() -> Self {
        let current =
            Path::new(Function::default(), Arc::new(Counter { id: ROOT, ..Counter::default() }));
        let (paths, calls, position, unwinding): (_, _, Arc<Position>, _) = Default::default();
        position.counter.set(ROOT);
        Self { paths, calls, current, position, spans_left: Some(0), page: None, unwinding }
    }

    #[inline(always)]
    fn charge(&mut self, now: u64) {
        self.current.counter.amount.add(now.saturating_sub(self.position.since.get()));
        self.position.since.set(now);
    }

    #[inline(always)]
    fn enter(&mut self, function: Function) {
        let now = ticks();
        self.charge(now);
        self.current.counter.callees.add(1);
        let path = match self.current.recent.take() {
            Some(recent) if recent.function == function => recent,
            _ => self.callee(function),
        };
        path.counter.count.add(1);
        self.position.counter.set(path.counter.id);
        let started = if self.spans_left.is_some() && self.take_span() {
            self.position.since.get()
        } else {
            0
        };
        self.calls.push(Call { caller: std::mem::replace(&mut self.current, path), started });
    }

    #[inline(always)]
    fn leave(&mut self, function: Function) {
        let now = ticks();
        if self.current.function == function || self.unwind_to(function, now) {
            self.pop(now);
        }
    }

    /// An exception that the runtime did not report has taken the calls above this one.
    #[cold]
    fn unwind_to(&mut self, function: Function, now: u64) -> bool {
        let Some(depth) = self.calls.iter().rposition(|call| call.caller.function == function)
        else {
            return false;
        };
        while self.calls.len() > depth {
            self.pop(now);
        }
        true
    }

    #[inline(always)]
    fn pop(&mut self, now: u64) {
        self.charge(now);
        let Some(Call { caller, started }) = self.calls.pop() else { return };
        if started != 0 {
            self.log_span(started, now);
        }
        self.position.counter.set(caller.counter.id);
        let finished = std::mem::replace(&mut self.current, caller);
        self.current.recent.set(Some(finished));
    }

    #[inline(never)]
    fn callee(&mut self, function: Function) -> Rc<Path> {
        let known = |caller| self.paths.get(&(caller, function)).cloned();
        let caller = if self.paths.len() < MAX_PATHS { self.current.counter.id } else { ROOT };
        known(self.current.counter.id)
            .or_else(|| known(caller))
            .unwrap_or_else(|| self.add_path(caller, function))
    }

    #[cold]
    fn add_path(&mut self, caller: u64, function: Function) -> Rc<Path> {
        let counted =
            Counted::Calls { caller: (caller != ROOT).then_some(caller), function: function.get() };
        let path = Path::new(
            function,
            counters::create(own_ns, |id| send(&Message::Counter { id, counted })),
        );
        self.paths.insert((caller, function), path.clone());
        if self.paths.len() == MAX_PATHS {
            send(&Message::Note(format!(
                "A thread has over {MAX_PATHS} call paths. Later ones lack their callers; counts stay exact."
            )));
        }
        // Describing a path takes microseconds, which are not the program's.
        self.position.since.set(ticks());
        path
    }

    /// A span is granted at the start of its call, so that the long outer calls have theirs.
    #[inline(never)]
    fn take_span(&mut self) -> bool {
        const GRANT: u64 = 100;
        if self.spans_left == Some(0) {
            let granted = SPANS_GRANTED.fetch_add(GRANT, Ordering::Relaxed);
            self.spans_left = (granted < MAX_CALL_SPANS).then_some(GRANT);
            if granted == MAX_CALL_SPANS {
                send(&Message::Note(format!(
                    "The timeline has spans for the first {MAX_CALL_SPANS} traced calls. Counts and times cover all."
                )));
            }
        }
        self.spans_left = self.spans_left.map(|left| left - 1);
        self.spans_left.is_some()
    }

    #[inline(never)]
    fn log_span(&mut self, started: u64, now: u64) {
        self.page.take_if(|page| page.len.load(Ordering::Relaxed) == SPANS_PER_PAGE);
        let page = self.page.get_or_insert_with(|| {
            let page = Arc::new(Page {
                spans: std::array::from_fn(|_| Default::default()),
                len: 0.into(),
            });
            lock(&PAGES).push((page.clone(), 0));
            page
        });
        let len = page.len.load(Ordering::Relaxed);
        let values = [self.current.counter.id, started, now];
        page.spans[len].iter().zip(values).for_each(|(tally, value)| tally.set(value));
        page.len.store(len + 1, Ordering::Release);
    }
}

#[inline(always)]
fn with_tracer(work: impl FnOnce(&mut Tracer)) {
    let mut tracer = TRACER.get();
    if tracer.is_null() {
        tracer = new_tracer();
    }
    // SAFETY: only this thread has the pointer, which is cleared before its box is dropped.
    // Nothing that `work` calls runs managed code, so no hook is entered twice.
    if let Some(tracer) = unsafe { tracer.as_mut() } {
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(tracer)));
    }
}

#[cold]
fn new_tracer() -> *mut Tracer {
    let _ = OWNER.try_with(|owner| {
        let mut owner = owner.borrow_mut();
        let tracer = owner.0.insert(Box::new(Tracer::new()));
        lock(&POSITIONS).push(tracer.position.clone());
        TRACER.set(&raw mut **tracer);
    });
    TRACER.get()
}

extern "C" fn enter(function: Function) {
    if TRACING.load(Ordering::Relaxed) {
        with_tracer(|tracer| tracer.enter(function));
    }
}

extern "C" fn leave(function: Function) {
    if TRACING.load(Ordering::Relaxed) {
        with_tracer(|tracer| tracer.leave(function));
    }
}

fn if_traced(work: impl FnOnce(&mut Tracer)) {
    if TRACING.load(Ordering::Relaxed) && !TRACER.get().is_null() {
        with_tracer(work);
    }
}

/// An exception has reached a frame. It gets no leave hook if the exception passes it.
pub fn unwinding(function: Function) {
    if_traced(|tracer| tracer.unwinding.push(function));
}

pub fn unwound() {
    if_traced(|tracer| {
        if tracer.unwinding.pop() == Some(tracer.current.function) {
            tracer.pop(ticks());
        }
    });
}

pub fn catching(function: Function) {
    if_traced(|tracer| _ = tracer.unwinding.pop_if(|reached| *reached == function));
}

/// Starts tracing, after timing the tick counter and the hooks themselves.
pub fn start() {
    const ROUNDS: u64 = 2000;
    TRACING.store(true, Ordering::Relaxed);
    let (origin_ticks, origin_ns) = (ticks(), now_ns());
    // SAFETY: this id only ever reaches the scratch tracer below, which already has its path.
    let function = unsafe { Function::new(1) };
    let mut scratch = Tracer::new();
    scratch.spans_left = None;
    scratch.current.recent.set(Some(Path::new(function, Arc::default())));
    TRACER.set(&raw mut scratch);
    let time_hooks = |_| {
        let before = ticks();
        (0..ROUNDS).for_each(|_| call_hooks(function));
        ticks() - before
    };
    let fastest = (0..50).map(time_hooks).min().unwrap_or(0);
    TRACER.set(std::ptr::null_mut());
    let ns_per_tick = (now_ns() - origin_ns) as f64 / (ticks() - origin_ticks) as f64;
    let _ = CLOCK.set(Clock {
        origin_ticks,
        origin_ns,
        ns_per_tick,
        hook_ticks: fastest as f64 / (2 * ROUNDS) as f64,
    });
}

/// Stops tracing, and gives the calls that are still running their time so far.
pub fn stop() {
    let (Some(clock), true) = (CLOCK.get(), TRACING.swap(false, Ordering::Relaxed)) else { return };
    let running = |position: &Arc<Position>| {
        let amount =
            (ticks().saturating_sub(position.since.get()) as f64 * clock.ns_per_tick) as u64;
        Some(flarewalk_protocol::Growth {
            counter: Some(position.counter.get()).filter(|&id| id != ROOT)?,
            count: 0,
            amount,
            last: false,
        })
    };
    send(&Message::Counts(lock(&POSITIONS).iter().filter_map(running).collect()));
}

fn own_ns(counter: &Counter) -> u64 {
    CLOCK.get().map_or(0, |clock| {
        // Each call of a path, and each call that it makes, adds one interval between two hooks.
        let intervals = counter.count.get() + counter.callees.get();
        ((counter.amount.get() as f64 - intervals as f64 * clock.hook_ticks) * clock.ns_per_tick)
            as u64
    })
}

pub fn report_spans() {
    let Some(clock) = CLOCK.get() else { return };
    lock(&POSITIONS).retain(|position| Arc::strong_count(position) > 1);
    let ns = |ticks: u64| (ticks as f64 * clock.ns_per_tick) as u64;
    let mut pages = std::mem::take(&mut *lock(&PAGES));
    pages.retain_mut(|(page, reported)| {
        let done = Arc::get_mut(page).is_some();
        let fresh = &page.spans[*reported..page.len.load(Ordering::Acquire)];
        *reported += fresh.len();
        let span = |[counter, start, end]: &[Tally; 3]| Span {
            counter: counter.get(),
            start_ns: clock.origin_ns + ns(start.get().saturating_sub(clock.origin_ticks)),
            duration_ns: ns(end.get().saturating_sub(start.get())),
        };
        if !fresh.is_empty() {
            send(&Message::Spans(fresh.iter().map(span).collect()));
        }
        !done
    });
    lock(&PAGES).append(&mut pages);
}

crate::arch::hooks!(enter, leave);
