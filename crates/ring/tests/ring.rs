//! The ring under concurrent, dying and hostile writers.

#![allow(unsafe_code)]

use flarewalk_ring::{Reader, Ring};
use proptest::collection::vec;
use proptest::prelude::*;
use std::ptr::NonNull;

#[derive(Clone, Copy)]
#[repr(align(128))]
struct Line(#[allow(dead_code)] [u8; 128]);

/// The memory is leaked, so that the ring is good for ever.
fn ring(capacity: usize) -> (Ring, Reader, *mut u8) {
    let memory =
        vec![Line([0; 128]); Ring::memory_bytes(capacity) / 128].leak().as_mut_ptr().cast();
    // SAFETY: the memory is aligned, zeroed, large enough and never freed.
    let ring = unsafe { Ring::new(NonNull::new(memory).unwrap(), capacity) };
    (ring, Reader::new(ring, 0x5EED_1234_ABCD_9876), memory)
}

fn write(ring: &Ring, writer: u32, serial: u64, len: usize) -> bool {
    let Some(mut slot) = ring.claim(len, usize::MAX) else { return false };
    slot.bytes()[..len].fill(serial as u8);
    slot.commit(writer, serial, len, 0);
    true
}

/// The writer and serial of the next entry, whose content must be what `write` put there.
fn read(reader: &mut Reader, writers_gone: bool) -> Option<(u32, u64)> {
    let mut found = None;
    reader.read(writers_gone, |entry| {
        assert!(entry.message.iter().all(|&byte| byte == entry.time_ns as u8));
        found = Some((entry.thread, entry.time_ns));
    });
    found
}

#[test]
fn concurrent_writers_lose_nothing_and_keep_their_order() {
    const WRITERS: u32 = 4;
    const EACH: u64 = 30_000;
    let (ring, mut reader, _) = ring(1 << 20);
    std::thread::scope(|scope| {
        for writer in 0..WRITERS {
            scope.spawn(move || {
                for serial in 0..EACH {
                    while !write(&ring, writer, serial, 1 + (serial * 7919 % 3000) as usize) {
                        std::thread::yield_now();
                    }
                }
            });
        }
        let mut next = [0; WRITERS as usize];
        while next != [EACH; WRITERS as usize] {
            match read(&mut reader, false) {
                Some((writer, serial)) => {
                    assert_eq!(std::mem::replace(&mut next[writer as usize], serial + 1), serial)
                }
                None => std::thread::yield_now(),
            }
        }
    });
}

#[test]
fn a_reader_that_keeps_up_keeps_the_writers_near_the_start() {
    let (ring, mut reader, memory) = ring(8 << 20);
    for serial in 1..5000 {
        assert!(write(&ring, 0, serial, 4000));
        assert_eq!((read(&mut reader, false), read(&mut reader, false)), (Some((0, serial)), None));
    }
    // SAFETY: this is the ring's memory from its first megabyte on, and nothing is writing.
    let rest = unsafe { std::slice::from_raw_parts(memory.add(1 << 20), 7 << 20) };
    assert!(rest.iter().all(|&byte| byte == 0));
}

/// Returns the serials of the entries that found room.
fn write_all(ring: &Ring, writer: u32, lens: &[usize], dies: bool) -> Vec<u64> {
    let mut sent = Vec::new();
    for (serial, &len) in (0..).zip(lens) {
        if write(ring, writer, serial, len) {
            sent.push(serial);
        } else if serial % 8 == 0 {
            std::thread::yield_now();
        }
    }
    if let Some(mut slot) = dies.then(|| ring.claim(lens[0], usize::MAX)).flatten() {
        slot.bytes()[..lens[0] / 2].fill(0xDD);
    }
    sent
}

/// `cargo xtask soak` asks for more cases, and for other seeds.
fn config() -> ProptestConfig {
    let seed = std::env::var("FLAREWALK_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let cases = if std::env::var_os("FLAREWALK_TEST_LONG").is_some() { 1500 } else { 128 };
    let rng_seed = prop::test_runner::RngSeed::Fixed(seed);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(config())]

    /// Writers drop what does not fit, as the agent does, and some die half-way through an entry.
    #[test]
    fn concurrent_and_dying_writers_lose_only_what_they_know_of(
        capacity in prop::sample::select(&[1 << 13, 1 << 16, 1 << 19][..]),
        writers in vec((vec(1..3000usize, 1..300), any::<bool>()), 1..5),
    ) {
        let (ring, mut reader, _) = ring(capacity);
        let mut received = vec![Vec::new(); writers.len()];
        let mut drain = |gone| {
            while let Some((writer, serial)) = read(&mut reader, gone) {
                received[writer as usize].push(serial);
            }
        };
        let sent: Vec<_> = std::thread::scope(|scope| {
            let start = |(id, (lens, dies)): (u32, &(Vec<usize>, bool))| {
                let (lens, dies) = (lens.clone(), *dies);
                scope.spawn(move || write_all(&ring, id, &lens, dies))
            };
            let threads: Vec<_> = (0..).zip(&writers).map(start).collect();
            while !threads.iter().all(|thread| thread.is_finished()) {
                drain(false);
                std::thread::yield_now();
            }
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        drain(true);
        prop_assert_eq!(received, sent);
    }

    #[test]
    fn what_was_finished_survives_writers_that_died(laps in 0..40u64, writes in vec((1..900usize, any::<bool>()), 1..40)) {
        let (ring, mut reader, _) = ring(1 << 16);
        for serial in 0..laps * 10 {
            prop_assert!(write(&ring, 1, serial, 700));
            prop_assert_eq!(read(&mut reader, false), Some((1, serial)));
        }
        for (serial, &(len, finished)) in (0..).zip(&writes) {
            let claimed = if finished { write(&ring, 0, serial, len) } else { ring.claim(len, usize::MAX).is_some() };
            prop_assert!(claimed);
        }
        let live = std::iter::from_fn(|| read(&mut reader, false)).count();
        prop_assert_eq!(live, writes.iter().take_while(|(_, finished)| *finished).count());
        let after_death = std::iter::from_fn(|| read(&mut reader, true)).count();
        prop_assert_eq!(live + after_death, writes.iter().filter(|(_, finished)| *finished).count());
    }

    #[test]
    fn scribbles_never_take_the_reader_out_of_bounds(scribbles in vec((0..Ring::memory_bytes(1 << 12), any::<u8>()), 1..200)) {
        let (ring, mut reader, memory) = ring(1 << 12);
        while write(&ring, 0, 0, 20) {}
        // SAFETY: each offset is within the memory, and nothing else is using it.
        scribbles.iter().for_each(|&(offset, byte)| unsafe { memory.add(offset).write(byte) });
        let bounds = memory as usize..=memory as usize + Ring::memory_bytes(1 << 12);
        for _ in 0..200 {
            reader.read(true, |entry| assert!(bounds.contains(&(entry.capture.as_ptr_range().end as usize))));
        }
    }
}
