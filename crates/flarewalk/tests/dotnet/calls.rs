//! `--calls` counts and times exactly, and changes no result.

use crate::support::*;
use flarewalk_recording::{Calls, StackId};
use std::collections::BTreeMap;

/// A call path with short names, such as `Outer Inner`.
fn path(profile: &Profile, stack: StackId) -> String {
    let short = |name: &str| name.split('(').next().unwrap().rsplit('.').next().unwrap().to_owned();
    profile.names(stack).into_iter().map(short).collect::<Vec<_>>().join(" ")
}

fn by_path(profile: &Profile, figure: fn(&Calls) -> u64) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    for calls in &profile.calls {
        *sums.entry(path(profile, calls.stack)).or_default() += figure(calls);
    }
    sums
}

#[test]
fn counts_are_exact_through_exceptions_recursion_and_promotion() {
    each_runtime(|dotnet, sandbox| {
        let line = dotnet.scenario("calls");
        let Recorded { run, profile } = sandbox.record("--calls Scenarios.Traced.*", &line);
        assert_eq!(run.text("checksum"), sandbox.run(&line).success().text("checksum"));

        let mut counts = by_path(&profile, |calls| calls.count);
        let recursive: Vec<_> =
            counts.extract_if(.., |path, _| path.starts_with("Fibonacci")).collect();
        assert_eq!(recursive.len(), 15, "one path for each depth");
        assert_eq!(recursive.iter().map(|(_, count)| count).sum::<u64>(), 1973);
        // A tail call replaces its caller, but only if the JIT chooses to make one.
        let tail = counts.extract_if(.., |path, _| path.ends_with("TailCallee"));
        assert_eq!(tail.map(|(_, count)| count).sum::<u64>(), 100);
        let expected = [
            ("Catcher", 100),
            ("Catcher AfterCatch", 100),
            ("Catcher Unwound", 100),
            ("Catcher Unwound Thrower", 100),
            ("Doubles", 10_000),
            ("Integers", 10_000),
            ("Outer", 10),
            ("Outer Inner", 20),
            ("Shared", 3000),
            ("TailCaller", 100),
            ("Tiny", 10_000),
            ("Vectors", 10_000),
        ];
        assert_eq!(counts, expected.map(|(path, count)| (path.to_owned(), count)).into());

        for number in 0..3 {
            let thread = profile.thread(&format!("Caller {number}")).id;
            let own = profile.calls.iter().filter(|calls| calls.thread == thread);
            assert_eq!(own.map(|calls| calls.count).sum::<u64>(), 1000);
        }
        assert_eq!(sandbox.folded_weight("--metric calls", "Scenarios.Traced.Tiny(int)"), 10_000);
        assert_says(&sandbox.report("--view calls --json").json().to_string(), "Traced.Outer()");
    });
}

#[test]
fn times_and_spans_agree_with_a_stopwatch() {
    each_runtime_alone(|dotnet, sandbox| {
        let flags = "--calls Scenarios.Traced.Outer --calls *.Inn?r";
        let Recorded { run, profile } = sandbox.record(flags, &dotnet.scenario("calls"));
        let (outer, inner) = (run.number("outer_us"), run.number("inner_us"));
        let own = by_path(&profile, |calls| calls.self_ns);
        assert_eq!(own.len(), 2, "{own:?}");
        assert_near("the callee", own["Outer Inner"] / 1000, inner, 0.05);
        assert_near("the caller's own time", own["Outer"] / 1000, outer - inner, 0.1);

        let spans = |wanted: &str| -> Vec<_> {
            let own = profile.call_spans.iter().filter(|span| path(&profile, span.stack) == wanted);
            own.map(|span| span.time_ns..span.time_ns + span.duration_ns).collect()
        };
        let (outers, inners) = (spans("Outer"), spans("Outer Inner"));
        assert_eq!((outers.len(), inners.len()), (10, 20));
        assert_near(
            "the spans",
            outers.iter().map(|s| (s.end - s.start) / 1000).sum(),
            outer,
            0.05,
        );
        assert!(inners.iter().all(|i| outers.iter().any(|o| o.start <= i.start && i.end <= o.end)));
    });
}

#[test]
fn counts_stay_exact_past_the_cap_on_spans() {
    each_runtime(|dotnet, sandbox| {
        let line = dotnet.scenario("call-loop 20000000");
        let Recorded { run, profile } = sandbox.record("--calls Scenarios.CallLoop.Step", &line);
        assert_eq!(by_path(&profile, |calls| calls.count)["Step"], run.number("calls"));
        assert!((1..20_000_000).contains(&profile.call_spans.len()));
        let told = profile.notes.join("\n") + &format!("{:?}", profile.losses);
        assert_says(&told, "span");
    });
}

#[test]
fn a_glob_that_matched_nothing_is_reported() {
    each_runtime(|dotnet, sandbox| {
        let flags = "--calls Scenarios.Hello.Run --calls Scenarios.Helo.*";
        let Recorded { run, profile } = sandbox.record(flags, &dotnet.scenario("hello"));
        assert_says(&run.stderr, "Scenarios.Helo.*");
        assert_eq!(by_path(&profile, |calls| calls.count), [("Run".to_owned(), 1)].into());
    });
}

#[test]
fn the_hooks_own_cost_is_taken_out() {
    each_runtime_alone(|dotnet, sandbox| {
        let line = dotnet.scenario("call-loop 20000000");
        let Recorded { run, profile } = sandbox.record("--calls Scenarios.CallLoop.Step", &line);
        // The loop's time is nearly all the hooks', and half of that falls between their clock reads.
        let own_us = by_path(&profile, |calls| calls.self_ns)["Step"] / 1000;
        assert!(own_us * 3 < run.number("elapsed_us"), "{own_us} µs in {run:?}");
    });
}
