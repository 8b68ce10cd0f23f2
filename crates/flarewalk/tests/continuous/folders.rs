//! Folders and several files as one recording, and times by the clock.

use crate::made_up::{MINUTE_US, MadeUp, work};
use crate::support::*;
use crate::{files, launch, thrown};
use flarewalk_recording::{SECOND_US, Wait};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::fs;

/// Its clocks go back from 03:00 to 02:00 on 25 October 2026, and skip that hour on 29 March.
const BERLIN: &str = "CET-1CEST,M3.5.0,M10.5.0/3";

/// `|` stands for a space within a word.
fn run(sandbox: &Sandbox, words: &str) -> Finished {
    let words = words.split(' ').map(|word| word.replace('|', " "));
    sandbox.flarewalk("").args(words).env("TZ", BERLIN).run()
}

fn json(sandbox: &Sandbox, words: &str) -> Value {
    run(sandbox, &format!("{words} --json")).success().json()
}

/// From 22:00 on the 24th, for 28 hours, with a spike at 03:08:12 and a wait of two hours until 06:30.
fn night() -> Sandbox {
    let sandbox = Sandbox::new();
    MadeUp::new("2026-10-24T20:00:00Z", 28 * 60).feed(
        Some(sandbox.path("out")),
        None,
        |builder, minute| {
            if minute == 6 * 60 + 8 {
                work(builder, &["Spike"], minute * MINUTE_US + 12 * SECOND_US, 900_000, 1_000_000);
            } else if minute == 9 * 60 + 30 {
                let (time_us, duration_us) = ((minute - 120) * MINUTE_US, 120 * MINUTE_US);
                builder.batch.waits.push(Wait { time_us, duration_us, ..Wait::default() });
            }
        },
    );
    sandbox
}

#[test]
fn each_way_to_write_a_time_picks_the_same_minute() {
    let sandbox = night();
    for range in [
        "--from 03:08 --to 03:09",
        "--from 3:08:00.0 --to 03:09:00",
        "--from 2026-10-25|03:08 --to 2026-10-25|3:09",
        "--from 2026-10-25T02:08:00Z --to 2026-10-24T21:09-05:00",
        "--from 02:08|UTC --to 20261025T020900.000Z",
        "--from 6h8m --to -1311m",
    ] {
        let summary = json(&sandbox, &format!("report out {range}"));
        assert_eq!(
            [&summary["duration_us"], &summary["cpu_us"]],
            [MINUTE_US, 6_900_000],
            "{range}"
        );
    }
    let part = json(&sandbox, "report out --from 03:08:12.5 --to 03:08:13 --frame Spike");
    assert_eq!(part["cpu_us"], 450_000);
    assert_eq!(json(&sandbox, "report out --from -15m")["cpu_us"], 90 * SECOND_US);
    let midnight = json(&sandbox, "report out --from 2026-10-24T23:50 --to 00:10");
    assert_eq!(midnight["duration_us"], 20 * MINUTE_US);
    let waited = json(&sandbox, "report out --from 04:40 --to 04:41");
    assert_eq!(waited["lock_us"], MINUTE_US, "a later file has the wait");
    let whole = json(&sandbox, "report out");
    assert_eq!([&whole["threads"], &whole["gaps"]], [&json!(1), &json!([])]);
}

#[test]
fn a_time_that_comes_twice_or_never_is_refused() {
    let sandbox = night();
    for (range, words) in [
        ("--from 23:00", "--from 2026-10-24T23:00:00+02:00, --from 2026-10-25T23:00:00+01:00"),
        (
            "--from 2026-10-25|02:30",
            "--from 2026-10-25T02:30:00+02:00, --from 2026-10-25T02:30:00+01:00",
        ),
        (
            "--from 01:30 --to 02:30",
            "--to 2026-10-25T02:30:00+02:00, --to 2026-10-25T02:30:00+01:00",
        ),
        ("--from 2026-03-29|02:30", "skipped"),
        ("--from 2026-11-01", "runs from 2026-10-24T22:00:00+02:00 to 2026-10-26T01:00:00+01:00"),
        ("--from 03:08 --to 03:05", "must be later"),
    ] {
        assert_says(&run(&sandbox, &format!("report out {range}")).refusal(), words);
    }
    assert_says(&run(&sandbox, "report out --from 25:00").exited_with(2).stderr, "such as 03:08");
}

#[test]
fn the_timeline_finds_one_second_in_a_day_and_its_advice_works() {
    let sandbox = night();
    let text = run(&sandbox, "report out --view timeline").success().stdout;
    assert_says(&text, "CPU\n  2026-10-25T03:08:12  100%");
    let advice = text.lines().last().unwrap().trim().strip_prefix("flarewalk ").unwrap();
    assert_eq!(json(&sandbox, &format!("{advice} --frame Spike"))["cpu_us"], 900_000);
    let periods = json(&sandbox, "report out --view timeline")["periods"].clone();
    let total: u64 =
        periods.as_array().unwrap().iter().map(|it| it["cpu_us"].as_u64().unwrap()).sum();
    assert_eq!(total, json(&sandbox, "report out")["cpu_us"]);
}

#[test]
fn two_ranges_are_compared_at_one_length() {
    let (sandbox, words) = (night(), "diff out --before 04:00..04:10 --after 03:08..03:10");
    let diff = json(&sandbox, words);
    assert_eq!([&diff["total"]["before_us"], &diff["total"]["after_us"]], [12_000_000, 12_900_000]);
    assert_eq!(
        [&diff["methods"][0]["name"], &diff["scaling"]["factor"]],
        [&json!("Spike"), &json!(0.2)]
    );
    assert_says(&run(&sandbox, words).success().stdout, "scaled by 0.200");
    run(&sandbox, &format!("{words} --fail-above 5%")).exited_with(3);
}

#[test]
fn gaps_and_restarts_are_shown_and_count_as_no_time() {
    let sandbox = Sandbox::new();
    for (start, pid) in [("10:00", 7), ("12:30", 7), ("15:00", 8)] {
        let mut made = MadeUp { pid, ..MadeUp::new(&format!("2026-01-31T{start}:00Z"), 120) };
        made.run.target = pid.to_string();
        made.feed(Some(sandbox.path("out")), None, |_, _| ());
    }
    let summary = json(&sandbox, "report out");
    let gap = |start: u64, restarted| json!({ "start_us": start * MINUTE_US, "end_us": (start + 30) * MINUTE_US, "restarted": restarted });
    assert_eq!(summary["gaps"], json!([gap(120, false), gap(270, true)]));
    assert_eq!([&summary["threads"], &summary["recorded_us"]], [2, 360 * MINUTE_US]);
    let text = run(&sandbox, "report out").success().stdout;
    assert_says(&text, "15:30:00.000 to 16:00:00.000 (30m), then a restart");
    assert_says(&text, "0.10 cores on average");
    assert_says(
        &run(&sandbox, "report out --from 13:10 --to 13:20").refusal(),
        "nothing was recorded",
    );

    let paths = files(&sandbox, "out", "");
    let mut bytes = fs::read(&paths[0]).unwrap();
    bytes[1000..1040].fill(0xff);
    fs::write(&paths[0], bytes).unwrap();
    fs::remove_file(&paths[2]).unwrap();
    fs::copy(&paths[4], sandbox.path("out/kept.flare")).unwrap();
    let summary = json(&sandbox, "report out");
    let recorded_us = summary["recorded_us"].as_u64().unwrap();
    assert!((240 * MINUTE_US..300 * MINUTE_US).contains(&recorded_us), "{recorded_us}");
    assert_eq!(summary["cpu_us"], recorded_us / 10);
}

#[test]
fn a_process_is_one_across_two_attaches() {
    with_one_runtime(|dotnet, sandbox| {
        let mut service = sandbox.command(&dotnet.scenario("service")).start();
        let pid = service.ready();
        for _ in 0..2 {
            let mut recorder =
                sandbox.flarewalk(&format!("record --rotate 1h -o out -p {pid}")).start();
            recorder.expect_stderr("flarewalk: recording process");
            service.ask("work");
            recorder.signal(Signal::SIGINT);
            recorder.finish().success();
        }
        service.finish();
        let summary = json(sandbox, "report out --thread Sleeper");
        assert_eq!(
            [
                summary["processes"].as_array().unwrap().len() as u64,
                summary["threads"].as_u64().unwrap()
            ],
            [1, 5]
        );
        assert!(summary["gaps"].as_array().unwrap().iter().all(|gap| gap["restarted"] == false));
    });
}

#[test]
fn writes_of_keep_that_overlap_count_once() {
    with_one_runtime(|dotnet, sandbox| {
        sandbox.folder("out");
        let mut service = launch(sandbox.flarewalk("record --keep 1m -o out/app.flare"), dotnet);
        for _ in 0..2 {
            service.ask("throw");
            service.signal(Signal::SIGUSR1);
            service.expect_stderr("flarewalk: wrote the last");
        }
        service.finish().exited_with(3);
        assert_eq!(thrown(sandbox, "out"), 200);
    });
    // Here the later file has also lost its start.
    let sandbox = Sandbox::new();
    let (mut builder, mut segmenter) =
        (flarewalk_recording::Builder::default(), flarewalk_recording::Segmenter::default());
    let mut window = flarewalk_recording::Window::new(3 * MINUTE_US);
    builder.batch.run = Some(MadeUp::new("2026-01-31T10:00:00Z", 0).run);
    builder.process(Default::default());
    builder.thread(Default::default());
    for minute in 0..5 {
        work(&mut builder, &["Steady"], minute * MINUTE_US, 1000, 60_000_000);
        window.push(&segmenter.take(&mut builder)).unwrap();
        window
            .write(fs::File::create(sandbox.path(&format!("{minute}.flare"))).unwrap(), Vec::new())
            .unwrap();
    }
    assert_eq!(json(&sandbox, "report 4.flare 2.flare")["cpu_us"], 5000);
}
