//! Child processes that cannot hang a test or outlive it.

use super::os::{self, Group};
use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// Far longer than anything should take, so that only a hang reaches it.
const DEADLINE: Duration = Duration::from_secs(90);

/// Polls for a state that has no handshake, such as one that is read from `/proc`.
#[track_caller]
pub fn eventually<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    poll(Duration::from_secs(20), probe).unwrap_or_else(|| panic!("gave up waiting until {what}"))
}

fn poll<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let found = probe();
        if found.is_some() || start.elapsed() > limit {
            return found;
        }
        thread::sleep(Duration::from_millis(5));
    }
}

/// Starts a [`Command`] under a guard.
pub trait Launch {
    /// Starts it in a group of its own, with pipes for all three streams.
    fn start(&mut self) -> Running;

    /// Runs it to its end, with empty input.
    #[track_caller]
    fn run(&mut self) -> Finished {
        self.start().finish()
    }
}

impl Launch for Command {
    fn start(&mut self) -> Running {
        self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, group) =
            Group::spawn(self).unwrap_or_else(|error| panic!("{self:?}: {error}"));
        let stdout = Stream::drain(child.stdout.take().unwrap());
        let stderr = Stream::drain(child.stderr.take().unwrap());
        Running { child, group, stdout, stderr }
    }
}

struct Stream {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
    /// Where the next search for a line starts.
    cursor: usize,
}

impl Stream {
    fn drain(mut pipe: impl Read + Send + 'static) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let sink = bytes.clone();
        let reader = thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = pipe.read(&mut buffer) {
                sink.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self { bytes, reader, cursor: 0 }
    }

    /// The rest of the next line that starts with `prefix`, unless the stream ends first.
    fn next_line(&mut self, prefix: &str) -> Option<String> {
        poll(DEADLINE, || {
            let ended = self.reader.is_finished();
            let bytes = self.bytes.lock().unwrap();
            while let Some(length) = bytes[self.cursor..].iter().position(|&byte| byte == b'\n') {
                let line = String::from_utf8_lossy(&bytes[self.cursor..][..length]);
                self.cursor += length + 1;
                if let Some(rest) = line.strip_prefix(prefix) {
                    return Some(Some(rest.trim_end_matches('\r').to_owned()));
                }
            }
            ended.then_some(None)
        })?
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }
}

/// Dropping this kills the process and its group.
pub struct Running {
    child: Child,
    group: Group,
    stdout: Stream,
    stderr: Stream,
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Waits for a line of stdout that starts with `prefix`, and returns the rest of it.
    #[track_caller]
    pub fn expect(&mut self, prefix: &str) -> String {
        let Some(rest) = self.stdout.next_line(prefix) else { self.fail(prefix) };
        rest
    }

    #[track_caller]
    pub fn expect_stderr(&mut self, prefix: &str) -> String {
        let Some(rest) = self.stderr.next_line(prefix) else { self.fail(prefix) };
        rest
    }

    /// Waits for a scenario's handshake, and returns the pid that the scenario sees for itself.
    #[track_caller]
    pub fn ready(&mut self) -> u32 {
        self.expect("ready=").parse().unwrap()
    }

    pub fn send(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    /// Gives the `service` scenario a command, and waits until it is done.
    #[track_caller]
    pub fn ask(&mut self, command: &str) {
        self.send(command);
        self.expect("done=");
    }

    /// Kills the process, and leaves its descendants.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Ends the input and waits for the exit. Descendants live on until `self` is dropped.
    #[track_caller]
    pub fn finish(&mut self) -> Finished {
        drop(self.child.stdin.take());
        self.wait()
    }

    /// Waits for the exit, and leaves the input open for descendants.
    #[track_caller]
    pub fn wait(&mut self) -> Finished {
        let Some(status) = poll(DEADLINE, || self.child.try_wait().unwrap()) else {
            self.fail("the exit")
        };
        // A descendant may hold the pipes open for good.
        let drained = || self.stdout.reader.is_finished() && self.stderr.reader.is_finished();
        poll(Duration::from_secs(1), || drained().then_some(()));
        let code = os::exit_code(status);
        Finished { code, stdout: self.stdout.text(), stderr: self.stderr.text() }
    }

    #[track_caller]
    fn fail(&self, awaited: &str) -> ! {
        let (stdout, stderr) = (self.stdout.text(), self.stderr.text());
        panic!("waited in vain for {awaited:?}\nstdout: {stdout:.4000}\nstderr: {stderr:.4000}")
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.group.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Finished {
    /// The exit code, or 128 plus the fatal signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn success(self) -> Self {
        self.exited_with(0)
    }

    #[track_caller]
    pub fn exited_with(self, code: i32) -> Self {
        let Self { stdout, stderr, .. } = &self;
        assert_eq!(self.code, code, "stdout: {stdout:.4000}\nstderr: {stderr:.4000}");
        self
    }

    /// Asserts a failure with a one-line message, and returns the message.
    #[track_caller]
    pub fn refusal(self) -> String {
        assert_ne!(self.code, 0, "{self:?}");
        assert_eq!(self.stderr.lines().count(), 1, "{self:?}");
        assert!(self.stderr.starts_with("flarewalk: "), "{self:?}");
        self.stderr
    }

    /// The value of the last `key=value` line of stdout.
    #[track_caller]
    pub fn text(&self, key: &str) -> String {
        let value = self.stdout.lines().rev().find_map(|l| l.strip_prefix(key)?.strip_prefix('='));
        value.unwrap_or_else(|| panic!("no {key} in {self:?}")).to_owned()
    }

    #[track_caller]
    pub fn number(&self, key: &str) -> u64 {
        self.text(key).parse().unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }
}
