//! Requests at a fixed rate.
//!
//! Each is timed from the moment that it was due, so a stall counts for all that it holds up.

use anyhow::{Result, ensure};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

pub const PER_SECOND: u32 = 4000;
const CONNECTIONS: u32 = 4;

/// The microseconds that each request of one second takes.
pub fn one_second(port: &str) -> Result<Vec<f64>> {
    let start = Instant::now() + Duration::from_millis(50);
    let client = |first: u32| -> Result<Vec<f64>> {
        let mut stream = TcpStream::connect(format!("127.0.0.1:{port}"))?;
        stream.set_nodelay(true)?;
        request(&mut stream)?;
        let timed = |number: u32| {
            let due = start + Duration::from_secs(1) * number / PER_SECOND;
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            request(&mut stream).map(|()| due.elapsed().as_secs_f64() * 1e6)
        };
        (first..PER_SECOND).step_by(CONNECTIONS as usize).map(timed).collect()
    };
    std::thread::scope(|scope| {
        let clients: Vec<_> =
            (0..CONNECTIONS).map(|first| scope.spawn(move || client(first))).collect();
        let times = clients.into_iter().map(|client| client.join().expect("it does not panic"));
        Ok(times.collect::<Result<Vec<_>>>()?.concat())
    })
}

fn request(stream: &mut TcpStream) -> Result<()> {
    const LAST_CHUNK: &[u8] = b"\r\n0\r\n\r\n";
    stream.write_all(b"GET /orders/7 HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
    let (mut answer, mut len) = ([0; 4096], 0);
    while !answer[..len].ends_with(LAST_CHUNK) {
        let more = stream.read(&mut answer[len..])?;
        len += more;
        ensure!(more > 0 && answer.starts_with(b"HTTP/1.1 200"), "a request failed");
    }
    Ok(())
}

pub fn percentile(times: &mut [f64], percent: usize) -> f64 {
    *times.select_nth_unstable_by(times.len() * percent / 100, f64::total_cmp).1
}
