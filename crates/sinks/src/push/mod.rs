//! Sends periods to Grafana Pyroscope from a thread of its own, so that no server can hold up the
//! recording.

mod profiles;
mod server;

pub use server::{Server, label};

use flarewalk_recording::Recording;
use server::{Failure, Upload};
use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const MAX_WAITING: usize = 256;
const MAX_WAITING_BYTES: usize = 32 << 20;
const MAX_ATTEMPTS: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How long the end of a recording waits for the server.
const LAST_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Tally {
    pub sent: u64,
    pub dropped: u64,
    /// For the user, who has not heard it yet.
    pub news: Vec<String>,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Upload>,
    is_sending: bool,
    is_closing: bool,
    tally: Tally,
}

impl Queue {
    /// The oldest make way, since the newest say most about the program now.
    fn add(&mut self, upload: Upload) {
        self.waiting.push_back(upload);
        while self.waiting.len() > MAX_WAITING
            || self.waiting.iter().map(|upload| upload.pprof.len()).sum::<usize>()
                > MAX_WAITING_BYTES
        {
            self.waiting.pop_front();
            self.tally.dropped += 1;
        }
    }
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut Queue)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }

    fn wait_while(&self, limit: Duration, holds: impl Fn(&Queue) -> bool) -> MutexGuard<'_, Queue> {
        let waited = self.changed.wait_timeout_while(self.lock(), limit, |queue| holds(queue));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

pub struct Pusher {
    shared: Arc<Shared>,
    /// Until the thread has it.
    server: Option<Server>,
}

impl Pusher {
    pub fn new(server: Server) -> Self {
        Self { shared: Arc::default(), server: Some(server) }
    }

    pub fn offer(&mut self, period: &Recording) -> io::Result<()> {
        // Started here, within the recording, so that it inherits the recorder's blocked signals.
        if let Some(server) = self.server.take() {
            let shared = self.shared.clone();
            std::thread::Builder::new()
                .name("push".into())
                .spawn(move || send(&server, &shared))?;
        }
        let uploads = profiles::of(period)?.into_iter().map(|pprof| Upload::new(period, pprof));
        self.shared.change(|queue| uploads.for_each(|upload| queue.add(upload)));
        Ok(())
    }

    pub fn news(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.lock().tally.news)
    }

    /// Gives the server a last chance. What it has not taken by then counts as dropped.
    pub fn finish(self) -> Tally {
        self.shared.change(|queue| queue.is_closing = true);
        let mut queue = (self.shared)
            .wait_while(LAST_PATIENCE, |queue| queue.is_sending || !queue.waiting.is_empty());
        let left = queue.waiting.drain(..).count() as u64 + u64::from(queue.is_sending);
        queue.tally.dropped += left;
        std::mem::take(&mut queue.tally)
    }
}

fn send(server: &Server, shared: &Shared) {
    let mut last_failure = None;
    loop {
        let mut queue = shared.wait_while(LONGEST_PAUSE, |queue| queue.waiting.is_empty());
        let Some(upload) = queue.waiting.pop_front() else { continue };
        queue.is_sending = true;
        drop(queue);
        for attempt in 1.. {
            let failure = server.send(&upload).err();
            let again = attempt < MAX_ATTEMPTS && failure.as_ref().is_some_and(|f| f.may_pass);
            let status = failure.as_ref().map(|failure| failure.status);
            let is_news = std::mem::replace(&mut last_failure, status) != status;
            shared.change(|queue| {
                let dropped = queue.tally.dropped;
                queue.tally.news.extend(is_news.then(|| match &failure {
                    Some(Failure { words, .. }) => words.clone(),
                    None => format!("pushing works again; profiles dropped so far: {dropped}"),
                }));
                queue.is_sending = again;
                queue.tally.sent += u64::from(failure.is_none());
                queue.tally.dropped += u64::from(failure.is_some() && !again);
            });
            if !again {
                break;
            }
            // The end of the recording cuts one pause short.
            let was_closing = shared.lock().is_closing;
            drop(shared.wait_while(pause(attempt), |queue| queue.is_closing == was_closing));
        }
    }
}

/// Doubles with each attempt, and is partly random so that a fleet does not come back in step.
fn pause(attempt: u32) -> Duration {
    let chance = RandomState::new().hash_one(attempt) as f64 / u64::MAX as f64;
    (FIRST_PAUSE * 2u32.pow(attempt - 1)).min(LONGEST_PAUSE).mul_f64(0.5 + chance / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_drops_the_oldest_and_counts_them() {
        let upload = |bytes| Upload::new(&Recording::default(), vec![0; bytes]);
        let mut queue = Queue::default();
        (0..MAX_WAITING + 3).for_each(|bytes| queue.add(upload(bytes)));
        assert_eq!((queue.tally.dropped, queue.waiting[0].pprof.len()), (3, 3));
        queue.add(upload(MAX_WAITING_BYTES));
        assert_eq!((queue.tally.dropped, queue.waiting.len()), (MAX_WAITING as u64 + 3, 1));
    }
}
