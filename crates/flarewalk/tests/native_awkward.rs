//! Native programs whose threads, images or libraries are easy to lose track of.

mod native_programs;
mod support;

use native_programs::{ENGINES, build};
use nix::sys::signal::Signal;
use std::os::unix::process::CommandExt;
use support::*;

const BUILD: &str = "gcc -O2 -pthread -o awkward awkward.c";
const NOBODY: u32 = 65534;

fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(String::from).collect()
}

fn record_unprivileged(mode: &str) -> Profile {
    let sandbox = build(&format!("{BUILD}\ncp {} flarewalk\nchmod 1777 .", binary()));
    let line = format!("./flarewalk record -o {} -- ./awkward {mode}", Sandbox::FILE);
    let mut recorder = sandbox.command(&words(&line));
    if nix::unistd::geteuid().is_root() {
        recorder.uid(NOBODY).gid(NOBODY);
    }
    sandbox.recorded(&mut recorder).profile
}

#[test]
fn every_thread_of_thousands_is_seen_with_few_descriptors() {
    let sandbox = build(BUILD);
    for engine in ENGINES {
        let script = format!(
            "ulimit -n 1024; exec {} record -o {} {engine} -- ./awkward crowd 5000",
            binary(),
            Sandbox::FILE
        );
        let profile = sandbox.recorded(&mut sandbox.command(&["sh", "-c", &script])).profile;
        assert_eq!(profile.threads.len(), 5002);
        // Finding so many threads takes some tenths of a second, in which its stack is unknown.
        assert_near(&format!("the busy thread {engine}"), profile.cpu_in("busy"), 3_000_000, 0.25);
    }
}

#[test]
fn a_thread_for_each_request_leaves_the_total_and_the_main_threads_share_right() {
    let sandbox = build(BUILD);
    for request_us in ["1000", "10000"] {
        let Recorded { run, profile } = sandbox.record("", &["./awkward", "requests", request_us]);
        let truth = run.number("cpu_us");
        assert_near(request_us, profile.target_cpu_us(), truth, 0.06);
        assert_near(request_us, profile.cpu_in("housekeeping"), 300_000, 0.25);
    }
}

#[test]
fn cpu_time_is_the_kernels_whichever_thread_calls_exec() {
    let sandbox = build(BUILD);
    // At a high rate, samples fall into the very poll that finds the new program.
    for engine in ENGINES.into_iter().chain(["--rate 4000"]) {
        for mode in ["exec", "thread-exec"] {
            let line = words(&format!("./awkward {mode} ./awkward {mode} ./awkward last"));
            let Recorded { run, profile } = sandbox.record(engine, &line);
            let what = format!("{mode} {engine}");
            assert_near(&what, profile.target_cpu_us(), run.number("cpu_us"), 0.06);
            assert_near(&what, profile.cpu_in("before_exec"), 600_000, 0.2);
            assert_near(&what, profile.cpu_in("after_exec"), 300_000, 0.2);
        }
    }
}

#[test]
fn cpu_time_is_the_kernels_from_native_to_dotnet_and_back() {
    with_one_runtime(|dotnet, _| {
        let sandbox = build(BUILD);
        let line = [words("./awkward exec"), dotnet.scenario("confined exec")].concat();
        let Recorded { run, profile } = sandbox.record("", &line);
        assert_near("CPU time", profile.cpu_us(|_| true), run.number("cpu_us"), 0.08);
        for name in ["before_exec", "Scenarios.Confined.WorkAndExec()", "after_exec"] {
            assert_near(name, profile.cpu_in(name), 300_000, 0.25);
        }
    });
}

#[test]
fn a_process_whose_main_thread_has_ended_can_be_attached_to() {
    let sandbox = build(BUILD);
    let mut target = sandbox.command(&["./awkward", "main-exit"]).start();
    let pid = target.ready();
    for engine in ENGINES {
        let words = format!("record -o {} -d 500ms -p {pid} {engine}", Sandbox::FILE);
        sandbox.flarewalk(&words).run().success();
        sandbox.profile().assert_ran(&["survivor", "burn"], 50);
    }
}

#[test]
fn a_thread_that_waits_in_vfork_keeps_its_callers() {
    let profile = build(BUILD).record("", &["./awkward", "vfork"]).profile;
    let path = ["main", "caller_of_spawner", "spawner"];
    let parent = |thread| profile.threads[thread as usize].process == profile.processes[0].id;
    assert!(
        profile.wall_us(|s| parent(s.thread) && profile.has_in_order(s.stack, &path)) > 300_000
    );
}

#[test]
fn libraries_that_live_for_milliseconds_never_swap_names() {
    let sandbox = build(&format!(
        "{BUILD}
         gcc -O2 -shared -fPIC -DINNER=in_one -o one.so plugin.c
         gcc -O2 -shared -fPIC -DINNER=in_two -o two.so plugin.c"
    ));
    // A recorder that gets no core hears of the last samples, or loses them, after the program's end.
    let starved = [("--rate 200", true), ("--rate 1000", true)];
    for (flags, starved) in
        [("--rate 1000", false), ("--rate 1000 --engine ptrace", false)].into_iter().chain(starved)
    {
        let mut recorder = sandbox.recorder(flags, &["./awkward", "libraries"]).start();
        let stat = format!("/proc/{}/stat", recorder.ready());
        if starved {
            recorder.signal(Signal::SIGSTOP);
            recorder.send("go on");
            let has_ended = || std::fs::read_to_string(&stat).unwrap().contains(") Z ");
            eventually("the program's end", || has_ended().then_some(()));
            recorder.signal(Signal::SIGCONT);
        }
        recorder.finish().success();
        let profile = sandbox.profile();
        for (caller, own, other) in
            [("visit_one", "in_one", "in_two"), ("visit_two", "in_two", "in_one")]
        {
            let swapped = profile.samples_in(caller).filter(|s| profile.has(s.stack, other));
            assert_eq!(swapped.count(), 0, "{flags}, starved: {starved}");
            profile.assert_ran(&[caller, own], 100);
        }
    }
}

#[test]
fn time_in_the_kernel_goes_to_its_caller_or_is_shown_as_unknown() {
    let profile = record_unprivileged("kernel");
    let in_kernel = profile.cpu_in("in_kernel") + profile.cpu_in("[in the kernel, stack unknown]");
    assert_near("the kernel", in_kernel, 600_000, 0.2);
    assert_near("user code", profile.cpu_in("burn"), 600_000, 0.2);
}

#[test]
fn an_undumpable_programs_sleep_is_not_charged_to_running_code() {
    let profile = record_unprivileged("undumpable");
    assert!(profile.wall_in("[blocked, stack unknown]") > 700_000);
    assert!(profile.cpu_in("burn") < 150_000);
}
