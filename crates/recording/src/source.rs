//! Where in the source a frame was.
//!
//! The field tags are the file format. Add tags; never change or reuse one.

use crate::tables::{FileId, TextId};
use prost::{Enumeration, Message};
use sha2::Digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Enumeration)]
pub enum ChecksumKind {
    /// Nothing can prove a file to be this one, so none may be shown for it.
    None = 0,
    Md5 = 1,
    Sha1 = 2,
    Sha256 = 3,
    /// The file is no source, but a Portable PDB that was not at hand, and this is its id.
    PdbId = 4,
}

impl ChecksumKind {
    pub fn of(self, bytes: &[u8]) -> Vec<u8> {
        match self {
            Self::None | Self::PdbId => Vec::new(),
            Self::Md5 => md5::Md5::digest(bytes).to_vec(),
            Self::Sha1 => sha1::Sha1::digest(bytes).to_vec(),
            Self::Sha256 => sha2::Sha256::digest(bytes).to_vec(),
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct SourceFile {
    /// As the compiler saw it, which may have been on another machine and OS.
    #[prost(string, tag = "1")]
    pub path: String,
    #[prost(enumeration = "ChecksumKind", tag = "2")]
    pub checksum_kind: i32,
    #[prost(bytes = "vec", tag = "3")]
    pub checksum: Vec<u8>,
    /// Only with `--embed-source`.
    #[prost(string, optional, tag = "4")]
    pub text: Option<String>,
}

impl SourceFile {
    /// Larger files are neither embedded nor shown.
    pub const MAX_BYTES: u64 = 16 << 20;

    /// The text of `bytes`, if they are the file that was compiled. Git may have changed the line
    /// ends since, which moves no line.
    pub fn verify(&self, bytes: &[u8]) -> Option<String> {
        let kind = self.checksum_kind();
        let matches = |bytes: &[u8]| !self.checksum.is_empty() && kind.of(bytes) == self.checksum;
        let lines = || {
            let lines = bytes.split(|&byte| byte == b'\n');
            lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line)).collect::<Vec<_>>()
        };
        (matches(bytes) || [&b"\n"[..], b"\r\n"].iter().any(|end| matches(&lines().join(*end))))
            .then(|| encoding_rs::UTF_8.decode(bytes).0.into_owned())
    }
}

/// A line of source, in one compiled form of its method.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
pub struct Location {
    #[prost(uint32, tag = "1")]
    pub file: FileId,
    /// From 1, or 0 if only the file is known.
    #[prost(uint32, tag = "2")]
    pub line: u32,
    /// In words, such as `tier 1` or `precompiled`. Native code has none.
    #[prost(uint32, optional, tag = "3")]
    pub tier: Option<TextId>,
    /// In a PDB that was not at hand, the row of the method, and `line` is then 1 more than the IL
    /// offset. Otherwise 0.
    #[prost(uint32, tag = "4")]
    pub method: u32,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compiled_from(bytes: &[u8]) -> SourceFile {
        let (checksum_kind, checksum) = (ChecksumKind::Sha256, ChecksumKind::Sha256.of(bytes));
        SourceFile { checksum_kind: checksum_kind.into(), checksum, ..SourceFile::default() }
    }

    #[test]
    fn only_the_compiled_file_passes_whatever_its_line_ends() {
        assert_eq!(compiled_from(b"a\r\nb\r\n").verify(b"a\nb\n").unwrap(), "a\nb\n");
        assert!(compiled_from(b"a\nb\n").verify(b"a\r\nb\r\n").is_some());
        assert_eq!(compiled_from(b"a\nb\n").verify(b"a\n\nb\n"), None);
        assert_eq!(SourceFile::default().verify(b""), None);
    }

    #[test]
    fn a_byte_order_mark_gives_the_encoding() {
        for bytes in [&b"\xEF\xBB\xBF\xC3\xA9"[..], b"\xFF\xFE\xE9\0"] {
            assert_eq!(compiled_from(bytes).verify(bytes).unwrap(), "é");
        }
    }
}
