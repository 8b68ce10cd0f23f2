//! Runtimes whose events the agent cannot hear, which it records through callbacks, as it does .NET
//! Framework. `cargo xtask test --all-runtimes` and `test-windows` install some and run these.

use crate::support::*;
use flarewalk_recording::{AllocationMode, CollectionKind};

/// Runs a test with each old host, and a way to spell a scenario for it.
fn each_old_runtime(test: impl Fn(&dyn Fn(&str) -> Vec<String>, &Sandbox)) {
    let hosts = std::env::var_os("FLAREWALK_TEST_OLD_DOTNET").expect("the paths of old hosts");
    for host in std::env::split_paths(&hosts) {
        println!("on {}", host.display());
        let scenario = |words: &str| Dotnet::legacy_scenario(&host.to_string_lossy(), words);
        with_one_runtime(|_, sandbox| test(&scenario, sandbox));
    }
}

#[test]
#[ignore = "needs an old .NET"]
fn samples_have_their_names_and_callers() {
    each_old_runtime(|scenario, sandbox| {
        let Recorded { profile, run } = sandbox.record("", &scenario("split 2000"));
        let cpu_us = ["Sixty", "Thirty", "Ten"].map(|name| {
            let method = format!("Scenarios.Split.{name}(double)");
            let path = ["Scenarios.Program.Main(string[])", "Scenarios.Split.Caller()", &method];
            profile.cpu_us(|sample| profile.has_in_order(sample.stack, &path))
        });
        let total: u64 = cpu_us.iter().sum();
        assert_share(&profile.heaviest(|_| true), total, profile.target_cpu_us(), 0.7);
        // With 400 samples, ten points are four standard errors of the largest share.
        for (cpu_us, share) in cpu_us.into_iter().zip([0.6, 0.3, 0.1]) {
            assert!((cpu_us as f64 / total as f64 - share).abs() < 0.1, "{cpu_us} of {total}");
        }
        let compiled = |name| {
            profile.compilations.iter().any(|c| profile.frames[c.method as usize].name == name)
        };
        assert!(compiled("Scenarios.Split.Caller()"));
        assert_says(&run.stderr, "older than .NET 8");
        let version = sandbox.run(&scenario("hello")).success().text("runtime");
        assert_eq!(profile.processes[0].runtime_version, Some(version));
        assert_eq!(profile.processes[0].allocation_mode(), AllocationMode::Off);
    });
}

#[test]
#[ignore = "needs an old .NET"]
fn every_exception_has_its_type_stack_and_catcher() {
    each_old_runtime(|scenario, sandbox| {
        let Recorded { profile, .. } = sandbox.record("", &scenario("exceptions 400"));
        for (class, thrower, catcher, count) in [
            ("Scenarios.OutOfStockException", "Throw()", "CatchOrdinary()", 400),
            ("System.NullReferenceException", "Dereference(Scenarios.Small)", "CatchNull()", 100),
        ] {
            let [thrower, catcher] =
                [thrower, catcher].map(|name| format!("Scenarios.Exceptions.{name}"));
            let thrown: Vec<_> =
                profile.exceptions.iter().filter(|e| profile.text(e.type_name) == class).collect();
            assert_eq!(thrown.len(), count, "{class}");
            for exception in thrown {
                assert!(
                    profile.has_in_order(exception.stack, &[&catcher, &thrower]),
                    "{:?}",
                    profile.names(exception.stack)
                );
                assert_eq!(profile.frames[exception.catcher.unwrap() as usize].name, catcher);
            }
        }
    });
}

#[test]
#[ignore = "needs an old .NET"]
fn collections_objects_and_calls_are_counted() {
    each_old_runtime(|scenario, sandbox| {
        let Recorded { profile, run } = sandbox.record("", &scenario("collections"));
        for generation in 0..=2 {
            let counted =
                profile.collections.iter().filter(|gc| gc.generation >= generation).count();
            assert_eq!(counted as u64, run.number(&format!("count_{generation}")));
        }
        assert_eq!(profile.collections.iter().filter(|gc| gc.reason == "induced").count(), 6);
        for gc in &profile.collections {
            assert_eq!((gc.kind(), gc.pauses.len()), (CollectionKind::Blocking, 1));
            assert!(
                profile.has(gc.stack, "Scenarios.Program.Collect()"),
                "{:?}",
                profile.names(gc.stack)
            );
            assert!(gc.generation_bytes.iter().sum::<u64>() > 0);
        }

        let flags = "--alloc exact --calls Scenarios.Objects.Make";
        let Recorded { profile, .. } = sandbox.record(flags, &scenario("objects 5000 3"));
        let made = profile.allocations.iter().filter(|a| {
            profile.text(a.type_name) == "Scenarios.Small"
                && profile.has(a.stack, "Scenarios.Objects.Make()")
        });
        assert_eq!(made.map(|allocation| allocation.objects).sum::<u64>(), 5000);
        assert_eq!(profile.calls.iter().map(|calls| calls.count).sum::<u64>(), 5000);
    });
}

/// All of its code is looked up while it shuts down, when a second thread could answer as well.
#[test]
#[ignore = "needs an old .NET"]
fn a_program_that_ends_at_once_always_has_its_names() {
    each_old_runtime(|scenario, _| {
        let line = scenario("objects 10 3");
        let record = || {
            for _ in 0..15 {
                let Recorded { profile, .. } = Sandbox::new().record("--alloc exact", &line);
                let made = |stack| profile.has(stack, "Scenarios.Objects.Make()");
                assert!(profile.allocations.iter().any(|allocation| made(allocation.stack)));
            }
        };
        std::thread::scope(|scope| {
            (0..if cfg!(unix) { 4 } else { 1 }).for_each(|_| _ = scope.spawn(record))
        });
    });
}

#[test]
#[ignore = "needs an old .NET"]
fn what_needs_a_newer_runtime_is_refused_and_the_program_runs_unharmed() {
    each_old_runtime(|scenario, sandbox| {
        for flag in ["--live", "--heap", "--async"] {
            let run = sandbox.recorder(flag, &scenario("hello")).run().success();
            assert_says(&run.stdout, "runtime=");
            assert_says(&run.stderr, &format!("`{flag}` needs .NET 8"));
        }
        let mut program = sandbox.command(&scenario("wait")).start();
        crate::doctor::assert_diagnosed(
            |words| sandbox.flarewalk(words).run(),
            program.ready(),
            ".NET 8",
        );
        program.finish().success();
    });
}
