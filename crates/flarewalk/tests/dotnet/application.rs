//! What a reader is told of code in the style of an application: the jobs of `tests/targets/Orders`.

use crate::support::*;
use serde_json::Value;

const SESSIONS: &str = include_str!("../../../../tests/targets/Orders/Sessions.cs");

fn job(dotnet: &Dotnet, name: &str) -> Vec<String> {
    [dotnet.app("Orders"), vec![name.to_owned()]].concat()
}

fn attached(dotnet: &Dotnet, sandbox: &Sandbox, flags: &str, name: &str) {
    let mut program = sandbox.command(&job(dotnet, name)).start();
    let recorder = sandbox.attach(flags, program.ready());
    program.send("go");
    program.expect("done=");
    sandbox.detach(recorder);
    program.finish().success();
}

/// Launches on .NET 8 and 10 and attaches on 9, or does both where there is only the newest.
fn each_way(flags: &str, name: &str, check: impl Fn(&Sandbox)) {
    each_runtime(|dotnet, sandbox| {
        if dotnet.major != 9 {
            sandbox.record(flags, &job(dotnet, name));
            check(sandbox);
        }
        if dotnet.major != 8 {
            attached(dotnet, sandbox, flags, name);
            check(sandbox);
        }
    });
}

fn rows(sandbox: &Sandbox, flags: &str, key: &str) -> Vec<Value> {
    sandbox.report(&format!("{flags} --json")).json()[key].as_array().unwrap().clone()
}

fn line_of(comment: &str) -> usize {
    SESSIONS.lines().position(|line| line.ends_with(comment)).unwrap() + 1
}

/// The milliseconds of `Work.Spin` under each method, which is one row. Each of up to 15 spins is
/// off by at most a sample at either end, for a deviation of 10 ms.
#[track_caller]
fn assert_totals(sandbox: &Sandbox, flags: &str, truths: &[(&str, u64)]) {
    let methods = rows(sandbox, &format!("--view top --frame Work.Spin {flags}"), "methods");
    for &(name, truth_ms) in truths {
        let named =
            |row: &&Value| row["name"].as_str().unwrap().starts_with(&format!("Orders.{name}("));
        let totals: Vec<_> = methods
            .iter()
            .filter(named)
            .map(|row| row["total_us"].as_u64().unwrap() / 1000)
            .collect();
        let is_right = totals.len() <= 1
            && totals.iter().sum::<u64>().abs_diff(truth_ms) <= 35 + truth_ms / 20;
        assert!(
            is_right,
            "{name} has {totals:?} ms for {truth_ms}:\n{}",
            sandbox.report("--view tree --fold-tasks").stdout
        );
    }
}

#[test]
fn a_method_has_its_own_work_and_not_that_of_those_that_awaited_it() {
    each_way("", "import", |sandbox| {
        let truths = [
            ("Feed.ReadAsync", 150),
            ("Importer.ParseAsync", 200),
            ("Importer.BillAsync", 250),
            ("Importer.BillAsync.lambda#2", 250),
            ("Repository<T>.SaveAsync", 300),
            ("Importer.ImportAsync", 200),
        ];
        assert_totals(sandbox, "", &truths);
        let apart =
            [("Repository<int>.SaveAsync", 100), ("Repository<Orders.Invoice>.SaveAsync", 100)];
        assert_totals(sandbox, "--group-by instantiation", &apart);
        assert_eq!(
            rows(sandbox, "--view callers --frame Repository<int>.Save", "methods")[0]["name"],
            "Orders.Repository<int>.SaveAsync(int)"
        );
        let twice = sandbox
            .folded("--metric wall")
            .into_iter()
            .find(|(stack, _)| stack.matches(";Program.Main(").count() > 1);
        assert_eq!(twice, None);
    });
}

#[test]
fn work_that_is_handed_on_belongs_to_the_code_that_started_it() {
    each_way("--async", "nightly", |sandbox| {
        let steps =
            ["WarmUpAsync", "Reindex", "NotifyAsync", "Summarize", "ExpireAsync", "ArchiveAsync"];
        let names = steps.map(|step| format!("Nightly.{step}"));
        let truths = names.iter().map(|name| (name.as_str(), 200));
        assert_totals(sandbox, "", &Vec::from_iter(truths.chain([("Nightly.RunAsync", 1200)])));
    });
}

#[test]
fn a_handler_belongs_to_its_own_method_and_not_to_the_thrower() {
    each_way("", "recover", |sandbox| {
        let truths = [
            ("Billing.Throw", 0),
            ("Billing.Gateway", 0),
            ("Billing.Retry", 150),
            ("Billing.Release", 150),
            ("Billing.Audit", 150),
        ];
        assert_totals(sandbox, "", &truths);
    });
}

#[test]
fn an_exception_counts_once_from_its_thrower_to_the_handler_that_was_written() {
    each_way("", "fail", |sandbox| {
        let describe = |site: &Value| {
            let catcher = site["catcher"]
                .as_str()
                .map_or("none", |name| name.trim_start_matches("Orders.Billing."));
            let [kind, message] =
                ["type", "message"].map(|key| site[key].as_str().unwrap_or_default());
            (
                format!("{kind}, {message}, {catcher}"),
                [&site["count"], &site["rethrows"]].map(|it| it.as_u64().unwrap()),
            )
        };
        let mut found = std::collections::BTreeMap::<String, [u64; 2]>::new();
        for (what, counts) in rows(sandbox, "--view exceptions", "sites").iter().map(describe) {
            let sums = found.entry(what).or_default();
            *sums = [sums[0] + counts[0], sums[1] + counts[1]];
        }
        // Which frames of reflection catch and rethrow depends on the runtime.
        let is_reflected = |what: &String, _: &mut _| {
            what.starts_with("Orders.Silent") || what.starts_with("System.Reflection")
        };
        assert_eq!(
            found.extract_if(.., is_reflected).map(|(_, counts)| counts[0]).sum::<u64>(),
            80
        );
        let truth = [
            ("Orders.Banks.Declined, bank declined, Transfer()", [40, 40]),
            ("Orders.Cached, , FailAsync()", [40, 0]),
            ("Orders.Cards.Declined, card declined, CheckoutAsync()", [40, 120]),
            ("Orders.Filtered, , Filter()", [40, 0]),
            ("Orders.InFilter, , none", [40, 0]),
            ("Orders.Replaced, , none", [40, 0]),
            ("Orders.Replacing, , Replace()", [40, 0]),
            ("System.ArgumentException, It is due. (Parameter 'round'), Validate(int)", [10, 0]),
            ("System.ArgumentException, It is not due., Validate(int)", [30, 0]),
            ("System.IO.IOException, gone, none", [20, 0]),
            ("System.TimeoutException, late, NotifyAsync(int)", [20, 0]),
        ];
        assert_eq!(
            Vec::from_iter(found.iter().map(|(what, counts)| (what.as_str(), *counts))),
            truth
        );
    });
}

#[test]
fn a_crash_after_a_rethrow_is_unhandled_and_no_gate_passes_it() {
    each_runtime(|dotnet, sandbox| {
        sandbox.recorder("", &job(dotnet, "crash")).run().exited_with(exit::UNHANDLED);
        let sites = rows(sandbox, "--view exceptions", "sites");
        let unhandled: Vec<_> = sites.iter().filter(|site| site["unhandled"] == true).collect();
        let [site] = unhandled[..] else { panic!("{sites:#?}") };
        assert_eq!(
            (&site["type"], &site["catcher"]),
            (&"Orders.Banks.Declined".into(), &Value::Null)
        );
        let gate = sandbox.flarewalk(&format!("diff {0} {0} --fail-above 5%", Sandbox::FILE)).run();
        assert_says(&gate.refusal(), "crashed");
    });
}

#[test]
fn a_line_has_what_it_allocates_and_an_argument_calls_nothing() {
    each_runtime(|dotnet, sandbox| {
        sandbox.record("--alloc exact", &job(dotnet, "sessions"));
        let lines = rows(sandbox, "--view lines --metric alloc --frame Sessions.Login", "lines");
        for (comment, bytes) in
            [("2,000 bytes", 2000), ("5,000 bytes", 5000), ("1,000 bytes", 1000), ("32 bytes", 32)]
        {
            let on_it = |row: &&Value| {
                row["line"] == line_of(comment) && row["name"] == "Orders.Sessions.Login(long)"
            };
            assert_eq!(
                lines.iter().find(on_it).map(|row| &row["self_bytes"]),
                Some(&(20_000 * bytes).into()),
                "{lines:#?}"
            );
        }
        assert!(sandbox.folded_weight("--metric alloc", "Sessions.Reserve") > 300_000);
        assert_eq!(sandbox.folded_weight("--metric alloc", "Sessions.Make"), 0);
        for callee in ["Work.Spin", "usleep"] {
            let flags = format!("--metric wall --frame {callee}");
            assert!(sandbox.folded_weight(&flags, "Sessions.Publish") > 50_000);
            assert_eq!(sandbox.folded_weight(&flags, "Sessions.Make"), 0, "{callee}");
        }
    });
}

#[test]
fn a_stall_stands_beside_its_own_lock() {
    each_way("", "locks", |sandbox| {
        let locks = sandbox.report("--view locks --frame Stock.Reserve --json").json();
        let longest = &locks["locks"]["sites"][0];
        assert_eq!(
            (&longest["line"], &longest["count"]),
            (&line_of("for long").into(), &1.into()),
            "{locks:#}"
        );
    });
}

#[test]
fn types_that_alternate_have_their_true_shares() {
    each_way("", "packets", |sandbox| {
        let types = rows(sandbox, "--view allocations", "types");
        // Each has 2,400 samples, for a standard error of 2%.
        for name in ["byte[]", "Orders.Packets.Field"] {
            let row = types.iter().find(|row| row["type"] == name).unwrap();
            assert_near(name, row["bytes"].as_u64().unwrap(), 240_000_000, 0.1);
        }
    });
}
