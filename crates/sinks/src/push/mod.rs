//! Sends periods to a backend from a thread of its own, so that no server can hold up the recording.

mod backend;
mod otlp;
mod profiles;
mod pyroscope;
mod stretches;

pub use backend::tls;
pub use otlp::Otlp;
pub use pyroscope::{Pyroscope, label};
pub use stretches::Pushes;

use backend::{Backend, Outcome, Upload};
use flarewalk_recording::Recording;
use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const MAX_WAITING: usize = 256;
const MAX_WAITING_BYTES: usize = 32 << 20;
const MAX_ATTEMPTS: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);
/// How long the end of a recording waits for the server.
const LAST_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Tally {
    sent: u64,
    dropped: u64,
    /// For the user, who has not heard it yet.
    news: Vec<String>,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Upload>,
    /// The profiles of the upload that is being sent.
    sending: u64,
    /// Set when the recording ends.
    deadline: Option<Instant>,
    tally: Tally,
}

impl Queue {
    /// The oldest make way, since the newest say most about the program now.
    fn add(&mut self, upload: Upload) {
        self.waiting.push_back(upload);
        while self.waiting.len() > MAX_WAITING
            || self.waiting.iter().map(|upload| upload.body.len()).sum::<usize>()
                > MAX_WAITING_BYTES
        {
            self.tally.dropped += self.waiting.pop_front().map_or(0, |oldest| oldest.profiles);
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
    backend: Arc<dyn Backend>,
    is_started: bool,
}

impl Pusher {
    pub fn pyroscope(backend: Pyroscope) -> Self {
        Self { shared: Arc::default(), backend: Arc::new(backend), is_started: false }
    }

    pub fn otlp(backend: Otlp) -> Self {
        Self { shared: Arc::default(), backend: Arc::new(backend), is_started: false }
    }

    fn offer(&mut self, period: &Recording) -> io::Result<()> {
        // Started here, within the recording, so that it inherits the recorder's blocked signals.
        if !std::mem::replace(&mut self.is_started, true) {
            let (shared, backend) = (self.shared.clone(), self.backend.clone());
            std::thread::Builder::new()
                .name("push".into())
                .spawn(move || send(&*backend, &shared))?;
        }
        let uploads = self.backend.uploads(period)?;
        self.shared.change(|queue| uploads.into_iter().for_each(|upload| queue.add(upload)));
        Ok(())
    }

    fn news(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.lock().tally.news)
    }

    /// Gives the server a last chance, and the time that its rate needs.
    fn hurry(&self) {
        self.shared.change(|queue| {
            let rests: Duration = queue.waiting.iter().map(|upload| upload.rest).sum();
            queue.deadline = Some(Instant::now() + LAST_PATIENCE + rests.min(LAST_PATIENCE));
        });
    }

    /// What the server has not taken by the deadline counts as dropped.
    fn finish(self) -> Tally {
        let left =
            self.shared.lock().deadline.map(|it| it.saturating_duration_since(Instant::now()));
        let mut queue = self.shared.wait_while(left.unwrap_or_default(), |queue| {
            queue.sending > 0 || !queue.waiting.is_empty()
        });
        let left =
            queue.waiting.drain(..).map(|upload| upload.profiles).sum::<u64>() + queue.sending;
        queue.tally.dropped += left;
        std::mem::take(&mut queue.tally)
    }
}

fn send(backend: &dyn Backend, shared: &Shared) {
    const TAKEN: u16 = 200;
    const PARTLY: u16 = 206;
    let mut last_status = TAKEN;
    loop {
        let mut queue = shared.wait_while(LONGEST_PAUSE, |queue| queue.waiting.is_empty());
        let Some(upload) = queue.waiting.pop_front() else { continue };
        queue.sending = upload.profiles;
        drop(queue);
        for attempt in 1.. {
            let (status, words, lost, again) = match backend.send(&upload) {
                Outcome::Taken => (TAKEN, None, 0, None),
                Outcome::Partly { rejected, words } => {
                    (PARTLY, Some(words), rejected.min(upload.profiles), None)
                }
                Outcome::Refused { status, words } => (status, Some(words), upload.profiles, None),
                Outcome::Deferred { status, words, retry_after } => (
                    status,
                    Some(words),
                    upload.profiles,
                    (attempt < MAX_ATTEMPTS).then_some(retry_after),
                ),
            };
            let is_news = std::mem::replace(&mut last_status, status) != status;
            shared.change(|Queue { tally, sending, .. }| {
                let recovered =
                    || format!("pushing works again; profiles dropped so far: {}", tally.dropped);
                let news = is_news.then(|| words.unwrap_or_else(recovered));
                tally.news.extend(news);
                if again.is_none() {
                    (*sending, tally.sent, tally.dropped) =
                        (0, tally.sent + upload.profiles - lost, tally.dropped + lost);
                }
            });
            match again {
                None => break,
                Some(Some(asked)) => {
                    std::thread::sleep(asked.clamp(FIRST_PAUSE, LONGEST_RETRY_AFTER))
                }
                // The end of the recording cuts one pause short.
                Some(None) => {
                    let deadline = shared.lock().deadline;
                    drop(shared.wait_while(pause(attempt), |queue| queue.deadline == deadline));
                }
            }
        }
        std::thread::sleep(upload.rest);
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
        let upload = |bytes| Upload { body: vec![0; bytes], profiles: 1, ..Upload::default() };
        let mut queue = Queue::default();
        (0..MAX_WAITING + 3).for_each(|bytes| queue.add(upload(bytes)));
        assert_eq!((queue.tally.dropped, queue.waiting[0].body.len()), (3, 3));
        queue.add(upload(MAX_WAITING_BYTES));
        assert_eq!((queue.tally.dropped, queue.waiting.len()), (MAX_WAITING as u64 + 3, 1));
    }
}
