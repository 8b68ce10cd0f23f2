//! The profiler is ended, and either side is stopped, at random moments. Each sleep here picks
//! such a moment, and waits for nothing.

use super::EVERY_MODE;
use super::scale::{count, random};
use crate::footprint::{await_quiet, status};
use crate::support::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::thread::sleep;
use std::time::{Duration, Instant};

const ENDINGS: [Signal; 3] = [Signal::SIGKILL, Signal::SIGINT, Signal::SIGTERM];
const STEP: &str = "Scenarios.Faults.Step()";

fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid as i32), signal).unwrap();
}

/// In a shell's background job, a command ignores SIGINT until [`HEARING_CTRL_C`] has had its turn.
fn await_hearing(pid: u32, signal: Signal) {
    let ignored = || u64::from_str_radix(&status(pid, "SigIgn:"), 16).unwrap();
    eventually("it hears", || (ignored() >> (signal as i32 - 1) & 1 == 0).then_some(()));
}

/// A profiler that ends before it has recorded anything leaves no file, or an empty one.
#[track_caller]
fn assert_any_file_opens(sandbox: &Sandbox) {
    let file = sandbox.path(Sandbox::FILE);
    if file.metadata().is_ok_and(|found| found.len() > 0) {
        assert!(Profile::peek(&file).is_some());
    }
}

#[test]
fn an_attached_profiler_is_ended_at_any_moment() {
    each_runtime(|dotnet, sandbox| {
        let mut random = random();
        let mut target = sandbox.command(&dotnet.scenario("faults steady")).start();
        let pid = target.ready();
        // The moments span a whole short recording, however long that takes on this machine.
        let began = Instant::now();
        sandbox.attach("-d 50ms", pid).finish().success();
        let span = began.elapsed().min(Duration::from_millis(500));
        for ending in ENDINGS.into_iter().cycle().take(count(6, 90)) {
            let flags = ["", "--rate 10000 --live --heap", "--engine safepoint"][random.usize(..3)];
            let moment = span.mul_f64(random.f64());
            println!("{ending} after {moment:?} with {flags:?}");
            let words = format!("record -o {} -p {pid} {flags}", Sandbox::FILE);
            let mut recorder = sandbox.flarewalk(&words).start();
            await_hearing(recorder.pid(), ending);
            sleep(moment);
            recorder.signal(ending);
            let run = recorder.wait();
            assert!([0, 1, 128 + ending as i32].contains(&run.code), "{run:?}");
            target.ask("ping");
            await_quiet(pid);
            assert_any_file_opens(sandbox);
        }
        let recorder = sandbox.attach("", pid);
        (0..30).for_each(|_| target.ask("ping"));
        sandbox.detach(recorder).assert_ran(&[STEP], 20);
        let run = target.finish().exited_with(3);
        assert_eq!((run.number("wrong"), run.stderr.as_str()), (0, ""));
    });
}

#[test]
fn a_launching_profiler_is_ended_at_any_moment() {
    each_runtime(|dotnet, sandbox| {
        let mut random = random();
        let modes = ["", EVERY_MODE, "--engine safepoint", "--engine ptrace"];
        for ending in ENDINGS.into_iter().cycle().take(count(3, 45)) {
            let (flags, moment) = (modes[random.usize(..4)], random.u64(..300_000));
            println!("{ending} after {moment} µs with {flags:?}");
            let mut recorder = sandbox.recorder(flags, &dotnet.scenario("faults steady")).start();
            let children = format!("/proc/{0}/task/{0}/children", recorder.pid());
            let pid = eventually("the command starts", || {
                std::fs::read_to_string(&children).ok()?.split(' ').next()?.parse().ok()
            });
            if ending != Signal::SIGKILL {
                recorder.ready();
            }
            sleep(Duration::from_micros(moment));
            recorder.signal(ending);
            if ending == Signal::SIGKILL {
                recorder.ask("ping");
                await_quiet(pid);
                recorder.ask("ping");
                recorder.finish();
                assert_eq!(recorder.expect("wrong="), "0");
                assert_any_file_opens(sandbox);
            } else {
                // The signal is the command's, which ends of it as it would alone.
                let code = recorder.wait().exited_with(128 + ending as i32).code;
                assert_eq!(sandbox.profile().end.unwrap().exit_code, Some(code));
            }
        }
    });
}

#[test]
fn others_stop_and_continue_the_target_and_the_profiler() {
    each_runtime(|dotnet, sandbox| {
        let mut random = random();
        for flags in &[EVERY_MODE, "--engine safepoint", ""][..count(2, 3)] {
            let mut recorder = sandbox.recorder(flags, &dotnet.scenario("faults steady")).start();
            let pid = recorder.ready();
            for _ in 0..count(20, 300) {
                let stopped = if random.u8(..4) == 0 { recorder.pid() } else { pid };
                sleep(Duration::from_micros(random.u64(..10_000)));
                signal(stopped, Signal::SIGSTOP);
                eventually("it stops", || status(stopped, "State:").starts_with('T').then_some(()));
                sleep(Duration::from_micros(random.u64(..10_000)));
                assert!(status(stopped, "State:").starts_with('T'), "it went on by itself");
                signal(stopped, Signal::SIGCONT);
                recorder.ask("ping");
            }
            assert_eq!(recorder.finish().exited_with(3).number("wrong"), 0);
            sandbox.profile().assert_ran(&[STEP], 10);
        }
    });
}

#[test]
fn a_target_that_is_stopped_as_the_profiler_dies_stays_stopped_and_then_goes_on() {
    with_one_runtime(|dotnet, sandbox| {
        let mut target = sandbox.command(&dotnet.scenario("faults steady")).start();
        let pid = target.ready();
        for flags in ["", "--engine safepoint"].repeat(count(1, 10)) {
            let mut recorder = sandbox.attach(flags, pid);
            target.signal(Signal::SIGSTOP);
            eventually("it stops", || status(pid, "State:").starts_with('T').then_some(()));
            recorder.signal(Signal::SIGKILL);
            recorder.wait();
            assert!(status(pid, "State:").starts_with('T'));
            target.signal(Signal::SIGCONT);
            target.ask("ping");
            await_quiet(pid);
        }
        assert_eq!(target.finish().exited_with(3).number("wrong"), 0);
    });
}

#[test]
fn names_resume_after_a_stop_that_outlasts_the_wait_for_an_answer() {
    with_one_runtime(|dotnet, sandbox| {
        let mut service = sandbox.service(dotnet);
        // The first samples meet code that must be asked for, and the stop holds up the answer.
        let recorder = sandbox.attach("", service.pid());
        recorder.signal(Signal::SIGSTOP);
        service.ask("allocate");
        service.signal(Signal::SIGSTOP);
        recorder.signal(Signal::SIGCONT);
        sleep(Duration::from_secs(11));
        service.signal(Signal::SIGCONT);
        service.ask("work");
        sandbox
            .detach(recorder)
            .assert_ran(&["Scenarios.Service.Request()", "Scenarios.Work.Spin(int)"], 200);
    });
}
