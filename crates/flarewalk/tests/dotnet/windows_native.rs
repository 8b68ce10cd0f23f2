//! Native Windows programs, sampled from outside.

use crate::support::*;

fn program(name: &str, words: &str) -> Vec<String> {
    [target("Scenarios", name)].into_iter().chain(words.split(' ').map(String::from)).collect()
}

/// A PDB tells a C function's parameters too, and DWARF does not.
fn plain(profile: Profile) -> Profile {
    let mut recording = profile.into_recording();
    recording
        .frames
        .iter_mut()
        .for_each(|it| it.name.truncate(it.name.find('(').unwrap_or(usize::MAX)));
    recording.into()
}

#[test]
fn every_thread_has_its_time_with_names_from_dwarf_and_from_a_pdb() {
    for name in ["dwarf.exe", "pdb.exe"] {
        let sandbox = Sandbox::new();
        let Recorded { profile, run } = sandbox.record("", &program(name, "split 2000"));
        let profile = plain(profile);
        let cpu_us = ["sixty", "thirty", "ten"].map(|leaf| {
            profile.cpu_us(|it| profile.has_in_order(it.stack, &["main", "divide", leaf]))
        });
        let total = cpu_us.iter().sum();
        assert_near(&profile.heaviest(|_| true), total, 2_000_000, 0.12);
        // With 400 samples, ten points are four standard errors of the largest share.
        for (cpu_us, share) in cpu_us.into_iter().zip([0.6, 0.3, 0.1]) {
            assert!((cpu_us as f64 / total as f64 - share).abs() < 0.1, "{cpu_us} of {total}");
        }
        profile.assert_ran(&["latecomer"], 240);
        profile.assert_whole_stacks();
        let sleeper = profile.thread("sleeper").id;
        let slept_us = profile
            .wall_us(|it| it.thread == sleeper && it.blocked && profile.has(it.stack, "sleeper"));
        assert_near("the sleep", slept_us, run.number("sleeper_us"), 0.1);
        assert_says(&sandbox.report("--view lines").stdout, "windows.c:");
    }
}

#[test]
fn a_child_is_recorded_and_the_exit_code_is_the_commands() {
    let sandbox = Sandbox::new();
    sandbox.recorder("", &program("dwarf.exe", "parent 700")).run().exited_with(5);
    let profile = sandbox.profile();
    assert_eq!(profile.processes.len(), 2);
    profile.assert_ran(&["main", "divide"], 550);
    assert!(profile.wall_in("start_child") >= 700_000);
}

#[test]
fn an_attach_takes_new_children_and_leaves_the_program_running() {
    let sandbox = Sandbox::new();
    let mut service = sandbox.command(&program("pdb.exe", "serve")).start();
    let pid = service.ready();
    assert_says(
        &sandbox.flarewalk(&format!("doctor -p {pid}")).run().success().stdout,
        "from outside",
    );
    let recorder = sandbox.attach("", pid);
    service.ask("child");
    let profile = plain(sandbox.detach(recorder));
    profile.assert_ran(&["spinner", "divide"], 100);
    profile.assert_ran(&["main", "divide"], 400);
    assert_says(&sandbox.flarewalk(&format!("stacks -p {pid}")).run().success().stdout, "spinner");
    service.ask("ping");
}

/// At this rate the spinner is suspended for a good part of the time.
#[test]
fn a_killed_recorder_leaves_no_thread_suspended() {
    let sandbox = Sandbox::new();
    let mut service = sandbox.command(&program("dwarf.exe", "serve")).start();
    let pid = service.ready();
    for _ in 0..25 {
        let mut recorder = sandbox.attach("--rate 1000", pid);
        service.ask("ping");
        recorder.kill();
        recorder.wait();
        service.ask("ping");
        std::fs::remove_file(sandbox.path(Sandbox::FILE)).unwrap();
    }
}
