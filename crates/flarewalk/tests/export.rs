//! `flarewalk export` on recordings made by hand.

mod export_consumers;
mod report_fixtures;
mod support;

use flarewalk_recording::{Builder, FrameKind, Sample, Stack, Thread};
use report_fixtures::*;
use serde_json::Value;
use support::{Finished, Launch, Sandbox, assert_says};

/// Each metric's total in [`shop`].
const TOTALS: [(&str, u64); 9] = [
    ("cpu", 1_200_000),
    ("wall", 2_200_000),
    ("lock", 400_000),
    ("wait", 250_000),
    ("alloc", 10_000_000),
    ("live", 2_000_000),
    ("objects", 150_040),
    ("exceptions", 4),
    ("calls", 100),
];
const TEXT_FORMATS: [&str; 6] = ["folded", "svg", "speedscope", "firefox", "chrome", "csv"];

fn export(sandbox: &Sandbox, flags: &str) -> Finished {
    sandbox.flarewalk(&format!("export test.flare --format {flags}")).run()
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().unwrap().iter()
}

#[test]
fn folded_lines_run_from_the_root_to_the_weight() {
    let sandbox = holding(shop());
    assert_eq!(
        export(&sandbox, "folded --metric alloc --threads").success().stdout,
        "Main;Shop.Main();Shop.Cart.Add(int);Shop.Line 6000000\n\
         Main;Shop.Main();Shop.Cart.Add(int);System.String.Concat(string, string);memcpy;string 3000000\n\
         Main;Shop.Main();Shop.Cart.Total();Shop.Cart.Total();Shop.Cart.Total();byte[] 1000000\n"
    );
    assert_eq!(sandbox.folded("--process 200 --to 0.1s"), [("Indexer.Main()".into(), 100_000)]);
}

#[test]
fn threads_of_one_name_share_a_folded_line() {
    let mut builder = Builder::default();
    let process = managed_process(&mut builder, 1, "pool").id;
    let work = stack(&mut builder, "Work()");
    for os_id in 1..=3 {
        let thread = thread(&mut builder, process, os_id, "Pool");
        run(&mut builder, thread, work, 0..4);
    }
    assert_eq!(holding(builder).folded("--threads"), [("Pool;Work()".into(), 12_000)]);
}

#[test]
fn every_format_adds_up_to_the_metric() {
    let sandbox = holding(shop());
    for (metric, total) in TOTALS {
        for threads in ["", "--threads"] {
            let flags = format!("--metric {metric} {threads}");
            let export = |format| export(&sandbox, &format!("{format} {flags}")).success();
            assert_eq!(sandbox.folded_weight(&flags, ""), total, "{flags}");

            let speedscope = export("speedscope").json();
            let weights = items(&speedscope["profiles"]).flat_map(|p| items(&p["weights"]));
            assert_eq!(weights.map(|w| w.as_u64().unwrap()).sum::<u64>(), total, "{flags}");

            let firefox = export("firefox").json();
            let in_ms = firefox["threads"][0]["samples"]["weightType"] == "tracing-ms";
            let weights = items(&firefox["threads"]).flat_map(|t| items(&t["samples"]["weight"]));
            let sum: f64 = weights.map(|w| w.as_f64().unwrap()).sum();
            assert_eq!(sum * if in_ms { 1e3 } else { 1.0 }, total as f64, "{flags}");

            let csv = export("csv").stdout;
            let own = csv.lines().skip(1).map(|row| row.rsplit(',').nth(3).unwrap().parse::<u64>());
            assert_eq!(own.sum::<Result<u64, _>>(), Ok(total), "{flags}");
        }
    }
}

#[test]
fn the_chrome_timeline_nests_and_has_marks() {
    let trace = export(&holding(shop()), "chrome").success().json();
    let of =
        |category: &'static str| items(&trace["traceEvents"]).filter(move |e| e["cat"] == category);
    let number = |event: &Value, key: &str| event[key].as_u64().unwrap();
    let (mut wall_us, mut cpu_us, mut open) = (0, 0, Vec::<(u64, u64)>::new());
    for event in of("sample") {
        let (tid, start) = (number(event, "tid"), number(event, "ts"));
        let end = start + number(event, "dur");
        open.retain(|&(open_tid, open_end)| open_tid == tid && open_end > start);
        match open.last() {
            Some(&(_, callers_end)) => assert!(end <= callers_end, "{event}"),
            None => (wall_us, cpu_us) = (wall_us + end - start, cpu_us + number(event, "tdur")),
        }
        open.push((tid, end));
    }
    assert_eq!((wall_us, cpu_us), (2_200_000, 1_200_000));
    assert_eq!(of("sample").filter(|event| event["name"] == "Shop.Main()").count(), 1);
    assert_eq!(["gc", "jit", "exception", "lock", "call"].map(|c| of(c).count()), [3, 2, 4, 1, 1]);
}

#[test]
fn hostile_names_stay_text() {
    let sandbox = holding(hostile());
    for format in TEXT_FORMATS {
        assert_inert(&export(&sandbox, &format!("{format} --threads")).success().stdout, format);
    }
    let folded = sandbox.folded("--threads");
    assert_eq!(folded.len(), HOSTILE_NAMES.len());
    for (stack, weight) in &folded {
        assert_eq!((stack.split(';').count(), *weight), (3, 4000), "{stack}");
        assert!(!stack.ends_with(" 12") && !stack.starts_with("# "), "{stack}");
    }
    let csv = export(&sandbox, "csv --threads").stdout;
    assert!(csv.contains("\"'=SUM(1,2)\"") && !csv.contains("\"="), "{csv}");
    assert_eq!(export(&sandbox, "svg").stdout.matches("<script").count(), 1);
}

#[test]
fn a_stack_of_twenty_thousand_frames_is_exported_whole() {
    let sandbox = holding(deep());
    assert_eq!(sandbox.folded("")[0].0.split(';').count(), 20_000);
    for format in TEXT_FORMATS {
        assert!(export(&sandbox, format).success().stdout.contains("Pong()"), "{format}");
    }
    export(&sandbox, "pprof -o deep.pb.gz").success();
    assert_says(&export(&sandbox, "html").success().stdout, "<!doctype html>");
}

#[test]
fn a_refused_export_harms_no_file() {
    let sandbox = holding(deep());
    std::fs::write(sandbox.path("old.svg"), "old").unwrap();
    for (flags, phrase) in [
        ("svg -o old.svg --metric live", "--live"),
        ("svg -o ./test.flare", "the file being read"),
        ("svg -o missing/new.svg", "cannot write"),
        ("chrome --metric alloc", "--format firefox"),
        ("html --thread Main", "whole recording"),
        ("csv --invert", "only to `--format svg`"),
    ] {
        assert_says(&export(&sandbox, flags).refusal(), phrase);
    }
    assert_eq!(std::fs::read(sandbox.path("old.svg")).unwrap(), b"old");
    assert_eq!(sandbox.folded_weight("", ""), 4000);
}

#[test]
fn a_metric_that_was_recorded_but_is_zero_exports_as_empty() {
    let sandbox = holding(deep());
    let run = export(&sandbox, "folded --metric exceptions").success();
    assert_eq!(run.stdout, "");
    assert_says(&run.stderr, "no exception was thrown");
    for format in TEXT_FORMATS.into_iter().filter(|&format| format != "chrome") {
        export(&sandbox, &format!("{format} --metric exceptions --threads")).success();
    }
}

#[test]
fn lines_go_where_a_format_has_a_place_for_them() {
    let sandbox = holding(checkout(embedded()));
    let plain = ("Shop.Main();Shop.Cart.Checkout(int);Shop.Cart.Price(int)".to_owned(), 600_000);
    assert_eq!(sandbox.folded("--fold-tasks")[0], plain);

    let speedscope = export(&sandbox, "speedscope").json();
    let frame =
        items(&speedscope["shared"]["frames"]).find(|f| f["name"] == "Shop.Cart.Price(int)");
    assert_eq!(frame.unwrap()["file"], "/src/Cart.cs");
    assert_eq!(frame.unwrap()["line"], 5);

    let firefox = export(&sandbox, "firefox").json();
    let thread = &firefox["threads"][0];
    let (frames, functions) = (&thread["frameTable"], &thread["funcTable"]);
    let places =
        items(&frames["func"]).zip(items(&frames["line"])).filter_map(|(function, line)| {
            let text = |key: &str| {
                let id = functions[key][function.as_u64()? as usize].as_u64()?;
                thread["stringArray"][id as usize].as_str()
            };
            Some((text("name")?, text("fileName")?, line.as_u64()?))
        });
    let places: Vec<_> = places.collect();
    assert!(places.contains(&("Shop.Cart.Price(int)", "/src/Cart.cs", 5)), "{places:?}");
    assert!(places.contains(&("Shop.Cart.Checkout(int)", "/src/Cart.cs", 3)), "{places:?}");
}

#[test]
fn time_awaiting_is_exported_if_it_was_recorded() {
    let sandbox = holding(checkout(embedded()));
    assert_eq!(sandbox.folded_weight("--metric await", "Checkout"), 250_000);
    for format in TEXT_FORMATS.into_iter().filter(|&format| format != "chrome") {
        let text = export(&sandbox, &format!("{format} --metric await")).success().stdout;
        assert!(text.contains("Checkout") && !text.contains("Price"), "{format}");
    }
    assert_says(&export(&holding(shop()), "folded --metric await").refusal(), "--async");
}

/// Each of these outputs is far larger than the memory that the command may take.
#[test]
fn memory_follows_the_recording_and_not_the_output() {
    let all = ["folded", "pprof", "speedscope", "firefox", "chrome"];
    // Chrome's format takes many times the bytes for each frame.
    let (terse, wordy) = all.split_at(4);
    for (depth, name_bytes, formats) in [(8_000, 10, terse), (2_500, 10, wordy), (400, 4_000, &all)]
    {
        let mut builder = Builder::default();
        let process = managed_process(&mut builder, 1, "deep").id;
        let thread = builder.thread(Thread { process, ..Thread::default() }).id;
        let mut parent = 0;
        for level in 0..depth {
            let name = format!("{}{}", "M".repeat(name_bytes), level % 100);
            let frame = builder.frame(&name, None, FrameKind::Managed);
            parent = builder.stack(Stack { parent, frame, ..Stack::default() });
            let (time_us, stack) = (level * 1000, parent);
            let sample = Sample { time_us, thread, stack, cpu_us: 9, wall_us: 9, blocked: false };
            builder.batch.samples.push(sample);
        }
        let sandbox = holding(builder);
        for format in formats {
            let mut command = sandbox.command(&["prlimit", "--data=100000000", &support::binary()]);
            command.args(["export", "test.flare", "-o", "/dev/null", "--format", format]);
            command.run().success();
        }
    }
}
