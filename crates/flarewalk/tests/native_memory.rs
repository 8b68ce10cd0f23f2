//! The allocations and the resident memory of native programs.

mod native_programs;
mod support;

use native_programs::{ENGINES, build};
use support::{Launch, Sandbox, assert_near, assert_says};

/// Over 1,100 samples stand for it, with a standard error of at most 2.6%.
const SITE_BYTES: u64 = 100_000_000;
const BUILD: &str =
    "g++ -O2 -w -pthread -o blocks blocks.cpp\ngcc -O2 -shared -fPIC -o libkeeper.so keeper.c";
const ALLOCATORS: [&str; 3] = ["", "libjemalloc.so.2", "libmimalloc.so.2"];

fn record(sandbox: &Sandbox, flags: &str, allocator: &str, mode: &str) -> support::Recorded {
    let mut recorder = sandbox.recorder(&format!("--native-alloc {flags}"), &["./blocks", mode]);
    let recorded = sandbox.recorded(recorder.env("LD_PRELOAD", allocator));
    assert!(!recorded.run.stderr.contains("cannot be preloaded"), "{}", recorded.run.stderr);
    recorded
}

#[test]
fn each_site_is_estimated_within_a_tenth_under_each_allocator() {
    let sandbox = build(BUILD);
    for (allocator, engine) in
        ALLOCATORS.map(|it| (it, ENGINES[0])).into_iter().chain([("", ENGINES[1])])
    {
        assert_eq!(record(&sandbox, engine, allocator, "sites").profile.losses, []);
        let [allocated, live] =
            ["native_alloc", "native_live"].map(|it| sandbox.folded(&format!("--metric {it}")));
        let bytes = |stacks: &[(String, u64)], site: &str| {
            stacks.iter().filter(|it| it.0.contains(site)).map(|it| it.1).sum()
        };
        for site in
            ["small", "zeroed", "aligned", "objects", "grown", "mapped", "at_load", "in_child"]
        {
            assert_near(
                &format!("{site} {allocator} {engine}"),
                bytes(&live, &format!(";keep_{site};")),
                SITE_BYTES,
                0.1,
            );
        }
        assert_near("handed over", bytes(&allocated, ";hand_over;"), SITE_BYTES, 0.1);
        // Its samples are thinned to some thousands, of unequal weight.
        assert_near("churn", bytes(&allocated, ";churn;"), 40 * SITE_BYTES, 0.25);
        assert!(
            bytes(&live, ";hand_over;") + bytes(&live, ";churn;") < SITE_BYTES / 100,
            "{allocator}"
        );
        assert_near("all", bytes(&live, ""), 8 * SITE_BYTES, 0.05);
    }
}

#[test]
fn ending_threads_signals_forks_and_failures_go_as_without() {
    let sandbox = build(BUILD);
    for allocator in ALLOCATORS {
        assert_eq!(
            record(&sandbox, "", allocator, "awkward").run.number("faults"),
            0,
            "{allocator}"
        );
        assert!(sandbox.folded_weight("--metric native_alloc", "on_alarm") > 0);
        assert!(
            sandbox.folded_weight("--metric native_live", ";malloc") < 3_000_000,
            "{allocator}"
        );
    }
}

#[test]
fn a_static_program_says_why_it_has_no_samples() {
    let sandbox = build("g++ -O2 -w -static -pthread -o blocks blocks.cpp");
    let run = sandbox.record("--native-alloc", &["./blocks", "pairs", "5000000"]).run;
    assert_says(&run.stderr, "must be linked dynamically");
}

#[test]
fn resident_memory_is_divided_as_it_was_allocated() {
    let sandbox = build(BUILD);
    let mut program = sandbox.command(&["./blocks", "parts"]).start();
    let pid = program.ready();
    let refusal = sandbox.flarewalk(&format!("record --native-alloc -p {pid}")).run().refusal();
    assert_says(&refusal, "only from the start");
    let recorder = sandbox.attach("", pid);
    support::eventually("a footprint is written", || {
        support::Profile::peek(&sandbox.path(Sandbox::FILE)).filter(|it| !it.footprints.is_empty())
    });
    let profile = sandbox.detach(recorder);
    let reading = &sandbox.report("--view memory --json").json()["readings"][0];
    let parts = reading["parts"].as_array().unwrap();
    let bytes = |part: &serde_json::Value| part["bytes"].as_u64().unwrap();
    assert_eq!(parts.iter().map(bytes).sum::<u64>(), profile.footprints[0].resident_bytes);
    for (name, megabytes) in
        [("malloc, used", 70), ("malloc, free", 30), ("other", 20), ("thread stacks", 4)]
    {
        let part = parts.iter().find(|part| part["name"] == name).unwrap();
        assert_near(name, bytes(part), megabytes * 1_000_000, 0.05);
    }
    program.finish().success();
}
