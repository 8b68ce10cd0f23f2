//! Time spent waiting agrees with a stopwatch.

use crate::support::*;
use flarewalk_recording::WaitKind;

#[track_caller]
pub fn assert_waits(dotnet: &Dotnet, profile: &Profile, truth: &Finished) {
    let mut kinds = vec![("OnMonitor", WaitKind::Lock, "monitor_us")];
    // .NET 8 has no `Lock`, and no events for wait handles.
    if dotnet.major >= 9 {
        kinds.extend([
            ("OnLock", WaitKind::Lock, "lock_us"),
            ("OnHandle", WaitKind::Handle, "handle_us"),
        ]);
    }
    for (method, kind, key) in kinds {
        let method = format!("Scenarios.Locks.{method}(System.Action)");
        let waits = || profile.waits.iter().filter(|wait| profile.has(wait.stack, &method));
        // A `Lock` waits on a handle, and that time must not be counted twice.
        assert!(waits().all(|wait| wait.kind() == kind), "{:?}", waits().collect::<Vec<_>>());
        assert_near(key, waits().map(|wait| wait.duration_us).sum(), truth.number(key), 0.1);
    }
}

#[test]
fn waits_are_timed_by_stack() {
    each_runtime_alone(|dotnet, sandbox| {
        let Recorded { run, profile } = sandbox.record("", &dotnet.scenario("locks"));
        assert_waits(dotnet, &profile, &run);
        let exported = sandbox.folded_weight("--metric lock", "Scenarios.Locks.OnMonitor(");
        assert_near("the export", exported, run.number("monitor_us"), 0.1);
    });
}
