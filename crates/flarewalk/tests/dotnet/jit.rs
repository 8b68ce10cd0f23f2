//! Each compilation has its tier, time and size.

use crate::support::*;

#[test]
fn compilations_match_the_runtimes_count() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { run, profile } = sandbox.record("", &dotnet.scenario("tiers"));
        let tiers = |method: &str| -> Vec<&str> {
            let all = profile.compilations.iter();
            let own = all.filter(|c| profile.frames[c.method as usize].name == method);
            own.map(|compilation| profile.text(compilation.tier)).collect()
        };
        let promoted = tiers("Scenarios.Tiers.Promoted()");
        assert!(promoted.iter().any(|tier| tier.contains("tier 0")), "{promoted:?}");
        assert!(promoted.contains(&"tier 1"), "{promoted:?}");
        assert!(tiers("Scenarios.Tiers.LongLoop()").contains(&"tier 1 OSR"));
        assert_eq!(tiers("Scenarios.Work.Rounds(int)").len(), 1);

        // Printing the figures compiles a few more methods.
        let counted = run.number("compiled_methods") as usize;
        assert!((counted..counted + 20).contains(&profile.compilations.len()), "{counted}");
        assert!(profile.compilations.iter().all(|c| c.code_bytes > 0 && c.duration_us > 0));
        let mut in_order = profile.compilations.clone();
        in_order.sort_by_key(|compilation| compilation.time_us);
        let time = in_order[..counted].iter().map(|compilation| compilation.duration_us).sum();
        assert_near("compile time", time, run.number("compile_us"), 0.5);

        let looping = "Scenarios.Tiers.LongLoop()";
        let first = in_order.iter().find(|c| profile.frames[c.method as usize].name == looping);
        assert!(profile.has(first.unwrap().stack, "Scenarios.Tiers.Run()"));
        let json = sandbox.report("--view jit --json").json();
        assert!(json["methods"].as_array().unwrap().iter().any(|m| m["name"] == looping));
    });
}
