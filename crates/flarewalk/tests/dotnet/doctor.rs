//! `doctor` names each problem and its cure, in the words that a failed recording uses.

use crate::support::*;

/// Asserts that `doctor -p` and `record -p` both fail, with the same words, which hold `phrase`.
#[track_caller]
pub fn assert_diagnosed(flarewalk: impl Fn(&str) -> Finished, pid: u32, phrase: &str) {
    let message = flarewalk(&format!("record -d 200ms -p {pid}")).refusal();
    assert_says(&message, phrase);
    let doctor = flarewalk(&format!("doctor -p {pid}")).exited_with(1);
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let cure = message.rsplit_once("; ").map_or(&message["flarewalk: ".len()..], |parts| parts.1);
    assert_says(&words(&doctor.stdout), &words(cure));
}

#[test]
fn a_healthy_machine_and_process_pass() {
    each_runtime(|dotnet, sandbox| {
        sandbox.flarewalk("doctor").run().success();
        let mut service = sandbox.service(dotnet);
        let doctor = sandbox.flarewalk(&format!("doctor -p {}", service.pid())).run().success();
        assert_says(&doctor.stdout, &dotnet.version);
        service.finish().exited_with(3);
    });
}

#[test]
fn no_such_process() {
    let sandbox = Sandbox::new();
    // One more than the most that Linux allows.
    let pid = (1 << 22) + 1;
    assert_diagnosed(|words| sandbox.flarewalk(words).run(), pid, "flarewalk ps");
}

#[test]
fn diagnostics_off() {
    each_runtime(|dotnet, sandbox| {
        for switch in ["", "_IPC", "_Profiler"].map(|s| format!("DOTNET_EnableDiagnostics{s}")) {
            let mut service =
                sandbox.command(&dotnet.scenario("service")).env(&switch, "0").start();
            assert_diagnosed(|words| sandbox.flarewalk(words).run(), service.ready(), &switch);
            service.finish().exited_with(3);
        }
    });
}

#[test]
#[cfg(unix)]
fn perf_events_or_ptrace_denied() {
    let sandbox = Sandbox::new();
    let usual = sandbox.flarewalk("doctor").run().stdout;
    for call in ["perf", "ptrace"] {
        let denied = sandbox.run(&[&target("Scenarios", "deny"), call, &binary(), "doctor"]).stdout;
        assert_says(&denied, call);
        // On a machine that refuses the call anyway, the two reports are rightly the same.
        let refused_anyway =
            usual.lines().any(|line| line.contains(call) && line.contains("denied"));
        assert!(denied != usual || refused_anyway, "{denied}");
    }
}

#[test]
fn the_self_test_passes_and_says_what_it_could_not_try() {
    each_runtime_alone(|dotnet, sandbox| {
        let run = |path| sandbox.flarewalk("doctor --self-test").env("PATH", path).run().success();
        let with_dotnet = run(dotnet.host.parent().unwrap().to_owned()).stdout;
        for topic in ["native, launched", ".NET, attached", ".NET, launched"] {
            assert_says(&with_dotnet, &format!("ok       {topic}: 60:30:10"));
        }
        assert_says(&run(sandbox.folder("empty")).stdout, "limited  .NET: not tested");
    });
}
