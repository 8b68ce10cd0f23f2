//! Tells a signal that was sent to this process from one that was sent to its whole process group or
//! cgroup, as `kill -- -PGID` and systemd do. The launched command has had that one already.
//!
//! The signal itself does not say. So a child does nothing but keep the same signals pending.

use super::process::{field, read};
use nix::sys::signal::Signal;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// systemd signals a service's main process first, and then the others.
const SPREAD: Duration = Duration::from_millis(30);

pub(super) struct Witness(Child);

impl Witness {
    /// The child has this thread's signal mask, and ends with this process, which holds its input.
    pub fn start() -> Option<Self> {
        let mut command = Command::new("cat");
        command
            .env_clear()
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command.spawn().ok().map(Self)
    }

    pub fn has_had(&mut self, signal: Signal) -> bool {
        let began = Instant::now();
        while began.elapsed() < SPREAD {
            let status = read(self.0.id(), "status").unwrap_or_default();
            let pending =
                field(&status, "ShdPnd").and_then(|mask| u64::from_str_radix(mask, 16).ok());
            if pending.is_some_and(|mask| mask >> (signal as i32 - 1) & 1 == 1) {
                return true;
            }
            std::thread::sleep(SPREAD / 10);
        }
        false
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
