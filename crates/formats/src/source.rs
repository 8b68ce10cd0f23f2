//! The text of a source file that a recording names.
//!
//! A recording may come from anyone, and so may its paths. A file on disk is used only if it has
//! the checksum in the recording, which its maker can have known only by having the file.

use flarewalk_recording::{ChecksumKind, SourceFile};
use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf, Prefix};

/// The most folders between a checkout and a file in it.
const MAX_DEPTH: usize = 32;

/// Why a file's text cannot be shown, as a clause about the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    #[error(
        "it is not on this machine; name a checkout with `--source FOLDER`, or record with `--embed-source`"
    )]
    Missing,
    #[error("it cannot be read; `record --embed-source` puts the text in the recording")]
    Unreadable,
    #[error("it differs from the file that was compiled; check out that version, or record again")]
    Changed,
    #[error("the debug information has no checksum to prove that it is the file that was compiled")]
    NoChecksum,
}

/// Checks a folder that the user has named for [`find`].
pub fn checkout(folder: PathBuf) -> Result<PathBuf, String> {
    if !folder.is_dir() {
        return Err(format!("{} is not a folder; name the top of a checkout", folder.display()));
    }
    Ok(folder)
}

/// Looks in the recording, in the checkouts, where the file was compiled, and under the current
/// folder. The path is that of the file that was used, or of the first that was refused.
pub fn find<'a>(
    file: &'a SourceFile,
    checkouts: &[PathBuf],
) -> (String, Result<Cow<'a, str>, Unavailable>) {
    if file.text.is_some() {
        return (file.path.clone(), text(file));
    }
    let named = checkouts.iter().flat_map(|folder| candidates(folder, &file.path));
    let named = named.chain([PathBuf::from(&file.path)]).map(|path| (path, true));
    // A file of the same name under the current folder may well be another, so it is no news if it
    // differs.
    let here = std::env::current_dir().into_iter().flat_map(|cwd| candidates(&cwd, &file.path));

    let mut refused = None;
    for (path, is_news) in named.chain(here.map(|path| (path, false))) {
        let candidate = SourceFile { path: path.display().to_string(), ..file.clone() };
        match text(&candidate).map(Cow::into_owned) {
            Ok(text) => return (candidate.path, Ok(text.into())),
            Err(Unavailable::Missing) => {}
            Err(why) => refused = refused.or(is_news.then_some((candidate.path, Err(why)))),
        }
    }
    refused.unwrap_or((file.path.clone(), Err(Unavailable::Missing)))
}

/// Each ending of a path from any system, under `folder`, the longest first. None leaves `folder`.
fn candidates(folder: &Path, recorded: &str) -> Vec<PathBuf> {
    let mut names = Vec::new();
    for name in recorded.split(['/', '\\']) {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            // On Windows, this would be a drive or a stream.
            _ if name.contains(':') => names.clear(),
            _ => names.push(name),
        }
    }
    let starts = names.len().saturating_sub(MAX_DEPTH)..names.len();
    starts.map(|start| folder.join(names[start..].iter().collect::<PathBuf>())).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_candidate_leaves_its_checkout() {
        let top = Path::new("top");
        for path in ["../../a/b", r"..\a\..\..\a\b", r"\\a\b", r"x\C:\a\b", r"\\?\C:\a\b"] {
            assert_eq!(candidates(top, path), [top.join("a/b"), top.join("b")], "{path}");
        }
        assert_eq!(candidates(top, &"a/".repeat(10_000)).len(), MAX_DEPTH);
    }
}
