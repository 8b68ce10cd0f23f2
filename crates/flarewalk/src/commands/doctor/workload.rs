//! The native program of `doctor --self-test`. `workload/Workload.cs` is its twin for .NET.

use std::hint::black_box;
use std::process::ExitCode;
use std::time::{Duration, Instant};

pub fn run() -> anyhow::Result<ExitCode> {
    let began = Instant::now();
    work(began + Duration::from_millis(1200));
    let worked = began.elapsed();
    black_box(nap());
    println!("{} {}", worked.as_micros(), (began.elapsed() - worked).as_micros());
    Ok(ExitCode::SUCCESS)
}

#[inline(never)]
fn work(end: Instant) {
    while Instant::now() < end {
        black_box(sixty() ^ thirty() ^ ten());
    }
}

#[inline(never)]
fn spin(steps: u64) -> u64 {
    (0..steps).fold(0, |sum, step| black_box(sum ^ step))
}

// The additions keep each caller on the stack.

#[inline(never)]
fn sixty() -> u64 {
    spin(black_box(60_000)) + 1
}

#[inline(never)]
fn thirty() -> u64 {
    spin(black_box(30_000)) + 1
}

#[inline(never)]
fn ten() -> u64 {
    spin(black_box(10_000)) + 1
}

#[inline(never)]
fn nap() -> bool {
    std::thread::sleep(Duration::from_millis(300));
    black_box(true)
}
