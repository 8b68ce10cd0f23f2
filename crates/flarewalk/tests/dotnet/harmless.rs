//! The target behaves as it does unprofiled.

use crate::faults::EVERY_MODE;
use crate::footprint::{Footprint, await_quiet};
use crate::layouts::{self, NOBODY};
use crate::scale::count;
use crate::support::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid};
use std::os::unix::process::CommandExt;

#[test]
fn output_exit_code_and_runtime_settings_are_unchanged() {
    each_runtime(|dotnet, sandbox| {
        let line = dotnet.scenario("hello 42");
        let plain = sandbox.run(&line).exited_with(42);
        assert_eq!(plain.text("ready_to_run"), "True");
        for flags in ["", "--engine safepoint", "--live"] {
            let profiled = sandbox.recorder(flags, &line).run().exited_with(42);
            assert_eq!(profiled.stdout, plain.stdout, "with {flags:?}");
            assert_says(&profiled.stderr, &plain.stderr);
            assert_eq!(sandbox.profile().end.unwrap().exit_code, Some(42));
        }
    });
}

#[test]
fn input_and_floods_of_output_pass_through() {
    each_runtime(|dotnet, sandbox| {
        let mut recorder = sandbox.recorder("", &dotnet.scenario("pipes 50")).start();
        recorder.send("echo this");
        let run = recorder.finish().success();
        assert!(run.stdout == format!("echo this\n{}", "#".repeat(50_000_000)));
        assert!(run.stderr.contains(&run.stdout["echo this\n".len()..]));
    });
}

#[test]
fn blocking_calls_are_never_interrupted() {
    each_runtime(|dotnet, sandbox| {
        for flags in ["", "--rate 10000", "--engine safepoint"].repeat(count(1, 3)) {
            let Recorded { run, profile } =
                sandbox.record(flags, &dotnet.scenario("blocking-calls"));
            let counts = ["calls", "interrupted", "early"].map(|key| run.number(key));
            assert_eq!(counts, [150, 0, 0], "with {flags:?}");
            profile.assert_ran(&["Scenarios.Work.Spin(int)"], 100);
        }
    });
}

#[test]
fn the_targets_own_signal_handling_is_left_alone() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { run, profile } = sandbox.record("", &dotnet.scenario("signals"));
        assert_eq!(run.number("sigprof_seen"), 10);
        profile.assert_ran(&["Scenarios.Signals.WithHandler()"], 240);
        // A thread that blocks the signal has no stacks, but its time must still be counted.
        let masked = profile.thread("Masked").id;
        let counted = profile.cpu_us(|sample| sample.thread == masked);
        assert_near("the masked thread", counted, run.number("masked_cpu_us"), 0.1);
    });
}

#[test]
fn nothing_deadlocks_at_the_top_rate_with_every_mode_on() {
    each_runtime(|dotnet, sandbox| {
        let line = dotnet.scenario(&format!("stress {}", count(1500, 15_000)));
        let Recorded { run, profile } = sandbox.record(EVERY_MODE, &line);
        assert_eq!(run.text("survived"), "True");
        assert!(!profile.exceptions.is_empty() && !profile.calls.is_empty());
    });
}

#[test]
fn main_may_return_while_other_threads_are_busy() {
    each_runtime(|dotnet, sandbox| {
        for flags in ["", EVERY_MODE, "--engine safepoint"].repeat(count(4, 67)) {
            sandbox.recorder(flags, &dotnet.scenario("shutdown")).run().exited_with(7);
            assert_eq!(sandbox.profile().end.unwrap().exit_code, Some(7));
        }
    });
}

#[test]
fn short_threads_leave_nothing_behind() {
    each_runtime_alone(|dotnet, sandbox| {
        let threads = count(10_000, 50_000);
        let mut recorder =
            sandbox.recorder("", &dotnet.scenario(&format!("churn {threads}"))).start();
        let pid = recorder.ready();
        let early = Footprint::of(pid);
        recorder.send("");
        recorder.ready();
        early.assert_flat(pid, 16_000);
        recorder.finish().success();
        let profile = sandbox.profile();
        assert_eq!(profile.threads.iter().filter(|t| t.name.starts_with("Short")).count(), threads);
    });
}

#[test]
fn a_fork_without_exec_runs_as_usual() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { run, profile } = sandbox.record("", &dotnet.scenario("fork"));
        assert_eq!(run.number("child_exit_code"), 5);
        assert_eq!(profile.processes.len(), 1);
    });
}

#[test]
fn the_target_outlives_a_killed_profiler() {
    each_runtime(|dotnet, sandbox| {
        // The exact modes wait for room in the ring, so they must notice that nobody reads it.
        for flags in ["", "--engine safepoint", "--alloc exact --calls Scenarios.*"] {
            let mut recorder = sandbox.recorder(flags, &dotnet.scenario("service")).start();
            let pid = recorder.ready();
            recorder.signal(Signal::SIGKILL);
            for command in ["allocate", "throw", "thread"] {
                recorder.ask(command);
            }
            await_quiet(pid);
        }
    });
}

#[test]
fn the_target_may_be_stopped_and_continued() {
    each_runtime(|dotnet, sandbox| {
        let mut recorder = sandbox.recorder("", &dotnet.scenario("service")).start();
        let pid = recorder.ready();
        kill(Pid::from_raw(pid as i32), Signal::SIGSTOP).unwrap();
        let stopped = || crate::footprint::status(pid, "State:").starts_with('T');
        eventually("it stops", || stopped().then_some(()));
        kill(Pid::from_raw(pid as i32), Signal::SIGCONT).unwrap();
        recorder.ask("work");
        recorder.finish().exited_with(3);
        sandbox.profile().assert_ran(&["Scenarios.Service.Request()"], 240);
    });
}

#[test]
fn the_environment_never_reaches_the_file() {
    with_one_runtime(|dotnet, sandbox| {
        let mut recorder = sandbox.recorder("", &dotnet.scenario("split 200"));
        let Recorded { profile, .. } = sandbox.recorded(recorder.env("API_KEY", "hunter2"));
        assert!(!format!("{:?}", *profile).contains("hunter2"));
    });
}

#[test]
fn an_ordinary_user_can_launch_and_attach() {
    each_runtime(|dotnet, sandbox| {
        let flarewalk = layouts::public_flarewalk(sandbox);
        let app = layouts::self_contained(dotnet, sandbox);
        let start = |line: &[&str]| {
            let mut command = sandbox.command(line);
            if geteuid().is_root() {
                command.uid(NOBODY).gid(NOBODY);
            }
            command.start()
        };
        let assert_seen = || {
            let profile = sandbox.profile();
            profile.assert_ran(&["Scenarios.Service.Request()"], 240);
            assert!(profile.wall_in("Scenarios.Service.Doze(System.Threading.CountdownEvent)") > 0);
        };

        let mut launched =
            start(&[&flarewalk, "record", "-o", Sandbox::FILE, "--", &app, "service"]);
        launched.ask("work");
        launched.finish().exited_with(3);
        assert_seen();

        let mut service = start(&[&app, "service"]);
        let pid = service.ready().to_string();
        let mut attached = start(&[&flarewalk, "record", "-o", Sandbox::FILE, "-p", &pid]);
        attached.expect_stderr("flarewalk: recording");
        service.ask("work");
        service.finish().exited_with(3);
        attached.finish().success();
        assert_seen();
    });
}
