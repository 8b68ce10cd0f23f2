//! What Pyroscope and OTLP have in common.

use anyhow::{Context, anyhow, bail, ensure};
use flarewalk_recording::Recording;
use std::io::{self, Read};
use std::time::Duration;
use ureq::http::{HeaderName, HeaderValue, Uri};
use ureq::tls::{Certificate, ClientCert, PemItem, RootCerts, TlsConfig, parse_pem};

/// How much of an answer is read, and how much of it is shown.
const ANSWER_BYTES: u64 = 4 << 20;
const SHOWN_CHARS: usize = 300;

pub trait Backend: Send + Sync {
    /// What happens to a profile, for the last line of a recording.
    fn deed(&self) -> &'static str;

    fn uploads(&self, period: &Recording) -> io::Result<Vec<Upload>>;

    fn send(&self, upload: &Upload) -> Outcome;
}

#[derive(Default)]
pub struct Upload {
    pub body: Vec<u8>,
    pub profiles: u64,
    pub query: Vec<(&'static str, String)>,
    /// Before the next, to stay within the server's rate.
    pub rest: Duration,
}

pub enum Outcome {
    Taken,
    /// All but so many profiles, which may be none.
    Partly {
        rejected: u64,
        words: String,
    },
    Refused {
        status: u16,
        words: String,
    },
    /// Another attempt may succeed. The status is 0 if the server did not answer.
    Deferred {
        status: u16,
        words: String,
        retry_after: Option<Duration>,
    },
}

pub struct Answer {
    pub status: u16,
    pub retry_after: Option<Duration>,
    pub body: Vec<u8>,
}

pub struct Client {
    agent: ureq::Agent,
    pub url: String,
    headers: Vec<(HeaderName, HeaderValue)>,
}

impl Client {
    pub fn new(
        url: String,
        timeout: Duration,
        authorities: Option<String>,
        own: Option<ClientCert>,
    ) -> anyhow::Result<Self> {
        let config = ureq::Agent::config_builder()
            .timeout_global(Some(timeout))
            .http_status_as_error(false)
            // Profiles and credentials go only where the user said.
            .max_redirects(0)
            .user_agent(concat!("flarewalk/", env!("CARGO_PKG_VERSION")))
            .tls_config(tls(authorities, own)?);
        Ok(Self { agent: config.build().into(), url, headers: Vec::new() })
    }

    /// `source` is the variable that it came from. The value is in no error, as it may be a secret.
    pub fn add_header(&mut self, name: &str, value: &str, source: &str) -> anyhow::Result<()> {
        let is_printable = value.bytes().all(|byte| (b' '..=b'~').contains(&byte));
        let header = HeaderName::try_from(name)
            .ok()
            .zip(HeaderValue::try_from(value).ok())
            .filter(|_| is_printable);
        self.headers.push(header.with_context(|| {
            format!("{source} has a character that a header cannot carry; use printable ASCII")
        })?);
        Ok(())
    }

    pub fn post(&self, upload: &Upload, content_type: &str) -> Result<Answer, Outcome> {
        let query = upload.query.iter().map(|(key, value)| (*key, value.as_str()));
        let request = self.agent.post(&self.url).content_type(content_type).query_pairs(query);
        let request =
            self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let response = request.send(&upload.body[..]).map_err(|error| Outcome::Deferred {
            status: 0,
            words: format!("cannot reach {} ({error}); trying again", self.url),
            retry_after: None,
        })?;
        let retry_after =
            response.headers().get("retry-after").and_then(|it| retry_after(it.to_str().ok()?));
        let header =
            |name| response.headers().get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
        let status = response.status();
        let stray = match () {
            _ if status.is_redirection() => {
                format!("redirects to {}, which is not followed", shortened(header("location")))
            }
            _ if status.is_success() && header("content-type").starts_with("text/html") => {
                "answered with a web page, such as a login's".into()
            }
            _ => String::new(),
        };
        if !stray.is_empty() {
            let words = format!("{} {stray}; give the address that takes profiles", self.url);
            return Err(Outcome::Refused { status: status.as_u16(), words });
        }
        let mut answer =
            Answer { status: response.status().as_u16(), retry_after, body: Vec::new() };
        let _ = response.into_body().into_reader().take(ANSWER_BYTES).read_to_end(&mut answer.body);
        Ok(answer)
    }

    /// Without a cure, it is tried again.
    pub fn failure(
        &self,
        Answer { status, retry_after, .. }: &Answer,
        said: &str,
        cure: Option<&str>,
    ) -> Outcome {
        let said = Some(shortened(said))
            .filter(|it| !it.is_empty())
            .map(|it| format!(" ({it})"))
            .unwrap_or_default();
        let words =
            format!("{} answered {status}{said}; {}", self.url, cure.unwrap_or("trying again"));
        match cure {
            Some(_) => Outcome::Refused { status: *status, words },
            None => Outcome::Deferred { status: *status, words, retry_after: *retry_after },
        }
    }
}

/// `authorities` is a file that names them, in place of `SSL_CERT_FILE`.
pub fn tls(authorities: Option<String>, own: Option<ClientCert>) -> anyhow::Result<TlsConfig> {
    let roots = match authorities.or_else(|| variable("SSL_CERT_FILE")) {
        Some(path) => RootCerts::from(certificates(&path)?),
        None => RootCerts::WebPki,
    };
    Ok(TlsConfig::builder().root_certs(roots).client_cert(own).build())
}

pub fn shortened(said: &str) -> String {
    said.trim().chars().take(SHOWN_CHARS).collect()
}

/// Seconds, or a date.
fn retry_after(text: &str) -> Option<Duration> {
    let until = || {
        jiff::fmt::rfc2822::parse(text)
            .ok()?
            .timestamp()
            .duration_since(jiff::Timestamp::now())
            .try_into()
            .ok()
    };
    text.trim().parse().ok().map(Duration::from_secs).or_else(until)
}

/// The address, with this path at its end. It is in no error, as it may hold a password.
pub fn address(
    text: &str,
    ending: &str,
    wanted: &str,
    credentials: &str,
) -> anyhow::Result<String> {
    let text = text.trim();
    let uri: Uri = text.parse().map_err(|error| anyhow!("{error}; {wanted}"))?;
    let (Some(scheme @ ("http" | "https")), Some(host)) = (uri.scheme_str(), uri.authority())
    else {
        bail!("the address does not start with http:// or https://; {wanted}");
    };
    ensure!(
        !host.as_str().contains('@'),
        "other users can read a command line, so put the credentials in {credentials}"
    );
    ensure!(!text.contains(['?', '#']), "the address has a `?` or a `#`; {wanted}");
    let path = if ending.is_empty() { uri.path() } else { uri.path().trim_end_matches('/') };
    Ok(format!("{scheme}://{host}{}{ending}", path.strip_suffix(ending).unwrap_or(path)))
}

/// Without the line ending that a value read from a file brings along.
pub fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

pub fn certificates(path: &str) -> anyhow::Result<Vec<Certificate<'static>>> {
    let pem =
        std::fs::read(path).with_context(|| format!("cannot read the certificates in {path:?}"))?;
    let found = parse_pem(&pem).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    });
    Ok(found.collect())
}
