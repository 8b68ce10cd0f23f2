//! The signals that the collector listens for, in place of dying by them.

use super::witness::Witness;
use crate::Problem;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, getpgid, getpgrp};
use std::cell::RefCell;
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::Duration;

const ENDING: [Signal; 4] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];

#[derive(Clone, Copy)]
pub(crate) struct Heard {
    signal: Signal,
    /// A launched command has had it too, from the terminal or as one of a group.
    is_shared: bool,
}

impl Heard {
    pub fn asks_to_end(self) -> bool {
        ENDING.contains(&self.signal)
    }

    pub fn is_poke(self) -> bool {
        self.signal == Signal::SIGUSR1
    }

    /// Whether it was meant to end a child, which has not had it.
    pub fn is_to_pass_on(self) -> bool {
        self.asks_to_end() && !self.is_shared
    }

    pub fn send(self, child: u32) {
        let _ = kill(Pid::from_raw(child.cast_signed()), self.signal);
    }
}

#[derive(Clone)]
pub(crate) struct Signals {
    queue: Rc<SignalFd>,
    /// With the id of the launched command.
    witness: Rc<RefCell<Option<(Witness, Pid)>>>,
}

impl Signals {
    /// Threads that start later inherit the mask, and so leave these signals to `wait`.
    pub fn listen() -> Result<Self, Problem> {
        // A limit on file size should fail the write, as a full disk does.
        let set: SigSet =
            ENDING.into_iter().chain([Signal::SIGCHLD, Signal::SIGUSR1, Signal::SIGXFSZ]).collect();
        let open = || {
            set.thread_block().and_then(|()| {
                SignalFd::with_flags(&set, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
            })
        };
        let queue = Rc::new(open().map_err(Problem::doing("listen for signals"))?);
        Ok(Self { queue, witness: Rc::default() })
    }

    /// From now on, finds out which signals reach this child by themselves.
    pub(super) fn share_with(&self, child: Pid) {
        self.witness.replace(Witness::start().map(|witness| (witness, child)));
    }

    fn reached_child(&self, signal: Signal) -> bool {
        let Some((mut witness, child)) = self.witness.take() else { return false };
        let reached = witness.has_had(signal) && getpgid(Some(child)) == Ok(getpgrp());
        self.share_with(child);
        reached
    }

    pub fn wait(&self, timeout: Duration) -> Option<Heard> {
        ppoll(
            &mut [PollFd::new(self.queue.as_fd(), PollFlags::POLLIN)],
            Some(timeout.into()),
            None,
        )
        .ok()?;
        let info = self.queue.read_signal().ok()??;
        let signal = Signal::try_from(info.ssi_signo.cast_signed()).ok()?;
        let reached_child = ENDING.contains(&signal) && self.reached_child(signal);
        Some(Heard { signal, is_shared: reached_child || info.ssi_code == nix::libc::SI_KERNEL })
    }
}

/// Lets Ctrl-C end this process again, after a recording.
pub fn release_signals() {
    let _ = ENDING.into_iter().collect::<SigSet>().thread_unblock();
}
