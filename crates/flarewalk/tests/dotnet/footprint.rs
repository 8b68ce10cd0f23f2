//! What a process holds, as `/proc` tells it.

use crate::support::eventually;
use std::fs;

#[derive(Debug)]
pub struct Footprint {
    pub timers: usize,
    pub descriptors: usize,
    pub threads: usize,
    pub resident_kb: usize,
}

impl Footprint {
    pub fn of(pid: u32) -> Self {
        let count = |folder| fs::read_dir(format!("/proc/{pid}/{folder}")).unwrap().count();
        let timers = fs::read_to_string(format!("/proc/{pid}/timers")).unwrap();
        Self {
            timers: timers.matches("ID:").count() - timers.matches("ClockID:").count(),
            descriptors: count("fd"),
            threads: count("task"),
            resident_kb: status(pid, "VmRSS:").trim_end_matches(" kB").parse().unwrap(),
        }
    }

    /// Waits until the process holds no more than it did, give or take what the runtime adds lazily.
    #[track_caller]
    pub fn assert_flat(&self, pid: u32, slack_kb: usize) {
        eventually(&format!("the process is back at {self:?}"), || {
            let now = Self::of(pid);
            let flat = now.timers <= self.timers + 2
                && now.descriptors <= self.descriptors + 4
                && now.threads <= self.threads + 2
                && now.resident_kb <= self.resident_kb + slack_kb;
            if !flat {
                println!("{now:?}");
                std::thread::sleep(std::time::Duration::from_secs(1));
            }
            flat.then_some(())
        });
    }
}

/// Waits until the agent has stopped sampling a process.
#[track_caller]
pub fn await_quiet(pid: u32) {
    eventually("the timers are gone", || (Footprint::of(pid).timers == 0).then_some(()));
}

/// A field of `/proc/PID/status`.
pub fn status(pid: u32, field: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix(field)).unwrap().trim().to_owned()
}
