//! `flarewalk env` loads the agent into programs that something else starts.

use crate::attach::assert_service_seen;

use crate::support::*;
use std::process::Command;

fn printed(sandbox: &Sandbox, format: &str) -> String {
    sandbox.flarewalk(&format!("env --format {format}")).run().success().stdout
}

/// Runs a command line from a shell that has taken the variables in.
#[cfg(unix)]
fn with_agent(sandbox: &Sandbox, line: &[String]) -> Command {
    let script = format!("{}\nexec \"$@\"", printed(sandbox, "shell"));
    let mut command = sandbox.command(&["sh", "-c", &script, "sh"]);
    command.args(line);
    command
}

#[cfg(windows)]
fn with_agent(sandbox: &Sandbox, line: &[String]) -> Command {
    let script = format!("@echo off\n{}%*\n", printed(sandbox, "cmd"));
    std::fs::write(sandbox.path("with-agent.cmd"), script.lines().collect::<Vec<_>>().join("\r\n"))
        .unwrap();
    let mut command = sandbox.command(&["cmd", "/d", "/c", "with-agent.cmd"]);
    command.args(line);
    command
}

#[test]
#[cfg(unix)]
fn every_format_sets_the_same_variables() {
    let sandbox = Sandbox::new();
    let variables = |format, prefix| -> Vec<String> {
        let text = printed(&sandbox, format);
        let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with(['#', '[']));
        lines.map(|line| line.strip_prefix(prefix).expect(line).replace(['"', '\''], "")).collect()
    };
    let shell = variables("shell", "export ");
    assert!(shell.iter().any(|variable| variable.starts_with("CORECLR_")), "{shell:?}");
    assert_eq!(variables("systemd", "Environment="), shell);
    assert_eq!(variables("dockerfile", "ENV "), shell);
}

#[test]
fn with_no_collector_the_program_runs_normally() {
    each_runtime(|dotnet, sandbox| {
        let line = dotnet.scenario("hello 6");
        let plain = sandbox.run(&line);
        let loaded = with_agent(sandbox, &line).run().exited_with(6);
        assert_eq!((loaded.stdout, loaded.stderr), (plain.stdout, plain.stderr));
    });
}

#[test]
fn record_picks_such_a_process_up() {
    each_runtime(|dotnet, sandbox| {
        let mut service = with_agent(sandbox, &dotnet.scenario("service")).start();
        let pid = service.ready();
        #[cfg(unix)]
        assert_eq!(crate::footprint::Footprint::of(pid).timers, 0, "it samples for nobody");
        for _ in 0..2 {
            let recorder = sandbox.attach("", pid);
            service.ask("work");
            assert_service_seen(&sandbox.detach(recorder));
        }
        service.finish().exited_with(3);
    });
}

/// The test plays the collector, since a second version would have to be built.
#[test]
#[cfg(unix)]
fn an_agent_refuses_another_version_and_then_serves_its_own() {
    use flarewalk_protocol::{Allocations, Channel, Greeting, STAMP, Settings, listener_name};
    use std::time::Duration;
    let settings = Settings {
        rate_hz: 250,
        safepoint: false,
        events: true,
        exceptions: flarewalk_protocol::Exceptions::Auto,
        allocations: Allocations::Off,
        live: false,
        call_patterns: Vec::new(),
        inlines: false,
        awaits: false,
        heap: false,
        native_allocations: false,
        requests: false,
    };
    with_one_runtime(|dotnet, sandbox| {
        let mut service = with_agent(sandbox, &dotnet.scenario("service")).start();
        let pid = service.ready();
        let socket = sandbox.path("tmp").join(listener_name(pid));
        let is_listening =
            |row: &str| row.ends_with(&listener_name(pid)) && row.contains(" 00010000 ");
        let await_listener = || {
            let sockets = || std::fs::read_to_string("/proc/net/unix").unwrap();
            eventually("the agent listens", || sockets().lines().any(is_listening).then_some(()));
        };
        let assert_refused = |open: &dyn Fn(&Channel) -> std::io::Result<()>| {
            await_listener();
            let channel = Channel::connect(&socket).unwrap();
            open(&channel).unwrap();
            let greeting: Greeting = channel.receive(Duration::from_secs(60)).unwrap().0;
            assert_says(&greeting.unwrap_err(), "another version of Flarewalk");
        };
        assert_refused(&|channel| channel.send(&(STAMP ^ 1, &settings), None));
        assert_refused(&|channel| channel.send(&settings, None));
        await_listener();
        let recorder = sandbox.attach("", pid);
        service.ask("work");
        assert_service_seen(&sandbox.detach(recorder));
        service.finish().exited_with(3);
    });
}

#[test]
fn wait_catches_the_next_process_from_its_start() {
    each_runtime(|dotnet, sandbox| {
        let mut recorder = sandbox.flarewalk("record -o test.flare --wait").start();
        recorder.expect_stderr("flarewalk: waiting");
        with_agent(sandbox, &dotnet.scenario("split 300")).run().success();
        recorder.finish().success();

        let profile = sandbox.profile();
        let main = "Scenarios.Program.Main(string[])";
        profile.assert_ran(&[main, "Scenarios.Split.Caller()"], 260);
        assert!(
            profile.compilations.iter().any(|c| profile.frames[c.method as usize].name == main)
        );
    });
}
