//! What `record` says on stderr while it runs.

use flarewalk_collect::{Progress, Target};
use indicatif::ProgressBar;
use std::io::{self, Write};
use std::time::Duration;

/// Tells how a recording is going. A launched command has the terminal to itself.
pub struct Status {
    /// What to say once the first process has joined.
    greeting: Option<String>,
    /// What to say while none has.
    waiting: Option<&'static str>,
    bar: ProgressBar,
}

impl Status {
    pub fn new(target: &Target, duration: Option<Duration>) -> Self {
        let until = duration.map_or("until Ctrl-C".to_owned(), |time| {
            format!("for {}", humantime::format_duration(time))
        });
        let greeting = match target {
            Target::Launch(_) => None,
            Target::Attach(pid) => Some(format!("recording process {pid} {until}")),
            Target::Wait { .. } => Some(format!("recording {until}")),
        };
        let waiting = matches!(target, Target::Wait { .. })
            .then_some("waiting for a program to start with the variables from `flarewalk env`");
        let bar =
            if greeting.is_some() { ProgressBar::new_spinner() } else { ProgressBar::hidden() };
        Self { greeting, waiting, bar }
    }

    pub fn say(&self, words: &str) {
        let _ = self.bar.suspend(|| {
            writeln!(io::stderr(), "flarewalk: {}", flarewalk_formats::printable(words))
        });
    }

    pub fn show(&mut self, progress: &Progress) {
        if let Some(waiting) = self.waiting.take() {
            self.say(waiting);
        }
        if progress.processes > 0 {
            if let Some(greeting) = self.greeting.take() {
                self.say(&greeting);
            }
            self.bar.set_message(match (progress.elapsed.as_secs(), progress.samples) {
                (seconds, 0) => format!("{seconds} s"),
                (seconds, samples) => format!("{seconds} s, {samples} samples"),
            });
            self.bar.tick();
        }
    }
}

impl Drop for Status {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
