//! The file that `record` writes, and what it says on stderr meanwhile.

mod private;
mod reserved;

pub use private::refuse_planted;
pub use reserved::{Reserved, hidden_file, is_recording, keep_as};

use flarewalk_collect::{Progress, Sink, Target};
use flarewalk_recording::{Batch, Writer};
use indicatif::ProgressBar;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A sink that has something to show at the end.
pub trait Output: Sink {
    fn close(self: Box<Self>) -> Delivered;
}

#[derive(Default)]
pub struct Delivered {
    /// The one file that holds the recording, if there is one.
    pub file: Option<PathBuf>,
    /// Whether some of the recording did not get to where it should.
    pub failed: bool,
}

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
            Target::Wait => Some(format!("recording {until}")),
        };
        let waiting = matches!(target, Target::Wait)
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

/// Appends the whole recording to one file.
pub struct FileSink {
    reserved: Reserved,
    writer: Option<Writer<File>>,
    status: Status,
}

impl FileSink {
    pub fn new(reserved: Reserved, status: Status) -> Self {
        Self { reserved, writer: None, status }
    }
}

impl Output for FileSink {
    fn close(self: Box<Self>) -> Delivered {
        self.reserved.close()
    }
}

impl Sink for FileSink {
    fn write(&mut self, batch: Batch) -> io::Result<()> {
        if self.writer.is_none() {
            self.writer = Some(Writer::new(self.reserved.begin()?)?);
        }
        self.writer.as_mut().map_or(Ok(()), |writer| writer.write(&batch))
    }

    fn progress(&mut self, progress: &Progress) -> bool {
        self.status.show(progress);
        true
    }

    fn warn(&mut self, warning: &str) {
        self.status.say(warning);
    }

    fn working(&mut self, doing: &str) {
        self.status.say(doing);
    }
}

/// `app` for `dotnet app.dll` and for `./app`.
pub fn program_name(target: &Target) -> String {
    let words = match target {
        Target::Launch(words) => {
            words.iter().map(|word| word.to_string_lossy().into_owned()).collect()
        }
        Target::Attach(pid) => flarewalk_collect::command_of(*pid),
        Target::Wait => Vec::new(),
    };
    let is_host = |program: &Path| program.ends_with("dotnet") || program.ends_with("dotnet.exe");
    let hosted = words.first().is_some_and(|program| is_host(program.as_ref()));
    let program = words.iter().find(|word| hosted && word.ends_with(".dll")).or(words.first());
    let name = program
        .and_then(|program| Path::new(program).file_name())
        .map(|name| name.to_string_lossy());
    let name = name
        .as_deref()
        .map_or("", |name| name.trim_end_matches(".dll").trim_start_matches(['-', '.']));
    let name = if cfg!(windows) { name.trim_end_matches(".exe") } else { name };
    if name.is_empty() { "recording".to_owned() } else { name.replace(char::is_control, "_") }
}
