//! The processes that another has started, from `/proc`.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::fs;

#[derive(Clone, Copy)]
pub struct Descendant {
    pid: Pid,
    pub parent: Pid,
    group: Pid,
    /// It tells this process from a later one with its id.
    started: u64,
}

impl Descendant {
    /// `None` if it has ended.
    fn read(pid: Pid) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let id = |at: usize| fields.get(at)?.parse().ok().map(Pid::from_raw);
        let started = fields.get(19)?.parse().ok()?;
        (fields[0] != "Z").then_some(Self { pid, parent: id(1)?, group: id(2)?, started })
    }

    pub fn lives(&self) -> bool {
        Self::read(self.pid).is_some_and(|now| now.started == self.started)
    }

    pub fn signal(&self, signal: Signal) {
        if self.lives() {
            let _ = kill(self.pid, signal);
        }
    }
}

/// Of a group's leader: those below it, and the orphans that are still in its group.
pub fn descendants(leader: Pid) -> Vec<Descendant> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let ids =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid::from_raw));
    let others = ids.filter(|&pid| pid != leader).filter_map(Descendant::read);
    let (mut found, mut rest): (Vec<_>, Vec<_>) =
        others.partition(|it| it.group == leader || it.parent == leader);
    let mut next = 0;
    while let Some(&Descendant { pid, .. }) = found.get(next) {
        found.extend(rest.extract_if(.., |it| it.parent == pid));
        next += 1;
    }
    found
}
