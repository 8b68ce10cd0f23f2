//! `record --keep`: holds the last stretch of time, and writes it out on request, on a trigger and at the end.

use crate::names::compact_time;
use crate::reserved::{check_folder, hidden_file, keep_as};
use crate::{Delivered, Output, Reserved, Status, Triggers};
use flarewalk_collect::{FLUSH_INTERVAL, Progress, Saved, Sink};
use flarewalk_formats::quoting;
use flarewalk_recording::{Batch, Window};
use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

const TOO_BUSY: &str = "The program raises more events than can be kept, so the recording covers \
    less time than `--keep` asks; a lower `--rate` or `--alloc off` makes room.";

pub struct FlightRecorder {
    window: Window,
    keep: Duration,
    file: Reserved,
    real_path: PathBuf,
    /// Earlier writes of this run that were moved aside, oldest first, with their sizes.
    earlier: VecDeque<(PathBuf, u64)>,
    max_bytes: u64,
    is_shortened: bool,
    triggers: Triggers,
    has_warned: bool,
    status: Status,
}

impl FlightRecorder {
    pub fn new(
        file: Reserved,
        keep: Duration,
        max_bytes: u64,
        triggers: Triggers,
        status: Status,
    ) -> anyhow::Result<Self> {
        let real_path = file.real_path.clone().ok_or_else(|| {
            anyhow::anyhow!("`--keep` replaces its file at each write, so give `-o` a regular file")
        })?;
        let folder = real_path.parent().unwrap_or(&real_path);
        check_folder(folder)?;
        let (window, earlier) = (Window::new(keep.as_micros().try_into()?), VecDeque::new());
        Ok(Self {
            window,
            keep,
            file,
            real_path,
            earlier,
            max_bytes,
            is_shortened: false,
            triggers,
            has_warned: false,
            status,
        })
    }

    fn write_out(&mut self, cause: Option<String>) -> io::Result<()> {
        let fresh = hidden_file(self.real_path.parent().unwrap_or(&self.real_path))?;
        let note = cause.map(|cause| {
            format!(
                "The recording was written because {cause}. It went on for up to {} after that.",
                self.after()
            )
        });
        self.window.write(fresh.as_file(), Vec::from_iter(note))?;
        let bytes = fresh.as_file().metadata()?.len();
        if self.file.is_used() {
            self.set_aside()?;
        }
        self.file.replace(fresh)?;
        let mut total = self.earlier.iter().map(|file| file.1).sum::<u64>() + bytes;
        while total > self.max_bytes
            && let Some((path, size)) = self.earlier.pop_front()
        {
            let _ = fs::remove_file(path);
            total -= size;
        }
        Ok(())
    }

    fn after(&self) -> humantime::FormattedDuration {
        humantime::format_duration(self.triggers.after)
    }

    /// A failure ends nothing: the user can free some space and ask again.
    fn write_and_tell(&mut self, cause: Option<String>) -> Saved {
        let name = quoting::word(&self.file.path.to_string_lossy());
        let saved = match (!self.window.is_empty()).then(|| self.write_out(cause)) {
            None => Err("there is nothing to write yet".to_owned()),
            Some(Ok(())) => Ok(format!(
                "wrote the last {:.1} s to {name}",
                self.window.duration_us() as f64 / 1e6
            )),
            Some(Err(error)) => {
                Err(format!("cannot write {name} ({error}); mend that, and ask again"))
            }
        };
        let (Ok(words) | Err(words)) = &saved;
        self.status.say(words);
        saved
    }

    /// What an earlier signal caught may be the very thing that the user was waiting for.
    fn set_aside(&mut self) -> io::Result<()> {
        // The user may have taken it away already.
        let Ok(old) = fs::metadata(&self.real_path) else { return Ok(()) };
        let time = compact_time(old.modified()?);
        let mut names = (1..).map(|number| match number {
            1 => self.real_path.with_extension(format!("{time}.flare")),
            _ => self.real_path.with_extension(format!("{time}-{number}.flare")),
        });
        let Some(aside) = names.find(|path| path.symlink_metadata().is_err()) else {
            return Ok(());
        };
        keep_as(&self.real_path, &aside)?;
        let name = aside.file_name().unwrap_or_default().display();
        self.status.say(&format!("the earlier write is now {name}, in the same folder"));
        self.earlier.push_back((aside, old.len()));
        Ok(())
    }
}

impl Output for FlightRecorder {
    fn close(self: Box<Self>) -> Delivered {
        self.file.close()
    }
}

impl Sink for FlightRecorder {
    fn write(&mut self, mut batch: Batch) -> io::Result<()> {
        batch.notes.extend(self.is_shortened.then(|| TOO_BUSY.into()));
        let is_last = batch.end.is_some();
        if self.window.is_empty() && !is_last {
            let keep = humantime::format_duration(self.keep);
            let request = match cfg!(windows) {
                true => format!("`flarewalk save {}`", std::process::id()),
                false => format!("`flarewalk save` or `kill -USR1 {}`", std::process::id()),
            };
            self.status.say(&format!("keeping the last {keep}; {request} writes it out"));
        }
        if self.window.push(&batch)? && !std::mem::replace(&mut self.is_shortened, true) {
            self.status.say(TOO_BUSY);
        }
        if self.triggers.lacks_limit(&batch) && !std::mem::replace(&mut self.has_warned, true) {
            self.status.say("the process has no memory limit, so a share of one never fires; give `--trigger` a size, such as memory=2GB");
        }
        if let Some(cause) = self.triggers.watch(&batch).filter(|_| !is_last) {
            self.status.say(&format!("{cause}; writing the recording in {}", self.after()));
        }
        match self.triggers.take_due(is_last) {
            cause if is_last => return self.write_out(cause),
            Some(cause) => _ = self.write_and_tell(Some(cause)),
            None => {}
        }
        Ok(())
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

    fn can_save(&self) -> bool {
        true
    }

    fn save(&mut self) -> io::Result<Saved> {
        Ok(self.write_and_tell(None))
    }

    fn wants_segment(&self) -> bool {
        self.window.wants_segment()
    }

    /// The window is cut between batches, so a short one needs short batches.
    fn flush_interval(&self) -> Duration {
        (self.keep / 10).min(FLUSH_INTERVAL)
    }
}
