//! Pyroscope's ingest API: where to send, as whom, and under which name.

use super::backend::{Backend, Client, Outcome, Upload, address, variable};
use super::profiles;
use anyhow::{anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use flarewalk_recording::Recording;
use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(15);
/// Just under what it takes from one tenant by default, before gzip.
const BYTES_PER_SECOND: f64 = 3.5e6;
/// It answers 422 both when its backend is away and when a profile is at fault. Then it says one of these.
const OUR_FAULTS: [&str; 2] = ["invalid_argument", "parsing IngestInput"];

pub struct Pyroscope {
    client: Client,
    /// `service{key=value,key=value}`.
    name: String,
}

impl Pyroscope {
    /// What the flags leave open comes from the environment, and the service's name last from `program`.
    pub fn new(
        url: &str,
        service: Option<String>,
        labels: &[(String, String)],
        program: &str,
    ) -> anyhow::Result<Self> {
        const WANTED: &str = "give `--push` the server's address, such as http://localhost:4040";
        let url = address(
            url,
            "/ingest",
            WANTED,
            "PYROSCOPE_BASIC_AUTH_USER and PYROSCOPE_BASIC_AUTH_PASSWORD",
        )?;
        let mut client = Client::new(url, TIMEOUT, None, None)?;
        add_headers(&mut client)?;
        Ok(Self { client, name: series_name(service, labels, program)? })
    }
}

impl Backend for Pyroscope {
    fn deed(&self) -> &'static str {
        "pushed"
    }

    fn uploads(&self, period: &Recording) -> io::Result<Vec<Upload>> {
        let from_us = period.run.started_unix_us;
        let query = vec![
            ("name", self.name.clone()),
            ("from", (from_us / 1_000_000).to_string()),
            ("until", (from_us + period.duration_us).div_ceil(1_000_000).to_string()),
            ("format", "pprof".into()),
            ("spyName", "flarewalk".into()),
        ];
        let upload = |(body, bytes): (_, usize)| Upload {
            body,
            profiles: 1,
            query: query.clone(),
            rest: Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND),
        };
        Ok(profiles::of(period)?.into_iter().map(upload).collect())
    }

    fn send(&self, upload: &Upload) -> Outcome {
        let answer = match self.client.post(upload, "application/octet-stream") {
            Ok(answer) => answer,
            Err(outcome) => return outcome,
        };
        let said = String::from_utf8_lossy(&answer.body);
        // Its JSON has a code of its own for the status, before the message.
        let message = said
            .split_once(r#""message":"#)
            .map_or(&*said, |it| it.1.trim_end().trim_end_matches('}'));
        let cure = match answer.status {
            200..300 => return Outcome::Taken,
            408 | 429 | 500.. => None,
            422 if !OUR_FAULTS.iter().any(|fault| message.contains(fault)) => None,
            401 | 403 => Some(
                "check PYROSCOPE_BASIC_AUTH_USER, PYROSCOPE_BASIC_AUTH_PASSWORD and PYROSCOPE_TENANT_ID",
            ),
            300..=399 | 404 | 405 => Some("check the address given to `--push`"),
            _ => Some("such profiles are dropped"),
        };
        self.client.failure(&answer, message, cure)
    }
}

fn add_headers(client: &mut Client) -> anyhow::Result<()> {
    let [user, password, token, tenant] =
        ["BASIC_AUTH_USER", "BASIC_AUTH_PASSWORD", "AUTH_TOKEN", "TENANT_ID"]
            .map(|name| variable(&format!("PYROSCOPE_{name}")));
    let authorization = match (user, password, token) {
        (None, None, token) => token.map(|token| format!("Bearer {token}")),
        (Some(user), Some(password), None) if !user.contains(':') => {
            Some(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
        }
        _ => bail!(
            "the credentials are unclear; set either PYROSCOPE_BASIC_AUTH_USER (with no `:`) and \
             PYROSCOPE_BASIC_AUTH_PASSWORD, or PYROSCOPE_AUTH_TOKEN"
        ),
    };
    let given =
        [("authorization", authorization, "AUTH_TOKEN"), ("x-scope-orgid", tenant, "TENANT_ID")];
    for (header, value, source) in given {
        value.map_or(Ok(()), |value| {
            client.add_header(header, &value, &format!("PYROSCOPE_{source}"))
        })?;
    }
    Ok(())
}

/// The syntax has no escapes, so what would break out of its place is refused.
fn series_name(
    service: Option<String>,
    flags: &[(String, String)],
    program: &str,
) -> anyhow::Result<String> {
    let is_foreign = |c: char| !(c.is_ascii_alphanumeric() || "_.-/".contains(c));
    let service = service.or_else(|| variable("PYROSCOPE_APPLICATION_NAME"));
    let service = service.unwrap_or_else(|| program.replace(is_foreign, "_"));
    ensure!(
        !service.is_empty() && !service.contains(is_foreign),
        "Pyroscope cannot take the service name {service:?}; use letters, digits and `_.-/`"
    );
    let listed = variable("PYROSCOPE_LABELS").unwrap_or_default();
    let listed = listed.split(',').filter(|item| !item.trim().is_empty()).map(|item| {
        label(item).map_err(|why| anyhow!("PYROSCOPE_LABELS has {:?}: {why}", item.trim()))
    });
    let mut labels = listed.collect::<anyhow::Result<BTreeMap<_, _>>>()?;
    labels.extend(flags.iter().cloned());
    let pairs: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    Ok(format!("{service}{{{}}}", pairs.join(",")))
}

/// `key=value`, or `key:value` as Pyroscope's .NET client has it.
pub fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once(['=', ':']).ok_or("write a label as KEY=VALUE")?;
    let (key, value) = (key.trim(), value.trim());
    if !key.starts_with(|c: char| c.is_ascii_alphabetic())
        || !key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '.')
    {
        Err("start a label's key with a letter, and go on with letters, digits, `_` and `.`")
    } else if key == "service_name" {
        Err("name the service with `--service` or PYROSCOPE_APPLICATION_NAME")
    } else if value.is_empty() || value.contains(|c: char| c.is_control() || ",{}".contains(c)) {
        Err("give the label a value without `,`, braces or control characters")
    } else {
        Ok((key.to_owned(), value.to_owned()))
    }
}
