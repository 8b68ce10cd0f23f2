//! Checks the ring and the contexts with loom, under every order in which a processor may show writes.
//! Emulation on x64 would hide a missing barrier.
//!
//! Loom's atomics cannot lie in shared memory. So these stand in for the real ones, and pass each
//! operation on to the one of loom's that a model has put at their address.

extern crate std;

use crate::{Reader, Ring, contexts};
use core::cell::RefCell;
use core::ptr::NonNull;
use core::sync::atomic::{self, Ordering};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::vec::Vec;

/// An atomic, and the plain bytes that start at the same place.
type Twin = Rc<(loom::sync::atomic::AtomicU64, loom::cell::UnsafeCell<()>)>;

std::thread_local! {
    // Loom runs all of a model's threads on one.
    static TWINS: RefCell<BTreeMap<usize, Twin>> = RefCell::default();
}

fn twin<T>(place: *const T) -> Option<Twin> {
    TWINS.with_borrow(|twins| twins.get(&place.addr()).cloned())
}

fn watch(addresses: impl Iterator<Item = usize>) {
    TWINS.set(addresses.map(|address| (address, Rc::default())).collect());
}

macro_rules! stand_in {
    ($name:ident, $number:ty) => {
        #[repr(transparent)]
        pub struct $name(atomic::$name);

        impl $name {
            pub const fn new(value: $number) -> Self {
                Self(atomic::$name::new(value))
            }

            pub fn load(&self, order: Ordering) -> $number {
                twin(self).map_or_else(|| self.0.load(order), |it| it.0.load(order) as $number)
            }

            pub fn store(&self, value: $number, order: Ordering) {
                twin(self).map_or_else(
                    || self.0.store(value, order),
                    |it| it.0.store(value.into(), order),
                )
            }

            pub fn compare_exchange(
                &self,
                old: $number,
                new: $number,
                done: Ordering,
                failed: Ordering,
            ) -> Result<u64, u64> {
                twin(self).expect("it is watched").0.compare_exchange(
                    old.into(),
                    new.into(),
                    done,
                    failed,
                )
            }
        }

        impl core::ops::Deref for $name {
            type Target = atomic::$name;

            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }
    };
}

stand_in!(AtomicU32, u32);
stand_in!(AtomicU64, u64);

/// Fails the model unless an access to plain bytes is ordered after each that conflicts with it.
pub fn access(start: *const u8, len: u32, is_write: bool) {
    for twin in (0..len as usize).filter_map(|offset| twin(start.wrapping_add(offset))) {
        if is_write { twin.1.with_mut(drop) } else { twin.1.with(drop) }
    }
}

/// Each writer tries to send its messages, of these lengths, while the reader reads.
fn check_ring(capacity: usize, writers: &'static [&'static [usize]], reads: usize) {
    #[repr(align(128))]
    #[derive(Clone)]
    struct Line(#[expect(dead_code)] [u8; 128]);
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let mut memory = std::vec![Line([0; 128]); Ring::memory_bytes(capacity) / 128];
        let start = NonNull::from(&mut memory[..]).cast::<u8>();
        let (control, entries) = (start.addr().get(), start.addr().get() + Ring::memory_bytes(0));
        watch((control..).step_by(128).take(3).chain((entries..entries + capacity).step_by(32)));
        // SAFETY: the memory is zeroed and aligned, and outlives the threads.
        let ring = unsafe { Ring::new(start, capacity) };
        let mut reader = Reader::new(ring, 0x5EED << 48);
        let write = move |thread: u32, lengths: &[usize]| {
            let send = |&len: &usize| {
                let mut slot = ring.claim(len, capacity)?;
                slot.bytes()[..len].fill(len as u8);
                slot.commit(thread, 0, len, 0);
                Some((thread, len))
            };
            lengths.iter().filter_map(send).collect::<Vec<_>>()
        };
        let threads = (1..)
            .zip(writers)
            .map(|(thread, lengths)| loom::thread::spawn(move || write(thread, lengths)));
        let (threads, mut received) = (threads.collect::<Vec<_>>(), Vec::new());
        let mut read = || {
            reader.read(false, |entry| {
                assert!(entry.message.iter().all(|&byte| usize::from(byte) == entry.message.len()));
                received.push((entry.thread, entry.message.len()));
            })
        };
        (0..reads).for_each(|_| _ = read());
        let sent: Vec<_> = threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect();
        while read() {}
        received.sort_by_key(|&(thread, _)| thread);
        assert_eq!(received, sent);
    });
}

#[test]
fn writers_and_their_signal_handlers_never_share_bytes() {
    check_ring(256, &[&[1, 2], &[3]], 2);
}

#[test]
fn bytes_are_written_again_only_once_they_have_been_read() {
    check_ring(128, &[&[1, 2, 3, 30]], 3);
}

#[test]
fn a_new_epoch_loses_nothing() {
    check_ring(256, &[&[60, 2, 3]], 4);
}

#[test]
fn a_thread_is_never_seen_with_the_context_of_the_one_that_had_its_slot() {
    loom::model(|| {
        const FIRST: u32 = 7;
        const SECOND: u32 = FIRST + contexts::SLOTS as u32;
        let slots = || contexts::candidates(FIRST).take(2);
        watch(
            slots().flat_map(|slot| {
                [(&raw const slot.context).addr(), (&raw const slot.thread).addr()]
            }),
        );
        let first = contexts::claim(FIRST);
        first.context.store(99, Ordering::Relaxed);
        let threads = [
            loom::thread::spawn(|| first.release()),
            loom::thread::spawn(|| _ = contexts::claim(SECOND)),
        ];
        assert_eq!(contexts::of(SECOND), 0);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}
