//! How the agent comes and goes.
//!
//! A launched agent connects to its collector. An attached one listens until the collector
//! connects. When the session ends the agent detaches, which frees the runtime's profiler slot.
//! Where it cannot, or was told to stay, it listens for the next collector.

use super::subscription::IDLE_MASK;
use crate::events::exceptions::pins;
use crate::runtime::{Slot, slot};
use crate::session::{self, Session};
use crate::{lock, os, runtime};
use flarewalk_clr::hresult::{CANCEL_ACTIVATION, HResult, OK};
use flarewalk_clr::profiling::Info;
use flarewalk_protocol::{Channel, Listener, RESIDENT_VARIABLE, SOCKET_VARIABLE};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// How long an attached agent waits for the collector that attached it.
const PATIENCE: Duration = Duration::from_secs(10);

/// The socket file to remove at shutdown, when no destructor runs.
static LISTENING: Mutex<Option<PathBuf>> = Mutex::new(None);

static SHUTTING_DOWN: AtomicBool = AtomicBool::new(false);

fn prepare(info: Option<Info>) -> Option<()> {
    // A panic's message must not end up in the target's output.
    std::panic::set_hook(Box::new(|_| {}));
    let info = info?;
    info.set_event_mask(IDLE_MASK).ok()?;
    runtime::open(info);
    Some(())
}

pub fn launched(info: Option<Info>) -> HResult {
    let channel =
        std::env::var_os(SOCKET_VARIABLE).and_then(|path| os::reach_collector(path.as_ref()));
    if prepare(info).is_none() {
        channel.into_iter().for_each(session::refuse_old_runtime);
        return CANCEL_ACTIVATION;
    }
    let session = channel.and_then(|channel| Session::start(channel, true));
    let resident = std::env::var_os(RESIDENT_VARIABLE).is_some();
    if session.is_none() && !resident {
        runtime::close_if(|_| true);
        return CANCEL_ACTIVATION;
    }
    os::spare_address_space();
    let stay = resident || slot() == Slot::Notification;
    if os::spawn(move || serve(session, stay)).is_err() {
        shutdown();
        return CANCEL_ACTIVATION;
    }
    OK
}

pub fn attaching(info: Option<Info>) -> HResult {
    prepare(info).map_or(CANCEL_ACTIVATION, |()| OK)
}

pub fn attached() {
    let _ = os::spawn(|| {
        serve(listen(PATIENCE).and_then(|channel| Session::start(channel, false)), false)
    });
}

pub fn shutdown() {
    SHUTTING_DOWN.store(true, Ordering::SeqCst);
    if let Some(session) = session::current() {
        session.finish(true);
    }
    // Other threads can still throw, and nothing could be pinned for them any more.
    runtime::with(pins::stop);
    runtime::close_if(|_| true);
    if let Some(path) = lock(&LISTENING).take() {
        Listener::remove(&path);
    }
}

/// The life of the agent's thread.
fn serve(mut session: Option<Arc<Session>>, stay: bool) {
    loop {
        if let Some(session) = session {
            session.run();
        }
        if SHUTTING_DOWN.load(Ordering::SeqCst) {
            return;
        }
        if runtime::close_if(|info| !stay && info.request_detach().is_ok()) {
            crate::threads::forget_names();
            return;
        }
        let Some(channel) = listen(Duration::from_secs(u32::MAX.into())) else { return };
        session = Session::start(channel, false);
    }
}

fn listen(patience: Duration) -> Option<Channel> {
    let listener = runtime::with(|_| {
        let path = os::listening_path()?;
        let listener = Listener::bind(&path).ok()?;
        *lock(&LISTENING) = Some(path);
        Some(listener)
    })??;

    std::iter::from_fn(|| listener.accept(patience)).find(os::may_profile)
}
