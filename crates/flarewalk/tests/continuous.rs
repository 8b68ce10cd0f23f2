//! `record --keep`, `--rotate` and `--push`, and the way round a taken profiler slot.

mod support;

use flarewalk_recording::Engine;
use nix::sys::signal::Signal;
use prost::Message;
use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};
use support::*;

const REQUEST: &str = "Scenarios.Service.Request()";
const CRUNCH: &str = "Scenarios.Service.Crunch()";

/// Starts the `service` scenario under `flarewalk record`.
fn launch(mut recorder: Command, dotnet: &Dotnet) -> Running {
    let mut running = recorder.arg("--").args(dotnet.scenario("service")).start();
    running.ready();
    running
}

fn files(sandbox: &Sandbox, folder: &str, start: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(sandbox.path(folder)).unwrap().flatten();
    let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(start));
    let is_finished = |path: &PathBuf| path.extension().is_none_or(|it| it != "partial");
    let mut paths: Vec<_> = named.map(|entry| entry.path()).filter(is_finished).collect();
    paths.sort();
    paths
}

fn names(profile: &Profile, frame: &str) -> bool {
    profile.frames.iter().any(|known| known.name == frame)
}

#[test]
fn keep_writes_the_last_stretch_on_a_signal_and_at_the_end() {
    with_one_runtime(|dotnet, sandbox| {
        let mut service = launch(sandbox.flarewalk("record --keep 2s -o test.flare"), dotnet);
        let poke = |service: &mut Running| {
            service.signal(Signal::SIGUSR1);
            service.expect_stderr("flarewalk: wrote the last");
            sandbox.profile()
        };
        service.ask("work");
        assert!(poke(&mut service).cpu_in(REQUEST) > 0);
        let later = eventually("the request is forgotten", || {
            std::thread::sleep(std::time::Duration::from_millis(500));
            Some(poke(&mut service)).filter(|profile| !names(profile, REQUEST))
        });
        assert!(later.duration_us >= 2_000_000 && later.cpu_in(CRUNCH) > 0);
        service.finish().exited_with(3);

        let last = sandbox.profile();
        assert_eq!(last.end.unwrap().exit_code, Some(3));
        // At its end, a thread's last unsampled moments go to the stack that it last ran on.
        assert!(last.cpu_in(REQUEST) < 50_000 && last.cpu_in(CRUNCH) > 0);
        let first = Profile::open(&files(sandbox, ".", "test.2")[0]);
        assert!(first.cpu_in(REQUEST) > 0, "what the first signal caught is still there");
    });
}

#[test]
fn rotated_files_stand_alone_and_add_up() {
    with_one_runtime(|dotnet, sandbox| {
        let mut service = launch(sandbox.flarewalk("record --rotate 300ms -o out"), dotnet);
        for _ in 0..3 {
            service.ask("throw");
            let count = files(sandbox, "out", "rotated-").len();
            let is_past = || (files(sandbox, "out", "rotated-").len() > count + 1).then_some(());
            eventually("two more files are written", is_past);
        }
        service.finish().exited_with(3);

        let parts: Vec<_> = files(sandbox, "out", "").iter().map(|p| Profile::open(p)).collect();
        assert_eq!(parts.iter().map(|part| part.exceptions.len()).sum::<usize>(), 300);
        for pair in parts.windows(2) {
            let end_us = pair[0].run.started_unix_us + pair[0].end.unwrap().time_us;
            assert_eq!(end_us, pair[1].run.started_unix_us);
        }
        let thrown = parts.iter().find(|part| !part.exceptions.is_empty()).unwrap();
        let catcher = &thrown.frames[thrown.exceptions[0].catcher.unwrap() as usize].name;
        assert!(parts.iter().rev().any(|part| part.cpu_in(CRUNCH) > 0 && !names(part, catcher)));
    });
}

fn thrown(sandbox: &Sandbox, input: &str) -> u64 {
    let run = sandbox.flarewalk(&format!("report {input} --view exceptions --json")).run();
    let json: serde_json::Value = serde_json::from_str(&run.success().stdout).unwrap();
    json["count"].as_u64().unwrap()
}

#[test]
fn a_killed_recorder_leaves_its_unfinished_period() {
    with_one_runtime(|dotnet, sandbox| {
        let mut service = launch(sandbox.flarewalk("record --rotate 1h -o out"), dotnet);
        service.ask("throw");
        let opens = || (sandbox.flarewalk("report out").run().code == 0).then_some(());
        eventually("the period's file is begun", opens);
        eventually("the period has them", || (thrown(sandbox, "out") == 100).then_some(()));
        service.signal(Signal::SIGKILL);
        service.finish();
        assert_eq!(thrown(sandbox, "out"), 100);

        let mut next = launch(sandbox.flarewalk("record --rotate 1h -o out"), dotnet);
        next.ask("throw");
        next.finish().exited_with(3);
        assert_eq!(files(sandbox, "out", "rotated-").len(), 2, "the next run adopts it");
        assert_eq!(thrown(sandbox, "out"), 200);

        let first = &files(sandbox, "out", "rotated-")[0];
        fs::write(first, "spoilt").unwrap();
        assert_eq!(thrown(sandbox, "out"), 100);
        let stderr = sandbox.flarewalk("report out").run().success().stderr;
        assert_says(
            &stderr,
            &format!("{} is empty or damaged", first.file_name().unwrap().display()),
        );
    });
}

#[test]
fn what_one_run_left_alive_does_not_add_to_the_next() {
    with_one_runtime(|dotnet, sandbox| {
        for _ in 0..2 {
            let mut recorder = sandbox.flarewalk("record --live --rotate 1h -o out");
            recorder.arg("--").args(dotnet.scenario("leak")).run().success();
        }
        let live = |input: &str| {
            let run = sandbox.flarewalk("report --json").arg(input).run().success();
            serde_json::from_str::<serde_json::Value>(&run.stdout).unwrap()["live_bytes"].as_u64()
        };
        let last = files(sandbox, "out", "rotated-").pop().unwrap();
        assert!(live("out") > Some(0));
        assert_eq!(live("out"), live(last.to_str().unwrap()));
    });
}

#[test]
fn each_file_has_its_own_messages_and_methods_and_no_others() {
    with_one_runtime(|dotnet, sandbox| {
        let mut recorder = sandbox.flarewalk("record --rotate 500ms --exceptions exact -o out");
        let mut program =
            recorder.arg("--").args(dotnet.scenario("endless messages methods")).start();
        (0..4).for_each(|_| _ = program.expect("made="));
        program.finish().success();

        let parts: Vec<_> = files(sandbox, "out", "").iter().map(|p| Profile::open(p)).collect();
        assert!(parts.len() > 4);
        let mut messages = std::collections::HashSet::new();
        for part in &parts {
            let own = part.exceptions.iter().map(|thrown| part.text(thrown.message.unwrap()));
            let orders: Vec<_> = own.filter(|message| message.starts_with("Order")).collect();
            let kept = part.texts.iter().filter(|text| text.starts_with("Order"));
            assert_eq!(kept.count(), orders.len());
            assert!(orders.into_iter().all(|message| messages.insert(message)));
        }
        assert!(messages.len() >= 4000);
        let with_first = parts
            .iter()
            .filter(|part| part.frames.iter().any(|frame| frame.name.contains("lambda_method0(")));
        assert!((1..=2).contains(&with_first.count()));
        let all: usize = parts.iter().map(|part| part.exceptions.len()).sum();
        assert_eq!(thrown(sandbox, "out"), all as u64);
    });
}

#[test]
fn rotation_keeps_to_its_cap_and_deletes_only_its_own_files() {
    with_one_runtime(|dotnet, sandbox| {
        let out = sandbox.folder("out");
        let recording = [flarewalk_recording::MAGIC.as_slice(), &[0; 50_000]].concat();
        let old = out.join("rotated-20010101T000000.000Z-1.flare");
        fs::write(&old, &recording).unwrap();
        let foreign = ["mine.flare", "rotated-by-hand.flare", "rotated-20010101T000000.000Z-1.bak"];
        foreign.iter().for_each(|name| fs::write(out.join(name), &recording).unwrap());
        let lookalike = out.join("rotated-20010101T000000.000Z-2.flare");
        fs::write(&lookalike, "notes").unwrap();

        let recorder = sandbox.flarewalk("record --rotate 100ms --max-size 40kB -o out");
        let mut service = launch(recorder, dotnet);
        let written = || -> Vec<_> {
            let all = files(sandbox, "out", "rotated-2").into_iter();
            all.filter(|path| !path.to_string_lossy().contains("20010101T")).collect()
        };
        let first = eventually("a file is written", || written().into_iter().next());
        eventually("it is deleted", || (!first.exists()).then_some(()));
        service.finish().exited_with(3);

        let sizes: Vec<_> = written().iter().map(|path| path.metadata().unwrap().len()).collect();
        assert!(!sizes.is_empty() && sizes.iter().sum::<u64>() <= 40_000, "{sizes:?}");
        assert!(!old.exists() && lookalike.exists());
        assert!(foreign.iter().all(|name| out.join(name).exists()));
    });
}

#[derive(Message)]
struct Pprof {
    #[prost(message, repeated, tag = "1")]
    types: Vec<Pair>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Pair>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
}

/// A type and its unit, a function and its name, or a function and a line.
#[derive(Message)]
struct Pair(#[prost(uint64, tag = "1")] u64, #[prost(uint64, tag = "2")] u64);

#[derive(Message)]
struct Sample(
    #[prost(uint64, repeated, tag = "1")] Vec<u64>,
    #[prost(uint64, repeated, tag = "2")] Vec<u64>,
);

#[derive(Message)]
struct Location(#[prost(uint64, tag = "1")] u64, #[prost(message, required, tag = "4")] Pair);

impl Pprof {
    /// The total of a `type:unit` over the stacks that hold a function.
    fn total(&self, column: &str, function: &str) -> u64 {
        let text = |id: u64| self.strings[id as usize].as_str();
        let mut types = self.types.iter().map(|pair| format!("{}:{}", text(pair.0), text(pair.1)));
        let Some(at) = types.position(|name| name == column) else { return 0 };
        let is_it = |id: &u64| {
            let line = &self.locations.iter().find(|location| location.0 == *id).unwrap().1;
            text(self.functions.iter().find(|known| known.0 == line.0).unwrap().1) == function
        };
        self.samples.iter().filter(|sample| sample.0.iter().any(is_it)).map(|s| s.1[at]).sum()
    }
}

struct Request {
    path: String,
    query: HashMap<String, String>,
    headers: HashMap<String, String>,
    pprof: Pprof,
}

impl Request {
    fn read(stream: &TcpStream) -> Self {
        let mut reader = BufReader::new(stream);
        let mut lines = reader.by_ref().lines().map(Result::unwrap);
        let first = lines.next().unwrap();
        let target = first.strip_prefix("POST ").unwrap().strip_suffix(" HTTP/1.1").unwrap();
        let (path, query) = target.split_once('?').unwrap();
        let pairs = query.split('&').map(|pair| pair.split_once('=').unwrap());
        let header =
            |line: String| line.split_once(": ").map(|(k, v)| (k.to_lowercase(), v.into()));
        let headers: HashMap<_, String> = lines.map_while(header).collect();
        let mut body = vec![0; headers["content-length"].parse().unwrap()];
        reader.read_exact(&mut body).unwrap();
        let mut plain = Vec::new();
        flate2::read::GzDecoder::new(body.as_slice()).read_to_end(&mut plain).unwrap();
        Self {
            path: path.into(),
            query: pairs.map(|(key, value)| (key.into(), unescaped(value))).collect(),
            headers,
            pprof: Pprof::decode(plain.as_slice()).unwrap(),
        }
    }
}

/// As Go reads a query.
fn unescaped(text: &str) -> String {
    let text = text.replace('+', " ");
    let mut parts = text.split('%');
    let mut bytes = parts.next().unwrap().as_bytes().to_vec();
    for part in parts {
        bytes.push(u8::from_str_radix(&part[..2], 16).unwrap());
        bytes.extend(part[2..].bytes());
    }
    String::from_utf8(bytes).unwrap()
}

struct Receiver {
    url: String,
    accepted: Arc<Mutex<Vec<Request>>>,
}

impl Receiver {
    /// `status` gives the answer to each request by its number, or `None` for silence.
    fn start(status: fn(usize) -> Option<u16>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let accepted = Arc::<Mutex<Vec<_>>>::default();
        let store = accepted.clone();
        std::thread::spawn(move || {
            let mut held = Vec::new();
            for (number, mut stream) in listener.incoming().flatten().enumerate() {
                let request = Request::read(&stream);
                if let Some(status) = status(number) {
                    store.lock().unwrap().extend((status == 200).then_some(request));
                    let rest = "Connection: close\r\nContent-Length: 6\r\n\r\n\x1b[2Jno";
                    write!(stream, "HTTP/1.1 {status} Whatever\r\n{rest}").unwrap();
                } else {
                    held.push(stream);
                }
            }
        });
        Self { url, accepted }
    }

    fn recorder(&self, sandbox: &Sandbox, flags: &str) -> Command {
        let mut recorder = sandbox.flarewalk(&format!("record --push {} {flags}", self.url));
        for (name, _) in std::env::vars() {
            if name.starts_with("PYROSCOPE_") || name.to_lowercase().ends_with("_proxy") {
                recorder.env_remove(name);
            }
        }
        recorder
    }
}

#[test]
fn push_delivers_all_that_the_files_hold_though_the_server_fails_at_first() {
    with_one_runtime(|dotnet, sandbox| {
        let receiver = Receiver::start(|number| Some(if number < 2 { 503 } else { 200 }));
        let mut recorder = receiver.recorder(sandbox, "--rotate 1s -o out --service shop/cart");
        recorder.args(["--label", "note=a&b=c #1 +50% 東京"]);
        recorder.env("PYROSCOPE_LABELS", "region:eu, zone=b").env("PYROSCOPE_TENANT_ID", "team");
        recorder.env("PYROSCOPE_BASIC_AUTH_USER", "user");
        recorder.env("PYROSCOPE_BASIC_AUTH_PASSWORD", "secret\n");
        let mut service = launch(recorder, dotnet);
        ["work", "throw", "allocate"].into_iter().for_each(|command| service.ask(command));
        service.expect_stderr("flarewalk: pushing works again");
        let stderr = service.finish().exited_with(3).stderr;

        let accepted = receiver.accepted.lock().unwrap();
        assert_says(&stderr, &format!("profiles pushed: {}; dropped: 0", accepted.len()));
        assert!(stderr.contains("503") && !stderr.contains('\x1b'), "{stderr}");
        let parts: Vec<_> = files(sandbox, "out", "").iter().map(|p| Profile::open(p)).collect();
        for Request { path, query, headers, .. } in accepted.iter() {
            assert_eq!((path.as_str(), query["format"].as_str()), ("/ingest", "pprof"));
            assert_eq!(query["name"], "shop/cart{note=a&b=c #1 +50% 東京,region=eu,zone=b}");
            assert_eq!(headers["authorization"], "Basic dXNlcjpzZWNyZXQ=");
            assert_eq!(headers["x-scope-orgid"], "team");
            let [from, until] = ["from", "until"].map(|key| query[key].parse::<u64>().unwrap());
            assert!(
                from < until && parts.iter().any(|p| p.run.started_unix_us / 1_000_000 == from)
            );
        }
        let pushed = |column, function| -> u64 {
            accepted.iter().map(|request| request.pprof.total(column, function)).sum()
        };
        let cpu_us: u64 = parts.iter().map(|part| part.cpu_in(REQUEST)).sum();
        let wall_us: u64 = parts.iter().map(|part| part.wall_in(REQUEST)).sum();
        assert!(cpu_us > 0);
        assert_eq!(pushed("cpu:nanoseconds", REQUEST), cpu_us * 1000);
        assert_eq!(pushed("wall:nanoseconds", REQUEST), wall_us * 1000);
        assert_eq!(pushed("exception:count", "Scenarios.Exceptions.CatchOrdinary()"), 100);
        let allocated = pushed("alloc_space:bytes", "Scenarios.Service.Allocate()");
        assert_near("the allocated size", allocated, 200_000_000, 0.15);
    });
}

#[test]
fn a_silent_or_refusing_server_costs_only_counted_drops() {
    with_one_runtime(|dotnet, sandbox| {
        for receiver in [Receiver::start(|_| None), Receiver::start(|_| Some(401))] {
            let _ = fs::remove_dir_all(sandbox.path("out"));
            let mut service = launch(receiver.recorder(sandbox, "--rotate 200ms -o out"), dotnet);
            eventually("periods go on", || (files(sandbox, "out", "rot").len() > 4).then_some(()));
            service.ask("ping");
            let stderr = service.finish().exited_with(3).stderr;
            let (_, dropped) = stderr.split_once("profiles pushed: 0; dropped: ").expect(&stderr);
            assert!(dropped.lines().next().unwrap().parse::<u32>().unwrap() > 4, "{stderr}");
            assert!(stderr.matches("answered 401").count() <= 1, "{stderr}");
        }
    });
}

#[test]
fn bad_settings_are_refused_before_the_command_runs() {
    let (sandbox, receiver) = (Sandbox::new(), Receiver::start(|_| Some(200)));
    fs::write(sandbox.path("file"), "mine").unwrap();
    let refusal = |mut recorder: Command| recorder.args(["--", "touch", "ran"]).run().refusal();
    let with_password = format!("--push {}", receiver.url.replace("//", "//user:secret@"));
    for (flags, cure) in [
        ("--rotate 1s", "-o DIR"),
        ("--rotate 1s -o file", "folder"),
        ("--max-size 1GB", "--rotate"),
        (&format!("--push {} -o file", receiver.url), "--rotate"),
        (&format!("--push {}", receiver.url.replace("http://", "")), "http://"),
        (&with_password, "PYROSCOPE_BASIC_AUTH_USER"),
    ] {
        let message = refusal(sandbox.flarewalk(&format!("record {flags}")));
        assert!(message.contains(cure) && !message.contains("secret"), "{flags}: {message}");
    }
    for (name, value, cure) in [
        ("PYROSCOPE_APPLICATION_NAME", "shop{a=b}", "service name"),
        ("PYROSCOPE_LABELS", "a=b}c", "PYROSCOPE_LABELS"),
        ("PYROSCOPE_TENANT_ID", "two\r\nlines", "PYROSCOPE_TENANT_ID"),
        ("PYROSCOPE_BASIC_AUTH_USER", "alone", "PYROSCOPE_BASIC_AUTH_PASSWORD"),
    ] {
        let mut recorder = receiver.recorder(&sandbox, "");
        recorder.env(name, value);
        assert_says(&refusal(recorder), cure);
    }
    assert!(!sandbox.path("ran").exists());
    assert_eq!(fs::read_to_string(sandbox.path("file")).unwrap(), "mine");
}

#[test]
fn a_taken_slot_falls_back_to_eventpipe() {
    each_runtime(|dotnet, sandbox| {
        let mut service = (sandbox.command(&dotnet.scenario("service")))
            .env("CORECLR_ENABLE_PROFILING", "1")
            .env("CORECLR_PROFILER", "{11111111-2222-3333-4444-555555555555}")
            .env("CORECLR_PROFILER_PATH", target("Scenarios", "libapm.so"))
            .start();
        let pid = service.ready();
        for flags in ["--live", "--rate 50", "--keep 1m", "--rotate 1m -o out"] {
            let message = sandbox.flarewalk(&format!("record -p {pid} {flags}")).run().refusal();
            assert_says(&message, &format!("`{}`", flags.split(' ').next().unwrap()));
        }

        let mut recorder = sandbox.attach("", pid);
        ["work", "throw", "allocate", "collect"].into_iter().for_each(|word| service.ask(word));
        recorder.signal(Signal::SIGINT);
        assert_says(&recorder.finish().success().stderr, "EventPipe");
        let profile = sandbox.profile();
        assert_eq!(profile.processes[0].engine(), Engine::Safepoint);
        assert!(profile.wall_in(REQUEST) > 0 && profile.wall_in(CRUNCH) > 0);
        assert_eq!(profile.exceptions.len(), 100);
        assert!(!profile.collections.is_empty() && !profile.allocations.is_empty());
        profile.thread("Sleeper 0");
        assert_says(&sandbox.report("").stdout, "safepoint-biased");
        let message = profile.text(profile.exceptions[0].message.unwrap());

        // This one ends with the process.
        let mut recorder = sandbox.attach("--no-messages --alloc off", pid);
        ["throw", "allocate"].into_iter().for_each(|word| service.ask(word));
        assert!(service.finish().exited_with(3).number("apm_modules") > 0);
        recorder.finish().success();
        let quiet = sandbox.profile();
        assert_eq!((quiet.exceptions.len(), quiet.allocations.len()), (100, 0));
        assert!(quiet.texts.iter().all(|text| text != message));
    });
}
