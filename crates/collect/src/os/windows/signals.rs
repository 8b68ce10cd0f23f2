//! The console events that the collector listens for, in place of dying by them.

use crate::Problem;
use std::collections::VecDeque;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};
use windows_sys::Win32::System::Threading::{INFINITE, WaitForSingleObject};

static LISTENING: AtomicBool = AtomicBool::new(false);
static HEARD: Mutex<VecDeque<Heard>> = Mutex::new(VecDeque::new());
static NEWS: Condvar = Condvar::new();

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Heard {
    Console,
    ChildEnded,
}

impl Heard {
    pub fn asks_to_end(self) -> bool {
        self == Self::Console
    }

    /// Windows has nothing like SIGUSR1.
    pub fn is_poke(self) -> bool {
        false
    }

    /// A child is on the same console, and has had the event already.
    pub fn is_to_pass_on(self) -> bool {
        false
    }

    pub fn send(self, _child: u32) {}

    fn announce(self) {
        HEARD.lock().unwrap_or_else(PoisonError::into_inner).push_back(self);
        NEWS.notify_all();
    }
}

/// Runs on a thread of its own.
extern "system" fn on_console_event(event: u32) -> i32 {
    Heard::Console.announce();
    // When the window is closed, the process is killed as soon as this returns, or some seconds later.
    if event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT {
        std::thread::sleep(Duration::MAX);
    }
    1
}

#[derive(Clone)]
pub(crate) struct Signals(());

impl Signals {
    pub fn listen() -> Result<Self, Problem> {
        // SAFETY: the handler is a function of this program.
        let add = || unsafe { SetConsoleCtrlHandler(Some(on_console_event), 1) != 0 };
        if LISTENING.swap(true, Ordering::Relaxed) || add() {
            Ok(Self(()))
        } else {
            Err(Problem::System("listen for Ctrl-C", std::io::Error::last_os_error()))
        }
    }

    pub(super) fn wake_at_end_of(child: OwnedHandle) {
        std::thread::spawn(move || {
            // SAFETY: the handle is open.
            unsafe { WaitForSingleObject(child.as_raw_handle(), INFINITE) };
            Heard::ChildEnded.announce();
        });
    }

    pub fn wait(&self, timeout: Duration) -> Option<Heard> {
        let heard = HEARD.lock().unwrap_or_else(PoisonError::into_inner);
        NEWS.wait_timeout_while(heard, timeout, |heard| heard.is_empty()).ok()?.0.pop_front()
    }
}

/// Lets Ctrl-C end this process again, after a recording.
pub fn release_signals() {
    if LISTENING.swap(false, Ordering::Relaxed) {
        // SAFETY: this only takes the handler off a list.
        unsafe { SetConsoleCtrlHandler(Some(on_console_event), 0) };
    }
}
