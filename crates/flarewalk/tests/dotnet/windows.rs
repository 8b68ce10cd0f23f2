//! What only Windows has, or does in a way of its own.

use crate::support::*;
use serde_json::{Value, json};
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

const SIXTY: &str = "Scenarios.Split.Sixty(double)";
const AWKWARD: &str = "Größe & 商店 (x64)";

/// Posts to the viewer, as its page does.
fn ask(url: &str, route: &str, body: &Value) -> Value {
    let (host, path) = url.split_once('/').unwrap();
    let (mut connection, body) = (TcpStream::connect(host).unwrap(), body.to_string());
    let request = format!(
        "POST /{path}api/{route} HTTP/1.0\r\nHost: {host}\r\nOrigin: http://{host}\r\n\
         Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    connection.write_all(request.as_bytes()).unwrap();
    let mut answer = String::new();
    connection.read_to_string(&mut answer).unwrap();
    assert_says(&answer, "200 OK");
    serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap()
}

#[test]
fn paths_may_have_spaces_and_other_scripts() {
    with_one_runtime(|dotnet, sandbox| {
        let folder = sandbox.folder(AWKWARD);
        for file in ["Scenarios.dll", "Scenarios.runtimeconfig.json", "libclock.dll"] {
            fs::copy(target("Scenarios", file), folder.join(file)).unwrap();
        }
        let flarewalk = folder.join("flarewalk.exe").display().to_string();
        fs::copy(binary(), &flarewalk).unwrap();
        let run = |arguments: &[&str]| {
            let mut command = sandbox.command(&[&[flarewalk.as_str()], arguments].concat());
            // The agent is unpacked under one of these, as it is for a user with such a name.
            command.envs(["TMP", "TEMP", "LOCALAPPDATA"].map(|name| (name, &folder)));
            command.run().success()
        };

        let (file, app) = (format!(r"{AWKWARD}\запись 1.flare"), folder.join("Scenarios.dll"));
        let line = [dotnet.host.to_str().unwrap(), app.to_str().unwrap(), "split", "500"];
        let recorded = run(&[&["record", "-o", &file, "--"][..], &line].concat());
        // The next command is printed ready to paste. Only double quotes suit both shells.
        assert_says(&recorded.stderr, &format!("\"{file}\""));
        let profile = Profile::open(&sandbox.path(&file));
        profile.assert_ran(&["Scenarios.Split.Caller()", SIXTY], 150);
        assert_eq!(profile.run.command, line);
        assert!(
            profile.modules.iter().any(|module| module.path == line[1]),
            "{:#?}",
            profile.modules
        );

        assert_says(&run(&["report", &file]).stdout, SIXTY);
        let graph = format!("{AWKWARD}/火焰 图.svg");
        run(&["export", &file, "--format", "svg", "-o", &graph]);
        assert_says(&fs::read_to_string(sandbox.path(&graph)).unwrap(), "Split.Sixty");
    });
}

#[test]
fn arguments_reach_the_program_as_they_were() {
    let arguments = [
        "",
        "a b",
        r#"say "hi""#,
        r"C:\my files\",
        r#"\\""#,
        "%PATH%",
        "^&|<>",
        "*",
        "--",
        AWKWARD,
    ];
    with_one_runtime(|dotnet, sandbox| {
        let mut line = dotnet.app("Terminal");
        line.extend(["arguments"].iter().chain(&arguments).map(|word| word.to_string()));
        let Recorded { run, profile } = sandbox.record("", &line);
        assert_eq!(run.json(), json!(arguments));
        assert_eq!(profile.run.command, line);
    });
}

#[test]
fn a_program_is_found_on_the_path_without_its_extension() {
    with_one_runtime(|dotnet, sandbox| {
        let mut line = dotnet.scenario("hello");
        line[0] = "dotnet".into();
        let mut recorder = sandbox.recorder("", &line);
        recorder.env("PATH", dotnet.host.parent().unwrap());
        let Recorded { profile, .. } = sandbox.recorded(&mut recorder);
        assert_eq!(profile.processes[0].runtime_version.as_ref(), Some(&dotnet.version));
    });
}

#[test]
fn exit_codes_keep_all_their_bits() {
    with_one_runtime(|dotnet, sandbox| {
        // 259 is also what Windows answers for a process that still runs.
        for code in [7, 256, 259, -2] {
            let line = dotnet.scenario(&format!("hello {code}"));
            sandbox.recorder("", &line).run().exited_with(code);
            assert_eq!(sandbox.profile().end.unwrap().exit_code, Some(code));
        }
    });
}

#[test]
fn a_program_that_a_batch_file_starts_is_recorded() {
    with_one_runtime(|dotnet, sandbox| {
        fs::write(sandbox.path("start app.cmd"), "@%*\r\n@exit /b 4\r\n").unwrap();
        let line = [vec![r".\start app.cmd".to_owned()], dotnet.scenario("split 500")].concat();
        sandbox.recorder("", &line).run().exited_with(4);
        sandbox.profile().assert_ran(&[SIXTY], 150);
    });
}

#[test]
fn cmd_and_powershell_get_the_same_variables() {
    let sandbox = Sandbox::new();
    let folder = sandbox.folder("O'Brien & $Co");
    let variables = |format: &str, parse: fn(&str) -> Option<String>| -> Vec<String> {
        let mut env = sandbox.flarewalk(&format!("env --format {format}"));
        env.envs(["TMP", "TEMP", "LOCALAPPDATA", "ProgramW6432"].map(|name| (name, &folder)));
        env.run().success().stdout.lines().map(|line| parse(line).expect(line)).collect()
    };
    let cmd = variables("cmd", |line| Some(line.strip_prefix("set \"")?.strip_suffix('"')?.into()));
    let powershell = variables("powershell", |line| {
        let (name, value) = line.strip_prefix("$env:")?.strip_suffix('\'')?.split_once(" = '")?;
        let lone_quote = value.replace("''", "").contains('\'');
        (!lone_quote).then(|| format!("{name}={}", value.replace("''", "'")))
    });
    assert_eq!(cmd, powershell);
    let agent = cmd.iter().find_map(|variable| variable.strip_prefix("CORECLR_PROFILER_PATH="));
    assert!(fs::read(agent.unwrap()).unwrap().starts_with(b"MZ"));
}

#[test]
fn a_wait_for_another_account_takes_a_program_that_has_the_plain_variables() {
    with_one_runtime(|dotnet, sandbox| {
        let lines = sandbox.flarewalk("env --format plain").run().success().stdout;
        let wait = |account| {
            let mut command = sandbox.flarewalk("record -o test.flare --wait --account");
            command.arg(account);
            command
        };
        assert_says(&wait(r"IIS AppPool\Missing").run().refusal(), "no account");
        let mut recorder = wait(r"NT AUTHORITY\NetworkService").start();
        recorder.expect_stderr("flarewalk: waiting");
        let variables = lines.lines().filter_map(|line| line.split_once('='));
        sandbox.command(&dotnet.scenario("split 500")).envs(variables).run().success();
        recorder.wait().success();
        sandbox.profile().assert_ran(&[SIXTY], 150);
    });
}

#[test]
fn a_launch_sets_the_variables_of_dotnet_framework_too() {
    let sandbox = Sandbox::new();
    let run = sandbox.recorder("", &["cmd", "/d", "/c", "set", "COR"]).run();
    assert_eq!(run.text("COR_ENABLE_PROFILING"), "1");
    assert_eq!(run.text("COR_PROFILER"), run.text("CORECLR_PROFILER"));
    assert_eq!(run.text("COR_PROFILER_PATH"), run.text("CORECLR_PROFILER_PATH"));
}

#[test]
fn diff_and_view_read_a_recording() {
    with_one_runtime(|dotnet, sandbox| {
        sandbox.record("", &dotnet.scenario("hello"));
        fs::rename(sandbox.path(Sandbox::FILE), sandbox.path("before.flare")).unwrap();
        sandbox.record("", &dotnet.scenario("split 500"));
        let diff = sandbox.flarewalk("diff before.flare test.flare").run().success();
        assert_says(&diff.stdout, SIXTY);

        let mut viewer = sandbox.flarewalk("view test.flare --no-open").start();
        let overview = json!({"file": "", "query": {"kind": "overview"}});
        assert_says(
            &ask(&viewer.expect("http://"), "query", &overview).to_string(),
            "Scenarios.dll",
        );
        viewer.press_ctrl_c();
        viewer.wait().success();
    });
}

#[test]
fn stop_on_the_start_page_ends_a_launched_program_and_leaves_an_attached_one() {
    with_one_runtime(|dotnet, sandbox| {
        let mut viewer = sandbox.flarewalk("view --no-open").start();
        let url = viewer.expect("http://");
        let record_and_stop = |target: Value| {
            let launch = json!({"target": target, "folder": "", "alloc": "sampled", "live": false, "calls": []});
            ask(&url, "record", &launch);
            let status = || ask(&url, "status", &Value::Null);
            eventually("a sample", || (status()["preview"]["samples"].as_u64()? > 0).then_some(()));
            ask(&url, "stop", &Value::Null);
            let ended = eventually("the end", || Some(status()).filter(|s| s["phase"] == "ended"));
            assert_eq!(ended["preview"]["finished"], true, "{ended}");
            ended["exit_code"].clone()
        };

        let words = dotnet.scenario("split 600000");
        let line = words.iter().map(|word| format!("\"{word}\" ")).collect::<String>();
        assert_eq!(record_and_stop(json!({"command": line})), exit::CTRL_C);
        let mut service = sandbox.service(dotnet);
        assert_eq!(record_and_stop(json!({"pid": service.pid()})), 0);
        service.ask("ping");
        assert!(viewer.is_running());
    });
}

#[test]
fn what_needs_linux_is_refused_by_name() {
    with_one_runtime(|dotnet, sandbox| {
        for (words, name) in
            [("record --engine ptrace --", "ptrace"), ("record --native-alloc --", "native-alloc")]
        {
            let run = sandbox.flarewalk(words).args(dotnet.scenario("hello")).run();
            assert_eq!(run.stdout, "");
            let message = run.refusal();
            assert_says(&message, name);
            assert_says(&message, "Linux");
        }
    });
}

#[test]
fn a_library_that_comes_and_goes_between_two_rounds_is_named() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { profile, .. } = sandbox.record("", &dotnet.scenario("brief-library 1000"));
        let inside = profile.samples_in("first_spin").count();
        assert!(inside >= 10, "{inside} samples:\n{}", profile.heaviest(|_| true));
        profile.assert_broken_at_most(1, |_| true);
    });
}
