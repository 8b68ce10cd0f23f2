//! What the flags of `report`, `export` and `diff` make of recordings made by hand.

mod report_fixtures;
mod support;

use flarewalk_recording::Builder;
use report_fixtures::*;
use std::fs;
use support::{Launch, Sandbox, assert_says};

/// Each stack runs for so many milliseconds.
fn running(stacks: &[(&str, u64)]) -> Sandbox {
    let mut builder = Builder::default();
    let process = managed_process(&mut builder, 1, "app").id;
    let thread = thread(&mut builder, process, 1, "Main");
    for &(names, ms) in stacks {
        let stack = stack(&mut builder, names);
        run(&mut builder, thread, stack, 0..ms);
    }
    holding(builder)
}

/// Each as its name, its self time and its total, in milliseconds.
fn rows(sandbox: &Sandbox, flags: &str) -> Vec<String> {
    let view = sandbox.report(&format!("--view top --json {flags}")).json();
    let ms = |row: &serde_json::Value, key| row[key].as_u64().unwrap() / 1000;
    let rows = view["methods"].as_array().unwrap().iter();
    rows.map(|it| {
        format!("{} {} {}", it["name"].as_str().unwrap(), ms(it, "self_us"), ms(it, "total_us"))
    })
    .collect()
}

#[test]
fn own_code_takes_what_it_calls_and_the_rest_keeps_its_category() {
    let sandbox = running(&[
        (
            "System.Threading.Thread.StartCallback() > A.Cart.Add() > System.Linq.Sum() > A.Line.Price() > memcpy",
            40,
        ),
        (
            "System.Threading.Thread.StartCallback() > A.Cart.Add() > libclrjit.so+0x9 > libclrjit.so+0x1 > memcpy",
            20,
        ),
        ("System.Threading.Thread.StartCallback() > System.Net.Poll()", 12),
        ("libclrjit.so+0x9", 8),
        ("[broken] > memcpy", 4),
    ]);
    let own = [
        "A.Line.Price() 40 40",
        "A.Cart.Add() 20 60",
        "[framework] 12 12",
        "[JIT] 8 8",
        "[broken] 4 4",
    ];
    assert_eq!(rows(&sandbox, "--own-code"), own);
    assert_eq!(rows(&sandbox, "--own-code --sort total")[0], own[1]);
    assert_eq!(rows(&sandbox, "--sort total -n 2"), ["A.Cart.Add() 0 60", "memcpy 44 44"]);
    assert_eq!(rows(&sandbox, "")[1], "[JIT] 28 28");
    assert_eq!(rows(&sandbox, "--own-code --group-by namespace")[0], "A 60 60");
    assert_eq!(
        rows(&sandbox, "--group-by category -n 3"),
        ["[native] 44 44", "[JIT] 28 28", "[framework] 12 72"]
    );
    assert!(
        sandbox.folded("--own-code --group-by type").contains(&("A.Cart;A.Line".into(), 40_000))
    );
    assert_says(&sandbox.report("").stdout, "Categories    native 52%, JIT 33%, framework 14%\n");
}

#[test]
fn names_fit_the_terminal_and_stay_whole_for_programs() {
    let long = format!(
        "{}Cart<A.B>.Add({}int)",
        "Company.Product.".repeat(9),
        "System.String, ".repeat(9)
    );
    let sandbox = running(&[(&format!("A.Main() > {long}"), 8)]);
    for view in ["summary", "top", "tree", "callers", "stacks"] {
        let text = sandbox
            .flarewalk(&format!("report test.flare --view {view}"))
            .env("COLUMNS", "90")
            .run()
            .success()
            .stdout;
        assert!(
            text.lines().all(|line| line.chars().count() <= 90) && text.contains("Cart<…>.Add(…)"),
            "{text}"
        );
    }
    assert_says(&sandbox.flarewalk("report test.flare").env("COLUMNS", "0").run().stdout, &long);
    assert!(rows(&sandbox, "")[0].starts_with(&long) && sandbox.folded("")[0].0.ends_with(&long));
}

#[test]
fn a_flag_does_what_was_meant_or_is_refused() {
    let sandbox = holding(shop());
    let run = |words: &str| sandbox.flarewalk(&words.replace("FILE", Sandbox::FILE)).run();
    assert_eq!(
        sandbox.report("--view alloc").stdout,
        sandbox.report("--view top --metric alloc").stdout
    );
    assert_says(&run("diff FILE FILE --view lock").success().stdout, "Lock waits");
    for (name, start) in
        [("x.svg", "<?xml"), ("X.HTML", "<!doctype"), ("x.csv", "name,"), ("x.folded", "")]
    {
        run(&format!("export FILE -o {name}")).success();
        assert!(fs::read_to_string(sandbox.path(name)).unwrap().starts_with(start));
    }
    for (words, phrase) in [
        ("export FILE -o x.json", "--format speedscope|firefox|chrome"),
        ("export FILE -o x.svg --sort total", "only to `--format csv`"),
        ("export FILE -o x.html --metric await", "record with `--async`"),
        ("report FILE --view wall --metric alloc", "two metrics"),
        ("report FILE --view gc --metric alloc", "does not use `--metric`"),
        ("report FILE --view top --invert", "`--view tree`"),
        ("report FILE --view locks --own-code", "does not use `--own-code`"),
        ("report FILE --view top --type string", "a metric that has types"),
        ("report FILE --view gc --type string", "has no types"),
        ("report FILE --view memory --thread Main", "whole processes"),
    ] {
        assert_says(&run(words).refusal(), phrase);
    }
}
