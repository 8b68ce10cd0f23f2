//! One recording follows every .NET process that a command starts.

use crate::footprint::{await_quiet, status};
use crate::scale::count;
use crate::support::*;
use flarewalk_recording::Process;
use std::fs;

/// A shell script in which `"$@"` runs `Scenarios`.
fn script(dotnet: &Dotnet, text: &str) -> Vec<String> {
    ["sh", "-c", text, "sh"].map(String::from).into_iter().chain(dotnet.app("Scenarios")).collect()
}

#[track_caller]
fn process<'a>(profile: &'a Profile, word: &str) -> &'a Process {
    let found = profile.processes.iter().find(|p| p.command.iter().any(|w| w.ends_with(word)));
    found.unwrap_or_else(|| panic!("no {word} in {:#?}", profile.processes))
}

#[test]
fn a_scripts_children_share_a_recording_and_can_be_told_apart() {
    each_runtime(|dotnet, sandbox| {
        let line = script(dotnet, r#""$@" split 400 & "$@" deep 5; wait; "$@" hello 9"#);
        sandbox.recorder("", &line).run().exited_with(9);
        let profile = sandbox.profile();
        assert_eq!(profile.processes.iter().filter(|p| p.runtime_version.is_some()).count(), 3);
        let (split, deep) = ("Scenarios.Split.Caller()", "Scenarios.Deep.Descend(int)");
        for (word, own, other) in [("split", split, deep), ("deep", deep, split)] {
            let process = process(&profile, word);
            profile.assert_ran(&[own], 240);
            assert!(
                profile
                    .samples_in(own)
                    .all(|s| profile.threads[s.thread as usize].process == process.id)
            );
            let tree = sandbox.report(&format!("--view tree --process {}", process.pid)).stdout;
            assert!(tree.contains(own) && !tree.contains(other), "{tree}");
        }
    });
}

#[test]
fn a_child_that_outlives_the_command_neither_delays_nor_suffers() {
    each_runtime(|dotnet, sandbox| {
        // The child keeps the script's input. The script waits for a line that says "done".
        let text = r#"exec 3<&0; "$@" service <&3 & read -r _ <gate"#;
        nix::unistd::mkfifo(&sandbox.path("gate"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        let mut recorder = sandbox.recorder("", &script(dotnet, text)).start();
        let pid = recorder.ready();
        recorder.ask("work");
        sandbox.run(&["sh", "-c", "echo done >gate"]).success();
        recorder.wait().success();
        sandbox.profile().assert_ran(&[crate::attach::REQUEST], 240);

        await_quiet(pid);
        recorder.ask("throw");
        recorder.ask("thread");
    });
}

fn write_project(dotnet: &Dotnet, sandbox: &Sandbox, greeting: &str) {
    let project = format!(
        "<Project Sdk=\"Microsoft.NET.Sdk\"><PropertyGroup><OutputType>Exe</OutputType>\
         <TargetFramework>net{}.0</TargetFramework><NuGetAudit>false</NuGetAudit>\
         <SharedCompilationId>{}</SharedCompilationId></PropertyGroup></Project>",
        dotnet.major,
        // A compiler server of its own, which ends with the test. A path will not do as its id.
        sandbox.path("app").display().to_string().replace(['/', '.'], "")
    );
    fs::write(sandbox.folder("app").join("app.csproj"), project).unwrap();
    let source = format!("System.Console.WriteLine(\"greeting={greeting}\"); return 4;");
    fs::write(sandbox.path("app/Program.cs"), source).unwrap();
}

#[test]
fn dotnet_build_and_run_finish_as_usual() {
    assert!(runtimes().iter().any(|dotnet| dotnet.sdk().is_some()), "no installation has an SDK");
    each_runtime_alone(|dotnet, sandbox| {
        if dotnet.sdk().is_none() {
            return;
        }
        let host = dotnet.host.to_str().unwrap();
        write_project(dotnet, sandbox, "first");
        let mut build = sandbox.recorder("", &[host, "build", "app"]).start();
        build.finish().success();
        let profile = sandbox.profile();
        let server = profile.processes.iter().find(|p| p.command.concat().contains("VBCSCompiler"));
        let server = server.expect("a compiler server").pid;
        assert!(profile.frames.iter().any(|frame| frame.name.starts_with("Microsoft.Build.")));
        assert!(
            profile.frames.iter().any(|frame| frame.name.starts_with("Microsoft.CodeAnalysis."))
        );
        await_quiet(server);

        write_project(dotnet, sandbox, "second");
        let run = sandbox.recorder("", &[host, "run", "--project", "app"]).run().exited_with(4);
        assert_eq!(run.text("greeting"), "second");
        assert!(process(&sandbox.profile(), "/app").runtime_version.is_some());
        assert!(!status(server, "State:").starts_with('Z'), "the compiler server died");
    });
}

#[test]
fn a_wrapper_that_becomes_dotnet_is_one_process() {
    with_one_runtime(|dotnet, sandbox| {
        for _ in 0..count(3, 30) {
            let profile = sandbox.record("", &script(dotnet, r#"exec env "$@" hello"#)).profile;
            assert_eq!(profile.processes.len(), 1, "{:#?}", profile.processes);
        }
        // One that takes its time is a program in its own right, under its own name.
        let profile = sandbox.record("", &script(dotnet, r#"sleep 0.4; exec "$@" hello"#)).profile;
        let hosts = profile.processes.iter().filter(|p| p.command[0].ends_with("dotnet"));
        assert_eq!(hosts.count(), 1, "{:#?}", profile.processes);
    });
}
