//! A Portable PDB: the line of each IL offset, and the files that the lines are in.

use crate::image::MAX_READ_BYTES;
use crate::sources::read_all;
use flarewalk_clr::bytes::Bytes;
use flarewalk_clr::metadata::{Metadata, table};
use flarewalk_clr::profiling::Guid;
use flarewalk_recording::{ChecksumKind, SourceFile};
use flate2::bufread::DeflateDecoder;

const CHECKSUMS: [(Guid, ChecksumKind); 3] = [
    (Guid::new(0x406EA660_64CF_4C82_B6F0_42D48172A799), ChecksumKind::Md5),
    (Guid::new(0xFF1816EC_AA5E_4D10_87F7_6F4963833460), ChecksumKind::Sha1),
    (Guid::new(0x8829D00F_11B8_4213_878B_770E8597AC16), ChecksumKind::Sha256),
];
const EMBEDDED_SOURCE: Guid = Guid::new(0x0E8A571B_6926_466E_B4AD_8AB04611F5FE);
/// No system has longer paths.
const MAX_PATH_BYTES: usize = 1 << 16;

pub struct Pdb(Metadata);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line {
    pub document: u32,
    pub number: u32,
}

impl Pdb {
    pub fn parse(bytes: Vec<u8>) -> Option<Self> {
        Metadata::parse(bytes).map(Self)
    }

    /// From the form that it has within an assembly.
    pub fn unpack(packed: &[u8]) -> Option<Self> {
        let mut packed = Bytes(packed.strip_prefix(b"MPDB")?);
        let len = packed.u32().filter(|&len| len as usize <= MAX_READ_BYTES)?;
        Self::parse(read_all(DeflateDecoder::new(packed.0), len.into())?)
    }

    pub fn id(&self) -> Option<&[u8]> {
        self.0.pdb_id()
    }

    /// The statement at an IL offset. As in an exception's stack trace, code that the compiler
    /// hides belongs to the statement before it, which for the end of an `await` is that `await`.
    pub fn line(&self, method: u32, il: u32) -> Option<Line> {
        let document = self.0.cell(table::METHOD_DEBUG_INFO, method, 0)?;
        line_at(self.0.blob(table::METHOD_DEBUG_INFO, method, 1)?, document, il)
    }

    /// If the offset is unknown, the method's file with line 0.
    pub fn line_or_file(&self, method: u32, il: Option<u32>) -> Option<Line> {
        il.and_then(|il| self.line(method, il))
            .or_else(|| Some(Line { number: 0, ..self.line(method, 0)? }))
    }

    pub fn document(&self, row: u32) -> Option<SourceFile> {
        let mut name = self.0.blob(table::DOCUMENT, row, 0)?;
        let separator = Some(name.u8()?).filter(|&separator| separator != 0);
        let mut path = Vec::new();
        while let Some(part) = name.compressed() {
            path.extend(self.0.blob_at(part)?.0);
            path.extend(separator.filter(|_| !name.0.is_empty()));
            (path.len() <= MAX_PATH_BYTES).then_some(())?;
        }
        let algorithm = self.guid(table::DOCUMENT, row, 1);
        let kind = CHECKSUMS.iter().find(|(known, _)| Some(*known) == algorithm);
        Some(SourceFile {
            path: String::from_utf8_lossy(&path).into_owned(),
            checksum_kind: kind.map_or(ChecksumKind::None, |&(_, kind)| kind).into(),
            checksum: self.0.blob(table::DOCUMENT, row, 2)?.0.to_vec(),
            text: None,
        })
    }

    pub fn embedded_source(&self, document: u32) -> Option<Vec<u8>> {
        const DOCUMENT_TAG: u32 = 22;
        let mut rows = self.0.rows_with(table::CUSTOM_DEBUG_INFO, 0, document << 5 | DOCUMENT_TAG);
        let row =
            rows.find(|&row| self.guid(table::CUSTOM_DEBUG_INFO, row, 1) == Some(EMBEDDED_SOURCE))?;
        let mut value = self.0.blob(table::CUSTOM_DEBUG_INFO, row, 2)?;
        match value.u32()? {
            0 => read_all(value.0, SourceFile::MAX_BYTES),
            _ => read_all(DeflateDecoder::new(value.0), SourceFile::MAX_BYTES),
        }
    }

    fn guid(&self, table: usize, row: u32, column: usize) -> Option<Guid> {
        let mut bytes = Bytes(self.0.guid(table, row, column)?);
        Some(Guid(bytes.u32()?, bytes.u16()?, bytes.u16()?, bytes.0.try_into().ok()?))
    }
}

/// Reads a method's sequence points. Code before the first visible one belongs to it.
fn line_at(mut points: Bytes, mut document: u32, il: u32) -> Option<Line> {
    let _local_signature = points.compressed()?;
    if document == 0 {
        document = points.compressed()?;
    }
    let (mut offset, mut found): (Option<u32>, Option<Line>) = (None, None);
    while let Some(step) = points.compressed() {
        if step == 0 && offset.is_some() {
            document = points.compressed()?;
            continue;
        }
        offset = Some(offset.unwrap_or(0).checked_add(step)?);
        if offset > Some(il) && found.is_some() {
            break;
        }
        let (lines, columns) = (points.compressed()?, points.compressed()?);
        if (lines, columns) != (0, 0) {
            let number = match found {
                Some(last) => last.number.checked_add_signed(signed(&mut points)?)?,
                None => points.compressed()?,
            };
            let _column = points.compressed()?;
            found = Some(Line { document, number });
        }
    }
    found.filter(|line| line.number > 0)
}

/// The sign is in the lowest bit of however many the number takes.
fn signed(bytes: &mut Bytes) -> Option<i32> {
    let bits = match bytes.0.first()? {
        0..0x80 => 6,
        0x80..0xC0 => 13,
        _ => 28,
    };
    let raw = bytes.compressed()? as i32;
    Some((raw >> 1) - ((raw & 1) << bits))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_code_belongs_to_the_statement_before() {
        let hidden_at_0 = [0, 0, 0];
        let line_40_at_4 = [4, 0, 9, 40, 5];
        let hidden_at_10 = [6, 0, 0];
        let document_2 = [0, 2];
        let line_37_at_12 = [2, 0, 9, 0x7B, 0];
        let points =
            [&[0][..], &hidden_at_0, &line_40_at_4, &hidden_at_10, &document_2, &line_37_at_12]
                .concat();
        let at = |il| line_at(Bytes(&points), 1, il).map(|line| (line.document, line.number));
        assert_eq!([at(0), at(4), at(11)], [Some((1, 40)); 3]);
        assert_eq!([at(12), at(900)], [Some((2, 37)); 2]);
        assert_eq!(line_at(Bytes(&points[..4]), 1, 0), None);
    }
}
