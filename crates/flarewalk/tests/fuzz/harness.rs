//! Runs one parser on many inputs, and keeps those on which it fails.
//!
//! An input that takes a new branch joins the corpus, from which the next inputs are made.

use crate::coverage::Coverage;
use crate::scale::{count, random};
use fastrand::Rng;
use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

/// Longer than the deadline of a child process, whose failure says more.
const HANG: Duration = Duration::from_secs(100);
/// Of CPU time, on one input.
const SLOW: Duration = Duration::from_secs(5);
/// However slow the machine is, this many damaged inputs must get past the parser's first checks...
const LEAST_ACCEPTED: usize = 3;
/// ...within this many tries.
const MOST_TRIES: usize = 2000;
const CORPUS_BYTES: usize = 256 << 20;

static USED: AtomicUsize = AtomicUsize::new(0);
static ALLOWED: AtomicUsize = AtomicUsize::new(usize::MAX);
/// The parser at work, its input, and when it began.
static CURRENT: Mutex<Option<(&str, Vec<u8>, Instant)>> = Mutex::new(None);
static LAST_PANIC: Mutex<(String, String)> = Mutex::new((String::new(), String::new()));

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn charge(bytes: usize) {
    if USED.fetch_add(bytes, Relaxed).saturating_add(bytes) > ALLOWED.load(Relaxed) {
        ALLOWED.store(usize::MAX, Relaxed);
        give_up("takes too much memory");
    }
}

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        charge(layout.size());
        // SAFETY: as the caller promises.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        charge(layout.size());
        // SAFETY: as the caller promises.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        USED.fetch_sub(layout.size(), Relaxed);
        // SAFETY: as the caller promises.
        unsafe { System.dealloc(memory, layout) }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Memory is counted for the whole process, so each test holds this from its start.
pub fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    lock(&TURN)
}

/// A choice that depends on the input alone, so that a kept input fails again.
pub fn random_for(input: &[u8]) -> Rng {
    let mut hasher = DefaultHasher::new();
    input.hash(&mut hasher);
    Rng::with_seed(hasher.finish())
}

fn keep(name: &str, input: &[u8]) -> String {
    let file = tempfile::Builder::new().prefix(&format!("fuzz-{name}-")).tempfile().unwrap();
    let (mut file, path) = file.keep().unwrap();
    file.write_all(input).unwrap();
    format!("repeat it with FLAREWALK_TEST_INPUT={}", path.display())
}

/// For a failure from which there is no unwinding.
fn give_up(fault: &str) -> ! {
    if let Some((name, input, _)) = &*lock(&CURRENT) {
        let _ = writeln!(std::io::stderr(), "{name} {fault}; {}", keep(name, input));
    }
    std::process::abort()
}

fn start_watching() {
    std::thread::spawn(|| {
        while lock(&CURRENT).as_ref().is_none_or(|(_, _, began)| began.elapsed() < HANG) {
            std::thread::sleep(Duration::from_secs(1));
        }
        give_up("hangs")
    });
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| match lock(&CURRENT).is_some() {
        true => *lock(&LAST_PANIC) = (format!("{:?}", panic.location()), panic.to_string()),
        false => usual(panic),
    }));
}

fn own_cpu() -> Duration {
    nix::time::ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap().into()
}

pub struct Parser<'a> {
    pub name: &'static str,
    /// The most that it may hold at once.
    pub megabytes: usize,
    pub mutate: fn(&mut Rng, &mut Vec<u8>),
    /// Returns whether it got past the header, and made something of the input.
    pub parse: &'a dyn Fn(&[u8]) -> bool,
}

impl Parser<'_> {
    pub fn fuzz(&self, seeds: Vec<Vec<u8>>) {
        static WATCHING: Once = Once::new();
        WATCHING.call_once(start_watching);
        if let Some(path) = std::env::var_os("FLAREWALK_TEST_INPUT") {
            (self.parse)(&std::fs::read(path).unwrap());
            return;
        }
        let (mut corpus, mut coverage) = (seeds, Coverage::new());
        for seed in &corpus {
            assert!(coverage.watch(|| (self.parse)(seed)).0, "{} refuses a seed", self.name);
        }
        let (branches, mut room) = (coverage.branches(), CORPUS_BYTES);
        let (mut random, mut faults, mut cases, mut accepted) = (random(), BTreeMap::new(), 0, 0);
        let end = Instant::now() + Duration::from_millis(count(600, 12_000));
        while Instant::now() < end || (accepted < LEAST_ACCEPTED && cases < MOST_TRIES) {
            let parent = &corpus[random.usize(..corpus.len())];
            let mut input = parent.clone();
            (self.mutate)(&mut random, &mut input);
            cases += 1;
            if input == *parent {
                continue;
            }
            match coverage.watch(|| self.run(&input)) {
                (Ok(was_accepted), is_new) => {
                    accepted += usize::from(was_accepted);
                    if is_new && was_accepted && input.len() < room {
                        room -= input.len();
                        corpus.push(input);
                    }
                }
                (Err((place, words)), _) => {
                    faults
                        .entry(place)
                        .or_insert_with(|| format!("{words}\n{}", keep(self.name, &input)));
                }
            }
        }
        print!("{}: {cases} inputs, {accepted} accepted", self.name);
        if coverage.is_counted() {
            print!(
                ", {} in the corpus, branches from {branches} to {}",
                corpus.len(),
                coverage.branches()
            );
        }
        println!();
        assert!(faults.is_empty(), "{}", Vec::from_iter(faults.into_values()).join("\n\n"));
        assert!(accepted >= LEAST_ACCEPTED, "{} never gets past the header", self.name);
    }

    /// A failure is its place, and its words.
    fn run(&self, input: &[u8]) -> Result<bool, (String, String)> {
        *lock(&CURRENT) = Some((self.name, input.to_vec(), Instant::now()));
        ALLOWED.store(USED.load(Relaxed) + (self.megabytes << 20), Relaxed);
        let began = own_cpu();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let accepted = (self.parse)(input);
            assert!(own_cpu() - began < SLOW, "it takes too long");
            accepted
        }));
        ALLOWED.store(usize::MAX, Relaxed);
        *lock(&CURRENT) = None;
        outcome.map_err(|_| lock(&LAST_PANIC).clone())
    }
}

#[test]
#[should_panic(expected = "never gets past the header")]
fn a_parser_that_refuses_every_change_fails() {
    let _alone = alone();
    let parse = &|bytes: &[u8]| bytes == b"only this";
    Parser { name: "strict", megabytes: 64, mutate: crate::mutate::bytes, parse }
        .fuzz(vec![b"only this".to_vec()]);
}
