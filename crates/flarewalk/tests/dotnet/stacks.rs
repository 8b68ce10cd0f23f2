//! Stacks are whole: deep ones, and those that pass through native code.

use crate::support::*;
use flarewalk_recording::{FrameKind, Sample};
use std::env::consts::DLL_SUFFIX;

#[test]
fn ten_thousand_frames_are_kept_running_and_blocked() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { profile, .. } = sandbox.record("", &dotnet.scenario("deep 10000"));
        let descend = "Scenarios.Deep.Descend(int)";
        let complete = |sample: &Sample| {
            let depth = profile.frames_of(sample.stack).filter(|f| f.name == descend).count();
            depth == 10_000 && profile.is_whole(sample.stack)
        };
        assert_share("running", profile.cpu_us(complete), 300_000 - late_poll_us(), 0.9);
        assert_share("blocked", profile.wall_us(|s| s.blocked && complete(s)), 200_000, 0.8);
        let deepest = sandbox.folded("").iter().map(|line| line.0.matches(descend).count()).max();
        assert_eq!(deepest, Some(10_000));
    });
}

#[test]
fn managed_and_native_frames_interleave() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { profile, .. } =
            sandbox.record("", &dotnet.scenario("interop libinterop.so"));
        for way in ["Pointer", "Delegate"] {
            let caller = format!("Scenarios.Interop.Through{way}()");
            let callback = format!("Scenarios.Interop.{way}Callback()");
            let mut path = vec!["Scenarios.Program.Main(string[])", &caller];
            path.extend(["descend"; 8]);
            path.extend(["Mixer::stir(void (*)())", &callback, "interop_spin", "hidden_rounds"]);
            profile.assert_ran(&path, 160);
            assert!(profile.samples_in(&callback).all(|sample| profile.is_whole(sample.stack)));
        }
        let frame = profile.frames.iter().find(|frame| frame.name == "descend").unwrap();
        assert_eq!(frame.kind(), FrameKind::Native);
        assert_eq!(
            profile.modules[frame.module.unwrap() as usize].name,
            format!("libinterop{DLL_SUFFIX}")
        );
    });
}

#[test]
fn a_separate_debug_file_names_what_was_stripped() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { profile, .. } = sandbox.record("", &dotnet.scenario("interop libsplit.so"));
        // A PDB has the parameters of a C function too.
        let path = ["interop_spin(int)", "hidden_rounds()"]
            .map(|name| if cfg!(windows) { name } else { name.split('(').next().unwrap() });
        profile.assert_ran(&path, 320);
    });
}

#[test]
fn a_stripped_function_reads_as_library_and_offset() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { profile, .. } =
            sandbox.record("", &dotnet.scenario("interop libstripped.so"));
        let unnamed = |sample: &Sample| match profile.names(sample.stack)[..] {
            [.., "interop_spin", leaf] => leaf.starts_with(&format!("libstripped{DLL_SUFFIX}+0x")),
            _ => false,
        };
        assert_share("the unnamed leaf", profile.cpu_us(unnamed), 400_000, 0.8);
    });
}

#[test]
fn stacks_are_whole_amid_exceptions_faults_and_library_loads() {
    each_runtime(|dotnet, sandbox| {
        // A share of 1% takes a hundred stacks, and Wine gives as few as 15 a second here.
        let line = dotnet.scenario(&format!("stress {}", 2000 * stretch()));
        sandbox.record("", &line).profile.assert_whole_stacks();
    });
}

#[test]
fn threads_that_the_gc_stops_keep_their_callers() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { profile, .. } = sandbox.record("", &dotnet.scenario("hijacks 40"));
        let on_it = |s: &Sample| profile.threads[s.thread as usize].name == "Stopped";
        for caller in ["Scenarios.Hijacks.Outer()", "Scenarios.Hijacks.Looping()"] {
            let waits = profile.samples_in(caller).filter(|sample| sample.blocked).count();
            assert!(waits >= 10, "{caller} has {waits} waits:\n{}", profile.heaviest(on_it));
        }
        // For a few instructions of each stop, the caller is nowhere to be found.
        profile.assert_broken_at_most(1, on_it);
    });
}
