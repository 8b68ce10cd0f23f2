//! An HTTP server on loopback, for a backend's rules to be written on.

use crate::support::Sandbox;
use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Instant;

pub struct Request {
    pub path: String,
    pub query: HashMap<String, String>,
    pub headers: HashMap<String, String>,
    /// After gunzip.
    pub body: Vec<u8>,
    pub time: Instant,
}

impl Request {
    fn read(stream: &TcpStream) -> Self {
        let mut reader = BufReader::new(stream);
        let mut lines = reader.by_ref().lines().map(Result::unwrap);
        let first = lines.next().unwrap();
        let target = first.strip_prefix("POST ").unwrap().strip_suffix(" HTTP/1.1").unwrap();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        let header =
            |line: String| line.split_once(": ").map(|(k, v)| (k.to_lowercase(), v.into()));
        let headers: HashMap<_, String> = lines.map_while(header).collect();
        let mut body = vec![0; headers["content-length"].parse().unwrap()];
        reader.read_exact(&mut body).unwrap();
        if body.starts_with(&[0x1F, 0x8B]) {
            let packed = std::mem::take(&mut body);
            flate2::read::GzDecoder::new(packed.as_slice()).read_to_end(&mut body).unwrap();
        }
        let query = pairs.map(|(key, value)| (key.into(), unescaped(value))).collect();
        Self { path: path.into(), query, headers, body, time: Instant::now() }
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

/// A status, more header lines, and a body.
pub struct Answer(pub u16, pub &'static str, pub Vec<u8>);

impl From<u16> for Answer {
    fn from(status: u16) -> Self {
        Self(status, "", if status == 200 { Vec::new() } else { b"\x1b[2Jno".into() })
    }
}

pub struct Receiver {
    pub url: String,
    /// Each with the status of its answer.
    heard: Arc<Mutex<Vec<(u16, Request)>>>,
}

impl Receiver {
    /// `answer` hears each request with its number, and gives `None` for silence.
    pub fn start(
        mut answer: impl FnMut(usize, &Request) -> Option<Answer> + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let heard = Arc::<Mutex<Vec<_>>>::default();
        let store = heard.clone();
        std::thread::spawn(move || {
            let mut held = Vec::new();
            for (number, mut stream) in listener.incoming().flatten().enumerate() {
                let request = Request::read(&stream);
                if let Some(Answer(status, headers, body)) = answer(number, &request) {
                    store.lock().unwrap().push((status, request));
                    let rest =
                        format!("{headers}Connection: close\r\nContent-Length: {}", body.len());
                    write!(stream, "HTTP/1.1 {status} Whatever\r\n{rest}\r\n\r\n").unwrap();
                    stream.write_all(&body).unwrap();
                } else {
                    held.push(stream);
                }
            }
        });
        Self { url, heard }
    }

    pub fn heard(&self) -> Vec<(u16, Request)> {
        std::mem::take(&mut self.heard.lock().unwrap())
    }

    pub fn accepted(&self) -> Vec<Request> {
        self.heard().into_iter().filter(|it| it.0 == 200).map(|it| it.1).collect()
    }

    /// `URL` in the flags stands for its address.
    pub fn recorder(&self, sandbox: &Sandbox, flags: &str) -> Command {
        unconfigured(sandbox.flarewalk(&format!("record {}", flags.replace("URL", &self.url))))
    }
}

pub fn unconfigured(mut command: Command) -> Command {
    for (name, _) in std::env::vars() {
        if name.starts_with("PYROSCOPE_")
            || name.starts_with("OTEL_")
            || name.to_lowercase().ends_with("_proxy")
        {
            command.env_remove(name);
        }
    }
    command
}
