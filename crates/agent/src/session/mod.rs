//! One recording of this process, from the collector's settings to the last message.

pub mod following;
pub mod lifecycle;
mod subscription;

use crate::events::{exceptions, sites};
use crate::modes::heap::Moment;
use crate::modes::{calls, counters, heap, survivors};
use crate::os::{self, Libraries, OTHER_VERSION};
use crate::output::send;
use crate::threads::{self, Watcher};
use crate::{code, lock};
use flarewalk_protocol::{
    Channel, Greeting, Hello, Message, Opening, Request, STAMP, Settings, Terms,
};
use flarewalk_ring::os::now_ns;
use std::fs::File;
use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};
use subscription::Subscription;

/// How long a starting program is held up by a collector that does not answer.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long the agent waits for each of the collector's last questions.
const LAST_QUESTIONS: Duration = Duration::from_millis(500);
/// The same where no code was described, so that a short program would be left without any name.
const ALL_QUESTIONS: Duration = Duration::from_secs(5);
const READING_INTERVAL: Duration = Duration::from_millis(100);

const TOO_OLD: &str = "its runtime is too old; the agent needs .NET Framework 4.5 or .NET Core 3.1 at the least, so upgrade it";

static CURRENT: RwLock<Option<Arc<Session>>> = RwLock::new(None);

pub fn current() -> Option<Arc<Session>> {
    CURRENT.read().unwrap_or_else(PoisonError::into_inner).clone()
}

fn set_current(session: Option<Arc<Session>>) {
    threads::set_watcher(session.as_ref().map(|session| session.watcher.clone()));
    *CURRENT.write().unwrap_or_else(PoisonError::into_inner) = session;
}

/// The collector's settings and the ring's memory. A collector of another version is refused.
fn opening(channel: &Channel) -> Option<(Settings, Terms, File)> {
    match channel.receive::<Opening>(PATIENCE) {
        Ok(((STAMP, settings, terms), ring)) => Some((settings, terms, ring?)),
        Err(error) if error.kind() != ErrorKind::InvalidData => None,
        _ => {
            let _ = channel.send(&Greeting::Err(OTHER_VERSION.into()), None);
            None
        }
    }
}

pub fn refuse_old_runtime(channel: Channel) {
    if opening(&channel).is_some() {
        let _ = channel.send(&Greeting::Err(TOO_OLD.into()), None);
    }
}

pub struct Session {
    channel: Channel,
    live: bool,
    /// Whether a heap snapshot is still to be taken.
    heap: AtomicBool,
    from_start: bool,
    watcher: Arc<Watcher>,
    /// Taken when the session finishes. Held during a round or an answer, so that none overlap.
    running: Mutex<Option<Running>>,
}

#[derive(Default)]
struct Running {
    subscription: Option<Subscription>,
    libraries: Libraries,
}

impl Session {
    /// `from_start` means that this runs inside `Initialize`.
    pub fn start(channel: Channel, from_start: bool) -> Option<Arc<Self>> {
        let (settings, terms, ring) = opening(&channel)?;
        os::prepare_stops(terms);
        let watcher =
            os::map_ring(&ring, terms).and_then(|()| Watcher::new(&settings, terms, from_start));
        let watcher = match watcher {
            Ok(watcher) => Arc::new(watcher),
            Err(reason) => {
                os::unmap_ring();
                let _ = channel.send(&Greeting::Err(reason), None);
                return None;
            }
        };
        let running = Mutex::new(Some(Running::default()));
        let session = Arc::new(Self {
            channel,
            live: settings.live,
            heap: AtomicBool::new(settings.heap),
            from_start,
            watcher,
            running,
        });
        set_current(Some(session.clone()));
        let greeting = session.enable(&settings, from_start);
        if session.channel.send(&greeting, os::own_memory().as_ref()).is_err() || greeting.is_err()
        {
            session.finish(false);
            return None;
        }
        Some(session)
    }

    fn enable(&self, settings: &Settings, from_start: bool) -> Greeting {
        let subscription = Subscription::start(settings, from_start, &self.watcher)?;
        let Subscription {
            runtime_version,
            allocations,
            rough_allocations,
            undescribed,
            hears_exceptions,
            ..
        } = subscription;
        if let Some(running) = lock(&self.running).as_mut() {
            running.subscription = Some(subscription);
        }
        // Only now that all code is described can a stack be walked.
        let time_ns = now_ns();
        self.round(false);
        if settings.native_allocations {
            os::hook_malloc().map_err(|error| {
                format!("its calls of `malloc` cannot be redirected ({error}); leave out `--native-alloc`")
            })?;
        }
        let (sampler, rate_hz, perf_errno) = self.watcher.method();
        Ok(Hello {
            time_ns,
            runtime_version,
            sampler,
            rate_hz,
            perf_errno,
            from_start,
            rough_allocations,
            allocations,
            undescribed,
            hears_exceptions,
        })
    }

    /// Watches threads and answers the collector, until either side ends the session.
    pub fn run(&self) {
        self.watcher.adopt_this_thread();
        let mut next_reading = Instant::now();
        let mut next_round = next_reading;
        loop {
            if self.channel.wait(next_round.saturating_duration_since(Instant::now())) {
                // At shutdown another thread answers. Of two that did, one would find the question
                // gone, and take that for the end.
                let running = lock(&self.running);
                if running.is_none() || !self.answer(Duration::ZERO) {
                    break;
                }
            }
            let now = Instant::now();
            if now >= next_round {
                let reading = now >= next_reading;
                if reading {
                    next_reading = now + READING_INTERVAL;
                }
                self.round(reading);
                // A round that outlasts its interval must still leave the program some time.
                let interval = self.watcher.next_interval();
                next_round = (now + interval).max(Instant::now() + interval / 2);
            }
        }
        self.finish(false);
    }

    /// Whether the collector asked something, and did not end the session.
    fn answer(&self, patience: Duration) -> bool {
        let Ok((Request::Locate(address), _)) = self.channel.receive(patience) else {
            return false;
        };
        // An answer that is too large for the socket is no answer.
        self.channel
            .send(&code::locate(address), None)
            .or_else(|_| self.channel.send(&None::<()>, None))
            .is_ok()
    }

    fn round(&self, reading: bool) {
        if let Some(running) = lock(&self.running).as_mut() {
            self.report(running, reading, false);
        }
    }

    fn report(&self, running: &mut Running, reading: bool, last: bool) {
        self.watcher.poll(reading, last);
        survivors::sweep();
        if !last {
            following::keep_to_budget();
        }
        if reading {
            sites::report();
            counters::report();
            calls::report_spans();
            send(&os::reading());
        }
        running.libraries.report(|changed| {
            if let Some(libraries) = changed {
                send(&Message::Libraries(libraries));
            }
            send(&Message::Round);
        });
    }

    fn is_heard(&self) -> bool {
        !self.channel.closes_within(Duration::ZERO)
    }

    /// The last moment for a heap snapshot.
    pub fn exiting(&self) {
        if !self.heap.swap(false, Ordering::Relaxed) || !self.is_heard() {
            return;
        }
        let (done, finished) = std::sync::mpsc::channel::<()>();
        let _ = os::spawn(move || (survivors::collect_garbage(Some(Moment::Exit)), drop(done)));
        // Should a later runtime be unable to collect while this thread waits, the program still ends.
        while finished.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) && heap::has_begun()
        {
        }
    }

    /// Writes the last messages and undoes all that `start` did. It may be called twice.
    pub fn finish(&self, shutting_down: bool) {
        let mut guard = lock(&self.running);
        let Some(mut running) = guard.take() else { return };
        self.watcher.stop_sampling();
        subscription::mute();
        os::stop_sampling_malloc();
        // Threads' time ends here, so that the agent's own collection is not counted as the program's.
        self.report(&mut running, true, true);
        let snapshot = self.heap.swap(false, Ordering::Relaxed) && !shutting_down;
        if (self.live || snapshot) && self.is_heard() {
            survivors::collect_garbage(snapshot.then_some(Moment::Running));
        }
        survivors::sweep();
        send(&Message::Finished);
        send(&Message::Round);
        // The collector may still meet code from before the session in the last samples.
        let undescribed = running.subscription.as_ref().is_some_and(|heard| heard.undescribed);
        let patience = if undescribed { ALL_QUESTIONS } else { LAST_QUESTIONS };
        while (undescribed || !self.from_start) && self.answer(patience) {}
        set_current(None);
        os::release_signal();
        os::unmap_ring();
        self.channel.hang_up();
        if shutting_down {
            return;
        }
        os::unhook_malloc();
        subscription::end(running.subscription);
        survivors::forget();
        exceptions::forget();
        counters::forget();
        code::forget();
    }
}
