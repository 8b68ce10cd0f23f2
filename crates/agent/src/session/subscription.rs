//! What a session asks the runtime to tell, which depends on its settings and on the runtime's age.

use super::following;
use crate::code::modules;
use crate::events::exceptions::{earlier, pins};
use crate::events::{callbacks, exceptions, sites};
use crate::modes::{allocations, calls, patterns, requests};
use crate::output::send;
use crate::threads::Watcher;
use crate::{events, runtime};
use flarewalk_clr::events::{PRIVATE_PROVIDER, PROVIDER, keyword};
use flarewalk_clr::hresult::explain;
use flarewalk_clr::profiling::{Info, NEWEST_TESTED, Session, mask};
use flarewalk_clr::{heap_walk, task_events};
use flarewalk_protocol::{Allocations, Exceptions, HOOK_PROVIDER, Message, Settings};

/// Between sessions the agent follows only threads, whose full names cannot be asked for later.
pub const IDLE_MASK: u64 = mask::THREADS;

const NO_EXCEPTIONS: &str = "This .NET Framework tells of no exceptions after an attach; launch the \
    program, or use `flarewalk env`, to record them.";
const UNTESTED: &str = "is newer than any that this Flarewalk was tested on. The runtime itself names \
    its precompiled code. Exception messages and the names of some heap roots are left out, and \
    async callers may be missing. `flarewalk doctor --self-test` checks the rest.";

pub struct Subscription {
    pub runtime_version: [u16; 3],
    pub allocations: Allocations,
    pub rough_allocations: bool,
    /// The collector has to ask for the names of some code, however the session began.
    pub undescribed: bool,
    pub hears_exceptions: bool,
    events: Option<Session>,
}

impl Subscription {
    pub fn start(settings: &Settings, from_start: bool, watcher: &Watcher) -> Result<Self, String> {
        let gone = || "the runtime is shutting down".to_owned();
        let runtime_version = runtime::with(Info::runtime_version).ok_or_else(gone)?;
        let (old, newer) = (runtime_version[0] < 8, runtime_version[0] > NEWEST_TESTED);
        let framework = runtime::with(Info::is_framework).ok_or_else(gone)?;
        if old
            && let Some(refusal) =
                runtime::with(|info| callbacks::refusal(info, settings, from_start)).flatten()
        {
            return Err(refusal);
        }
        let allocations =
            if old { callbacks::allocations(settings.allocations) } else { settings.allocations };
        let exact = allocations == Allocations::Exact;
        let traced = !settings.call_patterns.is_empty();
        if (exact || traced) && !from_start {
            return Err("`--alloc exact` and `--calls` must be on when the runtime starts; launch the program with `flarewalk record --`".into());
        } else if traced && runtime::slot() == runtime::Slot::Notification {
            return Err("`--calls` needs the runtime's one main profiler slot, and another profiler has it; unset CORECLR_PROFILER".into());
        }
        // Before .NET 10 the runtime's samples are biased, so where it can, the agent picks its own.
        let unbiased = runtime_version[0] >= 10;
        let picking = settings.live && from_start && (exact || !unbiased);
        let sampled = allocations == Allocations::Sampled && !picking;

        let mut wanted = IDLE_MASK | mask::MODULE_LOADS | mask::STACK_SNAPSHOT;
        // The sampler needs to hear of faults that became exceptions, even when they are not recorded.
        wanted |= mask::DYNAMIC_UNLOADS | mask::EXCEPTIONS;
        // These callbacks turn Multicore JIT off, so they are only for what events cannot do.
        if old || traced {
            wanted |= mask::JIT_COMPILATION;
        }
        wanted |= if old { callbacks::MASK } else { mask::EVENT_PIPE };
        if exact || picking {
            wanted |= mask::OBJECT_ALLOCATED | mask::ENABLE_OBJECT_ALLOCATED | mask::BASIC_GC;
        }
        if traced {
            wanted |= mask::CACHE_SEARCHES;
        }
        if framework {
            wanted &= !mask::BASIC_GC;
        }
        if runtime::with(Info::knows_dynamic_methods) != Some(true) {
            wanted &= !mask::DYNAMIC_UNLOADS;
        }
        if !from_start && runtime::with(earlier::expect) == Some(true) {
            wanted |= mask::SUSPENDS;
        }
        let mut hears_exceptions = true;
        events::hold_back();
        sites::start_afresh();
        allocations::configure(exact, picking);
        callbacks::listen(old, framework);
        runtime::with(|info| {
            match info.set_event_mask(wanted) {
                // The documents of .NET Framework do not allow this flag after an attach. Later builds do.
                Err(_) if framework && !from_start => {
                    hears_exceptions = false;
                    info.set_event_mask(wanted & !mask::EXCEPTIONS)?
                }
                set => set?,
            }
            if traced {
                patterns::start(info, &settings.call_patterns, wanted)?;
            }
            if !from_start {
                modules::describe_loaded(info);
                watcher.recover_names(info);
            }
            Ok(())
        })
        .ok_or_else(gone)?
        .map_err(explain)?;

        if !hears_exceptions {
            send(&Message::Note(NO_EXCEPTIONS.into()));
        } else if newer {
            send(&Message::Note(format!(".NET {} {UNTESTED}", runtime_version[0])));
        }
        let events = if old {
            send(&Message::Note(callbacks::NOTE.into()));
            framework.then(|| send(&Message::Note(callbacks::FRAMEWORK_NOTE.into())));
            None
        } else {
            let providers = providers(settings, from_start, sampled && unbiased);
            let (hook, follows) = (
                settings.requests.then(requests::arguments),
                settings.requests && !settings.awaits,
            );
            let start = move |info: Info| {
                let told = hook.as_deref().map(|arguments| [HOOK_PROVIDER, arguments]);
                info.start_events(&providers, told)
                    .inspect(|_| _ = follows.then(|| following::start(info)))
            };
            let events =
                if from_start { runtime::with(start) } else { runtime::on_spare_thread(start) };
            Some(events.ok_or_else(gone)?.map_err(explain)?)
        };
        // To start the events can take long. What happened meanwhile is not of the recording, and its
        // modules may not have been described yet.
        events::configure(sampled.then_some(unbiased), settings.live && sampled);
        exceptions::configure(
            settings.exceptions,
            exceptions::KNOWN_LAYOUTS.contains(&runtime_version[0]),
        );
        Ok(Self {
            runtime_version,
            allocations,
            rough_allocations: sampled && !unbiased,
            undescribed: old || newer,
            hears_exceptions,
            events,
        })
    }
}

/// Each provider to hear, with its keywords.
fn providers(
    settings: &Settings,
    from_start: bool,
    random_allocations: bool,
) -> Vec<(&'static str, u64)> {
    let mut keywords = keyword::JIT;
    if settings.events {
        keywords |= keyword::GC | keyword::CONTENTION | keyword::WAIT_HANDLE;
    }
    if settings.heap {
        keywords |= keyword::GC | keyword::LOADER | heap_walk::KEYWORD;
    }
    if random_allocations {
        keywords |= keyword::ALLOCATION_SAMPLING;
    }
    let mut providers = vec![(PROVIDER, keywords)];
    if settings.inlines && from_start {
        providers.push((PRIVATE_PROVIDER, keyword::RICH_DEBUG_INFO));
    }
    if settings.awaits {
        providers.extend(task_events::PROVIDERS);
    }
    providers
}

/// Stops counting at once. It does not call the runtime, which may be shutting down.
pub fn mute() {
    events::configure(None, false);
    exceptions::configure(Exceptions::Off, false);
    allocations::configure(false, false);
    callbacks::listen(false, false);
    calls::stop();
}

/// Undoes what `start` did, also if it failed half-way.
pub fn end(subscription: Option<Subscription>) {
    following::stop();
    if let Some(events) = subscription.and_then(|subscription| subscription.events) {
        runtime::on_spare_thread(move |info| info.stop_events(events));
    }
    patterns::stop();
    runtime::with(|info| pins::stop(info).then(|| pins::forget(info)));
    runtime::with(|info| info.set_event_mask(IDLE_MASK));
}
