//! A real recording comes out right in every view and export.

use crate::support::*;

#[test]
fn record_prints_the_hottest_methods_and_the_next_command() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { run, profile } = sandbox.record("", &dotnet.scenario("split 500"));
        assert_says(&run.stderr, "Scenarios.Split.Sixty(double)");
        let next =
            |line: &str| line.contains("flarewalk report") || line.contains("flarewalk view");
        assert!(run.stderr.lines().any(|l| next(l) && l.contains(Sandbox::FILE)), "{run:?}");

        for view in ["summary", "top", "tree", "callers", "stacks"] {
            assert_says(&sandbox.report(&format!("--view {view}")).stdout, "Split.Sixty(double)");
        }
        let summary = sandbox.report("--json").json();
        assert!((1..=profile.samples.len() as u64).contains(&summary["samples"].as_u64().unwrap()));
        assert_eq!(summary["lost"], 0);
        sandbox.flarewalk("export test.flare --format svg -o flame.svg").run().success();
        assert_says(&std::fs::read_to_string(sandbox.path("flame.svg")).unwrap(), "Split.Sixty");
    });
}

#[test]
fn the_sample_shop_fills_every_view() {
    each_runtime(|dotnet, sandbox| {
        let mut line = dotnet.app("Shop");
        line.push("2".into());
        let Recorded { profile, .. } = sandbox.record("", &line);
        profile.assert_whole_stacks();
        for (view, finding) in [
            ("threads", "Checkout 2"),
            ("allocations", "string"),
            ("exceptions", "Shop.CardDeclinedException"),
            ("gc", "generation"),
            ("jit", "Shop.Search.EditDistance(string, string)"),
            ("locks", "Shop.Ledger.Book(decimal, string)"),
        ] {
            let json = sandbox.report(&format!("--view {view} --json")).json();
            assert_says(&json.to_string(), finding);
            assert_ne!(sandbox.report(&format!("--view {view}")).stdout, "");
        }
        let summary = sandbox.report("").stdout;
        for topic in ["alloc", "exception", "GC", "JIT", "lock"] {
            assert_says(&summary, topic);
        }
    });
}

#[test]
fn hostile_names_stay_text() {
    with_one_runtime(|dotnet, sandbox| {
        for scenario in ["names", "threads"] {
            let Recorded { run, profile } = sandbox.record("", &dotnet.scenario(scenario));
            let svg = sandbox.flarewalk("export test.flare --format svg --threads").run().success();
            assert!(!svg.stdout.contains("<&"));
            let views = ["top", "tree", "stacks", "threads", "jit"]
                .map(|view| sandbox.report(&format!("--view {view}")).stdout);
            for text in views.iter().chain([&run.stderr, &svg.stdout]) {
                assert!(!text.contains("\u{1b}[31m<"), "{text}");
            }
            let folded = sandbox.folded("--threads");
            assert_eq!(folded.iter().map(|line| line.1).sum::<u64>(), profile.cpu_us(|_| true));
            assert!(!folded.iter().any(|(s, _)| s.contains("odd;name") || s.contains("=a;b")));
        }
    });
}
