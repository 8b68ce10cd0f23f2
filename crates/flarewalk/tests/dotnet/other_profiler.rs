//! A monitoring product's profiler keeps its slot, and goes on working.

use crate::support::*;
use std::process::Command;

fn with_apm(mut command: Command) -> Command {
    command.env("CORECLR_ENABLE_PROFILING", "1");
    command.env("CORECLR_PROFILER", "{11111111-2222-3333-4444-555555555555}");
    command.env("CORECLR_PROFILER_PATH", target("Scenarios", "libapm.so"));
    command
}

#[test]
fn the_agent_loads_beside_it() {
    each_runtime(|dotnet, sandbox| {
        let line = dotnet.scenario("exceptions 8000");
        let alone = with_apm(sandbox.command(&line)).run().success();
        let Recorded { run, profile } =
            sandbox.recorded(&mut with_apm(sandbox.recorder("", &line)));
        assert!(run.number("apm_modules") >= alone.number("apm_modules"));
        assert_eq!(profile.exceptions.iter().map(|it| it.count()).sum::<u64>(), 8100);
        profile.assert_ran(&["Scenarios.Exceptions.CatchOrdinary()"], 4);
    });
}

#[test]
fn call_tracing_beside_it_is_refused_by_name() {
    with_one_runtime(|dotnet, sandbox| {
        let recorder = sandbox.recorder("--calls Scenarios.*", &dotnet.scenario("hello"));
        assert_says(&with_apm(recorder).run().refusal(), "--calls");
    });
}

#[test]
fn a_taken_slot_is_explained_on_attach() {
    each_runtime(|dotnet, sandbox| {
        let mut service = with_apm(sandbox.command(&dotnet.scenario("service"))).start();
        let pid = service.ready();
        let doctor = sandbox.flarewalk(&format!("doctor -p {pid}")).run();
        assert_says(&doctor.stdout, "another profiler");
        // It may go on through EventPipe, but it must say why.
        let record = sandbox.flarewalk(&format!("record -d 200ms -p {pid}")).run();
        assert_says(&record.stderr, "another profiler");
        assert!(service.finish().exited_with(3).number("apm_modules") > 0);
    });
}

/// `variables` are the APM's, with `APM` for its library and `ID` for its class id.
fn exports(variables: &str) -> String {
    let id = "'{11111111-2222-3333-4444-555555555555}'";
    variables.replace("APM", &target("Scenarios", "libapm.so")).replace("ID", id)
}

#[test]
fn both_load_whichever_names_a_start_script_or_the_environment_gives_it() {
    let main = "CORECLR_PROFILER=ID CORECLR_PROFILER_PATH=APM";
    let on = "CORECLR_ENABLE_PROFILING=1";
    let list_on = "CORECLR_ENABLE_NOTIFICATION_PROFILERS=1";
    let (list, list_64) =
        ("CORECLR_NOTIFICATION_PROFILERS=APM=ID';'", "CORECLR_NOTIFICATION_PROFILERS_64=APM=ID';'");
    let before_and_in_script = [
        (String::new(), format!("{on} {main}")),
        (String::new(), format!("{on} CORECLR_PROFILER=ID CORECLR_PROFILER_PATH_64=APM")),
        (main.to_owned(), on.to_owned()),
        (String::new(), format!("{list_on} {list} ONLY_LISTEN=1")),
        (String::new(), format!("{list_on} {list_64} ONLY_LISTEN=1")),
        (format!("{list_on} {list_64} ONLY_LISTEN=1"), "CORECLR_ENABLE_PROFILING=0".to_owned()),
    ];
    each_runtime(|dotnet, sandbox| {
        for (before, in_script) in &before_and_in_script {
            let (before, in_script) = (exports(before), exports(in_script));
            let (flarewalk, file) = (binary(), Sandbox::FILE);
            let script = format!("{before} {flarewalk} record -o {file} -- env {in_script} \"$@\"");
            let line = [
                ["sh", "-c", &script, "sh"].map(String::from).to_vec(),
                dotnet.scenario("exceptions 80"),
            ];
            let Recorded { run, profile } = sandbox.recorded(&mut sandbox.command(&line.concat()));
            assert!(run.number("apm_modules") > 0, "{script}");
            assert_eq!(profile.exceptions.len(), 180, "{script}");
        }
    });
}
