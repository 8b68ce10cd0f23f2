//! CPU and wall time go to the right methods and threads.

use crate::support::*;
use flarewalk_recording::{Engine, Sample};

const CALLER: &str = "Scenarios.Split.Caller()";

fn samples_per_cpu_second(profile: &Profile, frame: &str) -> u64 {
    profile.samples_in(frame).count() as u64 * 1_000_000 / profile.cpu_in(frame).max(1)
}

/// A CPU timer fires at most once a tick, which is also the coarse clock's step.
#[cfg(unix)]
fn timer_rate() -> u64 {
    use nix::time::{ClockId, clock_getres};
    let tick = clock_getres(ClockId::CLOCK_MONOTONIC_COARSE).unwrap();
    (1_000_000_000 / tick.tv_nsec() as u64).min(250)
}

/// Under Wine, a thread's CPU time moves only 100 times a second.
#[cfg(windows)]
fn timer_rate() -> u64 {
    if under_wine() { 100 } else { 250 }
}

#[track_caller]
fn assert_split(profile: &Profile) {
    let methods = [("Sixty", 60.0), ("Thirty", 30.0), ("Ten", 10.0)]
        .map(|(name, share)| (format!("Scenarios.Split.{name}(double)"), share));
    let total: u64 = methods.iter().map(|(name, _)| profile.cpu_in(name)).sum();
    assert_share("the three methods", total, profile.target_cpu_us(), 0.8);
    for (name, share) in &methods {
        let read = 100.0 * profile.cpu_in(name) as f64 / total as f64;
        assert!((read - share).abs() <= 4.0, "{name} reads {read:.1}%");
        let called = |s: &&Sample| profile.names(s.stack).windows(2).any(|w| w == [CALLER, name]);
        let with_caller = profile.samples_in(name).filter(called).count() as u64;
        assert_share(name, with_caller, profile.samples_in(name).count() as u64, 0.99);
    }
}

#[test]
fn methods_without_safepoints_read_60_30_10() {
    // With 2,500 samples, the standard error of the largest share is one point of the four allowed.
    let scenario = format!("split {}", 2500 * 1000 / timer_rate());
    // A thread that shares its core meets fewer ticks for each CPU-second.
    each_runtime_alone(|dotnet, sandbox| {
        let Recorded { run, profile } = sandbox.record("", &dotnet.scenario(&scenario));
        assert_split(&profile);
        let engine = if cfg!(windows) { Engine::Suspend } else { Engine::CpuTimer };
        assert_eq!(profile.processes[0].engine(), engine);
        assert_share("the rate", samples_per_cpu_second(&profile, CALLER), timer_rate(), 0.9);
        assert_near("CPU time", profile.cpu_us(|_| true), run.number("process_cpu_us"), 0.05);
        assert_eq!(profile.losses, []);
        let sixty = "Scenarios.Split.Sixty(double)";
        assert_eq!(sandbox.folded_weight("", sixty), profile.cpu_in(sixty));
    });
}

#[test]
fn a_thread_that_sleeps_70_percent_reads_so() {
    each_runtime_alone(|dotnet, sandbox| {
        let Recorded { run, profile } = sandbox.record("", &dotnet.scenario("duty"));
        let (toil, rest) = ("Scenarios.Duty.Toil()", "Scenarios.Duty.Rest()");
        // Each of the 24 changes of state may be off by 10 ms, in either direction.
        for (name, key, tolerance) in [(toil, "working_us", 0.15), (rest, "resting_us", 0.07)] {
            let truth = run.number(key);
            assert_near(key, profile.wall_in(name), truth, tolerance);
        }
        assert!(profile.cpu_in(rest) * 30 < profile.cpu_in(toil), "{}", profile.heaviest(|_| true));

        let thread = profile.thread("Duty");
        let own = |sample: &Sample| sample.thread == thread.id;
        let lifetime = thread.end_us.unwrap() - thread.start_us;
        assert_near("the thread's wall time", profile.wall_us(own), lifetime, 0.01);
        assert_near(
            "its life",
            lifetime,
            run.number("working_us") + run.number("resting_us"),
            0.05,
        );
        assert_near("its CPU time", profile.cpu_us(own), run.number("thread_cpu_us"), 0.03);
        assert_eq!(sandbox.folded_weight("--metric wall", rest), profile.wall_in(rest));
    });
}

#[test]
fn sleepers_have_wall_time_and_no_cpu_time() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { run, profile } = sandbox.record("", &dotnet.scenario("busy 250 200"));
        let sleep = "Scenarios.Busy.Sleep(System.Threading.CountdownEvent)";
        for number in 0..200 {
            let id = profile.thread(&format!("Sleeper {number}")).id;
            let asleep = profile.wall_us(|s| s.thread == id && profile.has(s.stack, sleep));
            assert_share("a sleeper's wall time", asleep, run.number("elapsed_us"), 0.9);
        }
        assert!(profile.cpu_in(sleep) * 30 < profile.cpu_in("Scenarios.Busy.Compute(int)"));
        // Under Wine, each sleeper's millisecond or so is less than a step of its clock.
        let tolerance = if under_wine() { 0.15 } else { 0.05 };
        assert_near("CPU time", profile.cpu_us(|_| true), run.number("process_cpu_us"), tolerance);
    });
}

#[test]
fn two_thousand_threads_are_all_seen() {
    each_runtime_alone(|dotnet, sandbox| {
        let Recorded { profile, .. } = sandbox.record("", &dotnet.scenario("busy 60 2000"));
        let sleep = "Scenarios.Busy.Sleep(System.Threading.CountdownEvent)";
        let seen: std::collections::HashSet<_> =
            profile.samples_in(sleep).map(|s| s.thread).collect();
        assert_eq!(seen.len(), 2000);
        assert_eq!(profile.losses, []);
    });
}

#[test]
fn the_runtimes_own_threads_are_sampled() {
    each_runtime(|dotnet, sandbox| {
        let mut recorder = sandbox.recorder("", &dotnet.scenario("collections"));
        let Recorded { profile, .. } = sandbox.recorded(recorder.env("DOTNET_gcServer", "1"));
        let on = |name: &'static str| {
            let threads = &profile.threads;
            move |sample: &Sample| threads[sample.thread as usize].name.starts_with(name)
        };
        assert!(profile.cpu_us(on(".NET Server GC")) > 0, "{:#?}", profile.threads);
        assert!(profile.wall_us(on(".NET Tiered")) > 0, "{:#?}", profile.threads);
        assert!(profile.wall_us(on(".NET Finalizer")) > 0, "{:#?}", profile.threads);
    });
}

#[test]
#[cfg(unix)]
fn a_high_rate_uses_perf_events() {
    each_runtime_alone(|dotnet, sandbox| {
        let Recorded { run, profile } =
            sandbox.record("--rate 10000", &dotnet.scenario("split 4000"));
        if profile.processes[0].engine() != Engine::PerfEvents {
            let paranoia = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid");
            let forbidden = !paranoia.is_ok_and(|level| level.trim().parse::<i32>().unwrap() <= 2);
            let filtered = crate::footprint::status(std::process::id(), "Seccomp:") != "0";
            assert!(forbidden || filtered, "this machine allows perf events: {}", run.stderr);
            return assert_says(&run.stderr, "perf");
        }
        assert_eq!(profile.processes[0].rate_hz, 10_000);
        assert_near("the rate", samples_per_cpu_second(&profile, CALLER), 10_000, 0.25);
        assert_split(&profile);
    });
}

#[test]
#[cfg(unix)]
fn without_perf_events_a_high_rate_falls_back_and_says_so() {
    each_runtime(|dotnet, sandbox| {
        let deny = target("Scenarios", "deny");
        let mut recorder =
            sandbox.command(&[&deny, "perf", &binary(), "record", "--rate", "10000"]);
        recorder.args(["-o", Sandbox::FILE, "--"]).args(dotnet.scenario("split 500"));
        let Recorded { run, profile } = sandbox.recorded(&mut recorder);
        assert_says(&run.stderr, "perf");
        assert_says(&profile.notes.join("\n"), "perf");
        assert_eq!(profile.processes[0].engine(), Engine::CpuTimer);
        profile.assert_ran(&[CALLER], 400);
    });
}

#[test]
fn a_low_rate_keeps_the_total() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { profile, .. } = sandbox.record("--rate 50", &dotnet.scenario("split 1000"));
        assert_near("the rate", samples_per_cpu_second(&profile, CALLER), 50, 0.2);
        assert_near("CPU time", profile.cpu_in(CALLER), 1_000_000, 0.1);
    });
}

#[test]
fn a_duration_ends_the_recording_and_not_the_program() {
    each_runtime(|dotnet, sandbox| {
        let mut recorder = sandbox.recorder("-d 1s", &dotnet.scenario("service")).start();
        #[cfg_attr(windows, expect(unused_variables))]
        let pid = recorder.ready();
        eventually("the recording ends", || Profile::peek(&sandbox.path(Sandbox::FILE))?.end);
        #[cfg(unix)]
        crate::footprint::await_quiet(pid);
        recorder.ask("work");
        recorder.finish().exited_with(3);
        let profile = sandbox.profile();
        assert!((900_000..2_000_000).contains(&profile.duration_us), "{}", profile.duration_us);
        profile.assert_ran(&["Scenarios.Service.Crunch()"], 50);
        assert_eq!(profile.cpu_in("Scenarios.Service.Request()"), 0);
    });
}

#[test]
fn the_safepoint_engine_samples_and_admits_its_bias() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { run, profile } =
            sandbox.record("--engine safepoint", &dotnet.scenario("duty"));
        assert_eq!(profile.processes[0].engine(), Engine::Safepoint);
        let path = ["Scenarios.Duty.Cycle()", "Scenarios.Duty.Toil()", "Scenarios.Work.Spin(int)"];
        profile.assert_ran(&path, 500);
        let (resting, truth) = (profile.wall_in("Scenarios.Duty.Rest()"), run.number("resting_us"));
        assert_near("resting", resting, truth, 0.15);
        assert_says(&sandbox.report("").stdout, "bias");
    });
}
