//! A reader is told what the runtime did, whose code is whose, and what was only idle.

use crate::layouts;
use crate::support::*;
use serde_json::{Value, json};
use std::fs;

/// Asserts that under a step of the scenario, the stacks with one of these frames have this share.
#[track_caller]
fn assert_step(stacks: &[(String, u64)], step: &str, works: &[&str], least: f64) {
    let inside = || stacks.iter().filter(|it| it.0.contains(&format!("RuntimeWork.{step}(")));
    // The agent's share depends on how it was built.
    let inside = || inside().filter(|it| !it.0.ends_with("[profiler]"));
    let named = inside().filter(|it| works.iter().any(|work| it.0.contains(work)));
    let what =
        format!("{works:?} in {:#?}", inside().filter(|it| it.1 > 10_000).collect::<Vec<_>>());
    assert_share(&what, named.map(|it| it.1).sum(), inside().map(|it| it.1).sum(), least);
}

/// Each step has about 75 samples, and a true share of over 90%.
fn assert_named(sandbox: &Sandbox) {
    let stacks = sandbox.folded("");
    assert_step(&stacks, "Allocating", &["[allocation]", "[GC]"], 0.7);
    assert_step(&stacks, "Allocating", &["[allocation]"], 0.25);
    assert_step(&stacks, "Throwing", &["[exception dispatch]", "System.Runtime.EH."], 0.7);
    assert_step(&stacks, "Compiling", &["[JIT]"], 0.6);
    assert_step(&stacks, "LoadingTypes", &["[reflection]", "[type loading]"], 0.6);
    assert_step(&stacks, "Collecting", &["[GC]"], 0.7);
    let roots = ["clone3", "start_thread", "__libc_start", "+0x"];
    let stray = stacks.iter().filter(|it| {
        it.0.contains("Program.Main(")
            && roots.iter().any(|root| it.0.split("Program.Main(").next().unwrap().contains(root))
    });
    assert_eq!(stray.collect::<Vec<_>>(), [] as [&(String, u64); 0]);
}

#[test]
fn the_runtimes_time_reads_as_its_work() {
    each_runtime(|dotnet, sandbox| {
        sandbox.record("", &dotnet.scenario("runtime-work 300"));
        assert_named(sandbox);
        let summary = sandbox.report("--json").json();
        let categories = summary["categories"].as_array().unwrap();
        let sum: u64 = categories.iter().map(|it| it["cpu_us"].as_u64().unwrap()).sum();
        assert_eq!(summary["cpu_us"], sum);
        assert!(
            ["JIT", "GC", "runtime"]
                .iter()
                .all(|name| categories.iter().any(|it| it["name"] == *name))
        );
    });
}

#[test]
fn so_it_does_where_the_runtime_is_in_the_host() {
    with_one_runtime(|dotnet, sandbox| {
        let program = layouts::with_single_file_host(dotnet, sandbox);
        let profile = sandbox.record("", &[&program, "runtime-work", "300"]).profile;
        assert!(profile.modules.iter().all(|it| it.name != "libcoreclr.so"));
        assert_named(sandbox);
    });
}

fn names(sandbox: &Sandbox, flags: &str) -> Vec<String> {
    let rows = sandbox.report(&format!("--view top --json {flags}")).json()["methods"].take();
    rows.as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_package_is_a_library_until_it_is_claimed() {
    with_one_runtime(|dotnet, sandbox| {
        for name in ["Scenarios.dll", "Scenarios.runtimeconfig.json"] {
            fs::copy(target("Scenarios", name), sandbox.path(name)).unwrap();
        }
        let manifest = fs::read(target("Scenarios", "Scenarios.deps.json")).unwrap();
        let mut manifest: Value = serde_json::from_slice(&manifest).unwrap();
        manifest["libraries"]["Scenarios/1.0.0"]["type"] = json!("package");
        fs::write(sandbox.path("Scenarios.deps.json"), manifest.to_string()).unwrap();
        sandbox.record("", &[dotnet.host.to_str().unwrap(), "Scenarios.dll", "split", "600"]);

        assert_eq!(names(sandbox, "--own-code")[0], "[libraries]");
        assert_eq!(names(sandbox, "--own-code --own scen*")[0], "Scenarios.Split.Sixty(double)");
        let groups = ["type", "namespace", "assembly", "category"]
            .map(|by| names(sandbox, &format!("--group-by {by} --frame Split.")).remove(0));
        assert_eq!(groups, ["Scenarios.Split", "Scenarios", "Scenarios", "[libraries]"]);
        assert_says(
            &sandbox.flarewalk("report test.flare --own Shop").run().refusal(),
            "`--own shop` is no assembly",
        );
    });
}

#[test]
fn a_server_with_no_client_is_idle() {
    each_runtime(|dotnet, sandbox| {
        let mut recorder = sandbox.recorder("--async", &dotnet.app("Web")).start();
        let url = format!("http://127.0.0.1:{}/orders/7", recorder.expect("port="));
        sandbox.run(&["wrk", "-t1", "-c1", "-d1s", &url]).success();
        recorder.finish().success();
        for (metric, idlers) in [
            ("wall", ["GateThread", "EventLoop", "[idle]"]),
            ("await", ["AcceptAsync", "DoReceive", "DoSend"]),
        ] {
            let [busy, all] = ["", "--idle"]
                .map(|flag| sandbox.report(&format!("--view {metric} {flag} --json")).json());
            let [busy_us, idle_us] = ["total_us", "idle_us"].map(|key| busy[key].as_u64().unwrap());
            assert_eq!(all["total_us"], busy_us + idle_us);
            assert!(idle_us > 1_000_000, "{metric}: {idle_us}");
            let own_us = |view: &Value, name: &str| -> u64 {
                let rows = view["methods"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .filter(|it| it["name"].as_str().unwrap().contains(name));
                rows.map(|it| it["total_us"].as_u64().unwrap()).max().unwrap_or(0)
            };
            for name in idlers {
                assert!(
                    own_us(&all, name) > 500_000 && own_us(&busy, name) < own_us(&all, name) / 2,
                    "{name}: {busy}"
                );
            }
        }
        assert_says(&sandbox.report("--view wall").stdout, "Set aside: ");
    });
}
