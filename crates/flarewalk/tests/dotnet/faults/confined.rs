//! Programs under a seccomp filter or a limit, whose resources are not the profiler's to take.

use crate::attach::assert_service_seen;
use crate::layouts::{self, NOBODY};
use crate::support::*;
use flarewalk_recording::Engine;
use nix::libc::{self, c_long};
use std::os::unix::process::CommandExt;
use std::process::Command;

fn killed_for(call: c_long, line: &[String]) -> Vec<String> {
    [&[target("Scenarios", "deny"), call.to_string()], line].concat()
}

/// The binary, `deny` and the scenarios, as a user who is not root can run them.
struct Unprivileged {
    flarewalk: String,
    deny: String,
    app: String,
}

impl Unprivileged {
    fn new(dotnet: &Dotnet, sandbox: &Sandbox) -> Self {
        let (flarewalk, app) =
            (layouts::public_flarewalk(sandbox), layouts::self_contained(dotnet, sandbox));
        std::fs::copy(target("Scenarios", "deny"), sandbox.path("deny")).unwrap();
        sandbox.folder(".");
        Self { flarewalk, deny: sandbox.path("deny").display().to_string(), app }
    }

    fn command(&self, sandbox: &Sandbox, words: &str) -> Command {
        let word = |word| match word {
            "flarewalk" => &self.flarewalk,
            "deny" => &self.deny,
            "app" => &self.app,
            "FILE" => Sandbox::FILE,
            other => other,
        };
        let mut command = sandbox.command(&words.split(' ').map(word).collect::<Vec<_>>());
        if nix::unistd::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

const OPTIONAL_CALLS: [c_long; 4] = [
    libc::SYS_process_vm_readv,
    libc::SYS_perf_event_open,
    libc::SYS_timer_create,
    libc::SYS_timer_settime,
];

#[test]
fn a_service_whose_filter_kills_lives_and_is_profiled() {
    with_one_runtime(|dotnet, sandbox| {
        for call in OPTIONAL_CALLS {
            let mut service =
                sandbox.command(&killed_for(call, &dotnet.scenario("service"))).start();
            let recorder = sandbox.attach("--rate 1000", service.ready());
            service.ask("work");
            let profile = sandbox.detach(recorder);
            service.finish().exited_with(3);
            assert_service_seen(&profile);
            profile.assert_whole_stacks();
        }
    });
}

#[test]
fn a_filter_that_cannot_be_read_or_that_the_profiler_shares_is_as_harmless() {
    with_one_runtime(|dotnet, sandbox| {
        let user = Unprivileged::new(dotnet, sandbox);
        for call in OPTIONAL_CALLS {
            let unread = format!("flarewalk record -o FILE -- deny {call} app duty");
            let shared = format!("deny {call} flarewalk record -o FILE --rate 1000 -- app duty");
            for words in [unread, shared] {
                let Recorded { run, profile } =
                    sandbox.recorded(&mut user.command(sandbox, &words));
                assert_near(
                    &words,
                    profile.cpu_in("Scenarios.Duty.Toil()"),
                    run.number("thread_cpu_us"),
                    0.2,
                );
                assert_near(
                    &words,
                    profile.wall_in("Scenarios.Duty.Rest()"),
                    run.number("resting_us"),
                    0.2,
                );
            }
        }
    });
}

#[test]
fn with_no_safe_signal_no_thread_is_stopped_unless_that_is_asked_for() {
    with_one_runtime(|dotnet, sandbox| {
        let user = Unprivileged::new(dotnet, sandbox);
        let record = |flags| {
            let call = libc::SYS_timer_create;
            let words = format!("deny perf deny {call} flarewalk record -o FILE {flags} app duty");
            sandbox.recorded(&mut user.command(sandbox, &words))
        };
        let Recorded { run, profile } = record("--");
        assert_says(&run.stderr, "its CPU time has no stacks");
        assert_eq!(profile.processes[0].engine(), Engine::None);
        let (duty, cpu_us) = (profile.thread("Duty").id, run.number("thread_cpu_us"));
        let unknown = |sample: &flarewalk_recording::Sample| {
            sample.thread == duty && profile.has(sample.stack, "[not sampled]")
        };
        assert_near("work", profile.cpu_us(unknown), cpu_us, 0.2);
        assert_near(
            "sleep",
            profile.wall_in("Scenarios.Duty.Rest()"),
            run.number("resting_us"),
            0.2,
        );
        record("--engine safepoint --").profile.assert_ran(&["Scenarios.Duty.Toil()"], 500);
    });
}

#[test]
fn a_filter_that_kills_for_a_call_that_the_agent_needs_keeps_it_out() {
    with_one_runtime(|dotnet, sandbox| {
        let mut service =
            sandbox.command(&killed_for(libc::SYS_sendmsg, &dotnet.scenario("service"))).start();
        let pid = service.ready().to_string();
        let flarewalk = |verb: &str| {
            sandbox.run(&killed_for(
                libc::SYS_sendmsg,
                &[binary(), verb.into(), "-p".into(), pid.clone()],
            ))
        };
        assert_says(&flarewalk("doctor").stdout, "would kill it for `sendmsg`");
        assert_says(&flarewalk("record").refusal(), "would kill it for `sendmsg`");
        service.finish().exited_with(3);
    });
}

#[test]
fn an_undumpable_programs_sleep_is_not_charged_to_running_code() {
    with_one_runtime(|dotnet, sandbox| {
        let user = Unprivileged::new(dotnet, sandbox);
        for filter in ["", "deny 310 "] {
            let words = format!("{filter}flarewalk record -o FILE -- app confined undumpable");
            let Recorded { run, profile } = sandbox.recorded(&mut user.command(sandbox, &words));
            let duty = profile.thread("Duty").id;
            let unknown = |sample: &flarewalk_recording::Sample| {
                sample.thread == duty && profile.has(sample.stack, "[blocked, stack unknown]")
            };
            assert_near("sleep", profile.wall_us(unknown), run.number("resting_us"), 0.15);
            assert_near(
                "work",
                profile.wall_in("Scenarios.Duty.Toil()"),
                run.number("working_us"),
                0.25,
            );
        }
    });
}

#[test]
fn a_high_rate_takes_no_descriptor_for_a_thread() {
    with_one_runtime(|dotnet, sandbox| {
        let line = dotnet.scenario("confined descriptors");
        let alone = sandbox.run(&line).success().number("descriptors");
        let Recorded { run, profile } = sandbox.record("--rate 1000", &line);
        assert!(run.number("descriptors") <= alone + 5, "{alone} alone: {run:?}");
        assert_eq!(profile.processes[0].engine(), Engine::PerfEvents);
        let main = profile
            .samples_in("Scenarios.Confined.CountDescriptors()")
            .filter(|sample| !sample.blocked);
        assert!(main.count() > 200);
    });
}

#[test]
fn a_program_starts_under_any_address_limit_under_which_it_starts_alone() {
    with_one_runtime(|dotnet, sandbox| {
        let mut started = 0;
        for megabytes in (800..=1400).step_by(100).chain([2000, 3000, 4000]) {
            let script =
                format!("ulimit -v {megabytes}000; DOTNET_GCHeapHardLimit=0x4000000 exec \"$@\"");
            let line = [
                ["sh", "-c", &script, "sh"].map(String::from).to_vec(),
                dotnet.scenario("split 100"),
            ]
            .concat();
            if (0..3).all(|_| sandbox.run(&line).code == 0) {
                sandbox.record("", &line).profile.assert_ran(&["Scenarios.Split.Run(int)"], 50);
                started += 1;
            }
        }
        assert!(started > 0);
    });
}

#[test]
fn thousands_of_threads_that_end_together_all_end() {
    each_runtime(|dotnet, sandbox| {
        let profile = sandbox.record("", &dotnet.scenario("confined exits")).profile;
        assert_eq!(profile.threads.iter().filter(|thread| thread.name == "Waiter").count(), 4000);
    });
}

#[test]
fn coroutines_lose_no_samples() {
    with_one_runtime(|dotnet, sandbox| {
        let profile =
            sandbox.record("--rate 1000", &dotnet.scenario("confined coroutines")).profile;
        assert_eq!(profile.losses, []);
        profile.assert_ran(&["__start_context", "body", "coroutine_spin"], 700);
        profile.assert_broken_at_most(0, |sample| profile.has(sample.stack, "body"));
    });
}

/// The remainder that is too small to be told, and the runtime's exit, each make up to 50 ms.
#[test]
fn native_threads_that_no_poll_sees_are_in_the_total() {
    with_one_runtime(|dotnet, sandbox| {
        let Recorded { run, profile } =
            sandbox.record("", &dotnet.scenario("confined brief-threads"));
        profile.assert_ran(&["[threads that ended unseen]"], 200);
        let (found, used) = (profile.cpu_us(|_| true), run.number("process_cpu_us"));
        assert!(found.abs_diff(used) < 100_000, "{found} µs of {used}");
    });
}

#[test]
fn multicore_jit_stays_on() {
    each_runtime(|dotnet, sandbox| {
        let mut recorder = sandbox.recorder("", &dotnet.scenario("confined multicore-jit"));
        sandbox.recorded(recorder.env("DOTNET_MultiCoreJitMinNumCpus", "1"));
        assert!(sandbox.path("jit.profile").exists());
    });
}

#[test]
fn libraries_that_take_turns_at_one_address_never_swap_names() {
    with_one_runtime(|dotnet, sandbox| {
        let profile = sandbox.record("--rate 1000", &dotnet.scenario("two-libraries 90")).profile;
        for (caller, other) in [("First", "second_spin"), ("Second", "first_spin")] {
            let caller = format!("Scenarios.Unloading.{caller}(int)");
            assert_eq!(
                profile
                    .samples_in(&caller)
                    .filter(|sample| profile.has(sample.stack, other))
                    .count(),
                0
            );
        }
        profile.assert_ran(&["Scenarios.Unloading.First(int)", "first_spin"], 100);
    });
}
