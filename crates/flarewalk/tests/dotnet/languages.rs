//! The names that the compilers of F# and Visual Basic make, and lambdas across builds.

use crate::support::*;

#[track_caller]
fn assert_callers_of_work(project: &str, work: &str, callers: &[&str]) {
    with_one_runtime(|dotnet, sandbox| {
        let profile = sandbox.record("", &dotnet.app(project)).profile;
        callers.iter().for_each(|caller| profile.assert_ran(&[caller, work], 8));
    });
}

#[test]
fn fsharp_reads_as_it_was_written() {
    let callers = [
        "Billing.total.lambda#1(double)",
        "Billing.total.lambda#2(double)",
        "Billing.charge(double)",
        "Billing.invoices(int)",
        "Billing.grow(int, double)",
        "Billing.Balance.lambda#1(double)",
    ];
    assert_callers_of_work("FSharp", "Billing.work()", &callers);
}

#[test]
fn visual_basic_reads_as_it_was_written() {
    let callers = [
        "Billing.Total.lambda#1(double)",
        "Billing.Total.lambda#2(double)",
        "Billing.Charge(double)",
        "Billing.Charge.lambda#1()",
        "Billing.Invoices(int)",
    ];
    assert_callers_of_work("Basic", "Billing.Work()", &callers);
}

/// Compiles and records a C# program, for the newest runtime.
fn record_source(dotnet: &Dotnet, sandbox: &Sandbox, source: &str, settings: &str) {
    let config = format!(
        r#"{{"runtimeOptions":{{"framework":{{"name":"Microsoft.NETCore.App","version":"{}"}},"configProperties":{{{settings}}}}}}}"#,
        dotnet.version
    );
    std::fs::write(sandbox.path("App.runtimeconfig.json"), config).unwrap();
    std::fs::write(sandbox.path("App.cs"), source).unwrap();
    let compiler =
        dotnet.sdk().expect("the newest runtime has an SDK").join("Roslyn/bincore/csc.dll");
    let library = format!("-r:{}", dotnet.framework().join("System.Private.CoreLib.dll").display());
    let host = dotnet.host.display().to_string();
    sandbox
        .run(&[
            &host,
            &compiler.display().to_string(),
            "-optimize",
            &library,
            "App.cs",
            "-out:App.dll",
        ])
        .success();
    sandbox.record("", &[&host, "App.dll"]);
}

#[test]
fn a_lambda_that_is_added_leaves_the_others_their_own_figures() {
    with_one_runtime(|dotnet, sandbox| {
        let source = |added: &str| {
            format!(
                "static void Run(System.Action step) => step(); static void Nap(int ms) => System.Threading.Thread.Sleep(ms);
                 {added} Run(() => Nap(100)); Run(async () => Nap(300));"
            )
        };
        record_source(dotnet, sandbox, &source(""), "");
        std::fs::rename(sandbox.path(Sandbox::FILE), sandbox.path("before")).unwrap();
        record_source(dotnet, sandbox, &source("Run(() => Nap(500));"), "");
        let diff = sandbox
            .flarewalk(&format!("diff before {} --metric wall --json", Sandbox::FILE))
            .run()
            .json();
        let totals = |number: u32| {
            let name = format!("Program.Main.lambda#{number}()");
            let row =
                diff["methods"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap();
            ["before_us", "after_us"]
                .map(|key| (row["total"][key].as_u64().unwrap() + 50_000) / 200_000)
        };
        // In steps of 200 ms, so that a late waking changes nothing.
        assert_eq!([1, 2, 3].map(totals), [[0, 2], [0, 0], [1, 1]], "{diff:#}");
    });
}

#[test]
fn a_lock_is_seen_where_event_sources_are_off() {
    with_one_runtime(|dotnet, sandbox| {
        let source = "using System.Threading; var gate = new Lock(); var held = new ManualResetEventSlim();
            new Thread(() => { lock (gate) { held.Set(); Thread.Sleep(600); } }).Start(); held.Wait(); lock (gate) { }";
        record_source(
            dotnet,
            sandbox,
            source,
            r#""System.Diagnostics.Tracing.EventSource.IsSupported":false"#,
        );
        let summary = sandbox.report("--json").json();
        assert_near("the wait", summary["lock_us"].as_u64().unwrap(), 600_000, 0.25);
        assert!(summary["wait_us"].as_u64().unwrap() < 300_000, "{summary:#}");
    });
}
