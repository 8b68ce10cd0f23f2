//! What the kernel knows of this process's threads.

use flarewalk_protocol::{Clocks, Message};
use flarewalk_ring::Capture;
use flarewalk_ring::linux::clock_ns;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

const FOLDER: &str = "/proc/self/task";

/// The id of a thread's CPU clock, as `pthread_getcpuclockid` makes it.
pub(super) fn cpu_clock(thread: u32) -> libc::clockid_t {
    (!(thread as libc::clockid_t) << 3) | 6
}

/// `None` once the thread has gone.
pub fn cpu_ns(thread: u32) -> Option<u64> {
    clock_ns(cpu_clock(thread))
}

pub fn reading() -> Message<'static> {
    let pages = fs::read_to_string("/proc/self/statm")
        .ok()
        .and_then(|text| text.split(' ').nth(1)?.parse::<u64>().ok());
    Message::Reading {
        cpu_ns: clock_ns(libc::CLOCK_PROCESS_CPUTIME_ID).unwrap_or(0),
        resident_bytes: pages.unwrap_or(0) * 4096,
    }
}

/// Files are opened for each read, because descriptors that stay open would count against the program.
pub struct Tasks(File);

impl Tasks {
    pub fn open() -> std::io::Result<Self> {
        File::open(FOLDER).map(Self)
    }

    /// Far cheaper than a listing: the folder has a link for each thread.
    pub fn count(&self) -> Option<usize> {
        (self.0.metadata().ok()?.nlink() as usize).checked_sub(2)
    }

    pub fn list(&self) -> Vec<u32> {
        let entries = fs::read_dir(FOLDER).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }

    fn read(&self, thread: u32, name: &str) -> Option<String> {
        let path = format!("{thread}/{name}");
        let file =
            openat(&self.0, path.as_str(), OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty())
                .ok()?;
        let mut bytes = [0; 256];
        let len = nix::unistd::read(&file, &mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes[..len]).trim_end_matches('\n').to_owned())
    }

    pub fn name(&self, thread: u32) -> Option<String> {
        self.read(thread, "comm")
    }

    pub fn clocks(&self, thread: u32) -> Option<Clocks> {
        let queued_ns =
            self.read(thread, "schedstat").and_then(|text| text.split(' ').nth(1)?.parse().ok());
        Some(Clocks { cpu_ns: cpu_ns(thread)?, queued_ns: queued_ns.unwrap_or(0) })
    }

    /// Where a thread is blocked, or `None` if it is running or ready to.
    pub fn blocked_at(&self, thread: u32) -> Option<Capture> {
        let text = self.read(thread, "syscall")?;
        let mut last =
            text.rsplit(' ').map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        let (pc, sp) = (last.next()??, last.next()??);
        (sp != 0).then(|| Capture::at(pc, sp))
    }
}
