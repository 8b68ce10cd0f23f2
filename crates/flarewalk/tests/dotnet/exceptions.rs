//! Throws are recorded with where it came from and where it went.

use crate::support::*;
use flarewalk_recording::Exception;

fn of_type<'a>(profile: &'a Profile, name: &str) -> Vec<&'a Exception> {
    profile.exceptions.iter().filter(|e| profile.text(e.type_name) == name).collect()
}

#[track_caller]
fn assert_route(profile: &Profile, exception: &Exception, catcher: &str, thrower: &str) {
    let names = profile.names(exception.stack);
    assert!(profile.has_in_order(exception.stack, &[catcher, thrower]), "{names:?}");
    assert!(profile.is_whole(exception.stack), "{names:?}");
    assert_eq!(
        exception.catcher.map(|id| profile.frames[id as usize].name.as_str()),
        Some(catcher)
    );
    assert!(!exception.unhandled);
}

#[test]
fn exact_mode_keeps_a_hundred_thousand_throws_from_eight_threads() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { profile, .. } =
            sandbox.record("--exceptions exact", &dotnet.scenario("exceptions 100000"));
        let thrown = of_type(&profile, "Scenarios.OutOfStockException");
        assert_eq!(thrown.len(), 100_000);
        for number in 0..8 {
            let thread = profile.thread(&format!("Thrower {number}")).id;
            assert_eq!(thrown.iter().filter(|e| e.thread == thread).count(), 12_500);
        }
        for exception in thrown {
            assert_eq!(profile.text(exception.message.unwrap()), "no lamps for card 4111-secret");
            let catcher = "Scenarios.Exceptions.CatchOrdinary()";
            assert_route(&profile, exception, catcher, "Scenarios.Exceptions.Throw()");
        }
        let exported =
            sandbox.folded_weight("--metric exceptions", ";Scenarios.OutOfStockException");
        assert_eq!(exported, 100_000);
    });
}

#[test]
fn null_dereferences_are_there_too() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { profile, .. } = sandbox.record("", &dotnet.scenario("exceptions 0"));
        let thrown = of_type(&profile, "System.NullReferenceException");
        assert_eq!(thrown.len(), 100);
        for exception in thrown {
            let thrower = "Scenarios.Exceptions.Dereference(Scenarios.Small)";
            assert_route(&profile, exception, "Scenarios.Exceptions.CatchNull()", thrower);
        }
    });
}

#[test]
fn an_unhandled_exception_is_marked() {
    each_runtime(|dotnet, sandbox| {
        sandbox
            .recorder("", &dotnet.scenario("ending unhandled"))
            .run()
            .exited_with(exit::UNHANDLED);
        let profile = sandbox.profile();
        let thrown = of_type(&profile, "System.InvalidOperationException");
        let [exception] = thrown[..] else { panic!("{thrown:?}") };
        assert!(exception.unhandled && exception.catcher.is_none(), "{exception:?}");
        assert!(profile.has(exception.stack, "Scenarios.Ending.Throw()"));
        assert_says(&sandbox.report("--view exceptions").stdout, "unhandled");
    });
}

#[test]
fn messages_can_be_kept_out_of_the_file() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { profile, .. } =
            sandbox.record("--no-messages", &dotnet.scenario("exceptions 80"));
        assert_eq!(of_type(&profile, "Scenarios.OutOfStockException").len(), 80);
        assert!(profile.run.messages_withheld);
        assert!(profile.exceptions.iter().all(|exception| exception.message.is_none()));
        assert!(!format!("{:?}", *profile).contains("4111-secret"));
    });
}

#[test]
fn they_can_be_left_out() {
    with_one_runtime(|dotnet, sandbox| {
        let Recorded { profile, run } =
            sandbox.record("--exceptions off", &dotnet.scenario("exceptions 80"));
        assert!(profile.exceptions.is_empty() && !profile.compilations.is_empty());
        assert!(!run.stderr.contains("Exceptions"), "{}", run.stderr);
        assert_says(&sandbox.report("").stdout, "Exceptions    not recorded");
        assert_says(&sandbox.report("--view exceptions").stdout, "--exceptions off");
    });
}
