//! `--push`, to a receiver that has the default limits of Pyroscope's source.

use crate::made_up::{MadeUp, crowd};
use crate::receiver::{Answer, Receiver, Request};
use crate::support::*;
use crate::{REQUEST, files, launch};
use flarewalk_sinks::push::{Pusher, Pushes, Pyroscope};
use prost::Message;
use std::collections::HashSet;
use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

const MIB: f64 = (1 << 20) as f64;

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
    #[prost(uint64, tag = "9")]
    time_ns: u64,
    #[prost(message, required, tag = "11")]
    period_type: Pair,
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
    fn of(request: &Request) -> Self {
        Self::decode(&*request.body).unwrap()
    }

    /// The total of a `type:unit` over the stacks that hold a function.
    fn total(&self, column: &str, function: &str) -> u64 {
        let text = |id: u64| self.strings[id as usize].as_str();
        let mut types = self.types.iter().map(|pair| format!("{}:{}", text(pair.0), text(pair.1)));
        let Some(at) = types.position(|name| name == column) else { return 0 };
        let function = self
            .functions
            .iter()
            .filter(|it| text(it.1) == function)
            .map(|it| it.0)
            .collect::<HashSet<_>>();
        let locations = self
            .locations
            .iter()
            .filter(|it| function.contains(&it.1.0))
            .map(|it| it.0)
            .collect::<HashSet<_>>();
        let is_it = |id: &u64| locations.contains(id);
        self.samples.iter().filter(|sample| sample.0.iter().any(is_it)).map(|s| s.1[at]).sum()
    }
}

/// The first of its sample types and its period's, as Pyroscope's pages know them.
const KNOWN: [&str; 5] = [
    "cpu:nanoseconds:cpu:nanoseconds",
    "wall:nanoseconds:cpu:nanoseconds",
    "alloc_objects:count:space:bytes",
    "delay:nanoseconds:contentions:count",
    "exception:count:cpu:nanoseconds",
];

fn refusal(status: u16, message: &str) -> Answer {
    let code = if status == 422 { "invalid_argument" } else { "resource_exhausted" };
    Answer(
        status,
        "",
        format!(r#"{{"code":"{code}","message":"pushing IngestInput-pprof failed {message}"}}"#)
            .into(),
    )
}

/// Its backend is away for the first requests. It takes the end of each profile for the time of day.
fn pyroscope(away: usize) -> Receiver {
    let (mut allowance, mut last, mut seen) = (2.0 * MIB, Instant::now(), HashSet::new());
    Receiver::start(move |number, request| {
        let (pprof, bytes) = (Pprof::of(request), request.body.len() as f64);
        let names = [&pprof.types[0], &pprof.period_type]
            .map(|it| [it.0, it.1].map(|id| &*pprof.strings[id as usize]));
        let kind = names.as_flattened().join(":");
        let age_s = request.query["until"].parse::<u64>().unwrap() - pprof.time_ns / 1_000_000_000;
        let earned =
            (request.time - std::mem::replace(&mut last, request.time)).as_secs_f64() * 4.0 * MIB;
        allowance = (allowance + earned).min(2.0 * MIB);
        Some(if number < away {
            refusal(422, "unavailable: \x1b[2Jat least 1 live replica required")
        } else if bytes > allowance {
            refusal(429, "resource_exhausted: push rate limit exceeded")
        } else if pprof.samples.len() > 16_000
            || age_s >= 3600
            || !KNOWN.contains(&&*kind)
            || !seen.insert((kind, pprof.time_ns / 1_000_000))
        {
            refusal(422, "invalid_argument: the profile is too large, too old, unknown or a repeat")
        } else {
            allowance -= bytes;
            200.into()
        })
    })
}

fn push_hours(
    receiver: &Receiver,
    minutes: u64,
    fill: fn(&mut flarewalk_recording::Builder, u64),
) -> bool {
    let pusher = Pusher::pyroscope(Pyroscope::new(&receiver.url, None, &[], "shop").unwrap());
    MadeUp::new("2026-01-31T10:00:00Z", minutes).feed(
        None,
        Pushes::new(Duration::from_secs(3600), vec![pusher]),
        fill,
    )
}

#[test]
fn a_long_and_crowded_period_arrives_whole_and_at_the_first_try() {
    let receiver = pyroscope(0);
    assert!(push_hours(&receiver, 70, crowd));
    let heard = receiver.heard();
    assert!(heard.iter().all(|it| it.0 == 200));
    let total =
        |name| heard.iter().map(|it| Pprof::of(&it.1).total("cpu:nanoseconds", name)).sum::<u64>();
    assert_eq!([total("Crowd"), total("Steady")], [40_000_000_000, 420_000_000_000]);
}

#[test]
fn a_profile_that_is_at_fault_is_not_sent_again() {
    let receiver = Receiver::start(|_, _| Some(refusal(422, "invalid_argument: no")));
    assert!(!push_hours(&receiver, 1, |_, _| ()));
    assert_eq!(receiver.heard().len(), 2, "CPU and wall time");
}

#[test]
fn push_delivers_all_that_the_files_hold_though_the_server_fails_at_first() {
    with_one_runtime(|dotnet, sandbox| {
        let receiver = pyroscope(2);
        let mut recorder =
            receiver.recorder(sandbox, "--push URL --rotate 1s -o out --service shop/cart");
        recorder.args(["--label", "note=a&b=c #1 +50% 東京"]);
        recorder.env("PYROSCOPE_LABELS", "region:eu, zone=b").env("PYROSCOPE_TENANT_ID", "team");
        recorder.env("PYROSCOPE_BASIC_AUTH_USER", "user");
        recorder.env("PYROSCOPE_BASIC_AUTH_PASSWORD", "secret\n");
        let mut service = launch(recorder, dotnet);
        ["work", "throw", "allocate", "locks"].into_iter().for_each(|command| service.ask(command));
        service.expect_stderr("flarewalk: pushing works again");
        let stderr = service.finish().exited_with(3).stderr;

        let accepted = receiver.accepted();
        assert_says(&stderr, &format!("profiles pushed: {}; dropped: 0", accepted.len()));
        assert!(stderr.contains("422") && !stderr.contains('\x1b'), "{stderr}");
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
            accepted.iter().map(|request| Pprof::of(request).total(column, function)).sum()
        };
        let cpu_us: u64 = parts.iter().map(|part| part.cpu_in(REQUEST)).sum();
        let wall_us: u64 = parts.iter().map(|part| part.wall_in(REQUEST)).sum();
        assert!(cpu_us > 0);
        assert_eq!(pushed("cpu:nanoseconds", REQUEST), cpu_us * 1000);
        assert_eq!(pushed("wall:nanoseconds", REQUEST), wall_us * 1000);
        assert_eq!(pushed("exception:count", "Scenarios.Exceptions.CatchOrdinary()"), 100);
        assert!(accepted.iter().any(|it| Pprof::of(it).strings.contains(&"delay".into())));
        let allocated = pushed("alloc_space:bytes", "Scenarios.Service.Allocate()");
        assert_near("the allocated size", allocated, 200_000_000, 0.15);
    });
}

#[test]
fn a_silent_or_refusing_server_costs_only_counted_drops() {
    with_one_runtime(|dotnet, sandbox| {
        for receiver in [Receiver::start(|_, _| None), Receiver::start(|_, _| Some(401.into()))] {
            let _ = fs::remove_dir_all(sandbox.path("out"));
            let mut service =
                launch(receiver.recorder(sandbox, "--push URL --rotate 200ms -o out"), dotnet);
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
    let (sandbox, receiver) = (Sandbox::new(), pyroscope(0));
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
        let mut recorder = receiver.recorder(&sandbox, "--push URL");
        recorder.env(name, value);
        assert_says(&refusal(recorder), cure);
    }
    assert!(!sandbox.path("ran").exists());
    assert_eq!(fs::read_to_string(sandbox.path("file")).unwrap(), "mine");
}
