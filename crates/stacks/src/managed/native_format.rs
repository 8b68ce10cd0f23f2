//! The compact arrays and hash tables of ReadyToRun images. Offsets count from a section's start.

use flarewalk_clr::bytes::Bytes;

/// A number, and how many bits it was stored in. The low bits of the first byte give the length.
fn varint(bytes: &mut Bytes) -> Option<(u32, u32)> {
    let len = bytes.0.first()?.trailing_ones() + 1;
    if len > 4 {
        return bytes.u8().and(bytes.u32()).map(|value| (value, 32));
    }
    let raw =
        bytes.take(len as usize)?.iter().rev().fold(0, |raw, &byte| raw << 8 | u32::from(byte));
    Some((raw >> len, 7 * len))
}

pub fn unsigned(bytes: &mut Bytes) -> Option<u32> {
    varint(bytes).map(|(value, _)| value)
}

fn signed(bytes: &mut Bytes) -> Option<i32> {
    varint(bytes).map(|(value, bits)| (value << (32 - bits)) as i32 >> (32 - bits))
}

/// An entry of a table of offsets that are 1, 2 or 4 bytes wide.
fn offset_at(table: &[u8], index: usize, width_code: u32) -> Option<usize> {
    let width = 1 << width_code.min(2);
    let entry = Bytes::at(table, index * width)?.take(width)?;
    Some(entry.iter().rev().fold(0, |offset, &byte| offset << 8 | usize::from(byte)))
}

/// The elements of a sparse array, each with its index.
pub fn array(section: &[u8]) -> impl Iterator<Item = (u32, Bytes<'_>)> {
    let mut body = Bytes(section);
    let header = unsigned(&mut body).unwrap_or(0);
    // Every block of 16 elements takes at least a byte, which bounds what a bad header can claim.
    let len = (header >> 2).min((section.len() as u32).saturating_mul(16));
    (0..len).filter_map(move |index| Some((index, element(body.0, header & 3, index)?)))
}

/// One element of a sparse array.
pub fn array_element(section: &[u8], index: u32) -> Option<Bytes<'_>> {
    let mut body = Bytes(section);
    let header = unsigned(&mut body).filter(|header| index < header >> 2)?;
    element(body.0, header & 3, index)
}

/// Each block is a binary tree over the low four bits of the index.
fn element(body: &[u8], width_code: u32, index: u32) -> Option<Bytes<'_>> {
    let mut node = Bytes::at(body, offset_at(body, index as usize / 16, width_code)?)?;
    for bit in [8, 4, 2, 1] {
        let mut after = node;
        let value = unsigned(&mut after)?;
        node = match (index & bit != 0, value & 3) {
            (true, 2 | 3) => Bytes::at(node.0, value as usize >> 2)?,
            (false, 1 | 3) => after,
            (_, 0) if value >> 2 == index % 16 => return Some(after),
            _ => return None,
        };
    }
    Some(node)
}

/// The offset of every value in a hash table.
pub fn hashed_values(section: &[u8]) -> Option<Vec<usize>> {
    let (&header, body) = section.split_first()?;
    let bucket = |index| offset_at(body, index, u32::from(header & 3));
    let end = bucket(1 << (header >> 2).min(30))?;
    let mut entries = Bytes(body.get(bucket(0)?..end)?);
    let mut values = Vec::new();
    while entries.u8().is_some() {
        let position = 1 + end - entries.0.len();
        values.push(position.checked_add_signed(signed(&mut entries)? as isize)?);
    }
    Some(values)
}
