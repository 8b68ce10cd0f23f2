//! The text of a source file that a recording names.
//!
//! A recording may come from anyone, and so may its paths. A file on disk is used only if it has
//! the checksum in the recording, which its maker can have known only by having the file.

use flarewalk_recording::{ChecksumKind, SourceFile};
use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, Prefix};

/// Why a file's text cannot be shown, as a clause about the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    #[error("it is not on this machine; `record --embed-source` puts the text in the recording")]
    Missing,
    #[error("it cannot be read; `record --embed-source` puts the text in the recording")]
    Unreadable,
    #[error("it differs from the file that was compiled; check out that version, or record again")]
    Changed,
    #[error("the debug information has no checksum to prove that it is the file that was compiled")]
    NoChecksum,
}

/// The embedded text, or else that of the file on disk if it is the one that was compiled.
pub fn text(file: &SourceFile) -> Result<Cow<'_, str>, Unavailable> {
    if let Some(text) = &file.text {
        return Ok(text.into());
    } else if file.checksum_kind() == ChecksumKind::None {
        return Err(Unavailable::NoChecksum);
    }
    let path = Path::new(&file.path);
    let metadata = is_local(path).then(|| fs::metadata(path).ok()).flatten();
    // Opening a pipe or a device can block or act. So can reading past the stated size in /proc.
    let len = metadata.filter(fs::Metadata::is_file).ok_or(Unavailable::Missing)?.len();
    if len > SourceFile::MAX_BYTES {
        return Err(Unavailable::Unreadable);
    }
    let bytes = read(path, len).map_err(|_| Unavailable::Unreadable)?;
    file.verify(&bytes).map(Cow::Owned).ok_or(Unavailable::Changed)
}

/// Windows would send the user's credentials to the server that a UNC path names.
fn is_local(path: &Path) -> bool {
    path.components().all(|component| match component {
        Component::Prefix(prefix) => {
            matches!(prefix.kind(), Prefix::Disk(_) | Prefix::VerbatimDisk(_))
        }
        _ => true,
    })
}

fn read(path: &Path, len: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(len).read_to_end(&mut bytes)?;
    Ok(bytes)
}
