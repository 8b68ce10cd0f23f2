//! Mistakes get one line with the cause and the cure, and lose nothing.

use crate::support::*;
use std::fs;

#[test]
fn a_missing_command_is_named() {
    let sandbox = Sandbox::new();
    let message = sandbox.recorder("", &["no-such-program"]).run().refusal();
    assert_says(&message, "no-such-program");
    assert_says(&message, "PATH");
    assert!(!sandbox.path(Sandbox::FILE).exists(), "an empty recording was left");
}

#[test]
fn a_file_that_another_recorder_writes_is_refused_and_can_be_read() {
    with_one_runtime(|dotnet, sandbox| {
        let mut first = sandbox.recorder("", &dotnet.scenario("service")).start();
        first.ready();
        eventually("it writes", || Profile::peek(&sandbox.path(Sandbox::FILE)));
        let second = sandbox.recorder("", &dotnet.scenario("hello")).run();
        assert_says(&second.refusal(), "another recorder");
        first.finish().exited_with(3);
        assert_eq!(sandbox.profile().run.command, dotnet.scenario("service"));
    });
}

#[test]
fn nothing_to_record_is_explained() {
    let run = Sandbox::new().flarewalk("record").run();
    assert_ne!(run.code, 0);
    assert_says(&run.stderr, "COMMAND");
}

#[test]
fn an_unwritable_output_is_refused_before_the_program_runs() {
    with_one_runtime(|dotnet, sandbox| {
        for output in
            ["no/such/folder.flare", if cfg!(windows) { "what?.flare" } else { "/dev/full" }]
        {
            let mut recorder = sandbox.flarewalk(&format!("record -o {output} --"));
            let run = recorder.args(dotnet.scenario("hello")).run();
            assert_eq!(run.stdout, "");
            assert_says(&run.refusal(), output);
        }
    });
}

#[test]
fn values_out_of_range_are_refused() {
    with_one_runtime(|dotnet, sandbox| {
        for (flags, flag) in [("--rate 10001", "rate"), ("--rate 0", "rate"), ("-d soon", "soon")] {
            let run = sandbox.recorder(flags, &dotnet.scenario("hello")).run();
            assert!(run.code != 0 && run.stdout.is_empty(), "{run:?}");
            assert_says(&run.stderr, flag);
        }
    });
}

#[test]
fn a_file_that_is_no_recording_or_too_new_is_refused() {
    let sandbox = Sandbox::new();
    let future = flarewalk_recording::FORMAT_VERSION + 1;
    let newer = [&flarewalk_recording::MAGIC[..], &future.to_le_bytes()].concat();
    fs::write(sandbox.path("newer.flare"), newer).unwrap();
    fs::write(sandbox.path("photo.flare"), b"\xff\xd8\xff\xe0\0\x10JFIF\0").unwrap();
    for (file, cure) in [("newer.flare", "install"), ("photo.flare", "record"), ("gone.flare", "")]
    {
        for command in [format!("report {file}"), format!("export {file} --format folded")] {
            let message = sandbox.flarewalk(&command).run().refusal();
            assert_says(&message, file);
            assert_says(&message, cure);
        }
    }
}

#[test]
fn a_recording_is_overwritten_only_when_named() {
    with_one_runtime(|dotnet, sandbox| {
        let record =
            |words| sandbox.flarewalk(words).args(dotnet.scenario("hello")).run().success();
        let first = || fs::read(sandbox.path("Scenarios.flare")).unwrap();
        record("record --");
        let original = first();
        assert_says(&record("record --").stderr, "Scenarios-2.flare");
        Profile::open(&sandbox.path("Scenarios-2.flare"));
        assert!(first() == original);
        record("record -o Scenarios.flare --");
        assert!(first() != original);
        assert!(fs::read(sandbox.path("Scenarios.flare.old")).unwrap() == original);
    });
}

#[test]
fn an_agent_that_did_not_load_is_explained() {
    each_runtime(|dotnet, sandbox| {
        for switch in ["DOTNET_EnableDiagnostics", "DOTNET_EnableDiagnostics_Profiler"] {
            // A wrapper sets it, so that the profiler cannot see it beforehand.
            let mut line = if cfg!(windows) {
                fs::write(sandbox.path("off.cmd"), format!("@set {switch}=0\r\n@%*\r\n")).unwrap();
                vec!["off".to_owned()]
            } else {
                vec!["env".to_owned(), format!("{switch}=0")]
            };
            line.extend(dotnet.scenario("hello"));
            let run = sandbox.recorder("", &line).run();
            assert_eq!(run.text("runtime"), dotnet.version);
            assert_says(&run.stderr.replace(&format!("{switch}=0 "), ""), "EnableDiagnostics");
        }
    });
}
