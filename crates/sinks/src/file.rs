//! A plain recording.

use crate::{Delivered, Output, Reserved, Status};
use flarewalk_collect::{Progress, Sink};
use flarewalk_recording::{Batch, Writer};
use std::fs::File;
use std::io;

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
