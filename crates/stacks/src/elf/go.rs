//! The table of functions that Go keeps for its own tracebacks, and so in a stripped program too.
//! This is its form since Go 1.20.

use super::image::Image;
use super::rule::Rule;
use flarewalk_clr::bytes::Bytes;
use std::sync::Arc;

const MAGIC: u32 = 0xFFFF_FFF1;
/// A function is the first of its stack, or moves to another stack.
const STARTS_STACK: u8 = 0b11;

pub struct GoTable {
    bytes: Arc<[u8]>,
    text: u64,
    count: usize,
    /// Where its parts start.
    names: usize,
    values: usize,
    functions: usize,
}

impl GoTable {
    pub fn load(image: &Image) -> Option<Self> {
        let bytes = [".gopclntab", ".data.rel.ro.gopclntab"]
            .iter()
            .find_map(|it| image.section_bytes(it))?;
        let field = |index: usize| Bytes::at(&bytes, 8 + 8 * index)?.u64();
        let offset =
            |index| field(index).filter(|&it| it <= bytes.len() as u64).map(|it| it as usize);
        (Bytes(&bytes).u32()? == MAGIC).then_some(())?;
        let (count, names, values, functions) = (offset(0)?, offset(3)?, offset(6)?, offset(7)?);
        // Where the loader fills the start in, it is the section's only if no C code lies there too.
        let len = u64::from(Bytes::at(&bytes, functions + 8 * count)?.u32()?);
        let whole =
            image.section(".text").filter(|it| it.size.abs_diff(len) <= 64).map(|it| it.address);
        let text = field(2).filter(|&start| start != 0).or(whole)?;
        Some(Self { bytes, text, count, names, values, functions })
    }

    /// The record of the function around an address, and how far into the function that is.
    fn find(&self, address: u64) -> Option<(&[u8], u32)> {
        let offset = u32::try_from(address.checked_sub(self.text)?).ok()?;
        let tail = self.bytes.get(self.functions..)?;
        let index = tail.as_chunks::<8>().0.get(..=self.count)?;
        let after = index.partition_point(|entry| Bytes(entry).u32() <= Some(offset));
        let mut entry = Bytes(&index[after.checked_sub(1).filter(|&at| at < self.count)?]);
        let (start, record) = (entry.u32()?, entry.u32()?);
        Some((tail.get(record as usize..)?, offset.checked_sub(start)?))
    }

    pub fn name(&self, address: u64) -> Option<String> {
        let at = Bytes::at(self.find(address)?.0, 4)?.u32()?;
        let name = self.bytes.get(self.names + at as usize..)?.split(|&byte| byte == 0).next()?;
        Some(String::from_utf8_lossy(name).into_owned())
    }

    pub fn rule(&self, address: u64) -> Option<Rule> {
        let (record, within) = self.find(address)?;
        if record.get(41)? & STARTS_STACK != 0 {
            return Some(Rule::Root);
        }
        let at = Bytes::at(record, 16)?.u32().filter(|&at| at != 0)?;
        // Pairs of a change in the frame's size, and the count of code units for which that size holds.
        let mut pairs = self.bytes.get(self.values + at as usize..)?;
        let mut next = || prost::encoding::decode_varint(&mut pairs).ok();
        let (mut size, mut end) = (-1i64, 0u64);
        while end <= within.into() {
            let change = next().filter(|&change| change != 0)?;
            size = size.wrapping_add((change >> 1) as i64 ^ -((change & 1) as i64));
            end = end.saturating_add(next()?.saturating_mul(self.bytes[6].into()));
        }
        Some(Rule::of_go(size.try_into().ok()?))
    }
}
