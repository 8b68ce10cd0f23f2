//! The IL offsets of precompiled code, from the debug info section of a ReadyToRun image.

use super::native_format::{array_element, unsigned};
use flarewalk_clr::bytes::Bytes;
use flarewalk_protocol::Mapping;

/// From this major version of the format, the entries are packed into bit fields.
const PACKED_VERSION: u16 = 16;
/// IL offsets are stored with this much added, for the three negative ones.
const IL_BIAS: u32 = 3;

/// Reads bit fields, lowest bit first.
struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl Bits<'_> {
    fn take(&mut self, len: u32) -> Option<u32> {
        (len <= 32).then_some(())?;
        (0..len).try_fold(0, |value, index| {
            let bit = self.bytes.get(self.position / 8)? >> (self.position % 8) & 1;
            self.position += 1;
            Some(value | u32::from(bit) << index)
        })
    }

    /// Three bits to a nibble, highest first. The fourth says that more follow.
    fn number(&mut self) -> Option<u32> {
        let mut value = 0u32;
        loop {
            let nibble = self.take(4)?;
            value = value.checked_mul(8)? | nibble & 7;
            if nibble & 8 == 0 {
                return Some(value);
            }
        }
    }

    fn align(&mut self) {
        self.position = self.position.next_multiple_of(8);
    }
}

/// The mappings of the method that starts with a function.
pub fn mappings(section: &[u8], version: u16, function: u32) -> Option<Vec<Mapping>> {
    let mut entry = array_element(section, function)?;
    let position = section.len() - entry.0.len();
    // Methods with the same data share it.
    let data = match unsigned(&mut entry)? {
        0 => entry,
        back => Bytes::at(section, position.checked_sub(back as usize)?)?,
    };
    let mut header = Bits { bytes: data.0, position: 0 };
    let (len, _variables_len) = (header.number()?, header.number()?);
    let bytes = Bytes::at(data.0, header.position.div_ceil(8))?.take(len as usize)?;
    entries(Bits { bytes, position: 0 }, version >= PACKED_VERSION)
}

fn entries(mut bits: Bits, packed: bool) -> Option<Vec<Mapping>> {
    let count = bits.number()?;
    let mut widths = None;
    if packed {
        widths = Some((bits.number()?.checked_add(1)?, bits.number()?.checked_add(1)?));
        bits.align();
    }
    let (mut offset, mut mappings) = (0u32, Vec::new());
    for _ in 0..count {
        let (marks_call, step, il) = match widths {
            Some((step, il)) => (bits.take(2)? & 1 != 0, bits.take(step)?, bits.take(il)?),
            None => {
                let (step, il) = (bits.number()?, bits.number()?);
                (bits.number()? & 0x10 != 0, step, il)
            }
        };
        offset = offset.checked_add(step)?;
        mappings.extend(
            Mapping::from_runtime(offset, il.wrapping_sub(IL_BIAS), 0).filter(|_| !marks_call),
        );
    }
    Some(mappings)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(bytes: &[u8], packed: bool) -> Option<Vec<(u32, Option<u32>)>> {
        let mappings = entries(Bits { bytes, position: 0 }, packed)?;
        Some(mappings.iter().map(|mapping| (mapping.offset, mapping.il)).collect())
    }

    /// Both hold a prologue, IL offset 6 at 4, and an epilogue at 7.
    #[test]
    fn both_encodings_give_the_same_mappings() {
        let expected = Some(vec![(0, Some(0)), (4, Some(6))]);
        assert_eq!(decode(&[0x03, 0x21, 0x94, 0x21, 0x03, 0x02], false), expected);
        assert_eq!(decode(&[0x23, 0x03, 0x22, 0x64, 0x3A, 0x00], true), expected);
    }

    #[test]
    fn a_count_beyond_the_data_is_refused() {
        assert_eq!(decode(&[0xFF, 0xFF, 0xFF, 0xFF, 0x07, 0x00, 0x00], true), None);
    }
}
