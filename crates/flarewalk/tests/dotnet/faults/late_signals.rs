//! The signal with which the runtime stops a thread arrives when the thread is in a blocking call.

use crate::footprint::Footprint;
use crate::support::*;

const CALLS: u64 = 17;

fn with_late_signals(line: Vec<String>) -> Vec<String> {
    let preload = format!("LD_PRELOAD={}", target("Scenarios", "liblate.so"));
    [vec!["env".into(), preload, "DOTNET_TieredCompilation=0".into()], line].concat()
}

/// The program's own collections show that the signal does harm every call where nothing mends it.
#[test]
fn the_safepoint_engine_interrupts_no_call() {
    each_runtime(|dotnet, sandbox| {
        let counts = |run: &Finished| ["calls", "harmed"].map(|key| run.number(key));
        let line = |words| with_late_signals(dotnet.scenario(words));
        let plain = sandbox.run(&line("faults late collecting")).success();
        assert_eq!(counts(&plain), [CALLS, CALLS], "{plain:?}");
        let Recorded { run, profile } =
            sandbox.record("--engine safepoint", &line("faults late quiet"));
        assert_eq!(counts(&run), [CALLS, 0], "{run:?}");
        assert_ne!(profile.samples_in("Scenarios.LateSignals.CallUntilHit(int*, int)").count(), 0);
    });
}

/// The second collection would never begin if the runtime still waited for the first one's signal.
#[test]
fn an_attach_and_its_last_collection_interrupt_no_call() {
    each_runtime(|dotnet, sandbox| {
        let line = with_late_signals(dotnet.scenario("faults late-on-request"));
        let mut target = sandbox.command(&line).start();
        let pid = target.ready();
        for flags in ["--heap", "--live"] {
            target.ask("spin");
            sandbox.detach(sandbox.attach(flags, pid));
            assert_eq!(target.expect("harmed="), "0", "{flags}");
        }
        target.finish().success();
    });
}

#[test]
fn a_thread_that_leaves_the_runtime_before_its_signal_comes_lives() {
    each_runtime(|dotnet, sandbox| {
        let mut target =
            sandbox.command(&with_late_signals(dotnet.scenario("faults late-stray"))).start();
        let pid = target.ready();
        let recorder = sandbox.attach("--engine safepoint", pid);
        target.ask("stray");
        sandbox.detach(recorder);
        assert_eq!(Footprint::of(pid).timers, 0);
        target.finish().success();
    });
}
