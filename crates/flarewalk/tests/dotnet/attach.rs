//! `record -p` joins a running process and leaves it as it was.

#[cfg(unix)]
use crate::footprint::{Footprint, await_quiet};
use crate::scale::count;
use crate::support::*;

pub const REQUEST: &str = "Scenarios.Service.Request()";

/// Asserts that a recording saw the `service` scenario's old threads and one `work` command.
#[track_caller]
pub fn assert_service_seen(profile: &Profile) {
    profile.assert_ran(&["Scenarios.Program.Main(string[])", REQUEST], 240);
    let serve = "Scenarios.Service.Serve(System.Threading.CountdownEvent)";
    profile.assert_ran(&[serve, "Scenarios.Service.Crunch()", "Scenarios.Work.Rounds(int)"], 50);
    let worker = profile.thread("Service worker with a long name").id;
    assert!(profile.samples_in(serve).all(|sample| sample.thread == worker));
    let sleeper = profile.thread("Sleeper 4").id;
    let doze = "Scenarios.Service.Doze(System.Threading.CountdownEvent)";
    assert!(profile.wall_us(|s| s.thread == sleeper && profile.has(s.stack, doze)) > 200_000);
}

#[test]
fn old_and_new_methods_and_threads_are_named_and_sampled() {
    each_runtime(|dotnet, sandbox| {
        let mut service = sandbox.service(dotnet);
        service.ask("work");
        let recorder = sandbox.attach("", service.pid());
        service.ask("work");
        service.ask("thread");
        let profile = sandbox.detach(recorder);

        assert_service_seen(&profile);
        profile.assert_whole_stacks();
        let tolerance = 0.1 + late_poll_us() as f64 / 300_000.0;
        assert_near("work since the attach", profile.cpu_in(REQUEST), 600_000, tolerance);
        let latecomer = profile.thread("Latecomer").id;
        assert_near("a new thread", profile.cpu_us(|s| s.thread == latecomer), 300_000, 0.1);
        let is_agents = |thread| profile.threads[thread as usize].name == "flarewalk";
        let unowned =
            profile.cpu_us(|s| is_agents(s.thread) && !profile.has(s.stack, "[profiler]"));
        assert!(
            unowned < 5000,
            "{unowned} µs of the agent's threads are not shown as the profiler's"
        );
        assert!(profile.run.attached);
        assert_eq!(profile.run.command, dotnet.scenario("service"));
        assert_eq!(profile.processes[0].pid, service.pid());
        assert_eq!(profile.processes[0].runtime_version.as_ref(), Some(&dotnet.version));

        #[cfg(unix)]
        await_quiet(service.pid());
        service.ask("work");
        assert_eq!(service.finish().exited_with(3).stderr, "");
    });
}

#[test]
fn what_is_thrown_while_the_agent_starts_costs_no_names() {
    with_one_runtime(|dotnet, sandbox| {
        let mut service = sandbox.service(dotnet);
        service.ask("keep-throwing");
        for _ in 0..count(5, 20) {
            let recorder = sandbox.attach("", service.pid());
            service.ask("throw");
            let profile = sandbox.detach(recorder);
            let unnamed = profile.frames.iter().find(|frame| frame.name.starts_with("[method "));
            assert_eq!(unnamed.map(|frame| &frame.name), None);
            assert!(!profile.exceptions.is_empty());
            assert!(profile.exceptions.iter().filter(|it| it.time_us == 0).count() < 10);
        }
    });
}

#[test]
fn runtime_events_are_recorded() {
    each_runtime_alone(|dotnet, sandbox| {
        let mut service = sandbox.service(dotnet);
        let recorder = sandbox.attach("--live", service.pid());
        for command in ["throw", "allocate", "leak", "locks"] {
            service.ask(command);
        }
        let profile = sandbox.detach(recorder);

        assert_eq!(profile.exceptions.len(), 100);
        assert!(profile.exceptions.iter().all(|exception| exception.catcher.is_some()));
        let allocations = profile.allocations.iter();
        let own = allocations.filter(|a| profile.has(a.stack, "Scenarios.Service.Allocate()"));
        assert_near("allocations", own.map(|a| a.bytes).sum(), 200_000_000, 0.1);
        assert!(profile.collections.iter().any(|c| c.reason.contains("induced")));
        assert!(!profile.compilations.is_empty());
        crate::allocations::assert_leak(&profile);
        crate::locks::assert_waits(dotnet, &profile, &service.finish());
    });
}

#[test]
fn the_safepoint_engine_attaches_too() {
    each_runtime(|dotnet, sandbox| {
        let mut service = sandbox.service(dotnet);
        let recorder = sandbox.attach("--engine safepoint", service.pid());
        service.ask("work");
        sandbox.detach(recorder).assert_ran(&[REQUEST], 200);
    });
}

#[test]
fn it_ends_on_a_duration_on_sigterm_and_on_the_targets_exit() {
    each_runtime(|dotnet, sandbox| {
        let mut service = sandbox.service(dotnet);
        sandbox.attach("-d 500ms", service.pid()).finish().success();
        let duration = sandbox.profile().duration_us;
        assert!((450_000..1_500_000).contains(&duration), "{duration}");

        let mut recorder = sandbox.attach("", service.pid());
        service.ask("work");
        #[cfg(unix)]
        recorder.signal(nix::sys::signal::Signal::SIGTERM);
        #[cfg(windows)]
        recorder.press_ctrl_c();
        recorder.finish().success();
        assert_service_seen(&sandbox.profile());

        let mut recorder = sandbox.attach("", service.pid());
        service.ask("work");
        service.finish().exited_with(3);
        recorder.finish().success();
        assert_service_seen(&sandbox.profile());
    });
}

#[test]
#[cfg(unix)]
fn many_cycles_leave_the_target_flat() {
    each_runtime(|dotnet, sandbox| {
        let mut service = sandbox.service(dotnet);
        let pid = service.pid();
        let cycles = |times| {
            for _ in 0..times {
                sandbox.attach("-d 50ms", pid).finish().success();
                assert!(!sandbox.profile().samples.is_empty());
            }
            await_quiet(pid);
        };
        cycles(5);
        let early = Footprint::of(pid);
        cycles(count(14, 44));
        early.assert_flat(pid, 8000);

        let recorder = sandbox.attach("", pid);
        service.ask("work");
        assert_service_seen(&sandbox.detach(recorder));
        service.finish().exited_with(3);
    });
}

#[test]
fn after_the_profiler_is_killed_the_agent_goes_quiet_and_can_be_used_again() {
    each_runtime(|dotnet, sandbox| {
        let mut service = sandbox.service(dotnet);
        let mut killed = sandbox.attach("", service.pid());
        #[cfg(unix)]
        eventually("it samples", || (Footprint::of(service.pid()).timers > 0).then_some(()));
        killed.kill();
        #[cfg(unix)]
        await_quiet(service.pid());
        service.ask("throw");

        let recorder = sandbox.attach("", service.pid());
        service.ask("work");
        assert_service_seen(&sandbox.detach(recorder));
        service.finish().exited_with(3);
    });
}

#[test]
fn a_second_recorder_does_not_disturb_the_first() {
    each_runtime(|dotnet, sandbox| {
        let mut service = sandbox.service(dotnet);
        let first = sandbox.attach("", service.pid());
        let second = sandbox.flarewalk(&format!("record -d 100ms -p {}", service.pid())).run();
        if second.code != 0 {
            assert_says(&second.stderr, "already");
        }
        service.ask("work");
        assert_service_seen(&sandbox.detach(first));
    });
}

#[test]
fn launch_only_modes_are_refused_by_name() {
    with_one_runtime(|dotnet, sandbox| {
        let mut service = sandbox.service(dotnet);
        for (flags, name) in
            [("--alloc exact", "--alloc exact"), ("--calls Scenarios.*", "--calls")]
        {
            let words = format!("record -d 1s -p {} {flags}", service.pid());
            assert_says(&sandbox.flarewalk(&words).run().refusal(), name);
        }
        service.finish().exited_with(3);
    });
}

#[test]
fn the_target_may_have_another_temp_folder() {
    each_runtime(|dotnet, sandbox| {
        let mut command = sandbox.command(&dotnet.scenario("service"));
        let mut service =
            command.envs(["TMPDIR", "TMP"].map(|name| (name, sandbox.folder("other")))).start();
        let recorder = sandbox.attach("", service.ready());
        service.ask("work");
        assert_service_seen(&sandbox.detach(recorder));
    });
}

#[test]
fn the_last_of_many_methods_compiled_before_is_named() {
    each_runtime(|dotnet, sandbox| {
        let methods = count(20_000, 200_000);
        let mut program = sandbox.command(&dotnet.scenario(&format!("methods {methods}"))).start();
        sandbox.attach("-d 1s", program.ready()).finish().success();
        let last = format!("Many.Type{}.Method499()", methods / 500 - 1);
        let path = [&last, "Scenarios.Leaf.Compute(int)"];
        sandbox.profile().assert_ran(&path, 50);
        program.finish().success();
    });
}
