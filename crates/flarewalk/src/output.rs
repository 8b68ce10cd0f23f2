//! The file that `record` writes, and what it says on stderr meanwhile.

mod private;

pub use private::{create, refuse_planted};

use anyhow::Context;
use flarewalk_collect::{Progress, Sink, Target};
use flarewalk_recording::{Batch, Writer};
use indicatif::ProgressBar;
use std::fs::{self, File};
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

/// The file is opened first, so that a bad path fails before the command runs. But it is emptied
/// only when there is something to write, so that a failed recording costs no earlier one.
pub struct Reserved {
    pub path: PathBuf,
    pub is_used: bool,
    file: File,
    created: bool,
}

impl Reserved {
    pub fn open(named: Option<PathBuf>, target: &Target) -> anyhow::Result<Self> {
        let (path, file, created) = match named {
            Some(path) => match create(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    let file = refuse_planted(&path)
                        .and_then(|()| File::options().write(true).open(&path));
                    (path, file, false)
                }
                file => (path, file, true),
            },
            None => {
                let (path, file) = create_numbered(&program_name(target));
                (path, file, true)
            }
        };
        // An empty write finds out a device that takes nothing.
        let file = file.and_then(|mut file| file.write(&[]).map(|_| file));
        let file = file.map_err(|error| {
            anyhow::anyhow!("{error}; name a file that you can write to with `-o`")
        });
        let file = file.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { path, is_used: false, file, created })
    }

    pub fn close(self) -> Delivered {
        Delivered { file: self.is_used.then(|| self.path.clone()), failed: false }
    }
}

impl Drop for Reserved {
    fn drop(&mut self) {
        if self.created && !self.is_used {
            let _ = fs::remove_file(&self.path);
        }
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
            let file = self.reserved.file.try_clone()?;
            if file.metadata()?.is_file() {
                private::empty(&file)?;
            }
            self.writer = Some(Writer::new(file)?);
            self.reserved.is_used = true;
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

/// `app.flare`, or else `app-2.flare` and so on.
fn create_numbered(name: &str) -> (PathBuf, io::Result<File>) {
    let mut path = PathBuf::from(format!("{name}.flare"));
    let mut number = 1;
    loop {
        match create(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            file => return (path, file),
        }
        path = format!("{name}-{number}.flare").into();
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
