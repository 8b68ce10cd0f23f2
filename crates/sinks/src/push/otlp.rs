//! OTLP over HTTP, set up by OpenTelemetry's own variables.

use super::backend::{
    Backend, Client, Outcome, Upload, address, certificates, shortened, variable,
};
use super::profiles;
use anyhow::{Context, bail, ensure};
use flarewalk_formats::otlp::{self, PartialSuccess, Response, Status};
use flarewalk_query::Selection;
use flarewalk_recording::Recording;
use flate2::{Compression, write::GzEncoder};
use prost::Message;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;
use ureq::tls::{ClientCert, PrivateKey};

const PATH: &str = "/v1development/profiles";
const DEFAULT_ADDRESS: &str = "http://localhost:4318";
const DEFAULT_TIMEOUT_MS: u64 = 10_000;

pub struct Otlp {
    client: Client,
    resource: BTreeMap<String, String>,
    is_gzipped: bool,
}

/// That for profiles, or else that for all signals, with its name.
fn setting(name: &str) -> Option<(String, String)> {
    let names = ["PROFILES_", ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{name}"));
    names.into_iter().find_map(|name| Some((variable(&name)?, name)))
}

/// `key=value,key=value`, with percent escapes.
fn pairs(list: &str, source: &str) -> anyhow::Result<Vec<(String, String)>> {
    let decoded = |text: &str| {
        percent_encoding::percent_decode_str(text.trim()).decode_utf8_lossy().into_owned()
    };
    let items = list.split(',').filter(|item| !item.trim().is_empty());
    let pairs = items.map(|item| {
        item.split_once('=')
            .map(|(key, value)| (decoded(key), decoded(value)))
            .filter(|it| !it.0.is_empty())
    });
    pairs.collect::<Option<_>>().with_context(|| {
        format!("write {source} as key=value,key=value, with %2C for a comma in a value")
    })
}

fn url(given: Option<&str>) -> anyhow::Result<String> {
    const WANTED: &str = "give `--otlp` the address of a receiver, such as http://localhost:4318";
    let checked = |text, ending| address(text, ending, WANTED, "OTEL_EXPORTER_OTLP_HEADERS");
    if let Some(given) = given {
        return checked(given, PATH);
    } else if let Some((_, name)) = setting("PROTOCOL").filter(|it| it.0 == "grpc") {
        bail!("{name} is grpc, and Flarewalk sends only over HTTP; {WANTED}");
    }
    match setting("ENDPOINT") {
        Some((text, name)) => {
            checked(&text, if name.contains("PROFILES") { "" } else { PATH }).context(name)
        }
        None => checked(DEFAULT_ADDRESS, PATH),
    }
}

fn own_certificate() -> anyhow::Result<Option<ClientCert>> {
    let (chain, key) = match (setting("CLIENT_CERTIFICATE"), setting("CLIENT_KEY")) {
        (Some(chain), Some(key)) => (chain.0, key.0),
        (None, None) => return Ok(None),
        _ => bail!(
            "set both OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY, or neither"
        ),
    };
    let read = || anyhow::Ok(PrivateKey::from_pem(&std::fs::read(&key)?)?);
    let key = read().with_context(|| format!("cannot read a private key from {key:?}"))?;
    Ok(Some(ClientCert::new_with_certs(&certificates(&chain)?, key)))
}

impl Otlp {
    /// What the flags leave open comes from the environment, and the service's name last from `program`.
    pub fn new(
        given: Option<&str>,
        service: Option<String>,
        labels: &[(String, String)],
        program: &str,
    ) -> anyhow::Result<Self> {
        let timeout_ms = setting("TIMEOUT").map(|(ms, name)| {
            ms.parse::<u32>().with_context(|| format!("give {name} in milliseconds"))
        });
        let timeout_ms =
            timeout_ms.transpose()?.filter(|&ms| ms > 0).map_or(DEFAULT_TIMEOUT_MS, u64::from);
        let authorities = setting("CERTIFICATE").map(|it| it.0);
        let mut client = Client::new(
            url(given)?,
            Duration::from_millis(timeout_ms),
            authorities,
            own_certificate()?,
        )?;
        if let Some((list, source)) = setting("HEADERS") {
            pairs(&list, &source)?
                .iter()
                .try_for_each(|(name, value)| client.add_header(name, value, &source))?;
        }
        let (compression, source) =
            setting("COMPRESSION").unwrap_or(("gzip".into(), String::new()));
        let is_gzipped = compression.eq_ignore_ascii_case("gzip");
        ensure!(
            is_gzipped || compression.eq_ignore_ascii_case("none"),
            "set {source} to gzip or none"
        );
        if is_gzipped {
            client.add_header("content-encoding", "gzip", &source)?;
        }

        const LISTED: &str = "OTEL_RESOURCE_ATTRIBUTES";
        let mut resource = BTreeMap::from([("service.name".to_owned(), program.to_owned())]);
        resource.extend(pairs(&variable(LISTED).unwrap_or_default(), LISTED)?);
        resource.extend(labels.iter().cloned());
        resource.extend(
            service
                .or_else(|| variable("OTEL_SERVICE_NAME"))
                .map(|name| ("service.name".into(), name)),
        );
        Ok(Self { client, resource, is_gzipped })
    }
}

impl Backend for Otlp {
    fn deed(&self) -> &'static str {
        "sent over OTLP"
    }

    fn uploads(&self, period: &Recording) -> io::Result<Vec<Upload>> {
        let requests =
            otlp::encode(&Selection::all(period), &profiles::columns(period), &self.resource);
        let upload = |otlp::Encoded { bytes: mut body, profiles }| {
            if self.is_gzipped {
                let mut packer = GzEncoder::new(Vec::new(), Compression::new(2));
                packer.write_all(&body)?;
                body = packer.finish()?;
            }
            Ok(Upload { body, profiles, ..Upload::default() })
        };
        requests.into_iter().map(upload).collect()
    }

    fn send(&self, upload: &Upload) -> Outcome {
        let answer = match self.client.post(upload, "application/x-protobuf") {
            Ok(answer) => answer,
            Err(outcome) => return outcome,
        };
        let cure = match answer.status {
            200..300 => {
                let partial =
                    Response::decode(&*answer.body).ok().and_then(|it| it.partial_success);
                let partial =
                    partial.filter(|it| it.rejected_profiles > 0 || !it.message.is_empty());
                return partial.map_or(
                    Outcome::Taken,
                    |PartialSuccess { rejected_profiles: rejected, message }| {
                        let deed = if rejected > 0 {
                            "rejects some profiles"
                        } else {
                            "takes the profiles, with a warning"
                        };
                        Outcome::Partly {
                            rejected,
                            words: format!("{} {deed} ({})", self.client.url, shortened(&message)),
                        }
                    },
                );
            }
            429 | 502..=504 => None,
            401 | 403 => Some("check OTEL_EXPORTER_OTLP_HEADERS"),
            300..=399 | 404 | 405 => Some(
                "check the address, and that the receiver takes profiles; the OpenTelemetry Collector \
                 needs a pipeline for them, and `--feature-gates=service.profilesSupport`",
            ),
            _ => Some("such profiles are dropped"),
        };
        let said = Status::decode(&*answer.body)
            .map_or_else(|_| String::from_utf8_lossy(&answer.body).into(), |it| it.message);
        self.client.failure(&answer, &said, cure)
    }
}
