//! CPU time, from the count of cycles where there is one.
//!
//! The times that Windows keeps move only at its tick, and go to whichever thread the tick finds.
//! Wine has nothing else.

use flarewalk_ring::os::now_ns;
use std::sync::LazyLock;
use windows_sys::Win32::Foundation::{FILETIME, HANDLE};
use windows_sys::Win32::System::Threading::*;
use windows_sys::Win32::System::WindowsProgramming::{QueryProcessCycleTime, QueryThreadCycleTime};

type Cycles = unsafe extern "system" fn(HANDLE, *mut u64) -> i32;
type Time = *mut FILETIME;
type Times = unsafe extern "system" fn(HANDLE, Time, Time, Time, Time) -> i32;

static CYCLES_PER_NS: LazyLock<Option<f64>> = LazyLock::new(|| {
    const SPIN_NS: u64 = 200_000;
    // SAFETY: the call has no arguments and cannot fail.
    let read = || cycles(QueryThreadCycleTime, unsafe { GetCurrentThread() });
    let spin = |_| {
        let (started, before) = (now_ns(), read()?);
        while now_ns() - started < SPIN_NS {}
        Some(read()?.saturating_sub(before) as f64 / (now_ns() - started) as f64)
    };
    // Being preempted can only lower the figure.
    (0..8).map_while(spin).reduce(f64::max).filter(|&rate| rate > 0.0)
});

pub fn is_exact() -> bool {
    CYCLES_PER_NS.is_some()
}

fn cycles(query: Cycles, handle: HANDLE) -> Option<u64> {
    let mut cycles = 0;
    // SAFETY: the kernel checks the handle, and writes to a local.
    (unsafe { query(handle, &mut cycles) } != 0).then_some(cycles)
}

fn cpu_ns(query: Cycles, times: Times, handle: HANDLE) -> Option<u64> {
    if let Some(rate) = *CYCLES_PER_NS {
        return Some((cycles(query, handle)? as f64 / rate) as u64);
    }
    let [mut start, mut end, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: the kernel checks the handle, and writes to locals.
    let read = unsafe { times(handle, &mut start, &mut end, &mut kernel, &mut user) } != 0;
    let ns = |time: FILETIME| {
        100 * (u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime))
    };
    read.then(|| ns(kernel) + ns(user))
}

pub fn thread_cpu_ns(thread: HANDLE) -> Option<u64> {
    cpu_ns(QueryThreadCycleTime, GetThreadTimes, thread)
}

pub fn process_cpu_ns(process: HANDLE) -> Option<u64> {
    cpu_ns(QueryProcessCycleTime, GetProcessTimes, process)
}
