//! Exports, opened by the programs that they are for. These tests need `npm`, `chromium`, and `go` or
//! `micromamba` on PATH, and install the rest under `target/`.

use crate::report_fixtures::{HOSTILE_NAMES, checkout, embedded, holding, hostile, shop};
use crate::support::{Launch, Sandbox, assert_says};
use crate::{TOTALS, export};
use serde_json::{Value, json};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// With no deadline, since a first run downloads and compiles.
#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("install {command:?}: {error}"));
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} failed:\n{stdout}\n{stderr}");
    stdout.into_owned()
}

static BROWSER_SCRIPT: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("export-consumers");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("package.json"), include_str!("package.json")).unwrap();
    fs::write(folder.join("browser.js"), include_str!("browser.js")).unwrap();
    let words = ["install", "--no-audit", "--no-fund", "--ignore-scripts", "--prefer-offline"];
    output(Command::new("npm").args(words).current_dir(&folder));
    folder.join("browser.js")
});

/// What `browser.js` sees in an export.
fn in_browser(sandbox: &Sandbox, check: &str, flags: &str) -> Value {
    let file = if check == "svg" { "out.svg" } else { "out.json" };
    export(sandbox, &format!("{flags} -o {file}")).success();
    let text =
        output(Command::new("node").arg(&*BROWSER_SCRIPT).arg(check).arg(sandbox.path(file)));
    serde_json::from_str(&text).unwrap()
}

#[test]
fn go_reads_every_metric_and_the_thread_labels() {
    let sandbox = holding(shop());
    export(&sandbox, "pprof --metric wall -o out.pb.gz").success();
    let pprof = |flags: &str| {
        let mut command = Command::new(crate::support::go());
        output(
            command
                .args(["tool", "pprof", "-top"])
                .args(flags.split(' '))
                .arg(sandbox.path("out.pb.gz")),
        )
    };
    for (metric, total) in TOTALS {
        let (unit, ending) = match metric {
            "cpu" | "wall" | "lock" | "wait" => ("us", "us"),
            "alloc" | "live" => ("bytes", "B"),
            _ => ("minimum", ""),
        };
        let text = pprof(&format!("-sample_index={metric} -unit={unit}"));
        assert_says(&text, &format!("of {total}{ending} total"));
    }
    let text = pprof("-tagfocus=thread=Worker -unit=ms");
    assert_says(&text, "Type: wall");
    assert_says(&text, "accounting for 1000ms");
    assert_says(&text, "System.Threading.Monitor.Enter(object)");
}

#[test]
fn what_go_has_rewritten_opens_with_every_metric() {
    let sandbox = holding(shop());
    export(&sandbox, "pprof -o ours.pb.gz").success();
    let words = ["tool", "pprof", "-proto", "-symbolize=none", "-output", "theirs", "ours.pb.gz"];
    output(Command::new(crate::support::go()).args(words).current_dir(sandbox.path(".")));
    sandbox.run(&["sh", "-c", "gzip -dc <theirs >plain; head -c 300 theirs >cut"]).success();
    for (metric, _) in TOTALS {
        let diff = sandbox
            .flarewalk(&format!("diff test.flare theirs --json --metric {metric}"))
            .run()
            .success()
            .json();
        let is_same = |row: &Value| {
            row["self"]["change_percent"] == 0.0
                || row["self"]["change_percent"].is_null() && row["total"]["change_percent"] == 0.0
        };
        assert!(diff["methods"].as_array().unwrap().iter().all(is_same), "{metric}: {diff}");
    }
    let folded = |file| {
        sandbox
            .flarewalk(&format!("export {file} --format folded --threads"))
            .run()
            .success()
            .stdout
    };
    assert_eq!(folded("plain"), folded("test.flare"));
    assert_says(&sandbox.flarewalk("report cut").run().refusal(), "cut short");
    assert_says(&sandbox.flarewalk("report theirs --from 1ms").run().refusal(), "only sums");
}

#[test]
fn go_reads_lines_inlined_frames_and_awaits() {
    let sandbox = holding(checkout(embedded()));
    export(&sandbox, "pprof -o out.pb.gz").success();
    let pprof = |view: &str, metric: &str| {
        let flags = ["tool", "pprof", view, "-lines", "-unit=ms", "-sample_index", metric];
        output(Command::new(crate::support::go()).args(flags).arg(sandbox.path("out.pb.gz")))
    };
    assert_says(&pprof("-traces", "cpu"), "480ms   Shop.Cart.Price(int) /src/Cart.cs:5 (inline)");
    assert_says(&pprof("-top", "await"), "250ms   100%  Shop.Cart.Checkout(int) /src/Cart.cs:2");
}

#[test]
fn speedscope_shows_our_figures() {
    let sandbox = holding(shop());
    let rows = in_browser(&sandbox, "speedscope", "speedscope");
    assert_eq!(rows["Shop.Cart.Add(int)"], json!(["600.00ms (50%)", "400.00ms (33%)"]));
    for flags in ["speedscope --threads", "chrome"] {
        let rows = in_browser(&sandbox, "speedscope", flags);
        assert_eq!(
            rows["Shop.Cart.Total()"],
            json!(["380.00ms (38%)", "380.00ms (38%)"]),
            "{flags}"
        );
    }
}

#[test]
fn the_flame_graph_zooms_searches_and_explains() {
    let seen = in_browser(&holding(shop()), "svg", "svg");
    assert_eq!(seen["errors"], json!([]));
    assert_eq!(seen["tooltip"], "Shop.Main() | 980 ms (81.67%), in Shop");
    assert_eq!(seen["widths"], json!({ "before": 82, "zoomed": 100, "reset": 82 }));
    assert_eq!(seen["matched"], "81.7% matched");
}

#[test]
fn the_flame_graph_runs_no_name() {
    let seen = in_browser(&holding(hostile()), "svg", "svg");
    assert_eq!(seen["errors"], json!([]));
    assert_says(seen["title"].as_str().unwrap(), HOSTILE_NAMES[1]);
}
