//! The signal with which the runtime stops a thread arrives when the thread is in a blocking call.

use crate::support::*;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

const CALLS: u64 = 15;

fn with_late_signals(line: Vec<String>) -> Vec<String> {
    let preload = format!("LD_PRELOAD={}", target("Scenarios", "liblate.so"));
    [vec!["env".into(), preload, "DOTNET_TieredCompilation=0".into()], line].concat()
}

/// The program's own collections show that the signal does harm every call where nothing mends it.
#[track_caller]
fn assert_calls_survive_samples(sandbox: &Sandbox, scenario: impl Fn(&str) -> Vec<String>) {
    let counts = |run: &Finished| ["calls", "harmed"].map(|key| run.number(key));
    let plain = sandbox.run(&with_late_signals(scenario("faults late collecting"))).success();
    assert_eq!(counts(&plain), [CALLS, CALLS], "{plain:?}");
    let line = with_late_signals(scenario("faults late quiet"));
    let Recorded { run, profile } = sandbox.record("--engine safepoint", &line);
    assert_eq!(counts(&run), [CALLS, 0], "{run:?}");
    assert_ne!(profile.samples_in("Scenarios.LateSignals.CallUntilHit(int*, int)").count(), 0);
}

#[test]
fn the_safepoint_engine_interrupts_no_call() {
    each_runtime(|dotnet, sandbox| {
        assert_calls_survive_samples(sandbox, |words| dotnet.scenario(words));
    });
}

#[test]
#[ignore = "needs the C library that `cargo xtask windows-env` unpacks"]
fn on_glibc_2_41_the_safepoint_engine_interrupts_no_call() {
    let libraries = PathBuf::from(variable("FLAREWALK_TEST_NEW_GLIBC"));
    each_runtime(|dotnet, sandbox| {
        // The host looks for the runtime beside the file that the kernel ran, which is the loader.
        let loader = sandbox.folder("root").join("dotnet");
        std::fs::copy(libraries.join("ld-linux-x86-64.so.2"), &loader).unwrap();
        for folder in ["host", "shared"] {
            symlink(dotnet.root().join(folder), loader.with_file_name(folder)).unwrap();
        }
        let [loader, libraries] = [&loader, &libraries].map(|path| path.display().to_string());
        let prefix = vec![loader, "--library-path".into(), libraries];
        assert_calls_survive_samples(sandbox, |words| {
            [prefix.clone(), dotnet.scenario(words)].concat()
        });
    });
}

#[test]
fn an_attach_and_its_last_collection_interrupt_no_call() {
    each_runtime(|dotnet, sandbox| {
        let line = with_late_signals(dotnet.scenario("faults late-on-request"));
        let mut target = sandbox.command(&line).start();
        let pid = target.ready();
        target.ask("spin");
        let recorder = sandbox.attach("--heap", pid);
        assert_eq!(target.expect("harmed="), "0", "at the attach");
        target.ask("spin");
        sandbox.detach(recorder);
        assert_eq!(target.expect("harmed="), "0", "at the last collection");
        target.finish().success();
    });
}
