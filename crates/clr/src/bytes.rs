//! A reader of little-endian data that answers `None` past the end.

#[derive(Clone, Copy, Debug)]
pub struct Bytes<'a>(pub &'a [u8]);

impl<'a> Bytes<'a> {
    /// A reader of what `bytes` holds from `offset` on.
    pub fn at(bytes: &'a [u8], offset: usize) -> Option<Self> {
        bytes.get(offset..).map(Self)
    }

    pub fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// An integer as metadata signatures compress it.
    pub fn compressed(&mut self) -> Option<u32> {
        let first = u32::from(self.u8()?);
        let (high, more) = match first {
            0..0x80 => (first, 0),
            0x80..0xC0 => (first & 0x3F, 1),
            _ => (first & 0x1F, 3),
        };
        Some(self.take(more)?.iter().fold(high, |value, &byte| value << 8 | u32::from(byte)))
    }

    /// The code units up to a zero.
    pub fn utf16_units(&mut self) -> Option<&'a [[u8; 2]]> {
        let len = self.0.as_chunks().0.iter().position(|&unit| unit == [0, 0])?;
        Some(&self.take(len * 2 + 2)?.as_chunks().0[..len])
    }

    /// UTF-16 text up to a zero.
    pub fn utf16(&mut self) -> Option<String> {
        let units = self.utf16_units()?.iter().map(|&unit| u16::from_le_bytes(unit));
        Some(
            char::decode_utf16(units).map(|it| it.unwrap_or(char::REPLACEMENT_CHARACTER)).collect(),
        )
    }
}
