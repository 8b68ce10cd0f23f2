//! However the target or the file ends, what was recorded can be read.

#[cfg(unix)]
use crate::footprint::{Footprint, await_quiet};
use crate::support::*;

use std::fs;
#[cfg(unix)]
use std::path::Path;

#[track_caller]
fn assert_last_work(sandbox: &Sandbox, exit_code: i32) {
    let profile = sandbox.profile();
    profile.assert_ran(&["Scenarios.Program.Main(string[])", "Scenarios.Ending.LastWork()"], 260);
    assert_eq!(profile.end.unwrap().exit_code, Some(exit_code));
}

#[test]
fn a_crash_keeps_the_last_samples() {
    each_runtime(|dotnet, sandbox| {
        for (how, code) in
            [("kill", 137), ("fail-fast", 134), ("unhandled", 134), ("overflow", 134)]
        {
            // Under Wine, .NET hangs on a stack overflow even with no profiler.
            if under_wine() && how == "overflow" {
                continue;
            }
            println!("ending by {how}");
            let line = dotnet.scenario(&format!("ending {how}"));
            // Windows and Wine differ in these codes, so there the program alone tells which is right.
            let code = if cfg!(windows) { sandbox.run(&line).code } else { code };
            sandbox.recorder("", &line).run().exited_with(code);
            assert_last_work(sandbox, code);
        }
    });
}

#[test]
fn ctrl_c_keeps_the_last_samples() {
    each_runtime(|dotnet, sandbox| {
        let mut recorder = sandbox.recorder("", &dotnet.scenario("ending signalled")).start();
        recorder.ready();
        recorder.press_ctrl_c();
        recorder.wait().exited_with(exit::CTRL_C);
        assert_last_work(sandbox, exit::CTRL_C);
    });
}

#[test]
fn a_killed_profiler_leaves_a_file_that_opens() {
    with_one_runtime(|dotnet, sandbox| {
        let mut recorder = sandbox.recorder("", &dotnet.scenario("ending signalled")).start();
        recorder.ready();
        eventually("the idle recorder has flushed", || {
            let profile = Profile::peek(&sandbox.path(Sandbox::FILE))?;
            (profile.cpu_in("Scenarios.Ending.LastWork()") > 260_000).then_some(())
        });
        recorder.kill();
        let report = sandbox.report("--view top");
        assert_says(&report.stdout, "Scenarios.Work.Rounds(int)");
        assert_says(&report.stderr, "cut");
    });
}

#[test]
fn a_file_cut_at_any_byte_opens_with_a_warning() {
    with_one_runtime(|dotnet, sandbox| {
        let whole = sandbox.record("", &dotnet.scenario("split 2200")).profile;
        let bytes = fs::read(sandbox.path(Sandbox::FILE)).unwrap();
        let mut kept = 0;
        for length in 1..bytes.len() {
            let opened = flarewalk_recording::read(&bytes[..length]).unwrap();
            assert!(opened.damage.is_some(), "no warning at {length} bytes");
            assert!(opened.recording.samples.len() >= kept);
            kept = opened.recording.samples.len();
        }
        assert_share("samples before the last chunk", kept as u64, whole.samples.len() as u64, 0.4);

        for length in [12, bytes.len() / 2, bytes.len() - 1] {
            fs::write(sandbox.path(Sandbox::FILE), &bytes[..length]).unwrap();
            assert_says(&sandbox.report("").stderr, "cut");
        }
    });
}

/// Keeps a recorded `service` busy until the file takes no more, and checks how both end.
#[track_caller]
#[cfg(unix)]
pub fn assert_outlives_the_disk(mut recorder: Running, pid: u32, file: &Path) {
    eventually("the disk is full", || {
        recorder.ask("throw");
        recorder.ask("work");
        (Footprint::of(pid).timers == 0).then_some(())
    });
    recorder.ask("work");
    Profile::peek(file).unwrap().assert_ran(&["Scenarios.Service.Crunch()"], 20);
    assert_says(&recorder.finish().exited_with(3).stderr, "could not be written");
}

/// Waits until the file holds some of the `service` scenario's work, and returns its length.
#[cfg(unix)]
pub fn await_first_chunks(file: &Path) -> u64 {
    eventually("the file has samples", || {
        (Profile::peek(file)?.cpu_in("Scenarios.Service.Crunch()") > 20_000).then_some(())
    });
    file.metadata().unwrap().len()
}

#[test]
#[cfg(unix)]
fn a_limit_on_the_files_size_ends_only_the_recording() {
    with_one_runtime(|dotnet, sandbox| {
        let mut recorder = sandbox.recorder("", &dotnet.scenario("service")).start();
        let (pid, file) = (recorder.ready(), sandbox.path(Sandbox::FILE));
        let limit = format!("--fsize={}", await_first_chunks(&file) + 2000);
        sandbox.run(&["prlimit", &limit, "--pid", &recorder.pid().to_string()]).success();
        assert_outlives_the_disk(recorder, pid, &file);
        assert_says(&sandbox.report("").stderr, "cut");
    });
}

#[test]
#[cfg(unix)]
fn a_pipe_that_closes_does_not_stop_the_target() {
    with_one_runtime(|dotnet, sandbox| {
        nix::unistd::mkfifo(&sandbox.path(Sandbox::FILE), nix::sys::stat::Mode::S_IRWXU).unwrap();
        let mut reader = sandbox.command(&["head", "-c", "12", Sandbox::FILE]).start();
        let mut recorder = sandbox.recorder("", &dotnet.scenario("service")).start();
        reader.finish().success();
        let pid = recorder.ready();
        await_quiet(pid);
        recorder.ask("work");
        assert_says(&recorder.finish().exited_with(3).stderr, Sandbox::FILE);
    });
}
