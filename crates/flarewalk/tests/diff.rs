//! `flarewalk diff` on recordings made by hand.

mod report_fixtures;
mod support;

use flarewalk_recording::Builder;
use report_fixtures::*;
use support::{Finished, Launch, Sandbox, assert_says};

/// A recording of methods that `Main` calls, each for so many milliseconds.
fn profile(methods: &[(&str, u64)]) -> Builder {
    let mut builder = Builder::default();
    let process = managed_process(&mut builder, 1, "app").id;
    let thread = thread(&mut builder, process, 1, "Main");
    methods.iter().fold(0, |start, (name, ms)| {
        let stack = stack(&mut builder, &format!("Main() > {name}"));
        run(&mut builder, thread, stack, start..start + ms);
        start + ms
    });
    builder
}

/// The total grows from 10 s to 11 s.
fn pair() -> Sandbox {
    let sandbox = Sandbox::new();
    let before = [("Parse()", 2000), ("Steady()", 6000), ("Render()", 1600), ("Old()", 400)];
    let after = [("New()", 400), ("Render()", 800), ("Steady()", 6200), ("Parse()", 3600)];
    save(&sandbox, "before", profile(&before));
    save(&sandbox, "after", profile(&after));
    sandbox
}

fn diff(sandbox: &Sandbox, words: &str) -> Finished {
    sandbox.flarewalk(&format!("diff {words}")).run()
}

#[test]
fn it_lists_what_grew_and_shrank_and_marks_noise() {
    let sandbox = pair();
    insta::assert_snapshot!("text", diff(&sandbox, "before after").success().stdout);
    insta::assert_snapshot!("json", diff(&sandbox, "before after --json -n 1").success().stdout);
    let totals = diff(&sandbox, "before after --total --json").json();
    assert_eq!(totals["methods"][1]["name"], "Main()");
    assert_eq!(totals["methods"][1]["total"]["change_us"], 1_000_000);
}

#[test]
fn it_fails_only_for_growth_above_the_limit() {
    let sandbox = pair();
    let failed = diff(&sandbox, "before after --fail-above 5%").exited_with(3);
    assert_says(&failed.stderr, "cpu grew by 10.0%");
    assert_says(&failed.stdout, "Parse()");
    diff(&sandbox, "before after --fail-above 10").success();
    diff(&sandbox, "after before --fail-above 0").success();
    diff(&sandbox, "before before --fail-above 0").success();
    diff(&sandbox, "before after --fail-above 50% --frame Parse").exited_with(3);
    diff(&sandbox, "before after --fail-above 50% --frame New").exited_with(3);
}

#[test]
fn a_gate_on_one_method_allows_for_sampling_and_for_no_mistake() {
    let sandbox = pair();
    let unsure = diff(&sandbox, "before after --fail-above 2% --frame Steady").success();
    assert_says(&unsure.stderr, "inconclusive: cpu grew by 3.3%");
    assert_says(&unsure.stderr, "times as long");
    assert_says(&diff(&sandbox, "before after --fail-above 2% --frame Prase").refusal(), "`Prase`");
    assert_says(
        &diff(&sandbox, "before after --fail-above 2% --frame Old").success().stderr,
        "no frame in after",
    );
}

#[test]
fn folded_stacks_with_two_weights_are_a_comparison_of_samples() {
    let sandbox = Sandbox::new();
    std::fs::write(
        sandbox.path("both"),
        "# two runs\r\nmain;parse 30 55\r\nmain;write 1\t40  5\r\n",
    )
    .unwrap();
    let text = diff(&sandbox, "both").success().stdout;
    assert_says(&text, "70 samples → 60 samples");
    assert!(text.contains("parse\n") && text.contains("write 1\n"), "{text}");
    assert_eq!(sandbox.flarewalk("report both --view top").run().success().stdout, text);
    assert_says(&sandbox.flarewalk("export both --format svg").run().refusal(), "two weights");
}

#[test]
fn a_metric_that_one_side_lacks_is_refused() {
    let sandbox = pair();
    save(&sandbox, "shop", shop());
    assert_says(&diff(&sandbox, "shop after --metric live").refusal(), "after: live objects");
    let exceptions = diff(&sandbox, "after shop --metric exceptions --json").json();
    assert_eq!(exceptions["methods"][0]["name"], "System.FormatException");
    assert_eq!(exceptions["total"]["within_noise"], false);
}

#[test]
fn whole_and_fractional_folded_weights_compare() {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("before"), "a;b 100\n").unwrap();
    std::fs::write(sandbox.path("after"), "a;b 100.5\n").unwrap();
    assert_eq!(diff(&sandbox, "before after --json").json()["total"]["change_percent"], 0.5);
}

#[test]
fn opening_the_viewer_takes_no_flag_that_it_would_ignore() {
    for flags in ["--fail-above 5%", "--frame Parse"] {
        let run = diff(&pair(), &format!("before after --open {flags}")).exited_with(2);
        assert_says(&run.stderr, "cannot be used with");
    }
}

#[test]
fn hostile_names_stay_text() {
    let sandbox = pair();
    save(&sandbox, "hostile", hostile());
    save(&sandbox, "heap", cache(1));
    for words in [
        "before hostile",
        "before hostile --json",
        "heap hostile --view heap",
        "hostile heap --json",
    ] {
        assert_inert(&diff(&sandbox, words).success().stdout, words);
    }
}

#[test]
fn heap_snapshots_compare_by_type() {
    let sandbox = pair();
    save(&sandbox, "small", cache(1000));
    save(&sandbox, "large", cache(3000));
    let text = diff(&sandbox, "small large --view heap").success().stdout;
    insta::assert_snapshot!("heap", text);
    assert_says(&diff(&sandbox, "small large").success().stdout, &text);
    let heap = diff(&sandbox, "small large --view heap --json").json();
    assert_eq!(heap["types"][0]["type"], "byte[]");
    assert_eq!(heap["types"][0]["own"]["change_bytes"], 2_000_000);
    assert_eq!(diff(&sandbox, "small large --json").json()["heap"], heap);
    let failed = diff(&sandbox, "small large --view heap --fail-above 50%").exited_with(3);
    assert_says(&failed.stderr, "the heap grew");
    let refusal = diff(&sandbox, "small after --view heap").refusal();
    assert_says(&refusal, "after: the recording has no heap snapshot");
    assert_says(&refusal, "--heap");
}
