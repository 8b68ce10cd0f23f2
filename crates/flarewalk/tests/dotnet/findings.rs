//! Each ailment is found in a program that has it, and none in a program that is well.

use crate::support::*;
use serde_json::Value;

fn findings(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.report("--json").json()["findings"].as_array().unwrap().clone()
}

/// The scenario, which is named after the finding, has that finding and blames that method.
#[track_caller]
fn assert_finds(kind: &str, flags: &str, method: &str, evidence: &str) {
    each_runtime(|dotnet, sandbox| {
        let scenario = dotnet.scenario(&format!("findings {}", kind.replace('_', "-")));
        let Recorded { run, .. } = sandbox.record(flags, &scenario);
        let findings = findings(sandbox);
        let finding = findings.iter().find(|finding| finding["kind"] == kind);
        let finding = finding.unwrap_or_else(|| panic!("no {kind} in:\n{}", run.stderr));
        let text = |key: &str| finding[key].as_str().unwrap();
        assert_says(text("blamed"), &format!("Scenarios.Findings.{method}"));
        assert_says(text("evidence"), evidence);
        assert!(finding["stack"].as_array().unwrap().contains(&finding["blamed"]));
        assert_says(&run.stderr, text("title"));
        // Collecting all that survives a leak may well take long too.
        let is_expected = |other: &Value| other == finding || other["kind"] == "gc_pauses";
        assert!(findings.iter().all(is_expected), "{}", run.stderr);
    });
}

#[test]
fn sync_over_async() {
    assert_finds("sync_over_async", "", "FetchBlocking()", "blocked on tasks");
}

#[test]
fn a_contended_lock() {
    assert_finds("contended_lock", "", "Contend()", "waited here");
}

#[test]
fn exceptions_as_control_flow() {
    let evidence = "System.FormatException was thrown here and caught 10,000 times";
    assert_finds("exception_flow", "", "ParseOrZero(string)", evidence);
}

#[test]
fn gc_pauses() {
    assert_finds("gc_pauses", "", "ReplaceNodes()", "Findings.Node");
}

#[test]
fn large_object_churn() {
    assert_finds("large_object_churn", "", "ChurnBuffers()", "byte[]");
}

#[test]
fn induced_collections() {
    assert_finds("induced_collections", "", "Tidy()", "20 collections, 20 of them here");
}

#[test]
fn a_growing_heap() {
    assert_finds("heap_growth", "--live", "Remember()", "byte[] from here is still alive");
}

#[test]
fn start_up_bound_by_the_jit() {
    assert_finds("jit_startup", "", "Branch<", "to be compiled");
}

#[test]
fn a_healthy_program_has_none() {
    each_runtime(|dotnet, sandbox| {
        for scenario in ["findings healthy", "hello"] {
            let Recorded { run, .. } = sandbox.record("", &dotnet.scenario(scenario));
            assert!(findings(sandbox).is_empty(), "{}", run.stderr);
        }
    });
}
