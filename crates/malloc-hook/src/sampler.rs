//! Picks allocations by their bytes, and writes them into the ring.
//!
//! Each byte has the same chance. A call path that goes on being picked is then thinned, and its
//! samples say by how much, so a busy one costs little and takes no accuracy from a quiet one.

use crate::followed::{self, bucket_of};
use flarewalk_protocol::{Allocator, BLOCK_DISTANCE_BYTES, Block, Message, encode_into};
use flarewalk_ring::arch::capture_here;
use flarewalk_ring::linux::{self, current_thread, now_ns};
use flarewalk_ring::{Budget, Capture, Loss, Random, Ring};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64, Ordering::Relaxed};

const COUNTDOWNS: usize = 1024;
const PATHS: usize = 512;

/// The bytes until the next sample. Two threads may share one, since the distance has no memory.
#[repr(align(64))]
struct Countdown {
    bytes: AtomicIsize,
    /// 0 before its first use.
    seed: AtomicU64,
}

static BY_THREAD: [Countdown; COUNTDOWNS] =
    [const { Countdown { bytes: AtomicIsize::new(0), seed: AtomicU64::new(0) } }; COUNTDOWNS];
static BY_PATH: [Budget; PATHS] = [const { Budget::new(100, 3000) }; PATHS];
static IN_ALL: Budget = Budget::new(1000, 30_000);
static IS_ON: AtomicBool = AtomicBool::new(false);
static HAS_MAPPINGS: AtomicBool = AtomicBool::new(false);
static ALLOCATOR: AtomicU64 = AtomicU64::new(0);

pub fn start(allocator: Option<u64>) {
    ALLOCATOR.store(allocator.unwrap_or(0), Relaxed);
    BY_PATH.iter().chain([&IN_ALL]).for_each(Budget::reset);
    IS_ON.store(true, Relaxed);
    tell(Block::Began);
}

pub fn stop() {
    IS_ON.store(false, Relaxed);
    HAS_MAPPINGS.store(false, Relaxed);
}

fn ring() -> Option<Ring> {
    linux::ring().filter(|ring| IS_ON.load(Relaxed) && !ring.is_closed())
}

#[inline(always)]
fn this_thread() -> usize {
    // SAFETY: it only reads the thread's pointer.
    unsafe { libc::pthread_self() as usize }
}

/// Returns the address, which is 0 if the call failed.
#[inline(always)]
pub fn allocated(address: usize, bytes: usize, call: Allocator) -> usize {
    if address != 0 {
        // It may have been freed through a pointer to `free` that is older than the hooks.
        freeing(address);
        let own = &BY_THREAD[bucket_of::<COUNTDOWNS>(this_thread())];
        let left = own.bytes.load(Relaxed).wrapping_sub_unsigned(bytes);
        own.bytes.store(left, Relaxed);
        if left < 0 {
            sample(own, address, bytes, call);
        }
    }
    address
}

/// It comes before the call, after which another thread may get the same address.
#[inline(always)]
pub fn freeing(address: usize) {
    #[cold]
    #[inline(never)]
    fn look_up(address: usize) {
        if followed::remove(address) {
            tell(Block::Freed(address as u64));
        }
    }
    if followed::may_hold(address) {
        look_up(address);
    }
}

/// A part of a mapping can go, so it is the collector that matches them.
pub fn tell_of_mappings(block: Block) {
    if HAS_MAPPINGS.load(Relaxed) {
        tell(block);
    }
}

fn draw_distance(random: &mut Random) -> isize {
    let uniform = ((random.draw() >> 11) + 1) as f64 / (1u64 << 53) as f64;
    (-uniform.ln() * BLOCK_DISTANCE_BYTES as f64) as isize
}

#[cold]
#[inline(never)]
fn sample(own: &Countdown, address: usize, bytes: usize, call: Allocator) {
    let (now, seed) = (now_ns(), own.seed.load(Relaxed));
    let mut random = Random::new(seed ^ now);
    let is_due = seed != 0 || draw_distance(&mut random) < bytes.cast_signed();
    own.bytes.store(draw_distance(&mut random), Relaxed);
    own.seed.store(random.draw(), Relaxed);
    let Some(ring) = ring().filter(|_| is_due) else { return };

    // The depth of the stack is the same for a path on every thread, and costs no walk.
    let depth = this_thread().wrapping_sub(capture_here().sp() as usize);
    let path = &BY_PATH[bucket_of::<PATHS>(depth ^ (bytes.max(1).ilog2() as usize) << 40)];
    // Thinning is a longer distance, which a large block still covers.
    let spared = (bytes as u64 / BLOCK_DISTANCE_BYTES).max(1).ilog2();
    let halvings = path.halvings(now).max(IN_ALL.halvings(now)).saturating_sub(spared).min(40);
    if random.draw().leading_zeros() < halvings {
        return;
    }
    [path, &IN_ALL].into_iter().for_each(|budget| budget.spend(now));
    let is_mapping = call == Allocator::Mmap;
    HAS_MAPPINGS.fetch_or(is_mapping, Relaxed);
    let block = Block::Taken {
        address: address as u64,
        bytes: bytes as u64,
        call,
        halvings: halvings as u8,
        allocator: ALLOCATOR.load(Relaxed),
    };
    let is_followed = is_mapping || followed::insert(address);
    if !(is_followed && send(&ring, block, true)) {
        followed::remove(address);
        ring.count_loss(Loss::Event);
    }
}

fn tell(block: Block) {
    if let Some(ring) = ring().filter(|ring| !send(ring, block, false)) {
        ring.count_loss(Loss::Description);
    }
}

/// Whether there was room. Samples leave half of the ring to the words that they were freed.
#[inline(never)]
fn send(ring: &Ring, block: Block, with_stack: bool) -> bool {
    let (mut buffer, thread, capture) = ([0; 64], current_thread(), capture_here());
    let message = Message::Block { process: std::process::id(), block };
    let Some(message) = encode_into(&message, &mut buffer) else { return false };
    let bounds = with_stack.then(|| linux::own_stack(thread));
    let (len, backlog) = bounds.as_ref().map_or((0, ring.capacity()), |bounds| {
        let stack = linux::stack_bytes(&capture, bounds).min(ring.capacity() / 8);
        (Capture::BYTES + stack, ring.capacity() / 2)
    });
    let Some(mut slot) = ring.claim(message.len() + len, backlog) else { return false };
    let (head, rest) = slot.bytes()[..message.len() + len].split_at_mut(message.len());
    head.copy_from_slice(message);
    // SAFETY: the bounds and `errno` are this thread's, and this frame has made the capture.
    let written = bounds.map_or(0, |bounds| unsafe {
        let errno = *libc::__errno_location();
        let written = capture.write_with_own_stack(&bounds, rest);
        *libc::__errno_location() = errno;
        written
    });
    slot.commit(thread, now_ns(), message.len(), written);
    true
}
