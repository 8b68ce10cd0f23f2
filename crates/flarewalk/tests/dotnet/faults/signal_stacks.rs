//! Samples that fall due inside a signal handler, or on a stack that has no room for one.

use super::scale::count;
use crate::footprint::await_quiet;
use crate::support::*;

fn assert_unharmed_beside(guest: &str) {
    each_runtime(|dotnet, sandbox| {
        let line = dotnet.scenario(&format!("faults traps {guest} {}", count(400, 4000)));
        for flags in &["--rate 10000", ""][..count(1, 2)] {
            let Recorded { run, profile } = sandbox.record(flags, &line);
            assert_eq!(run.number("still_masked"), 1);
            // A thread that a handler left with the signal blocked would have no samples here.
            for number in 0..4 {
                let thread = profile.thread(&format!("Trapper {number}")).id;
                let mut late = profile.samples_in("Scenarios.Traps.Afterwards()");
                assert!(late.any(|s| s.thread == thread && !s.blocked), "thread {number}");
            }
        }
    });
}

#[test]
fn faults_and_a_handler_on_a_full_signal_stack() {
    assert_unharmed_beside("none");
}

#[test]
fn faults_that_a_crash_reporter_passes_on() {
    assert_unharmed_beside("reporter");
}

#[test]
fn faults_beside_a_library_that_takes_sigurg_and_runs_on_tiny_stacks() {
    assert_unharmed_beside("go");
}

#[test]
fn neither_a_sample_nor_a_stop_overflows_a_coroutines_stack() {
    each_runtime(|dotnet, sandbox| {
        let line = dotnet.scenario("faults tiny-stack");
        let profile = sandbox.record("", &line).profile;
        profile.assert_ran(&["coroutine", "spin_near"], 20);
        let profile = sandbox.record("--engine safepoint", &line).profile;
        assert_ne!(profile.samples_in("Scenarios.Traps.TakeTurnsOnATinyStack()").count(), 0);
    });
}

#[test]
fn a_sample_fits_into_a_small_signal_stack() {
    with_one_runtime(|dotnet, sandbox| {
        let profile = sandbox.record("", &dotnet.scenario("faults small-signal-stack 256")).profile;
        profile.assert_ran(&["Scenarios.Traps.Afterwards()"], 50);
    });
}

#[test]
fn a_thread_that_blocks_the_agents_signal_is_stopped_all_the_same() {
    each_runtime(|dotnet, sandbox| {
        let line = dotnet.scenario("faults sigurg-blocked");
        let profile = sandbox.record("--engine safepoint", &line).profile;
        assert_ne!(profile.samples_in("Scenarios.Traps.SpinBlockingSigurg()").count(), 0);
    });
}

#[test]
fn handlers_and_their_masks_are_put_back_at_the_end() {
    with_one_runtime(|dotnet, sandbox| {
        let mut program = sandbox.command(&dotnet.scenario("faults masks")).start();
        let pid = program.ready();
        let mut await_changed = |wanted: &str| {
            eventually(&format!("changed={wanted}"), || {
                program.send("");
                (program.expect("changed=") == wanted).then_some(())
            })
        };
        let recorder = sandbox.attach("", pid);
        await_changed("2");
        sandbox.detach(recorder);
        await_quiet(pid);
        await_changed("0");
    });
}
