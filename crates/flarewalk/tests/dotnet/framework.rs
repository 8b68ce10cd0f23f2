//! .NET Framework, as `tests/targets/interop/framework.c` plays it around .NET Core 3.1.

use crate::support::*;
use std::fs;
use std::path::{Path, PathBuf};

const SIXTY: [&str; 2] = ["Scenarios.Split.Caller()", "Scenarios.Split.Sixty(double)"];

/// Returns the scenario's command line, on a copy of the runtime, and that one's core library.
fn stage(sandbox: &Sandbox) -> (Vec<String>, PathBuf) {
    fn copy(from: &Path, to: &Path, core: &mut PathBuf) {
        fs::create_dir_all(to).unwrap();
        for entry in fs::read_dir(from).unwrap().flatten() {
            let copied = to.join(entry.file_name());
            if entry.path().is_dir() {
                copy(&entry.path(), &copied, core);
            } else if fs::copy(entry.path(), &copied).is_ok()
                && copied.ends_with("System.Private.CoreLib.dll")
            {
                *core = copied;
            }
        }
    }
    let (host, mut core) = (PathBuf::from(variable("FLAREWALK_TEST_OLD_DOTNET")), PathBuf::new());
    copy(host.parent().unwrap(), &sandbox.path("runtime"), &mut core);
    for name in ["mscoree.dll", "clr.dll"] {
        fs::copy(target("Scenarios", "framework.dll"), sandbox.path(name)).unwrap();
    }
    fs::copy(binary(), sandbox.path("flarewalk.exe")).unwrap();
    let host = sandbox.path(r"runtime\dotnet.exe").display().to_string();
    let mut line = Dotnet::legacy_scenario(&host, "framework");
    line.push(sandbox.path("clr.dll").display().to_string());
    (line, core)
}

fn assert_pauses(profile: &Profile, sandbox: &Sandbox, least: usize) {
    let own = profile
        .collections
        .iter()
        .filter(|it| profile.has(it.stack, "Scenarios.Program.Collect()"));
    assert!(own.count() >= least, "{:#?}", profile.collections);
    assert!(
        profile
            .collections
            .iter()
            .all(|it| it.known_generation().is_none() && it.pauses.len() == 1)
    );
    assert!(sandbox.report("--view gc --json").json()["generations"][0]["generation"].is_null());
}

#[test]
#[ignore = "needs an old .NET"]
fn an_attach_keeps_to_the_allowed_flags_and_names_code_of_ngen() {
    let sandbox = &Sandbox::new();
    let (line, core) = stage(sandbox);
    let mut program = sandbox.command(&line).env("COMPlus_TC_CallCounting", "0").start();
    let pid = program.ready();
    // To the recorder, the library that is loaded now looks as NGen's do.
    let mut image = fs::read(&core).unwrap();
    let headers: Vec<_> =
        (0..image.len() - 8).filter(|&at| image[at..].starts_with(b"RTR\0")).collect();
    headers.into_iter().for_each(|at| image[at..at + 3].copy_from_slice(b"NGE"));
    fs::rename(&core, core.with_extension("loaded")).unwrap();
    fs::write(&core, image).unwrap();

    let listed = sandbox.flarewalk("ps").run().success().stdout;
    assert_says(&listed, &format!("{pid}  4.0.30319"));
    let words = [
        &sandbox.path("flarewalk.exe").display().to_string(),
        "record",
        "-o",
        Sandbox::FILE,
        "-p",
        &pid.to_string(),
    ];
    let mut recorder = sandbox.command(&words).env("WINEDLLOVERRIDES", "mscoree=n").start();
    recorder.expect_stderr("flarewalk: recording");
    program.ask("work");
    let profile = sandbox.detach(recorder);
    program.finish().success();

    profile.assert_ran(&SIXTY, 200);
    let parses = |stack| {
        profile.names(stack).iter().any(|name| name.starts_with("System.") && name.contains('('))
    };
    let named = profile
        .cpu_us(|it| parses(it.stack) && profile.has(it.stack, "Scenarios.Program.Format()"));
    assert_share(
        &profile.heaviest(|_| true),
        named,
        profile.cpu_in("Scenarios.Program.Format()"),
        0.7,
    );
    profile.assert_whole_stacks();
    assert_pauses(&profile, sandbox, 11);
    assert!(profile.processes[0].exceptions_off && profile.exceptions.is_empty());
}

#[test]
#[ignore = "needs an old .NET"]
fn a_launch_has_exceptions_and_pauses_with_concurrent_gc_left_on() {
    let sandbox = &Sandbox::new();
    let (line, _) = stage(sandbox);
    let script = "@set CORECLR_PROFILER_PATH=%~dp0clr.dll\r\n@%*\r\n";
    fs::write(sandbox.path("start.cmd"), script).unwrap();
    let Recorded { profile, .. } =
        sandbox.record("", &[vec![r".\start.cmd".into()], line].concat());
    profile.assert_ran(&SIXTY, 200);
    assert_pauses(&profile, sandbox, 11);
    let is_ours = |it: &&flarewalk_recording::Exception| {
        profile.text(it.type_name).ends_with("OutOfStockException")
    };
    assert_eq!(profile.exceptions.iter().filter(is_ours).count(), 40);
}
