//! `flarewalk report` on recordings made by hand.

mod report_fixtures;
mod support;

use flarewalk_recording::{
    AllocationMode, Builder, Collection, Compilation, Engine, Location, Pause, Process, Sample,
    SourceFile,
};
use report_fixtures::*;
use serde_json::{Value, json};
use support::{Launch, Sandbox, assert_says};

const VIEWS: [&str; 15] = [
    "summary",
    "top",
    "tree",
    "callers",
    "stacks",
    "threads",
    "allocations",
    "exceptions",
    "gc",
    "jit",
    "locks",
    "calls",
    "resources",
    "lines",
    "heap",
];

fn by_thread(view: &str) -> &'static str {
    if VIEWS[..6].contains(&view) || view == "calls" { "--threads" } else { "" }
}

fn json_of(sandbox: &Sandbox, flags: &str) -> Value {
    sandbox.report(&format!("{flags} --json")).json()
}

#[test]
fn every_view_reads_as_it_did() {
    let sandbox = holding(shop());
    let variations = [
        "--view tree --metric wall --threads",
        "--view tree --invert",
        "--view tree --own-code --min-percent 10",
        "--view callers --frame concat",
        "--view top --metric alloc --limit 2",
        "--view calls --threads",
    ];
    let views = VIEWS.map(|view| format!("--view {view}"));
    let flags = views.iter().map(String::as_str).chain(variations);
    let texts = flags.map(|flags| format!("$ report {flags}\n{}", sandbox.report(flags).stdout));
    insta::assert_snapshot!("text", texts.collect::<Vec<_>>().join("\n"));
}

/// The keys are a promise to scripts.
#[test]
fn every_view_keeps_its_json() {
    let sandbox = holding(shop());
    let flags = VIEWS.iter().chain(&["top --threads --metric alloc"]);
    let lines =
        flags.map(|view| format!("{view}: {}", json_of(&sandbox, &format!("--view {view} -n 2"))));
    insta::assert_snapshot!("json", lines.collect::<Vec<_>>().join("\n\n"));
}

#[test]
fn filters_leave_what_they_should() {
    let sandbox = holding(shop());
    for (flags, key, expected) in [
        ("", "total_us", 1_200_000),
        ("--from 202ms --to 0.5", "total_us", 298_000),
        ("--metric wall --thread Worker --to 1500us", "total_us", 1_500),
        ("--thread 200 --thread work", "total_us", 200_000),
        ("--process Shop.dll", "total_us", 1_000_000),
        ("--process indexer", "total_us", 200_000),
        ("--process 200 --thread Main", "total_us", 0),
        ("--frame cart.*(int) --exclude memcpy", "total_us", 400_000),
        ("--metric lock --from 100ms", "total_us", 300_000),
        ("--metric wait", "total_us", 250_000),
        ("--metric alloc --type string", "total_bytes", 3_000_000),
        ("--metric alloc --frame byte[]", "total_bytes", 1_000_000),
        ("--metric live", "total_bytes", 2_000_000),
        ("--metric live --from 600ms --to 700ms", "total_bytes", 5_000_000),
        ("--metric calls --to 1s", "total_count", 100),
    ] {
        assert_eq!(json_of(&sandbox, &format!("--view top {flags}"))[key], expected, "{flags}");
    }
}

#[test]
fn the_process_filter_holds_in_every_view() {
    let sandbox = holding(shop());
    for view in VIEWS.into_iter().filter(|&view| view != "summary") {
        let text = sandbox.report(&format!("--view {view} --process indexer")).stdout;
        assert!(text.contains("Nothing to show") || text.contains("200"), "{view}: {text}");
        assert!(!text.contains("Shop.") && !text.contains("Worker"), "{view}: {text}");
    }
    let summary = json_of(&sandbox, "--process indexer");
    assert_eq!([&summary["samples"], &summary["collections"]], [&json!(50), &json!(0)]);
}

#[test]
fn filters_that_cannot_match_are_refused() {
    let sandbox = holding(shop());
    for (flags, phrase) in [
        ("--thread nobody", "--view threads"),
        ("--process 7", "no process matches `7`"),
        ("--from 2s --to 1s", "later than"),
        ("--from 5s", "ends at 1.00 s"),
    ] {
        assert_says(
            &sandbox.flarewalk(&format!("report test.flare {flags}")).run().refusal(),
            phrase,
        );
    }
}

#[test]
fn a_view_without_data_names_the_flag_that_records_it() {
    let mut builder = Builder::default();
    builder.process(Process::default());
    let sandbox = holding(builder);
    for (flags, phrase) in [
        ("--view allocations", "--alloc sampled"),
        ("--view tree --metric live", "--live"),
        ("--view calls", "--calls"),
        ("--view gc", ".NET programs"),
        ("--view heap", "--heap"),
        ("--view lines", "PDB"),
        ("--view top --metric await", "--async"),
        ("--view lines --metric await", "--async"),
    ] {
        assert_says(&sandbox.report(flags).stdout, phrase);
        assert_says(json_of(&sandbox, flags)["note"].as_str().unwrap(), phrase);
    }
    for view in VIEWS {
        assert!(
            !holding(Builder::default())
                .report(&format!("--view {view} {}", by_thread(view)))
                .stdout
                .is_empty()
        );
    }
}

#[test]
fn biased_figures_are_labelled() {
    let mut builder = shop();
    let process = &mut builder.batch.processes[0];
    process.set_engine(Engine::Safepoint);
    process.set_allocation_mode(AllocationMode::Rough);
    let sandbox = holding(builder);
    for (flags, phrase) in [
        ("", "biased"),
        ("", "--alloc exact"),
        ("--view top", "safepoint-biased"),
        ("--view allocations", "is rough"),
    ] {
        assert_says(&sandbox.report(flags).stdout, phrase);
    }
}

#[test]
fn hostile_names_stay_text() {
    let sandbox = holding(hostile());
    for view in VIEWS {
        for flags in ["", by_thread(view), "--json"] {
            assert_inert(&sandbox.report(&format!("--view {view} {flags}")).stdout, view);
        }
    }
    for (view, phrase) in
        [("summary", "1. Exceptions are"), ("lines", "購物車.加入:1"), ("heap", "static 購物車")]
    {
        assert_says(&sandbox.report(&format!("--view {view}")).stdout, phrase);
    }
    let top = json_of(&sandbox, "--view top");
    let names: Vec<_> = top["methods"].as_array().unwrap().iter().map(|row| &row["name"]).collect();
    assert_eq!(names, HOSTILE_NAMES);
}

#[test]
fn a_stack_of_twenty_thousand_frames_gives_output_in_proportion() {
    let sandbox = holding(deep());
    for view in ["tree", "tree --invert", "stacks", "callers"] {
        let text = sandbox.report(&format!("--view {view}")).stdout;
        assert!(text.contains("Pong()") && text.len() < 20_000 * 50, "{view}: {}", text.len());
    }
    assert_eq!(json_of(&sandbox, "--view tree")["nodes"][19_999]["depth"], 19_999);
    assert_eq!(json_of(&sandbox, "--view top")["methods"][1]["total_us"], 4000);
}

#[test]
fn lines_heap_and_findings_read_as_they_did() {
    let (source, heap) = (holding(checkout(embedded())), holding(cache(1000)));
    let mut throwing = shop();
    throwing.batch.exceptions.extend(vec![throwing.batch.exceptions[0]; 2000]);
    let throwing = holding(throwing);
    let (mut texts, mut jsons) = (Vec::new(), Vec::new());
    for (sandbox, flags) in [
        (&source, "--view lines"),
        (&source, "--view lines --metric await"),
        (&source, "--view tree"),
        (&source, "--view tree --fold-tasks"),
        (&source, "--view tree --fold-tasks --invert"),
        (&heap, "--view heap"),
        (&heap, "--view heap --type order"),
        (&heap, "--view heap --type nothing"),
        (&throwing, "--view summary -n 2"),
    ] {
        texts.push(format!("$ report {flags}\n{}", sandbox.report(flags).stdout));
    }
    for (sandbox, view) in [(&source, "lines"), (&heap, "heap")] {
        jsons.push(json_of(sandbox, &format!("--view {view} -n 1")).to_string());
    }
    jsons.push(json_of(&throwing, "")["findings"].to_string());
    insta::assert_snapshot!("answers", [texts.join("\n"), jsons.join("\n\n")].join("\n"));
}

#[test]
fn a_librarys_line_without_source_takes_nothing_from_its_caller() {
    let mut builder = checkout(embedded());
    let file = builder.file(SourceFile { path: "concat.c".into(), ..SourceFile::default() });
    let location = Some(builder.location(Location { file, line: 9, ..Location::default() }));
    builder.batch.stacks.last_mut().unwrap().location = location;
    let lines = json_of(&holding(builder), "--view lines");
    let row =
        |at: usize| ["line", "self_us", "innermost_us"].map(|key| lines["lines"][at][key].clone());
    assert_eq!(json!([row(1), row(2)]), json!([[3, 0, 400_000], [9, 400_000, 0]]));
}

#[test]
fn only_the_file_that_was_compiled_is_quoted() {
    let folder = Sandbox::new();
    let path = |name| folder.path(name).display().to_string();
    std::fs::write(path("Same.cs"), CART_SOURCE.replace('\n', "\r\n")).unwrap();
    std::fs::write(path("Edited.cs"), format!("// secret\n{CART_SOURCE}")).unwrap();
    std::fs::File::create(path("Huge.cs")).unwrap().set_len(SourceFile::MAX_BYTES + 1).unwrap();
    let mut cases = vec![
        (on_disk(path("Same.cs")), None),
        (on_disk(path("Edited.cs")), Some("differs from the file that was compiled")),
        (on_disk(path("Gone.cs")), Some("--embed-source")),
        (on_disk(path("Huge.cs")), Some("cannot be read")),
        (on_disk(path("tmp")), Some("not on this machine")),
        (SourceFile { path: path("Same.cs"), ..SourceFile::default() }, Some("no checksum")),
    ];
    if cfg!(unix) {
        // Opening it would wait for a writer.
        folder.run(&["mkfifo", "Pipe.cs"]).success();
        cases.push((on_disk(path("Pipe.cs")), Some("not on this machine")));
    }
    for (file, problem) in cases {
        let sandbox = holding(checkout(file));
        let (text, json) =
            (sandbox.report("--view lines").stdout, json_of(&sandbox, "--view lines"));
        assert_eq!(text.contains("price * count"), problem.is_none(), "{text}");
        assert_eq!(json["lines"][0]["text"].is_string(), problem.is_none(), "{json}");
        if let Some(problem) = problem {
            assert_says(&text, problem);
            assert_says(json["files"][0]["why_no_text"].as_str().unwrap(), problem);
        }
    }
}

#[test]
fn lines_are_quoted_from_a_checkout_somewhere_else() {
    let sandbox = holding(checkout(on_disk(r"Q:\build\Shop\Cart.cs".to_owned())));
    let is_quoted = |flags| sandbox.report(flags).stdout.contains("price * count");
    std::fs::create_dir_all(sandbox.path("clone/Shop")).unwrap();
    std::fs::write(sandbox.path("clone/Shop/Cart.cs"), CART_SOURCE).unwrap();
    assert_says(&sandbox.report("--view lines").stdout, "--source FOLDER");
    assert!(is_quoted("--view lines --source tmp --source clone"));
    std::fs::rename(sandbox.path("clone/Shop"), sandbox.path("Shop")).unwrap();
    assert!(is_quoted("--view lines"));
    let mistyped = sandbox.flarewalk("report test.flare --view lines --source colne").run();
    assert_says(&mistyped.exited_with(2).stderr, "colne is not a folder");
}

#[test]
fn a_stub_joins_its_body_a_continuation_is_cut_and_recursion_stays() {
    const START: &str =
        "System.Runtime.CompilerServices.AsyncMethodBuilderCore.Start<A.<A>d__1>(ref T)";
    const RUN: &str = "System.Threading.ExecutionContext.RunInternal(object)";
    const BOX: &str = "System.Runtime.CompilerServices.AsyncTaskMethodBuilder<int>.AsyncStateMachineBox<T>.MoveNext()";
    const DISPATCH: &str = "System.Runtime.CompilerServices.AsyncHelpers.RuntimeAsyncTask<int>.DispatchContinuations()";
    let cases = [
        // The runtime's own async methods, from .NET 11: a resumed one, and a thunk that calls its body.
        (format!("Five() > {DISPATCH} > IL_STUB_AsyncResume(object) > C()"), "C()".to_owned()),
        ("Six() > C() > C()".to_owned(), "Six();C()".to_owned()),
        (format!("One() > A() > {START} > A() > A() > {START} > A()"), "One();A();A()".to_owned()),
        ("Two() > A() > A() > B() > B()".to_owned(), "Two();A();B();B()".to_owned()),
        (format!("Three() > {RUN} > {BOX} > A() > A()"), "A();A()".to_owned()),
        (format!("Four() > {BOX} > {RUN} > memcpy"), format!("{RUN};memcpy")),
    ];
    let mut builder = Builder::default();
    let process = managed_process(&mut builder, 1, "app").id;
    let thread = thread(&mut builder, process, 1, "Main");
    for (names, _) in &cases {
        let stack = stack(&mut builder, names);
        run(&mut builder, thread, stack, 0..4);
    }
    let found = std::collections::BTreeMap::from_iter(holding(builder).folded("--fold-tasks"));
    assert_eq!(found, cases.map(|(_, folded)| (folded, 4000)).into());
}

#[test]
fn spinning_and_untold_waits_are_lock_time() {
    let mut builder = Builder::default();
    let process = managed_process(&mut builder, 1, "app").id;
    let thread = thread(&mut builder, process, 1, "Main");
    let stack = stack(&mut builder, "Pay() > System.Threading.Lock.TryEnterSlow(int) > futex");
    run(&mut builder, thread, stack, 0..40);
    let asleep = Sample { thread, stack, wall_us: 100_000, blocked: true, ..Sample::default() };
    builder.batch.samples.extend([40_000, 140_000].map(|time_us| Sample { time_us, ..asleep }));
    let sandbox = holding(builder);
    let locks = &json_of(&sandbox, "--view locks")["locks"];
    assert_eq!(
        ["count", "wait_us", "spin_us"].map(|key| locks[key].as_u64().unwrap()),
        [1, 240_000, 40_000]
    );
    assert_says(&sandbox.report("").stdout, "Lock` are estimated from samples");
}

#[test]
fn compiling_is_the_programs_and_has_no_pause_in_it() {
    let mut builder = Builder::default();
    let process = managed_process(&mut builder, 1, "app").id;
    let thread = thread(&mut builder, process, 1, "Main");
    let listened_to = "System.Diagnostics.Tracing.EventSource.DoCommand(object)";
    let compilations = ["Main()", listened_to].map(|names| Compilation {
        thread,
        stack: stack(&mut builder, names),
        tier: builder.text("tier 0"),
        duration_us: 5000,
        ..Compilation::default()
    });
    builder.batch.compilations.extend(compilations);
    let pauses = vec![Pause { time_us: 1000, duration_us: 3000 }];
    builder.batch.collections.push(Collection {
        thread,
        duration_us: 4000,
        pauses,
        ..Collection::default()
    });
    let jit = json_of(&holding(builder), "--view jit");
    assert_eq!((&jit["count"], &jit["duration_us"]), (&1.into(), &2000.into()));
}

#[test]
fn a_snapshot_that_was_cut_says_so() {
    let mut builder = cache(10);
    builder.batch.snapshots[0].objects += 1;
    let sandbox = holding(builder);
    assert_says(&sandbox.report("--view heap").stdout, "partial, because the recording was cut");
    assert_says(&sandbox.report("").stdout, "objects, partial");
    assert_eq!(json_of(&sandbox, "--view heap")["snapshots"][0]["partial"], true);
}
