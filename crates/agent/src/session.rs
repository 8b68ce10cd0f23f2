//! One recording of this process, from the collector's settings to the last message.

use crate::os::{self, Libraries};
use crate::output::send;
use crate::threads::Watcher;
use crate::{calls, code, counters, events, lock, modules, objects, patterns, runtime, survivors};
use flarewalk_clr::events::{PRIVATE_PROVIDER, PROVIDER, keyword};
use flarewalk_clr::hresult::explain;
use flarewalk_clr::profiling::{self, Info, mask};
use flarewalk_clr::{heap_walk, task_events};
use flarewalk_protocol::{Allocations, Channel, Greeting, Hello, Message, Request, Settings};
use flarewalk_ring::os::now_ns;

use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

/// Between sessions the agent follows only threads, whose full names cannot be asked for later.
pub const IDLE_MASK: u64 = mask::THREADS;
/// How long a starting program is held up by a collector that does not answer.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long the agent waits for each of the collector's last questions.
const LAST_QUESTIONS: Duration = Duration::from_millis(500);
const READING_INTERVAL: Duration = Duration::from_millis(100);

const TOO_OLD: &str = "its runtime is too old; the agent needs .NET 8 or later, so upgrade it";

static CURRENT: RwLock<Option<Arc<Session>>> = RwLock::new(None);

pub fn current() -> Option<Arc<Session>> {
    CURRENT.read().unwrap_or_else(PoisonError::into_inner).clone()
}

fn set_current(session: Option<Arc<Session>>) {
    *CURRENT.write().unwrap_or_else(PoisonError::into_inner) = session;
}

pub fn refuse_old_runtime(channel: Channel) {
    if channel.receive::<Settings>(PATIENCE).is_ok() {
        let _ = channel.send(&Greeting::Err(TOO_OLD.into()), None);
    }
}

pub struct Session {
    channel: Channel,
    live: bool,
    heap: bool,
    from_start: bool,
    pub watcher: Watcher,
    /// Taken when the session finishes. Held during a round, so that the two never overlap.
    running: Mutex<Option<Running>>,
}

#[derive(Default)]
struct Running {
    events: Option<profiling::Session>,
    libraries: Libraries,
}

impl Session {
    /// `from_start` means that this runs inside `Initialize`.
    pub fn start(channel: Channel, from_start: bool) -> Option<Arc<Self>> {
        let (settings, ring) = channel.receive::<Settings>(PATIENCE).ok()?;
        let watcher = match os::map_ring(&ring?).and_then(|()| Watcher::new(&settings, from_start))
        {
            Ok(watcher) => watcher,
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
            heap: settings.heap,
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
        let gone = || "the runtime is shutting down".to_owned();
        let runtime_version = runtime::with(Info::runtime_version).ok_or_else(gone)?;
        if runtime_version[0] < 8 {
            return Err(TOO_OLD.into());
        }
        let exact = settings.allocations == Allocations::Exact;
        let traced = !settings.call_patterns.is_empty();
        if (exact || traced) && !from_start {
            return Err("`--alloc exact` and `--calls` must be on when the runtime starts; launch the program with `flarewalk record --`".into());
        } else if traced && os::loaded_beside_another_profiler() {
            return Err("`--calls` needs the runtime's one main profiler slot, and another profiler has it; unset CORECLR_PROFILER".into());
        }
        // Before .NET 10 the runtime's samples are biased, so where it can, the agent picks its own.
        let unbiased = runtime_version[0] >= 10;
        let picking = settings.live && from_start && (exact || !unbiased);
        let sampled = settings.allocations == Allocations::Sampled && !picking;

        let mut wanted = IDLE_MASK | mask::MODULE_LOADS | mask::EVENT_PIPE | mask::STACK_SNAPSHOT;
        wanted |= mask::DYNAMIC_UNLOADS | mask::JIT_COMPILATION;
        if exact || picking {
            wanted |= mask::OBJECT_ALLOCATED | mask::ENABLE_OBJECT_ALLOCATED | mask::BASIC_GC;
        }
        if traced {
            wanted |= mask::EXCEPTIONS | mask::CACHE_SEARCHES;
        }
        // The sampler needs to hear of faults that became exceptions, even when they are not recorded.
        let mut keywords = keyword::JIT | keyword::EXCEPTION;
        if settings.events {
            keywords |= keyword::GC | keyword::CONTENTION | keyword::WAIT_HANDLE;
        }
        if settings.heap {
            keywords |= keyword::GC | heap_walk::KEYWORD;
        }
        if sampled && unbiased {
            keywords |= keyword::ALLOCATION_SAMPLING;
        }
        events::configure(sampled.then_some(unbiased), settings.live && sampled);
        events::record_throws(settings.events);
        objects::configure(exact, picking);

        runtime::with(|info| {
            info.set_event_mask(wanted)?;
            if traced {
                patterns::start(info, &settings.call_patterns, wanted)?;
            }
            if !from_start {
                modules::describe_loaded(info);
                self.watcher.recover_names(info);
            }
            Ok(())
        })
        .ok_or_else(gone)?
        .map_err(explain)?;
        let mut providers = vec![(PROVIDER, keywords)];
        if settings.inlines && from_start {
            providers.push((PRIVATE_PROVIDER, keyword::RICH_DEBUG_INFO));
        }
        if settings.awaits {
            providers.push((task_events::PROVIDER, task_events::KEYWORDS));
        }
        let start = move |info: Info| info.start_events(&providers);
        let events =
            if from_start { runtime::with(start) } else { runtime::on_spare_thread(start) };
        let events = events.ok_or_else(gone)?.map_err(explain)?;
        if let Some(running) = lock(&self.running).as_mut() {
            running.events = Some(events);
        }
        // Only now that all code is described can a stack be walked.
        let time_ns = now_ns();
        self.round(false);
        let (sampler, rate_hz, perf_errno) = self.watcher.method();
        Ok(Hello {
            time_ns,
            runtime_version,
            sampler,
            rate_hz,
            perf_errno,
            from_start,
            rough_allocations: sampled && !unbiased,
        })
    }

    /// Watches threads and answers the collector, until either side ends the session.
    pub fn run(&self) {
        self.watcher.adopt_this_thread();
        let mut next_reading = Instant::now();
        let mut next_round = next_reading;
        loop {
            if self.channel.wait(next_round.saturating_duration_since(Instant::now()))
                && !self.answer(Duration::ZERO)
            {
                break;
            }
            let now = Instant::now();
            if now >= next_round {
                let reading = now >= next_reading;
                if reading {
                    next_reading = now + READING_INTERVAL;
                }
                self.round(reading);
                next_round = now + self.watcher.next_interval();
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
        self.watcher.look(reading, last);
        survivors::sweep();
        if reading {
            counters::report();
            calls::report_spans();
            send(&os::reading());
        }
        if let Some(libraries) = running.libraries.if_changed() {
            send(&Message::Libraries(libraries));
        }
        send(&Message::Round);
    }

    /// Writes the last messages and undoes all that `start` did. It may be called twice.
    pub fn finish(&self, shutting_down: bool) {
        let mut guard = lock(&self.running);
        let Some(mut running) = guard.take() else { return };
        self.watcher.stop_sampling();
        events::configure(None, false);
        objects::configure(false, false);
        calls::stop();
        // Threads' time ends here, so that the agent's own collection is not counted as the program's.
        self.report(&mut running, true, true);
        if (self.live || self.heap) && !self.channel.closes_within(Duration::ZERO) {
            survivors::collect_garbage(self.heap);
            survivors::sweep();
        }
        send(&Message::Finished);
        send(&Message::Round);
        // The collector may still meet code from before the session in the last samples.
        while !self.from_start && self.answer(LAST_QUESTIONS) {}
        set_current(None);
        os::unmap_ring();
        self.channel.hang_up();
        if shutting_down {
            return;
        }
        if let Some(events) = running.events {
            runtime::on_spare_thread(move |info| info.stop_events(events));
        }
        patterns::stop();
        runtime::with(|info| info.set_event_mask(IDLE_MASK));
        survivors::forget();
        counters::forget();
        code::forget();
    }
}
