//! `--otlp`, decoded by OpenTelemetry's own Python package and held to the rules of `profiles.proto`.

use crate::made_up::{MadeUp, crowd};
use crate::receiver::{Answer, Receiver, Request};
use crate::support::*;
use flarewalk_sinks::push::{Otlp, Pusher, Pushes};
use serde_json::{Value, json};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

const TO_JSON: &str = "
import sys
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import ExportProfilesServiceRequest
request = ExportProfilesServiceRequest.FromString(open('request', 'rb').read())
size = len(request.SerializeToString())
request.DiscardUnknownFields()
assert size == len(request.SerializeToString()), 'unknown fields'
print(MessageToJson(request, indent=None, always_print_fields_with_no_presence=True))";

static PACKAGES: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("opentelemetry-proto");
    if !folder.join("opentelemetry").exists() {
        let words = ["install", "--quiet", "opentelemetry-proto==1.46.2", "--target"];
        assert!(
            Command::new("pip3").args(words).arg(&folder).status().expect("install pip3").success()
        );
    }
    folder
});

struct Decoded(Value);

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| value.as_str().unwrap().parse().unwrap())
}

impl Decoded {
    fn of(request: &Request) -> Self {
        assert_eq!(request.headers["content-type"], "application/x-protobuf");
        let sandbox = Sandbox::new();
        std::fs::write(sandbox.path("request"), &request.body).unwrap();
        let mut python = sandbox.command(&["python3", "-c", TO_JSON]);
        let decoded = Self(python.env("PYTHONPATH", &*PACKAGES).run().success().json());
        decoded.check_tables();
        decoded
    }

    fn entry(&self, table: &str, index: &Value) -> &Value {
        &list(&self.0["dictionary"][format!("{table}Table")])[number(index) as usize]
    }

    /// Each starts with its zero, and has no entry twice and none unused. Every index is in range.
    fn check_tables(&self) {
        fn note(key: &str, value: &Value, used: &mut HashSet<(String, u64)>) {
            let table = key
                .strip_suffix("Index")
                .or(key.strip_suffix("Indices"))
                .or(key.ends_with("Strindex").then_some("string"));
            match value {
                Value::Object(fields) => {
                    fields.iter().for_each(|(key, value)| note(key, value, used))
                }
                Value::Array(items) => items.iter().for_each(|item| note(key, item, used)),
                _ => used.extend(table.map(|table| (table.to_owned(), number(value)))),
            }
        }
        let mut used = HashSet::new();
        note("", &self.0, &mut used);
        used.iter().for_each(|(table, index)| _ = self.entry(table, &json!(index)));
        for table in ["mapping", "location", "function", "link", "string", "attribute", "stack"] {
            let entries = list(&self.0["dictionary"][format!("{table}Table")]);
            let is_zero = |it: &Value| {
                [json!(0), json!("0"), json!([])].contains(it)
                    || it.as_str().is_some_and(|it| it.trim_matches(['A', '=']).is_empty())
            };
            assert!(
                entries[0] == "" || entries[0].as_object().unwrap().values().all(is_zero),
                "{table}"
            );
            assert_eq!(HashSet::<&Value>::from_iter(entries).len(), entries.len(), "{table}");
            assert!(
                (1..entries.len() as u64).all(|at| used.contains(&(table.into(), at))),
                "{table}"
            );
        }
        for profile in self.profiles() {
            let samples = list(&profile["samples"]);
            let identities = samples
                .iter()
                .map(|it| [&it["stackIndex"], &it["attributeIndices"], &it["linkIndex"]]);
            assert_eq!(HashSet::<_>::from_iter(identities).len(), samples.len());
            assert!(samples.iter().all(|it| list(&it["values"]).len() == 1));
            assert!(
                number(&profile["timeUnixNano"]) > 0
                    && profile["profileId"].as_str().unwrap().len() == 24
            );
        }
    }

    fn profiles(&self) -> impl Iterator<Item = &Value> {
        list(&self.0["resourceProfiles"])
            .iter()
            .flat_map(|it| list(&it["scopeProfiles"][0]["profiles"]))
    }

    /// Those of a type that have a function whose name holds a text.
    fn samples(&self, kind: &str, text: &str) -> impl Iterator<Item = &Value> {
        let profiles = self
            .profiles()
            .filter(move |it| self.entry("string", &it["sampleType"]["typeStrindex"]) == kind);
        profiles.flat_map(|it| list(&it["samples"])).filter(move |sample| {
            let locations = list(&self.entry("stack", &sample["stackIndex"])["locationIndices"]);
            let mut lines =
                locations.iter().flat_map(|it| list(&self.entry("location", it)["lines"]));
            lines.any(|line| {
                self.entry(
                    "string",
                    &self.entry("function", &line["functionIndex"])["nameStrindex"],
                )
                .as_str()
                .unwrap()
                .contains(text)
            })
        })
    }

    fn total(&self, kind: &str, text: &str) -> u64 {
        self.samples(kind, text).map(|sample| number(&sample["values"][0])).sum()
    }
}

#[test]
fn a_service_arrives_whole_with_its_resource_and_its_traces() {
    with_one_runtime(|dotnet, sandbox| {
        let receiver = Receiver::start(|_, _| Some(200.into()));
        let mut recorder =
            receiver.recorder(sandbox, "--requests --rotate 1h -o out --label zone=b --otlp");
        recorder
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("{}/base/", receiver.url))
            .env("OTEL_SERVICE_NAME", "shop");
        recorder
            .env("OTEL_EXPORTER_OTLP_HEADERS", " authorization=Basic%20YQ==, x-team = a%2Cb\r\n");
        recorder.env("OTEL_RESOURCE_ATTRIBUTES", "service.name=other,site=%E6%9D%B1%E4%BA%AC");
        let run =
            recorder.arg("--").args(dotnet.app("Service")).args(["shares", "20"]).run().success();

        let [request] = &receiver.accepted()[..] else { panic!("{}", run.stderr) };
        assert_eq!(request.path, "/base/v1development/profiles");
        assert_eq!(
            ["authorization", "x-team", "content-encoding"].map(|it| &*request.headers[it]),
            ["Basic YQ==", "a,b", "gzip"]
        );
        let decoded = Decoded::of(request);
        assert_says(
            &run.stderr,
            &format!("sent over OTLP: {}; dropped: 0", decoded.profiles().count()),
        );
        let attributes = list(&decoded.0["resourceProfiles"][0]["resource"]["attributes"]);
        for (key, text) in [("service.name", "shop"), ("site", "東京"), ("zone", "b")] {
            assert!(
                attributes.iter().any(|it| it["key"] == key && it["value"]["stringValue"] == text),
                "{key}"
            );
        }
        let summary =
            sandbox.flarewalk("report out --frame Shares.Work --json").run().success().json();
        assert_eq!(decoded.total("cpu", "Shares.Work"), number(&summary["cpu_us"]) * 1000);
        let links: HashSet<_> =
            decoded.samples("wall", "").map(|it| decoded.entry("link", &it["linkIndex"])).collect();
        // The ids of `Shares.Trace`, in base64.
        assert!(
            links.contains(
                &json!({ "traceId": "S/kvNXezTaajzpKdDg5HNg==", "spanId": "APBnqgupArc=" })
            ),
            "{links:?}"
        );
    });
}

#[test]
fn a_large_period_is_split_and_adds_up() {
    let receiver = Receiver::start(|_, _| Some(200.into()));
    let pusher = Pusher::otlp(Otlp::new(Some(&receiver.url), None, &[], "shop").unwrap());
    assert!(MadeUp::new("2026-01-31T10:00:00Z", 1).feed(
        None,
        Pushes::new(Duration::MAX, vec![pusher]),
        crowd
    ));
    let requests = receiver.accepted();
    assert!(requests.len() > 1 && requests.iter().all(|it| it.body.len() < 4 << 20));
    assert_eq!(
        requests.iter().map(|it| Decoded::of(it).total("cpu", "Crowd")).sum::<u64>(),
        40_000_000_000
    );
}

#[test]
fn only_what_the_protocol_allows_is_tried_again() {
    // Field 1 holds the number of rejected profiles and a message.
    const ONE_REJECTED: &[u8] = b"\x0A\x08\x08\x01\x12\x04full";
    for (first, statuses, words) in [
        (Answer(429, "Retry-After: 2\r\n", Vec::new()), &[429, 200][..], "dropped: 0"),
        (Answer(502, "", Vec::new()), &[502, 200], "dropped: 0"),
        (Answer(500, "", b"\x12\x04oops".into()), &[500], "(oops)"),
        (Answer(404, "", Vec::new()), &[404], "service.profilesSupport"),
        (Answer(200, "", ONE_REJECTED.into()), &[200], "dropped: 1"),
    ] {
        let mut first = Some(first);
        let receiver = Receiver::start(move |_, _| first.take().or(Some(200.into())));
        assert_says(
            &receiver.recorder(&Sandbox::new(), "--otlp URL -- sleep 0.2").run().success().stderr,
            words,
        );
        let heard = receiver.heard();
        assert_eq!(Vec::from_iter(heard.iter().map(|it| it.0)), statuses);
        assert!(statuses[0] != 429 || heard[1].1.time - heard[0].1.time >= Duration::from_secs(2));
    }
}

#[test]
fn bad_variables_are_refused_by_name() {
    let (sandbox, receiver) = (Sandbox::new(), Receiver::start(|_, _| None));
    for (name, value) in [
        ("HEADERS", "secret"),
        ("HEADERS", "a=secret%0Ab"),
        ("PROTOCOL", "grpc"),
        ("TIMEOUT", "5s"),
        ("COMPRESSION", "zstd"),
    ] {
        let (mut recorder, name) =
            (receiver.recorder(&sandbox, "--otlp -- true"), format!("OTEL_EXPORTER_OTLP_{name}"));
        let message = recorder
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url)
            .env(&name, value)
            .run()
            .refusal();
        assert!(message.contains(&name) && !message.contains("secret"), "{message}");
    }
}
