//! Pyroscope's ingest API: where to send, as whom, and under which name.

use anyhow::{Context, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use flarewalk_recording::Recording;
use std::collections::BTreeMap;
use std::io::Read;
use std::time::Duration;
use ureq::http::{HeaderValue, Uri};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

const TIMEOUT: Duration = Duration::from_secs(15);
/// How much of a refusal is shown.
const ANSWER_BYTES: u64 = 300;

pub struct Upload {
    pub pprof: Vec<u8>,
    from_s: u64,
    until_s: u64,
}

impl Upload {
    pub fn new(period: &Recording, pprof: Vec<u8>) -> Self {
        let from_us = period.run.started_unix_us;
        let until_s = (from_us + period.duration_us).div_ceil(1_000_000);
        Self { pprof, from_s: from_us / 1_000_000, until_s }
    }
}

pub struct Failure {
    /// `None` if the server did not answer.
    pub status: Option<u16>,
    /// Whether another attempt may succeed.
    pub may_pass: bool,
    pub words: String,
}

pub struct Server {
    agent: ureq::Agent,
    url: String,
    /// `service{key=value,key=value}`.
    name: String,
    headers: Vec<(&'static str, HeaderValue)>,
}

impl Server {
    /// What the flags leave open comes from the environment, and the service's name last from `program`.
    pub fn new(
        url: &str,
        service: Option<String>,
        labels: &[(String, String)],
        program: &str,
    ) -> anyhow::Result<Self> {
        let config = ureq::Agent::config_builder()
            .timeout_global(Some(TIMEOUT))
            .http_status_as_error(false)
            // Profiles and credentials go only where the user said.
            .max_redirects(0)
            .user_agent(concat!("flarewalk/", env!("CARGO_PKG_VERSION")))
            .tls_config(TlsConfig::builder().root_certs(root_certificates()?).build());
        Ok(Self {
            agent: config.build().into(),
            url: ingest_url(url)?,
            name: series_name(service, labels, program)?,
            headers: headers()?,
        })
    }

    pub fn send(&self, upload: &Upload) -> Result<(), Failure> {
        let Self { url, .. } = self;
        let request = self.agent.post(url).content_type("application/octet-stream").query_pairs([
            ("name", self.name.as_str()),
            ("from", &upload.from_s.to_string()),
            ("until", &upload.until_s.to_string()),
            ("format", "pprof"),
            ("spyName", "flarewalk"),
        ]);
        let request = (self.headers.iter())
            .fold(request, |request, (name, value)| request.header(*name, value.clone()));
        let response = request.send(&upload.pprof[..]).map_err(|error| Failure {
            status: None,
            may_pass: true,
            words: format!("cannot reach {url} ({error}); trying again"),
        })?;
        let (status, mut answer) = (response.status(), Vec::new());
        let _ = response.into_body().into_reader().take(ANSWER_BYTES).read_to_end(&mut answer);
        let (may_pass, cure) = match status.as_u16() {
            200..300 => return Ok(()),
            408 | 429 | 500.. => (true, "trying again"),
            401 | 403 => (
                false,
                "check PYROSCOPE_BASIC_AUTH_USER, PYROSCOPE_BASIC_AUTH_PASSWORD and \
                 PYROSCOPE_TENANT_ID",
            ),
            300..=399 | 404 | 405 => (false, "check the address given to `--push`"),
            _ => (false, "such profiles are dropped"),
        };
        let answer = String::from_utf8_lossy(&answer);
        let words = format!("{url} answered {status} ({}); {cure}", answer.trim());
        Err(Failure { status: Some(status.as_u16()), may_pass, words })
    }
}

/// The address is never repeated in these errors, as it may hold a password.
fn ingest_url(text: &str) -> anyhow::Result<String> {
    const WANTED: &str = "give `--push` the server's address, such as http://localhost:4040";
    let text = text.trim();
    let uri: Uri = text.parse().map_err(|error| anyhow!("{error}; {WANTED}"))?;
    let (Some(scheme @ ("http" | "https")), Some(host)) = (uri.scheme_str(), uri.authority())
    else {
        bail!("the address does not start with http:// or https://; {WANTED}");
    };
    ensure!(
        !host.as_str().contains('@'),
        "other users can read a command line, so put the credentials of `--push` in \
         PYROSCOPE_BASIC_AUTH_USER and PYROSCOPE_BASIC_AUTH_PASSWORD"
    );
    ensure!(!text.contains(['?', '#']), "the address has a `?` or a `#`; {WANTED}");
    let path = uri.path().trim_end_matches('/');
    Ok(format!("{scheme}://{host}{}/ingest", path.strip_suffix("/ingest").unwrap_or(path)))
}

/// Without the line ending that a value read from a file brings along.
fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

fn headers() -> anyhow::Result<Vec<(&'static str, HeaderValue)>> {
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
    let mut headers = Vec::new();
    for (header, value, source) in given {
        let Some(value) = value else { continue };
        ensure!(
            value.bytes().all(|byte| (b' '..=b'~').contains(&byte)),
            "PYROSCOPE_{source} has a character that a header cannot carry; use printable ASCII"
        );
        headers.push((header, HeaderValue::try_from(value)?));
    }
    Ok(headers)
}

fn root_certificates() -> anyhow::Result<RootCerts> {
    let Some(path) = variable("SSL_CERT_FILE") else { return Ok(RootCerts::WebPki) };
    let pem =
        std::fs::read(&path).with_context(|| format!("cannot read SSL_CERT_FILE, {path:?}"))?;
    Ok(RootCerts::from(parse_pem(&pem).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    })))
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
