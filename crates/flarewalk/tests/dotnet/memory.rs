//! Native allocations, and resident memory by part.

use crate::support::*;
use serde_json::Value;

/// About 1,100 samples stand for it, with a standard error of 2.1%.
const SITE_BYTES: u64 = 100_000_000;

fn start(dotnet: &Dotnet, sandbox: &Sandbox) -> (Running, u32) {
    let mut program = sandbox.command(&dotnet.scenario("unmanaged")).start();
    let pid = program.ready();
    (program, pid)
}

fn bytes(sandbox: &Sandbox, metric: &str, method: &str) -> u64 {
    sandbox.folded_weight(&format!("--metric {metric}"), &format!("Unmanaged.{method}("))
}

fn findings(sandbox: &Sandbox) -> String {
    sandbox.report("--json").json()["findings"].to_string()
}

#[test]
fn native_blocks_have_their_managed_callers_and_are_followed_to_their_free() {
    each_runtime(|dotnet, sandbox| {
        let mut recorder =
            sandbox.recorder("--native-alloc", &dotnet.scenario("unmanaged")).start();
        recorder.ready();
        ["keep", "release", "keep", "import", "churn"].iter().for_each(|it| recorder.ask(it));
        recorder.finish().success();
        for (method, allocated, live) in [("Keep", 2, 1), ("Import", 1, 1), ("Churn", 1, 0)] {
            assert_near(
                method,
                bytes(sandbox, "native_alloc", method),
                allocated * SITE_BYTES,
                0.1,
            );
            assert!(
                bytes(sandbox, "native_live", method).abs_diff(live * SITE_BYTES) < SITE_BYTES / 10,
                "{method}"
            );
        }
        let stacks = sandbox.folded("--metric native_live --frame Unmanaged.Keep");
        let (heaviest, _) = stacks.iter().max_by_key(|(_, weight)| weight).unwrap();
        // `Marshal.AllocHGlobal` ends in a jump on .NET 8, and so leaves no frame there.
        assert!(
            heaviest.contains("NativeMemory.Alloc(") && heaviest.ends_with(";malloc"),
            "{heaviest}"
        );
        assert!(
            stacks
                .iter()
                .all(|(stack, _)| !stack.contains("flarewalk") && !stack.contains("[broken"))
        );
    });
}

#[test]
fn an_attach_counts_only_later_blocks_and_leaves_the_program_working() {
    each_runtime(|dotnet, sandbox| {
        let (mut program, pid) = start(dotnet, sandbox);
        for _ in 0..2 {
            program.ask("keep");
            let recorder = sandbox.attach("--native-alloc", pid);
            ["release", "keep", "import", "churn"].iter().for_each(|it| program.ask(it));
            sandbox.detach(recorder);
            assert_near("kept", bytes(sandbox, "native_live", "Keep"), SITE_BYTES, 0.1);
            assert_near("imported", bytes(sandbox, "native_live", "Import"), SITE_BYTES, 0.1);
            // No more than its last round of 2 MB, whose addresses were not used again.
            assert!(bytes(sandbox, "native_live", "Churn") < SITE_BYTES / 10);
            ["import", "release"].iter().for_each(|it| program.ask(it));
        }
        program.finish().success();
    });
}

fn named(rows: &Value, name: &str, key: &str) -> u64 {
    rows.as_array().unwrap().iter().find(|row| row["name"] == name).unwrap()[key].as_u64().unwrap()
}

#[test]
fn the_parts_add_up_and_the_heap_is_known_before_any_collection() {
    each_runtime(|dotnet, sandbox| {
        for server in ["0", "1"] {
            let mut program = sandbox
                .command(&dotnet.scenario("unmanaged"))
                .env("DOTNET_gcServer", server)
                .start();
            let pid = program.ready();
            ["objects", "keep"].iter().for_each(|it| program.ask(it));
            let profile = sandbox.detach(sandbox.attach("", pid));
            assert_eq!(profile.collections, []);
            assert_near("the gauge", profile.readings[0].heap_bytes.unwrap(), SITE_BYTES, 0.03);

            let reading = &sandbox.report("--view memory --json").json()["readings"][0];
            let (part, resident) = (
                |name| named(&reading["parts"], name, "bytes"),
                reading["resident_bytes"].as_u64().unwrap(),
            );
            assert_near("resident", resident, profile.readings[0].resident_bytes, 0.02);
            assert_near(
                "large objects",
                named(&reading["generations"], "large objects", "used_bytes"),
                SITE_BYTES,
                0.01,
            );
            assert_near("the GC heap", part("GC heap"), SITE_BYTES, 0.05);
            // The runtime has some megabytes of its own there.
            assert_near("malloc", part("malloc, used"), SITE_BYTES + 5_000_000, 0.06);
            assert!(part("other") < 3_000_000 && part("mapped files") > 5_000_000, "{reading:#}");
            assert!(
                ["JIT code and runtime", "thread stacks", "profiler"]
                    .map(part)
                    .iter()
                    .all(|&it| it > 0)
            );
            program.finish().success();
        }
    });
}

#[test]
fn gaps_that_no_collection_closes_are_a_finding_and_a_purge_is_none() {
    with_one_runtime(|dotnet, sandbox| {
        for (command, is_found) in [("fragment", true), ("purge", false)] {
            let mut recorder = sandbox.recorder("", &dotnet.scenario("unmanaged")).start();
            recorder.ready();
            recorder.ask(command);
            recorder.finish().success();
            assert_eq!(
                findings(sandbox).contains("fragmented_heap"),
                is_found,
                "{}",
                sandbox.report("--view gc").stdout
            );
        }
    });
}

#[test]
fn without_the_flag_native_growth_is_found_and_the_flag_is_named() {
    with_one_runtime(|dotnet, sandbox| {
        let (mut program, pid) = start(dotnet, sandbox);
        let recorder = sandbox.attach("", pid);
        for step in 0..4 {
            (step > 0).then(|| program.ask("keep"));
            let is_seen = |it: &Profile| {
                it.footprints.last().is_some_and(|it| it.resident_bytes > step * SITE_BYTES)
            };
            eventually("the footprint is written", || {
                Profile::peek(&sandbox.path(Sandbox::FILE)).filter(is_seen)
            });
            // Only one step is no leak.
            assert!(step != 1 || !findings(sandbox).contains("native_growth"));
        }
        sandbox.detach(recorder);
        assert_says(&findings(sandbox), "`record --native-alloc` shows which code");
        program.finish().success();
    });
}
