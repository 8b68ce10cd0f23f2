//! Endpoints, requests, spans and the holders of locks, on `tests/targets/Service`.

use crate::support::*;
use serde_json::{Value, json};

const SHOP: &str = include_str!("../../../../tests/targets/Service/Shop.cs");
const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

fn service(dotnet: &Dotnet, words: &str) -> Vec<String> {
    dotnet.app("Service").into_iter().chain(words.split(' ').map(String::from)).collect()
}

fn rows(sandbox: &Sandbox, flags: &str, key: &str) -> Vec<Value> {
    sandbox.report(&format!("{flags} --json")).json()[key].as_array().unwrap().clone()
}

#[track_caller]
fn row<'a>(rows: &'a [Value], key: &str, wanted: &str) -> &'a Value {
    let found = rows.iter().find(|row| row[key] == wanted);
    found.unwrap_or_else(|| panic!("no {wanted} in {:#}", json!(rows)))
}

fn number(row: &Value, key: &str) -> u64 {
    row[key].as_u64().unwrap()
}

fn line_of(comment: &str) -> usize {
    SHOP.lines().position(|line| line.ends_with(comment)).unwrap() + 1
}

/// After `shares 100`, which has more requests than keep their detail for certain.
fn assert_shares(sandbox: &Sandbox, run: &Finished) {
    let endpoints = rows(sandbox, "--view endpoints", "endpoints");
    let of = |name, key| number(row(&endpoints, "name", name), key);
    let (heavy, light, refuse) = ("GET /heavy/{id:int}", "POST /light", "GET /refuse/{reason}");
    let names = [heavy, light, refuse, "[unmatched]", "GET /Carts/Show/{id?}"];
    assert_eq!(names.map(|name| of(name, "count")), [100, 100, 6000, 7, 5]);
    assert_eq!(
        [of(refuse, "errors"), of(refuse, "exceptions"), of(heavy, "errors")],
        [6000, 24_000, 0]
    );
    assert!(of(heavy, "p50_us") >= 23_500 && of(heavy, "p50_us") <= of(heavy, "p99_us"));
    // 400 spins are each off by 1.6 ms or so, for a deviation of 0.7 points.
    let cpu =
        |endpoint| sandbox.folded_weight(&format!("--endpoint {endpoint}"), "Shares.Work(") as f64;
    let truth =
        run.number("heavy_us") as f64 / (run.number("heavy_us") + run.number("light_us")) as f64;
    let (share, all) =
        (cpu("heavy") / (cpu("heavy") + cpu("light")), sandbox.folded_weight("", "Shares.Work("));
    assert!((share - truth).abs() < 0.03, "{share} for {truth}");
    assert_eq!((cpu("heavy") + cpu("light")) as u64, all, "some work has no endpoint");
    assert_near(
        "bytes",
        sandbox.folded_weight("--metric alloc --endpoint heavy", "Shares.Work("),
        120_000_000,
        0.1,
    );

    let relay = &rows(sandbox, &format!("--view requests --request {TRACE}"), "requests")[0];
    assert_eq!((&relay["endpoint"], &relay["status"]), (&json!("GET /relay"), &json!(200)));
    let parts = relay["parts"].as_array().unwrap();
    assert_eq!(
        parts.iter().map(|part| number(part, "duration_us")).sum::<u64>(),
        number(relay, "duration_us")
    );
    let is_call =
        |part: &&Value| part["what"].as_str().unwrap().starts_with("awaiting GET 127.0.0.1");
    let is_paused = |part: &&Value| part["kind"] == "gc" || part["kind"] == "pool";
    let waited =
        parts.iter().filter(|it| is_call(it) || is_paused(it)).map(|it| number(it, "duration_us"));
    assert!(parts.iter().any(|it| is_call(&it)) && waited.sum::<u64>() >= 100_000, "{relay:#}");

    assert_eq!(run.text("headers"), "Host");
    assert!(!sandbox.profile().texts.iter().any(|text| text.contains("secret")));
}

/// Launches on .NET 8, and attaches on the others.
#[test]
fn endpoints_have_their_counts_and_their_costs() {
    each_runtime(|dotnet, sandbox| {
        let line = service(dotnet, "shares 100");
        if dotnet.major == 8 {
            return assert_shares(sandbox, &sandbox.record("--requests", &line).run);
        }
        let mut program = sandbox.command(&line).start();
        let pid = program.ready();
        // The hook stays loaded after the first recording, and has to start again.
        sandbox.detach(sandbox.attach("--requests", pid));
        let recorder = sandbox.attach("--requests", pid);
        program.send("go");
        program.expect("done=");
        sandbox.detach(recorder);
        eventually("the agent leaves", || {
            let names = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
            let mut names =
                names.filter_map(|task| std::fs::read_to_string(task.path().join("comm")).ok());
            names.all(|name| name != "flarewalk\n").then_some(())
        });
        let run = program.finish().success();
        assert_eq!(run.number("listeners"), 0);
        assert_shares(sandbox, &run);
    });
}

#[test]
fn an_attach_in_the_middle_of_the_start_up_stalls_nothing() {
    with_one_runtime(|dotnet, sandbox| {
        for _ in 0..5 {
            let mut program = sandbox.command(&service(dotnet, "shares 1")).start();
            let maps = format!("/proc/{}/maps", program.pid());
            while !std::fs::read_to_string(&maps).unwrap().contains("libclrjit") {
                assert!(program.is_running());
            }
            sandbox.detach(sandbox.attach("--requests", program.pid()));
            program.ready();
            program.kill();
        }
    });
}

const EVERY_MODE: &str =
    if cfg!(unix) { "--requests --heap --native-alloc" } else { "--requests --heap" };

#[test]
fn one_report_names_each_fault_with_its_line() {
    each_runtime(|dotnet, sandbox| {
        sandbox.record(EVERY_MODE, &service(dotnet, "faults"));
        let (findings, report) = (rows(sandbox, "", "findings"), sandbox.report("").stdout);
        for (kind, method, comment) in [
            ("deadlock", "Ledger.Transfer(", "never reached"),
            ("long_lock_holder", "Rates.Reload(", "while it has the lock"),
            ("slow_tail", "Stock.GetAsync(", "now and then slow"),
            ("blocked_request", "Invoices.Render(", "sync over async"),
            ("starved_pool", "Exports.WriteAsync(", "keeps a thread of the pool"),
        ] {
            assert_says(row(&findings, "kind", kind)["blamed"].as_str().unwrap(), method);
            assert_says(&report, &format!("Shop.cs:{}\n", line_of(comment)));
        }

        let leaks = [
            ("event_leak", "Cart..ctor(", "never taken off"),
            ("native_growth", "Thumbs.Render(", "never freed"),
        ];
        for (kind, method, comment) in &leaks[..if cfg!(unix) { 2 } else { 1 }] {
            assert_says(row(&findings, "kind", kind)["blamed"].as_str().unwrap(), method);
            let line = include_str!("../../../../tests/targets/Service/Leaks.cs")
                .lines()
                .position(|it| it.ends_with(comment));
            assert_says(&report, &format!("Leaks.cs:{}\n", line.unwrap() + 1));
        }

        let awaits = rows(sandbox, "--view awaits --endpoint order", "sites");
        let stock = row(&awaits, "method", "Service.Stock.GetAsync(int)");
        assert_eq!(
            (number(stock, "count"), number(stock, "line")),
            (201, line_of("now and then slow") as u64)
        );
        assert!(
            number(stock, "p99_us") > 350_000 && number(stock, "p50_us") < 100_000,
            "{stock:#}"
        );

        let locks = rows(sandbox, "--view locks", "by_lock");
        let rates = row(&locks, "name", "the lock in Rates.Get");
        assert_eq!(
            (number(rates, "count"), &rates["holders"][0]["name"]),
            (2, &json!("Rates.Reload → Thread.Sleep"))
        );
        let held_us = sandbox.folded_weight("--metric blocking", "Rates.Reload(");
        assert_near("held", held_us, number(rates, "wait_us"), 0.05);

        sandbox.flarewalk("export test.flare --format pprof -o out.pb.gz").run().success();
        assert_says(
            &sandbox.run(&["gzip", "-dc", "out.pb.gz"].map(String::from)).stdout,
            "GET /order/{id}",
        );
    });
}

#[test]
fn what_only_looks_like_those_faults_is_no_finding() {
    with_one_runtime(|dotnet, sandbox| {
        sandbox.record(EVERY_MODE, &service(dotnet, "healthy"));
        let is_false = |finding: &Value| finding["kind"] != "jit_startup";
        assert!(
            !rows(sandbox, "", "findings").iter().any(is_false),
            "{}",
            sandbox.report("").stdout
        );
    });
}

#[test]
fn spans_are_labels_and_change_nothing_that_is_sent() {
    each_runtime(|dotnet, sandbox| {
        for (words, exported, propagated) in [("worker", 0, 0), ("worker traced", 20, 20)] {
            let run = sandbox.record("--requests", &service(dotnet, words)).run;
            assert_eq!(
                ["exported", "propagated"].map(|key| run.number(key)),
                [exported, propagated]
            );
            let jobs = rows(sandbox, "--view endpoints --span Import", "endpoints");
            assert_eq!(
                ["count", "exceptions"].map(|key| number(row(&jobs, "name", "Import"), key)),
                [20, 20]
            );
            assert_eq!(
                sandbox.folded_weight("--metric exceptions --span Parse", "Worker.Parse("),
                20
            );
        }
    });
}

#[test]
fn a_closed_way_in_is_told_and_the_rest_is_recorded() {
    with_one_runtime(|dotnet, sandbox| {
        let mut recorder = sandbox.recorder("--requests", &service(dotnet, "worker"));
        let Recorded { run, profile } =
            sandbox.recorded(recorder.env("DOTNET_EnableDiagnostics_IPC", "0"));
        assert_says(&run.stderr, "are not recorded");
        assert!(profile.exceptions.len() >= 20 && profile.requests.is_empty());

        let run = sandbox.record("", &service(dotnet, "worker")).run;
        assert_says(&run.stderr, "`record --requests`");
        assert_says(
            &sandbox.flarewalk("report test.flare --endpoint trace").run().refusal(),
            "`--requests`",
        );
    });
}

#[test]
fn stacks_names_a_deadlock_from_before_it_came() {
    each_runtime(|dotnet, sandbox| {
        let mut program = sandbox.command(&dotnet.scenario("deadlock")).start();
        let pid = program.ready();
        let cycle = eventually("all are inside their locks", || {
            let answer =
                sandbox.flarewalk(&format!("stacks -p {pid} --json")).run().success().json();
            answer["deadlocks"][0].as_array().cloned()
        });
        let mut names: Vec<_> = cycle.iter().map(|link| link["name"].as_str().unwrap()).collect();
        let first = names.iter().position(|&name| name == "Link 0").unwrap();
        names.rotate_left(first);
        assert_eq!(names, ["Link 0", "Link 1", "Link 2"]);
        program.finish().success();
    });
}
