//! Enters source files into the recording, with their text if that is wanted.

use crate::access::Access;
use crate::image_cache::ImageCache;
use crate::os;
use flarewalk_recording::{Builder, ChecksumKind, FileId, SourceFile};
use std::fs::{File, Metadata};
use std::io::Read;

const NOT_EMBEDDED: &str = "Some source files could not be read where they were compiled, so their text \
    was left out; `view` and `report` find them in a checkout with `--source FOLDER`.";

/// What a lookup of a line needs besides the tables.
pub(crate) struct Sources<'a> {
    pub out: &'a mut Builder,
    pub access: &'a Access,
    pub images: &'a ImageCache,
}

/// All of a reader's bytes, unless there are more than `limit`.
pub(crate) fn read_all(reader: impl Read, limit: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit.saturating_add(1)).read_to_end(&mut bytes).ok()?;
    (bytes.len() as u64 <= limit).then_some(bytes)
}

pub(crate) fn read_file(file: File, limit: u64) -> Option<Vec<u8>> {
    (file.metadata().ok()?.len() <= limit).then(|| read_all(file, limit))?
}

impl Sources<'_> {
    /// Tells the reader of the recording, once.
    pub fn note(&mut self, note: String) {
        if self.images.is_news(&note) {
            self.out.batch.notes.push(note);
        }
    }

    /// Adds a file whose checksum the compiler gave. `embedded` is the compiler's own copy.
    pub fn checked(
        &mut self,
        mut file: SourceFile,
        embedded: impl FnOnce() -> Option<Vec<u8>>,
    ) -> FileId {
        if self.images.embed_source {
            file.text =
                embedded().and_then(|bytes| file.verify(&bytes)).or_else(|| self.text(&file));
        }
        self.out.file(file)
    }

    fn open(&self, path: &str) -> Option<File> {
        os::is_local(path.as_ref()).then(|| self.access.open(path))?
    }

    fn text(&mut self, file: &SourceFile) -> Option<String> {
        (file.checksum_kind() != ChecksumKind::None).then_some(())?;
        let found = self.open(&file.path).and_then(|found| read_file(found, SourceFile::MAX_BYTES));
        let Some(bytes) = found else {
            self.note(NOT_EMBEDDED.to_owned());
            return None;
        };
        let text = file.verify(&bytes);
        if text.is_none() {
            self.note(format!(
                "{} is not the file that was compiled, so its text was left out.",
                file.path
            ));
        }
        text
    }

    /// Adds a file of which the compiler gave only the path. One that is no newer than the binary
    /// is taken for the one that was compiled.
    pub fn unchecked(&mut self, path: &str, binary: Option<&Metadata>) -> FileId {
        let mut file = SourceFile { path: path.to_owned(), ..SourceFile::default() };
        if let Some(bytes) = binary.and_then(|binary| self.as_old_as(path, binary)) {
            file.set_checksum_kind(ChecksumKind::Sha256);
            file.checksum = ChecksumKind::Sha256.of(&bytes);
            file.text = self.images.embed_source.then(|| file.verify(&bytes)).flatten();
        }
        self.out.file(file)
    }

    fn as_old_as(&mut self, path: &str, binary: &Metadata) -> Option<Vec<u8>> {
        let file = self.open(path)?;
        // A binary may name any path, and must not gain this process's right to read it.
        let found = file.metadata().ok().filter(|found| os::is_open_to_owner_of(found, binary))?;
        if found.modified().ok()? > binary.modified().ok()? {
            self.note(format!(
                "{path} is newer than the binary that was built from it, so its text is not used."
            ));
            return None;
        }
        read_file(file, SourceFile::MAX_BYTES)
    }
}
