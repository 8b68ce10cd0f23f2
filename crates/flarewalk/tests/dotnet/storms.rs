//! Beyond their budget, events keep their totals, rare ones survive, and estimates are fair.

use crate::support::*;
use flarewalk_recording::WaitKind;
use serde_json::Value;

const THROWS: u64 = 100_000;

fn number(row: &Value, key: &str) -> u64 {
    row[key].as_u64().unwrap()
}

fn exceptions(sandbox: &Sandbox) -> Value {
    sandbox.report("--view exceptions --json").json()
}

fn rows<'a>(table: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    table[key].as_array().unwrap().iter()
}

/// The count and the rethrows of a type.
fn of_type(table: &Value, name: &str) -> [u64; 2] {
    let row = rows(table, "types").find(|row| row["type"].as_str().unwrap().ends_with(name));
    ["count", "rethrows"].map(|key| number(row.unwrap_or_else(|| panic!("{table:#}")), key))
}

/// The throws of the sites that have all of these somewhere in their rows.
fn thrown(table: &Value, words: &[&str]) -> u64 {
    let has_all = |row: &&Value| words.iter().all(|word| row.to_string().contains(word));
    rows(table, "sites").filter(has_all).map(|row| number(row, "count")).sum()
}

/// How many exceptions were sent with a stack.
fn picks(profile: &Profile) -> usize {
    profile.exceptions.iter().filter(|throw| throw.counted == 0).count()
}

#[test]
fn a_regular_pattern_is_counted_and_one_in_a_million_survives() {
    each_runtime(|dotnet, sandbox| {
        // An exception takes ten times as long before .NET 9.
        let count = if dotnet.major >= 10 { 1_000_000 } else { THROWS };
        let Recorded { profile, run } =
            sandbox.record("", &dotnet.scenario(&format!("storm pattern {count}")));
        let most = 4500 + run.number("elapsed_us") as usize / 1000;
        assert!(picks(&profile) < most, "{} for {most}", picks(&profile));
        assert_says(&run.stderr, "(stacks sampled)");
        let table = exceptions(sandbox);
        assert_says(table["note"].as_str().unwrap(), "The total of each type is exact");
        assert_eq!(of_type(&table, "Refused"), [count / 10 * 9 + 1, 0]);
        assert_eq!(of_type(&table, "Expired"), [count / 10, 0]);
        assert_eq!(thrown(&table, &["Storm.Parse("]), count / 10 * 7 + 1);
        assert_eq!(thrown(&table, &["rare caller", "Storm.Tolerant("]), 1);
        assert_eq!(thrown(&table, &["rare line"]), 1);
        // Only chance tells which catch one stack meets. The picks weigh as their random gaps do,
        // which doubles the variance, and there are at least 60 of them.
        let own = thrown(&table, &[r#""catcher":"Scenarios.Storm.Look("#]) as f64;
        let share = own / (count / 10 * 2) as f64;
        assert!((share - 0.25).abs() < 0.2, "{share}");
        assert_eq!(sandbox.folded_weight("--metric exceptions", "Expired"), count / 10);
    });
}

#[test]
fn rethrows_do_not_count_as_exceptions_in_a_storm() {
    each_runtime(|dotnet, sandbox| {
        let count = if dotnet.major >= 9 { 20_000 } else { 4000 };
        sandbox.record("", &dotnet.scenario(&format!("storm rethrows {count}")));
        let table = exceptions(sandbox);
        assert_eq!(of_type(&table, "Refused"), [count, 2 * count]);
        assert_eq!(of_type(&table, "Expired"), [count, count]);
        assert_eq!(of_type(&table, "ArgumentNullException"), [count, count]);
        assert_eq!(of_type(&table, "DivideByZeroException")[0], count);
        assert_eq!(thrown(&table, &["in a filter", r#""catcher":null"#]), count);
        let in_rethrow = r#""catcher":"Scenarios.Storm.Rethrow("#;
        assert_eq!(thrown(&table, &[in_rethrow]), 5 * count, "{table:#}");
        assert_eq!(thrown(&table, &["(Parameter 'order')"]), count);
        assert_eq!(thrown(&table, &["FormatException", r#""catcher":"Guard("#]), count);
    });
}

#[test]
fn the_unhandled_one_is_told_even_from_the_commonest_stack() {
    each_runtime(|dotnet, sandbox| {
        for (kind, message) in [("unhandled", "fatal"), ("unhandled-await", "awaited")] {
            let line = dotnet.scenario(&format!("storm {kind} 10000"));
            sandbox.recorder("", &line).run().exited_with(exit::UNHANDLED);
            let table = exceptions(sandbox);
            assert_eq!((of_type(&table, "Refused")[0], number(&table, "unhandled")), (10_001, 1));
            assert_eq!(thrown(&table, &[r#""unhandled":true"#, message, "Storm.Tolerate"]), 1);
        }
    });
}

#[test]
fn a_sudden_death_loses_no_count() {
    with_one_runtime(|dotnet, sandbox| {
        sandbox.recorder("", &dotnet.scenario("storm killed 30000")).run();
        let table = exceptions(sandbox);
        assert_eq!([of_type(&table, "Refused")[0], of_type(&table, "Expired")[0]], [27_000, 3000]);
    });
}

#[test]
fn stacks_that_never_repeat_are_sampled_without_bias() {
    each_runtime(|dotnet, sandbox| {
        let count = if dotnet.major >= 9 { THROWS } else { THROWS / 5 };
        let Recorded { profile, run } =
            sandbox.record("", &dotnet.scenario(&format!("storm tangled {count}")));
        assert!(picks(&profile) < 5500 + run.number("elapsed_us") as usize / 1000);
        let table = exceptions(sandbox);
        assert_eq!(of_type(&table, "Refused"), [count, 0]);
        assert_eq!(thrown(&table, &["rare end"]), 1);
        assert_eq!(thrown(&table, &["Storm.Once("]), 1);
        // Some 500 picks or more, weighed by their gaps, deviate by under 3.5 points.
        let share = thrown(&table, &["Storm.Seldom("]) as f64 / count as f64;
        assert!((share - 0.25).abs() < 0.14, "{share}");
    });
}

#[test]
fn allocations_keep_their_bytes() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { profile, run } = sandbox.record("", &dotnet.scenario("storm bytes 8000000"));
        let picks = profile.allocations.iter().filter(|made| !made.summed).count();
        assert!(picks < 4500 + run.number("elapsed_us") as usize / 1000, "{picks}");
        let bytes = |method| sandbox.folded_weight("--metric alloc", method);
        // Of 80,000 samples. Before .NET 10 they keep step with the loop, but not with the type.
        assert_near("all", bytes("Storm.Allocate("), 8_020_000_000, 0.02);
        assert_near("the rare one", bytes("Storm.Export("), 20_000_000, 0.01);
        let objects = sandbox.folded_weight("--metric objects", "Storm.Allocate(");
        assert_near("objects", objects, 8_000_000, 0.03);
        // Counted bytes come late, and many were collected by then. The margin is for uneven rates.
        let fullest = profile.collections.iter().filter_map(|it| it.heap_before_bytes).max();
        let mut sizes: Vec<_> = profile.readings.iter().filter_map(|it| it.heap_bytes).collect();
        sizes.sort_unstable();
        assert!(sizes[sizes.len() / 2] <= 2 * fullest.unwrap(), "{sizes:?} above {fullest:?}");
        if dotnet.major >= 10 {
            assert_near("a quarter", bytes("Storm.Sign("), 2_000_000_000, 0.04);
        }
    });
}

#[test]
fn every_wait_is_timed_and_a_long_one_has_its_own_stack() {
    each_runtime(|dotnet, sandbox| {
        // .NET 8 has no events for wait handles.
        if dotnet.major >= 9 {
            let Recorded { profile, .. } =
                sandbox.record("", &dotnet.scenario("storm waits 20000"));
            let partner = profile.thread("Partner").id;
            let waits = || profile.waits.iter().filter(|wait| wait.kind() == WaitKind::Handle);
            let left = "Scenarios.Storm.Left(int, int, System.Action)";
            let own = || waits().filter(|wait| profile.has(wait.stack, left));
            assert_eq!(waits().filter(|wait| wait.thread == partner).count(), 19_999);
            assert_eq!(own().count(), 20_000);
            assert!(own().any(|wait| wait.borrowed_stack));
            let seldom = "Scenarios.Storm.Seldom(int, System.Action)";
            let long = own().find(|wait| profile.has(wait.stack, seldom) && !wait.borrowed_stack);
            assert!(long.is_some_and(|wait| wait.duration_us >= 150_000), "{long:?}");
            let report = sandbox.report("--view locks").stdout;
            ["were sampled", "Storm.Left("].iter().for_each(|words| assert_says(&report, words));
        }
    });
}

#[cfg(unix)]
#[test]
fn no_thread_waits_for_a_recorder_that_stands_still() {
    use nix::sys::signal::Signal;
    with_one_runtime(|dotnet, sandbox| {
        let mut recorder = sandbox.recorder("", &dotnet.scenario("storm on-demand 50000")).start();
        recorder.ready();
        recorder.signal(Signal::SIGSTOP);
        recorder.send("go");
        recorder.expect("slept=0");
        recorder.signal(Signal::SIGCONT);
        recorder.finish().success();
        assert_eq!(of_type(&exceptions(sandbox), "Refused")[0], 50_000);
    });
}

#[test]
fn the_summary_tells_what_profiling_cost() {
    with_one_runtime(|dotnet, sandbox| {
        let Recorded { profile, run } = sandbox.record("", &dotnet.scenario("exceptions 80000"));
        assert_says(&run.stderr, "Profiling");
        let cost = &sandbox.report("--json").json()["profiling"];
        let own_thread = profile.cpu_in("[profiler]");
        let agent_us = number(cost, "agent_us");
        assert!((own_thread..profile.target_cpu_us()).contains(&agent_us), "{own_thread} {cost}");
        assert!(own_thread > 0 && number(cost, "collector_us") > 1000, "{cost}");
    });
}
