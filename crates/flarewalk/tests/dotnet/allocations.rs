//! Sampled and exact allocations, and what stays alive.

use crate::support::*;
use flarewalk_recording::{Allocation, AllocationMode, Heap};

/// Bytes and objects of one type, allocated under a method.
fn total(profile: &Profile, method: &str, type_name: &str) -> (u64, u64) {
    let wanted =
        |a: &&Allocation| profile.text(a.type_name) == type_name && profile.has(a.stack, method);
    let found = || profile.allocations.iter().filter(wanted);
    (found().map(|a| a.bytes).sum(), found().map(|a| a.objects).sum())
}

#[test]
fn sampling_tells_two_alternating_types_apart() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { run, profile } = sandbox.record("", &dotnet.scenario("allocations"));
        let alternate = "Scenarios.Allocations.Alternate(long)";
        let [small, big] =
            ["Scenarios.Small", "Scenarios.Big"].map(|t| total(&profile, alternate, t));
        let truth = ["small_bytes", "big_bytes"].map(|key| run.number(key));
        assert_near("both types", small.0 + big.0, truth[0] + truth[1], 0.05);
        assert_eq!(profile.processes[0].allocation_mode(), AllocationMode::Sampled);
        // The smaller type gets 7,000 samples, for a standard error of 1.2%.
        assert_near("small bytes", small.0, truth[0], 0.05);
        assert_near("big bytes", big.0, truth[1], 0.05);
        assert_near("small objects", small.1, run.number("pairs"), 0.05);
        assert_near("big objects", big.1, run.number("pairs"), 0.05);

        for (method, type_name, heap, key) in [
            ("Scenarios.Allocations.Large()", "byte[]", Heap::Large, "large_bytes"),
            ("Scenarios.Allocations.Pinned()", "int[]", Heap::Pinned, "pinned_bytes"),
        ] {
            assert_near(key, total(&profile, method, type_name).0, run.number(key), 0.05);
            let mut arrays = profile.allocations.iter().filter(|a| profile.has(a.stack, method));
            assert!(arrays.all(|a| a.heap() == heap || profile.text(a.type_name) != type_name));
        }
        let folded = sandbox.folded("--metric alloc");
        let leaves = folded.iter().filter(|(stack, _)| stack.ends_with(";Scenarios.Big"));
        assert_near("the export", leaves.map(|line| line.1).sum(), big.0, 0.01);
    });
}

#[test]
fn allocations_can_be_left_out() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { profile, .. } =
            sandbox.record("--alloc off", &dotnet.scenario("objects 1000000 1"));
        assert_eq!(profile.processes[0].allocation_mode(), AllocationMode::Off);
        assert_eq!(profile.allocations, []);
    });
}

#[test]
fn exact_mode_counts_every_object_in_a_small_file() {
    each_runtime(|dotnet, sandbox| {
        let line = dotnet.scenario("objects 3000000 30");
        let Recorded { profile, .. } = sandbox.record("--alloc exact", &line);
        assert_eq!(profile.processes[0].allocation_mode(), AllocationMode::Exact);
        let make = "Scenarios.Objects.Make()";
        assert_eq!(total(&profile, make, "Scenarios.Small"), (72_000_000, 3_000_000));
        let mut path = vec!["Scenarios.Program.Main(string[])"];
        path.extend(["Scenarios.Objects.Descend(int, int)"; 30]);
        path.push(make);
        for allocation in profile.allocations.iter().filter(|a| profile.has(a.stack, make)) {
            let names = profile.names(allocation.stack);
            assert!(profile.has_in_order(allocation.stack, &path), "{names:?}");
        }

        let assorted = |type_name| total(&profile, "Scenarios.Objects.Assorted(int)", type_name);
        assert_eq!(assorted("byte[]"), (1_024_000, 1000));
        assert_eq!(assorted("System.Collections.Generic.List<int>"), (32_000, 1000));
        assert_eq!(assorted("double"), (24_000, 1000));

        assert_eq!(profile.losses, []);
        assert!(profile.allocations.len() < 30_000, "{} records", profile.allocations.len());
        assert_eq!(sandbox.folded_weight("--metric objects", ";Scenarios.Small"), 3_000_000);
    });
}

#[track_caller]
pub fn assert_leak(profile: &Profile) {
    let alive = |method: &str, at_us: u64| -> u64 {
        let found = profile.survivors.iter().filter(|survivor| {
            survivor.allocation.time_us <= at_us
                && survivor.freed_us.is_none_or(|freed| freed > at_us)
                && profile.has(survivor.allocation.stack, method)
        });
        found.map(|survivor| survivor.allocation.bytes).sum()
    };
    let (keep, end) = ("Scenarios.Leak.Keep()", profile.duration_us);
    // The leak gets 2,000 samples, for a standard error of 2.3%.
    assert_near("the leak", alive(keep, end), 200_000_000, 0.1);
    assert_eq!(alive("Scenarios.Leak.Discard()", end), 0);
    let growing = |step| (20_000_000..180_000_000).contains(&alive(keep, end * step / 100));
    assert!((1..100).any(growing), "the leak does not grow over time");
}

#[test]
fn a_leak_stands_out_from_garbage() {
    each_runtime(|dotnet, sandbox| {
        assert_leak(&sandbox.record("--live", &dotnet.scenario("leak")).profile);
        let exported = sandbox.folded_weight("--metric live", "Scenarios.Leak.Keep()");
        assert_near("the export", exported, 200_000_000, 0.1);
    });
}
