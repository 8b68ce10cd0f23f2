//! `record --rotate`: a file for each period.

use crate::Status;
use crate::cadence::Cadence;
use crate::folder::{Folder, PeriodFile};
use flarewalk_collect::Saved;
use flarewalk_recording::{Batch, Outliner};
use std::io;
use std::time::Duration;

pub struct Rotation {
    pub(crate) cadence: Cadence,
    folder: Folder,
    file: Option<PeriodFile>,
    /// What ended the writing of this period's file.
    error: Option<io::Error>,
    outliner: Outliner,
    written: u64,
    unwritten: u64,
    lost_last: bool,
    /// What was last said about the folder, so that it is not said again each period.
    complaint: Option<String>,
}

impl Rotation {
    pub fn new(length: Duration, folder: Folder) -> Self {
        let (file, error, outliner, written, unwritten, complaint) = Default::default();
        Self {
            cadence: Cadence::new(length),
            folder,
            file,
            error,
            outliner,
            written,
            unwritten,
            lost_last: false,
            complaint,
        }
    }

    pub(crate) fn add(&mut self, batch: &Batch) {
        if !self.cadence.is_open() {
            self.file = self.folder.begin(batch).map_err(|error| self.error = Some(error)).ok();
        }
        self.cadence.add(batch);
        self.outliner.add(batch);
        self.write(batch);
    }

    /// A full disk costs the rest of this period, and not those after it.
    fn write(&mut self, batch: &Batch) {
        if let Some(file) = self.file.as_mut().filter(|_| self.error.is_none()) {
            self.error = file.writer.write(batch).err();
        }
    }

    pub(crate) fn hand_on(&mut self, status: &Status) {
        let Some(last) = self.cadence.close() else { return };
        let outline = std::mem::take(&mut self.outliner).finish();
        self.write(&Batch { outline, ..last });
        let finished = self.file.take().map_or(Ok(true), |file| self.folder.finish(file));
        let (added, path) = (self.error.take().map_or(finished, Err), self.folder.path.display());
        self.written += u64::from(added.is_ok());
        self.unwritten += u64::from(added.is_err());
        self.lost_last = added.is_err();
        let complaint = match added {
            Ok(true) => None,
            Ok(false) => Some(format!(
                "{path} cannot be kept under `--max-size`, as the newest file always stays; \
                 raise it, or shorten `--rotate`"
            )),
            Err(error) => Some(format!(
                "cannot write to {path} ({}), so periods are lost until it has room",
                error.kind()
            )),
        };
        if let Some(words) = complaint.as_ref().filter(|_| complaint != self.complaint) {
            status.say(words);
        }
        self.complaint = complaint;
    }

    /// How the last period fared.
    pub(crate) fn saved(&self) -> Saved {
        match &self.complaint {
            Some(complaint) if self.lost_last => Err(complaint.clone()),
            _ if self.written == 0 => Err("there is nothing to write yet".into()),
            _ => Ok(format!("all up to now is in {}", self.folder.path.display())),
        }
    }

    /// Returns whether all was written.
    pub(crate) fn close(self, status: &Status) -> bool {
        let (path, Self { written, unwritten, .. }) = (self.folder.path.display(), &self);
        status.say(&format!("files written to {path}: {written}; lost: {unwritten}"));
        *unwritten == 0
    }
}
