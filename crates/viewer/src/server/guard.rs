//! Keeps out everyone but the user's own page.
//!
//! The token, the first part of every path, keeps out other users and other sites. The check of
//! `Host` stops a site that points its own name at loopback, and that of `Origin` a site that has
//! somehow learnt the token.

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header, uri::Authority};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; \
     connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

const HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub struct Guard {
    port: u16,
    pub token: String,
    ticket: String,
    ticket_used: AtomicBool,
}

impl Guard {
    pub fn new(port: u16) -> io::Result<Self> {
        Ok(Self { port, token: secret()?, ticket: secret()?, ticket_used: AtomicBool::new(false) })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.token)
    }

    pub fn one_time_url(&self) -> String {
        format!("http://127.0.0.1:{}/{}", self.port, self.ticket)
    }

    /// The response to a request that is not let through.
    fn intercept(&self, request: &Request) -> Option<Response> {
        let refuse = |why: &'static str| Some((StatusCode::FORBIDDEN, why).into_response());
        let path = request.uri().path().trim_start_matches('/');
        let (key, within) = path.split_once('/').map_or((path, false), |(key, _)| (key, true));
        let has_token = same_secret(key, &self.token);
        if !is_local(request.headers()) {
            refuse("This server answers only its own page, at 127.0.0.1 or localhost.")
        } else if has_token && within {
            None
        } else if has_token
            || same_secret(key, &self.ticket) && !self.ticket_used.swap(true, Ordering::Relaxed)
        {
            Some(Redirect::to(&format!("/{}/", self.token)).into_response())
        } else {
            refuse(
                "The token is missing or out of date. Open the address that `flarewalk view` printed.",
            )
        }
    }
}

pub async fn check(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.intercept(&request) {
        Some(response) => response,
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Any port will do, since an SSH tunnel or a container may change it.
fn is_local(headers: &HeaderMap) -> bool {
    let host = headers.get(header::HOST).map(|host| Authority::try_from(host.as_bytes()));
    let Some(Ok(host)) = host else { return false };
    ["127.0.0.1", "localhost", "[::1]"].contains(&host.host())
        && headers.get(header::ORIGIN).is_none_or(|origin| *origin == format!("http://{host}"))
}

fn secret() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

/// Takes as long whichever byte differs.
fn same_secret(given: &str, secret: &str) -> bool {
    let differences = given.bytes().zip(secret.bytes()).fold(0, |all, (a, b)| all | (a ^ b));
    given.len() == secret.len() && differences == 0
}
