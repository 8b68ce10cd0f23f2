//! Files from other tools: folded stacks, heap dumps, and traces that the real runtimes write.

mod report_fixtures;
mod support;

use serde_json::Value;
use std::fs;
use support::{
    Dotnet, Finished, Launch, Sandbox, assert_near, assert_says, assert_share, each_runtime, gcdump,
};

/// The format is known by content, so every input gets the name that the sandbox reads.
fn holding(bytes: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path(Sandbox::FILE), bytes).unwrap();
    sandbox
}

fn view(sandbox: &Sandbox, view: &str) -> Value {
    sandbox.report(&format!("--view {view} --json")).json()
}

#[test]
fn a_gcdump_opens_as_a_snapshot_and_two_are_compared() {
    let sandbox = holding(gcdump(10));
    let heap = &view(&sandbox, "heap")["snapshots"][0];
    assert_says(&sandbox.report("").stdout, "Paths to Shop.Order");
    let figures = ["objects", "bytes", "unrooted_bytes"].map(|key| heap[key].as_u64().unwrap());
    assert_eq!(figures, [12, 11_032, 1000]);
    let holder = &heap["holders"][0];
    assert_eq!(holder["type"], "System.Collections.Generic.List<Shop.Cart.Größe, int>");
    assert_eq!(holder["root"], "static Shop.Cache.Recent");
    assert_eq!(holder["retained_bytes"], 10_032);

    fs::write(sandbox.path("later"), gcdump(300)).unwrap();
    let diff = sandbox.flarewalk("diff test.flare later --json").run().success().json();
    let orders = diff["types"].as_array().unwrap().iter().find(|it| it["type"] == "Shop.Order");
    assert_eq!(orders.unwrap()["own"]["change_bytes"], 290_000);

    let cut = holding(&gcdump(10)[..400]).flarewalk("report test.flare").run().exited_with(1);
    assert_says(&cut.stderr, "cut short or damaged");
}

#[test]
fn folded_stacks_read_the_same_however_they_were_saved() {
    let clean = "main;操作 a(int, long) 30\nmain;b 10\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        clean.to_owned(),
        clean.trim_end().to_owned(),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        format!("\u{feff}{clean}"),
        format!("# made by a tool 2\n\n{}", clean.replace('\n', "  \n\n")),
        "main; 操作 a(int, long)\t30.0\nmain;b 4\nmain;b; 6e0\nmain;idle 0\n".to_owned(),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let expected = [("main;操作 a(int, long)".to_owned(), 30), ("main;b".to_owned(), 10)];
        assert_eq!(holding(&bytes).folded(""), expected, "{:?}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn small_and_large_weights_keep_their_proportions() {
    let weights =
        |text| holding(text).folded("").into_iter().map(|line| line.1).collect::<Vec<_>>();
    assert_eq!(weights("a 0.75\nb 0.25"), [750, 250]);
    assert_eq!(weights("a 0.0003\nb 0.0001"), [300, 100]);
    assert_eq!(weights("a 900000000000\nb 1"), [900_000_000_000, 1]);
}

#[test]
fn our_own_folded_output_reads_back() {
    for recording in [report_fixtures::shop(), report_fixtures::hostile()] {
        let words = "export test.flare --format folded --threads";
        let written = report_fixtures::holding(recording).flarewalk(words).run().success().stdout;
        let read = holding(&written).flarewalk("export test.flare --format folded").run().success();
        assert_eq!(read.stdout, written);
    }
}

#[test]
fn a_bad_file_gets_one_line_with_the_cause() {
    for (bytes, phrase) in [
        (&b"a;b 1\r\n\r\na;c\r\n"[..], "line 3 ends in `a;c`"),
        (b"a;b 1,5\n", "decimal point"),
        (b"a;b 1\na;c -2\n", "line 2 ends in `-2`"),
        (b"a;b NaN\n", "line 1"),
        (b"a 1e300\n", "more than 10^15"),
        (b"a 1\nb \x1b[2J", "`\\u{1b}[2J`"),
        (b"Dear reader,\n", "not a Flarewalk recording"),
        (b"\x7fELF\x02\x01\x01\0\0\0 1", "not a Flarewalk recording"),
        (b"\n\n", "not a Flarewalk recording"),
        (b"", "it is empty"),
        (b"Nettrace\x14\0\0\0!Fast", "cut short"),
        (b"Nettrace\0\0\0\0\x07\0\0\0\0\0\0\0", "newer Flarewalk"),
    ] {
        assert_says(&holding(bytes).flarewalk("report test.flare").run().refusal(), phrase);
    }
}

#[test]
fn folded_stacks_past_a_limit_are_refused() {
    let line = |stack: String| holding(format!("main 1\n{stack} 1\n"));
    line("x".repeat(1 << 20)).report("--json");
    for (stack, phrase) in
        [("x".repeat((1 << 20) + 1), "line 2 has a name"), ("x;".repeat((1 << 24) + 1), "frames")]
    {
        assert_says(&line(stack).flarewalk("report test.flare").run().refusal(), phrase);
    }
}

#[test]
#[cfg(unix)]
fn a_large_file_shows_progress_on_a_terminal_only() {
    let line = |number| format!("main;{}{number} 1\n", "x".repeat(170));
    let sandbox = holding((0..100_000).map(line).collect::<String>());
    let export = || sandbox.flarewalk("export test.flare --format folded -o test.folded");
    assert_eq!(export().run().success().stderr, "");
    let export = export();
    let words = [export.get_program()].into_iter().chain(export.get_args());
    let line: String = words.map(|word| format!("'{}' ", word.display())).collect();
    let mut terminal = sandbox.command(&["script", "--quiet", "--command", &line, "/dev/null"]);
    let shown = terminal.env("TERM", "xterm").start().wait().stdout;
    assert_says(&shown, "flarewalk: opening");
    assert_says(&shown, "flarewalk: exporting");
}

/// Runs a scenario under EventPipe, with the sampler and every keyword that Flarewalk reads.
fn trace(dotnet: &Dotnet, sandbox: &Sandbox, scenario: &str) -> Finished {
    let providers =
        "Microsoft-DotNETCore-SampleProfiler:0:4,Microsoft-Windows-DotNETRuntime:C000000C019:5";
    let mut command = sandbox.command(&dotnet.scenario(scenario));
    command.env("DOTNET_EnableEventPipe", "1").env("DOTNET_EventPipeConfig", providers);
    command.env("DOTNET_EventPipeOutputPath", sandbox.path(Sandbox::FILE)).run().success()
}

#[test]
fn a_trace_has_named_samples_that_are_labelled_as_biased() {
    each_runtime(|dotnet, sandbox| {
        trace(dotnet, sandbox, "split 600");
        let summary = view(sandbox, "summary");
        assert_eq!(summary["processes"][0]["runtime_version"], dotnet.version);
        assert_eq!(summary["processes"][0]["name"], "Scenarios");
        assert_eq!(summary["lost"], 0);
        assert_says(&sandbox.report("").stdout, "safepoint-biased");
        let busy =
            sandbox.folded_weight("", "Scenarios.Program.Main(string[]);Scenarios.Split.Run(int)");
        assert_share("the busy method's CPU time", busy, 600_000, 0.8);
        let jit = view(sandbox, "jit");
        let mut methods = jit["methods"].as_array().unwrap().iter();
        let sixty =
            methods.find(|method| method["name"] == "Scenarios.Split.Sixty(double)").unwrap();
        assert_eq!(sixty["assembly"], "Scenarios");
    });
}

#[test]
fn a_trace_has_every_exception_and_collection() {
    each_runtime(|dotnet, sandbox| {
        trace(dotnet, sandbox, "exceptions 800");
        let site = &view(sandbox, "exceptions")["sites"][0];
        assert_eq!(site["count"], 800);
        assert_eq!(site["catcher"], "Scenarios.Exceptions.CatchOrdinary()");
        assert_eq!(sandbox.folded_weight("--metric exceptions", "Exceptions.Dereference("), 100);

        let run = trace(dotnet, sandbox, "collections");
        let gc = view(sandbox, "gc");
        for generation in 0..=2 {
            let collections = gc["collections"].as_array().unwrap().iter();
            let count =
                collections.filter(|c| c["generation"].as_u64() >= Some(generation)).count();
            assert_eq!(count as u64, run.number(&format!("count_{generation}")), "{gc}");
        }
    });
}

#[test]
fn a_trace_has_lock_waits_and_allocations() {
    each_runtime(|dotnet, sandbox| {
        let run = trace(dotnet, sandbox, "locks");
        let waited = sandbox.folded_weight("--metric lock", "Locks.OnMonitor");
        assert_near("the wait for a monitor", waited, run.number("monitor_us"), 0.25);
        let [cpu, wall] = ["cpu", "wall"]
            .map(|m| sandbox.folded_weight(&format!("--metric {m}"), "Locks.OnMonitor"));
        assert_share("the part of that wait which is not CPU time", wall - cpu, wall, 0.7);

        let run = trace(dotnet, sandbox, "allocations");
        let bytes = sandbox.folded_weight("--metric alloc", "Allocations.Alternate");
        assert_near("allocation", bytes, run.number("small_bytes") + run.number("big_bytes"), 0.05);
        let note = if dotnet.major >= 10 { "estimated" } else { "rough" };
        assert_says(&sandbox.report("--view allocations").stdout, note);
    });
}

#[test]
fn a_cut_trace_opens_up_to_the_cut() {
    each_runtime(|dotnet, sandbox| {
        trace(dotnet, sandbox, "split 300");
        let bytes = fs::read(sandbox.path(Sandbox::FILE)).unwrap();
        let samples = |len: usize| {
            let report = holding(&bytes[..len]).report("--json");
            assert_says(&report.stderr, "cut short");
            report.json()["samples"].as_u64().unwrap()
        };
        let counts: Vec<_> =
            (1..=10).map(|tenths| samples(bytes.len() * tenths / 10 - 1)).collect();
        assert!(counts.is_sorted() && counts[9] > 0, "{counts:?}");
        assert_eq!(view(sandbox, "summary")["samples"], counts[9]);
    });
}
