//! Finds the text of a source file, where it was compiled or in a checkout somewhere else.
//!
//! The page names a file only by its id. Whatever path the recording gives for it,
//! [`source::find`] yields nothing that lacks the recorded checksum.

use flarewalk_formats::source::{self, Unavailable};
use flarewalk_query::page::wire::SourceText;
use flarewalk_recording::SourceFile;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

const ELSEWHERE: &str = "Name the folder of a checkout of that version, here or with \
     `flarewalk view --source FOLDER`, or record with `--embed-source`.";

/// The folders that the user has named, the latest first.
#[derive(Default)]
pub struct Checkouts(Mutex<Vec<PathBuf>>);

impl Checkouts {
    pub fn add(&self, folder: PathBuf) -> Result<(), String> {
        let folder = source::checkout(folder)?;
        let mut folders = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        folders.retain(|known| *known != folder);
        folders.insert(0, folder);
        Ok(())
    }

    pub fn text(&self, file: &SourceFile) -> SourceText {
        let folders = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        match source::find(file, &folders) {
            (path, Ok(text)) => {
                let (text, read_from) = (Some(text.into_owned()), Some(path));
                SourceText { text, read_from, ..SourceText::default() }
            }
            (path, Err(why)) => explain(&path, why, &folders),
        }
    }
}

fn explain(path: &str, why: Unavailable, folders: &[PathBuf]) -> SourceText {
    let problem = match why {
        Unavailable::Missing => {
            let tried = folders.iter().map(|folder| format!(", nor under {}", folder.display()));
            format!("{path} is not on this machine{}.", tried.collect::<String>())
        }
        Unavailable::Changed => format!("{path} differs from the file that was compiled."),
        Unavailable::Unreadable => {
            format!("{path} cannot be read, or is over {} MiB.", SourceFile::MAX_BYTES >> 20)
        }
        Unavailable::NoChecksum => {
            let problem = "The recording has no checksum to prove that a file is the one that was \
                           compiled, so none is shown.";
            let cure = "Record again on a machine that has the source files that were built.";
            return SourceText { problem: problem.into(), cure: cure.into(), ..Default::default() };
        }
    };
    SourceText { problem, cure: ELSEWHERE.into(), findable: true, ..SourceText::default() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use flarewalk_recording::ChecksumKind;
    use std::fs;
    use std::path::Path;

    const TEXT: &str = "class Cart {}\n";

    fn compiled(path: impl AsRef<Path>, text: &[u8]) -> SourceFile {
        SourceFile {
            path: path.as_ref().display().to_string(),
            checksum_kind: ChecksumKind::Sha256.into(),
            checksum: ChecksumKind::Sha256.of(text),
            text: None,
        }
    }

    #[test]
    fn a_file_is_served_only_with_its_checksum() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("Cart.cs");
        fs::write(&path, TEXT).unwrap();
        let checkouts = Checkouts::default();
        checkouts.add(folder.path().into()).unwrap();
        let right = compiled(&path, TEXT.as_bytes());
        assert_eq!(checkouts.text(&right).text.unwrap(), TEXT);

        let crafted = [
            (compiled(&path, b"a guess"), "differs"),
            (SourceFile { checksum: Vec::new(), ..right.clone() }, "differs"),
            (SourceFile { checksum: right.checksum[..1].into(), ..right.clone() }, "differs"),
            (SourceFile { checksum_kind: 0, checksum: Vec::new(), ..right.clone() }, "no checksum"),
            (
                SourceFile { checksum_kind: 99, checksum: Vec::new(), ..right.clone() },
                "no checksum",
            ),
            (compiled(folder.path(), b""), "not on this machine"),
        ];
        for (file, why) in crafted {
            let answer = checkouts.text(&file);
            assert!(answer.text.is_none() && answer.problem.contains(why), "{answer:?}");
        }
    }

    #[test]
    fn a_file_past_the_limit_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(SourceFile::MAX_BYTES + 1).unwrap();
        let answer = Checkouts::default().text(&compiled(file.path(), b""));
        assert!(answer.problem.contains("over 16 MiB"), "{answer:?}");
    }

    #[cfg(unix)]
    #[test]
    fn a_pipe_is_never_opened() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("Pipe.cs");
        nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU).unwrap();
        assert_eq!(Checkouts::default().text(&compiled(path, b"")).text, None);
    }

    #[test]
    fn a_checkout_serves_a_path_from_another_system() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("Shop")).unwrap();
        fs::write(folder.path().join("Shop/Cart.cs"), TEXT).unwrap();
        fs::write(folder.path().join("Cart.cs"), "another file of that name").unwrap();
        for path in [r"Q:\build\Shop\Cart.cs", "/_/src/Shop/obj/../Cart.cs"] {
            let (checkouts, file) = (Checkouts::default(), compiled(path, TEXT.as_bytes()));
            let missing = checkouts.text(&file);
            assert!(missing.findable && missing.problem.starts_with(path), "{missing:?}");
            checkouts.add(folder.path().into()).unwrap();
            assert_eq!(checkouts.text(&file).text.unwrap(), TEXT);
        }
        let file = folder.path().join("Cart.cs");
        assert!(Checkouts::default().add(file).unwrap_err().contains("not a folder"));
    }
}
