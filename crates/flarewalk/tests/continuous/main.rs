//! Continuous recording. This file has `--keep`, `--rotate` and the way round a taken profiler slot.

mod folders;
mod made_up;
mod otlp;
mod pyroscope;
mod receiver;
mod recipes;
#[path = "../support/mod.rs"]
mod support;
mod triggers;

use flarewalk_recording::Engine;
use nix::sys::signal::Signal;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use support::*;

const REQUEST: &str = "Scenarios.Service.Request()";
const CRUNCH: &str = "Scenarios.Service.Crunch()";

/// Starts the `service` scenario under `flarewalk record`.
fn launch(mut recorder: Command, dotnet: &Dotnet) -> Running {
    let mut running = recorder.arg("--").args(dotnet.scenario("service")).start();
    running.ready();
    running
}

fn files(sandbox: &Sandbox, folder: &str, start: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(sandbox.path(folder)).unwrap().flatten();
    let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(start));
    let is_finished = |path: &PathBuf| path.extension().is_none_or(|it| it != "partial");
    let mut paths: Vec<_> = named.map(|entry| entry.path()).filter(is_finished).collect();
    paths.sort();
    paths
}

fn names(profile: &Profile, frame: &str) -> bool {
    profile.frames.iter().any(|known| known.name == frame)
}

#[test]
fn keep_writes_the_last_stretch_on_a_signal_and_at_the_end() {
    with_one_runtime(|dotnet, sandbox| {
        let mut service = launch(sandbox.flarewalk("record --keep 2s -o test.flare"), dotnet);
        let poke = |service: &mut Running| {
            service.signal(Signal::SIGUSR1);
            service.expect_stderr("flarewalk: wrote the last");
            sandbox.profile()
        };
        service.ask("work");
        assert!(poke(&mut service).cpu_in(REQUEST) > 0);
        let later = eventually("the request is forgotten", || {
            std::thread::sleep(std::time::Duration::from_millis(500));
            Some(poke(&mut service)).filter(|profile| !names(profile, REQUEST))
        });
        assert!(later.duration_us >= 2_000_000 && later.cpu_in(CRUNCH) > 0);
        service.finish().exited_with(3);

        let last = sandbox.profile();
        assert_eq!(last.end.unwrap().exit_code, Some(3));
        // At its end, a thread's last unsampled moments go to the stack that it last ran on.
        assert!(last.cpu_in(REQUEST) < 50_000 && last.cpu_in(CRUNCH) > 0);
        let first = Profile::open(&files(sandbox, ".", "test.2")[0]);
        assert!(first.cpu_in(REQUEST) > 0, "what the first signal caught is still there");
    });
}

#[test]
fn rotated_files_stand_alone_and_add_up() {
    with_one_runtime(|dotnet, sandbox| {
        let mut service = launch(sandbox.flarewalk("record --rotate 300ms -o out"), dotnet);
        for _ in 0..3 {
            service.ask("throw");
            let count = files(sandbox, "out", "rotated-").len();
            let is_past = || (files(sandbox, "out", "rotated-").len() > count + 1).then_some(());
            eventually("two more files are written", is_past);
        }
        service.finish().exited_with(3);

        let parts: Vec<_> = files(sandbox, "out", "").iter().map(|p| Profile::open(p)).collect();
        assert_eq!(parts.iter().map(|part| part.exceptions.len()).sum::<usize>(), 300);
        for pair in parts.windows(2) {
            let end_us = pair[0].run.started_unix_us + pair[0].end.unwrap().time_us;
            assert_eq!(end_us, pair[1].run.started_unix_us);
        }
        let thrown = parts.iter().find(|part| !part.exceptions.is_empty()).unwrap();
        let catcher = &thrown.frames[thrown.exceptions[0].catcher.unwrap() as usize].name;
        assert!(parts.iter().rev().any(|part| part.cpu_in(CRUNCH) > 0 && !names(part, catcher)));
    });
}

fn thrown(sandbox: &Sandbox, input: &str) -> u64 {
    let run = sandbox.flarewalk(&format!("report {input} --view exceptions --json")).run();
    let json: serde_json::Value = serde_json::from_str(&run.success().stdout).unwrap();
    json["count"].as_u64().unwrap()
}

#[test]
fn a_killed_recorder_leaves_its_unfinished_period() {
    with_one_runtime(|dotnet, sandbox| {
        let mut service = launch(sandbox.flarewalk("record --rotate 1h -o out"), dotnet);
        service.ask("throw");
        let opens = || (sandbox.flarewalk("report out").run().code == 0).then_some(());
        eventually("the period's file is begun", opens);
        eventually("the period has them", || (thrown(sandbox, "out") == 100).then_some(()));
        service.signal(Signal::SIGKILL);
        service.finish();
        assert_eq!(thrown(sandbox, "out"), 100);

        let mut next = launch(sandbox.flarewalk("record --rotate 1h -o out"), dotnet);
        next.ask("throw");
        next.finish().exited_with(3);
        assert_eq!(files(sandbox, "out", "rotated-").len(), 2, "the next run adopts it");
        assert_eq!(thrown(sandbox, "out"), 200);

        let first = &files(sandbox, "out", "rotated-")[0];
        fs::write(first, "spoilt").unwrap();
        assert_eq!(thrown(sandbox, "out"), 100);
        let stderr = sandbox.flarewalk("report out").run().success().stderr;
        assert_says(
            &stderr,
            &format!("{} is empty or damaged", first.file_name().unwrap().display()),
        );
    });
}

#[test]
fn what_one_run_left_alive_does_not_add_to_the_next() {
    with_one_runtime(|dotnet, sandbox| {
        for _ in 0..2 {
            let mut recorder = sandbox.flarewalk("record --live --rotate 1h -o out");
            recorder.arg("--").args(dotnet.scenario("leak")).run().success();
        }
        let live = |input: &str| {
            let run = sandbox.flarewalk("report --json").arg(input).run().success();
            serde_json::from_str::<serde_json::Value>(&run.stdout).unwrap()["live_bytes"].as_u64()
        };
        let last = files(sandbox, "out", "rotated-").pop().unwrap();
        assert!(live("out") > Some(0));
        assert_eq!(live("out"), live(last.to_str().unwrap()));
    });
}

#[test]
fn each_file_has_its_own_messages_and_methods_and_no_others() {
    with_one_runtime(|dotnet, sandbox| {
        let mut recorder = sandbox.flarewalk("record --rotate 500ms --exceptions exact -o out");
        let mut program =
            recorder.arg("--").args(dotnet.scenario("endless messages methods")).start();
        (0..4).for_each(|_| _ = program.expect("made="));
        program.finish().success();

        let parts: Vec<_> = files(sandbox, "out", "").iter().map(|p| Profile::open(p)).collect();
        assert!(parts.len() > 4);
        let mut messages = std::collections::HashSet::new();
        for part in &parts {
            let own = part.exceptions.iter().map(|thrown| part.text(thrown.message.unwrap()));
            let orders: Vec<_> = own.filter(|message| message.starts_with("Order")).collect();
            let kept = part.texts.iter().filter(|text| text.starts_with("Order"));
            assert_eq!(kept.count(), orders.len());
            assert!(orders.into_iter().all(|message| messages.insert(message)));
        }
        assert!(messages.len() >= 4000);
        let with_first = parts
            .iter()
            .filter(|part| part.frames.iter().any(|frame| frame.name.contains("lambda_method0(")));
        assert!((1..=2).contains(&with_first.count()));
        let all: usize = parts.iter().map(|part| part.exceptions.len()).sum();
        assert_eq!(thrown(sandbox, "out"), all as u64);
    });
}

#[test]
fn rotation_keeps_to_its_cap_and_deletes_only_its_own_files() {
    with_one_runtime(|dotnet, sandbox| {
        let out = sandbox.folder("out");
        let recording = [flarewalk_recording::MAGIC.as_slice(), &[0; 50_000]].concat();
        let old = out.join("rotated-20010101T000000.000Z-1.flare");
        fs::write(&old, &recording).unwrap();
        let foreign = ["mine.flare", "rotated-by-hand.flare", "rotated-20010101T000000.000Z-1.bak"];
        foreign.iter().for_each(|name| fs::write(out.join(name), &recording).unwrap());
        let lookalike = out.join("rotated-20010101T000000.000Z-2.flare");
        fs::write(&lookalike, "notes").unwrap();

        let recorder = sandbox.flarewalk("record --rotate 100ms --max-size 40kB -o out");
        let mut service = launch(recorder, dotnet);
        let written = || -> Vec<_> {
            let all = files(sandbox, "out", "rotated-2").into_iter();
            all.filter(|path| !path.to_string_lossy().contains("20010101T")).collect()
        };
        let first = eventually("a file is written", || written().into_iter().next());
        eventually("it is deleted", || (!first.exists()).then_some(()));
        service.finish().exited_with(3);

        let sizes: Vec<_> = written().iter().map(|path| path.metadata().unwrap().len()).collect();
        assert!(!sizes.is_empty() && sizes.iter().sum::<u64>() <= 40_000, "{sizes:?}");
        assert!(!old.exists() && lookalike.exists());
        assert!(foreign.iter().all(|name| out.join(name).exists()));
    });
}

#[test]
fn a_taken_slot_falls_back_to_eventpipe() {
    each_runtime(|dotnet, sandbox| {
        let mut service = (sandbox.command(&dotnet.scenario("service")))
            .env("CORECLR_ENABLE_PROFILING", "1")
            .env("CORECLR_PROFILER", "{11111111-2222-3333-4444-555555555555}")
            .env("CORECLR_PROFILER_PATH", target("Scenarios", "libapm.so"))
            .start();
        let pid = service.ready();
        for flags in ["--live", "--rate 50", "--keep 1m", "--rotate 1m -o out"] {
            let message = sandbox.flarewalk(&format!("record -p {pid} {flags}")).run().refusal();
            assert_says(&message, &format!("`{}`", flags.split(' ').next().unwrap()));
        }

        let mut recorder = sandbox.attach("", pid);
        ["work", "throw", "allocate", "collect"].into_iter().for_each(|word| service.ask(word));
        recorder.signal(Signal::SIGINT);
        assert_says(&recorder.finish().success().stderr, "EventPipe");
        let profile = sandbox.profile();
        assert_eq!(profile.processes[0].engine(), Engine::Safepoint);
        assert!(profile.wall_in(REQUEST) > 0 && profile.wall_in(CRUNCH) > 0);
        assert_eq!(profile.exceptions.len(), 100);
        assert!(!profile.collections.is_empty() && !profile.allocations.is_empty());
        profile.thread("Sleeper 0");
        assert_says(&sandbox.report("").stdout, "safepoint-biased");
        let message = profile.text(profile.exceptions[0].message.unwrap());

        // This one ends with the process.
        let mut recorder = sandbox.attach("--no-messages --alloc off", pid);
        ["throw", "allocate"].into_iter().for_each(|word| service.ask(word));
        assert!(service.finish().exited_with(3).number("apm_modules") > 0);
        recorder.finish().success();
        let quiet = sandbox.profile();
        assert_eq!((quiet.exceptions.len(), quiet.allocations.len()), (100, 0));
        assert!(quiet.texts.iter().all(|text| text != message));
    });
}
