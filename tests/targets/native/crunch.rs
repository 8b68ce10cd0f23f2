//! Works and then sleeps, in a named thread.

use std::hint::black_box;
use std::time::Duration;

#[inline(always)]
fn mix(state: u64) -> u64 {
    black_box(state.rotate_left(5).wrapping_mul(0x9e37_79b9) / black_box(3) + 1)
}

#[inline(never)]
fn crunch() {
    let mut state = 1;
    for _ in 0..100_000_000 {
        state = mix(state);
    }
}

#[inline(never)]
fn rest() {
    std::thread::sleep(Duration::from_millis(300));
    black_box(());
}

fn main() {
    let worker = std::thread::Builder::new().name("worker".into()).spawn(|| {
        crunch();
        rest();
    });
    worker.unwrap().join().unwrap();
}
