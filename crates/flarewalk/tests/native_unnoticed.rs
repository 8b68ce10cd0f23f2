//! A native program must behave under the profiler as it does without.

mod native_programs;
mod scale;
mod support;

use native_programs::{ENGINES, build, serve};
use nix::sys::signal::Signal;
use std::fs;
use std::time::Duration;
use support::{Launch, Recorded, Sandbox, assert_says, binary, eventually};

/// A high rate makes each race likely.
const OFTEN: &str = "--rate 4000";

/// Returns the recording with ptrace.
fn unharmed(mode: &str) -> Recorded {
    let sandbox = build("gcc -O2 -pthread -o bystander bystander.c");
    let [_, with_ptrace] = ENGINES.map(|engine| {
        // ptrace spares a thread whose call it has completed, so one run may hold few stops.
        let mut samples = 0;
        let mut runs =
            (0..5).map(|_| sandbox.record(&format!("{OFTEN} {engine}"), &["./bystander", mode]));
        let enough = runs.find(|recorded| {
            assert_eq!(recorded.run.number("faults"), 0, "{engine}");
            samples += recorded.profile.samples_in("main").count();
            samples > 20
        });
        enough.expect("it was hardly sampled")
    });
    with_ptrace
}

/// One field of each thread's `/proc` status.
fn each_thread(pid: u32, field: &str) -> Vec<String> {
    let tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let statuses =
        tasks.map(|task| fs::read_to_string(task.unwrap().path().join("status")).unwrap());
    statuses
        .filter_map(|text| {
            Some(text.split_once(&format!("\n{field}:"))?.1.split_whitespace().next()?.to_owned())
        })
        .collect()
}

fn wait_until_all_are(pid: u32, field: &str, wanted: impl Fn(&str) -> bool) {
    let all = || each_thread(pid, field).iter().all(|value| wanted(value)).then_some(());
    eventually(&format!("each thread's {field} is right"), all);
}

#[test]
fn no_wait_fails_with_eintr() {
    unharmed("waits");
}

#[test]
fn every_signal_arrives_once_with_its_value() {
    unharmed("signals");
}

#[test]
fn a_request_to_end_arrives_once_whether_it_is_sent_to_the_profiler_or_the_group() {
    use std::os::unix::process::CommandExt;
    let sandbox = build("gcc -O2 -pthread -o bystander bystander.c");
    for sign in [1, -1] {
        let mut recorder = sandbox.recorder("", &["./bystander", "drain"]).process_group(0).start();
        recorder.ready();
        recorder.ask("work");
        let whom = nix::unistd::Pid::from_raw(sign * recorder.pid() as i32);
        nix::sys::signal::kill(whom, Signal::SIGTERM).unwrap();
        (0..3).for_each(|_| recorder.ask("work"));
        let counts = recorder.finish().success().stdout;
        assert!(counts.contains("ends=1") && !counts.contains("ends=2"), "{counts}");
    }
}

#[test]
fn reads_of_endless_devices_are_never_short() {
    unharmed("reads");
}

#[test]
fn big_transfers_are_never_short() {
    unharmed("transfers");
}

#[test]
fn threads_and_children_can_end_in_any_way_during_a_sample() {
    unharmed("endings");
}

#[test]
fn a_program_can_trace_its_own_children() {
    let profile = unharmed("debugger").profile;
    assert!(format!("{:?}", profile.notes).contains("a debugger traces it"));
}

#[test]
fn the_exit_code_is_the_programs_however_often_it_is_stopped() {
    let sandbox = Sandbox::new();
    let script = "i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done; exit 7";
    for engine in ENGINES.repeat(5) {
        sandbox.recorder(&format!("{OFTEN} {engine}"), &["sh", "-c", script]).run().exited_with(7);
    }
}

#[test]
fn a_blocked_thread_is_never_woken_and_a_running_one_never_stopped() {
    let (sandbox, mut target) = serve();
    let switches = |pid| each_thread(pid, "voluntary_ctxt_switches");
    eventually("it waits for input", || {
        (each_thread(target.pid(), "State")[0] == "S").then_some(())
    });
    for engine in ENGINES {
        let before = switches(target.pid());
        let words = format!("record -o {} -d 500ms -p {} {engine}", Sandbox::FILE, target.pid());
        sandbox.flarewalk(&words).run().success();
        let after = switches(target.pid());
        assert_eq!(before[0], after[0], "the blocked thread");
        assert_eq!(
            before[1] == after[1],
            engine.is_empty(),
            "only ptrace stops the running thread"
        );
    }
    target.finish().success();
}

#[test]
fn it_is_never_left_stopped_when_the_profiler_is_killed() {
    let (sandbox, mut target) = serve();
    let signals = [Signal::SIGTERM, Signal::SIGINT].into_iter().chain([Signal::SIGKILL; 10]);
    let mut random = scale::random();
    for (round, signal) in signals.cycle().take(scale::count(30, 200)).enumerate() {
        let engine = if round % 5 == 0 { ENGINES[0] } else { ENGINES[1] };
        let mut recorder = sandbox.attach(&format!("{OFTEN} {engine}"), target.pid());
        // This picks the moment of the kill. It waits for nothing.
        std::thread::sleep(Duration::from_micros(random.u64(..15_000)));
        recorder.signal(signal);
        recorder.wait();
        wait_until_all_are(target.pid(), "TracerPid", |tracer| tracer == "0");
        wait_until_all_are(target.pid(), "State", |state| state == "R" || state == "S");
        target.ask("ping");
    }
    target.finish().success();
}

#[test]
fn job_control_works_and_a_stopped_program_stays_stopped() {
    let (sandbox, mut target) = serve();
    let recorder = sandbox.attach(&format!("{OFTEN} --engine ptrace"), target.pid());
    for _ in 0..scale::count(100, 1000) {
        target.signal(Signal::SIGSTOP);
        wait_until_all_are(target.pid(), "State", |state| state == "T");
        target.signal(Signal::SIGCONT);
        target.ask("ping");
    }
    target.signal(Signal::SIGSTOP);
    wait_until_all_are(target.pid(), "State", |state| state == "T");
    sandbox.detach(recorder);
    assert_eq!(each_thread(target.pid(), "State"), ["T", "T"]);

    sandbox
        .flarewalk(&format!("record -o {} -d 200ms -p {}", Sandbox::FILE, target.pid()))
        .run()
        .success();
    assert_eq!(each_thread(target.pid(), "State"), ["T", "T"]);
    assert!(sandbox.profile().wall_in("spinner") > 100_000);
    target.signal(Signal::SIGCONT);
    target.finish().success();
}

#[test]
#[ignore = "needs root, to make a set-uid program and to record as another user"]
fn a_set_uid_child_keeps_its_rights() {
    let sandbox = build(&format!(
        "gcc -O2 -pthread -o bystander bystander.c
         chown 1 bystander
         chmod 4755 bystander
         chmod 755 .
         cp {} flarewalk",
        binary()
    ));
    let recorder =
        "setpriv --reuid=65534 --regid=65534 --clear-groups ./flarewalk record -o tmp/out";
    let script = "for round in $(seq 100); do ./bystander euid; done";
    for engine in ENGINES {
        let line = format!("{recorder} {OFTEN} {engine} -- sh -c");
        let run = sandbox.run(&Vec::from_iter(line.split_whitespace().chain([script]))).success();
        assert_eq!(run.stdout.matches("euid=1\n").count(), 100);
        assert_says(&run.stderr, "record as root");
    }
}
