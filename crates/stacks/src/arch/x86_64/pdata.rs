//! The table of functions in `.pdata`, and the unwind codes that it points to.

use crate::arch::unwind_codes::Rule;
use crate::image::Image;
use flarewalk_clr::bytes::Bytes;
use flarewalk_clr::image::Headers;
use std::ops::Range;

const CHAINED: u8 = 4 << 3;
/// Windows itself gives up on a longer chain.
const MAX_CHAIN: usize = 32;

#[derive(Clone, Copy)]
struct Entry {
    start: u32,
    end: u32,
    unwind_info: u32,
}

impl Entry {
    const BYTES: u32 = 12;

    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut bytes = Bytes(bytes);
        Some(Self { start: bytes.u32()?, end: bytes.u32()?, unwind_info: bytes.u32()? })
    }
}

pub struct Functions(Vec<Entry>);

impl Functions {
    pub fn load(image: &Image) -> Self {
        let table = image.read(image.headers.directory(Headers::EXCEPTIONS)).unwrap_or_default();
        Self(table.chunks(Entry::BYTES as usize).filter_map(Entry::parse).collect())
    }

    /// The start and the codes of the part around an address, then of each that it is chained to.
    fn chain(&self, image: &Image, rva: u32) -> Option<Vec<(u32, Vec<u8>)>> {
        let before = &self.0[..self.0.partition_point(|entry| entry.start <= rva)];
        let mut entry = *before.last().filter(|entry| rva < entry.end)?;
        let mut chain = Vec::new();
        for _ in 0..MAX_CHAIN {
            // An odd address is that of another entry, which stands for this one.
            let mut next = entry.unwind_info & !1;
            if next == entry.unwind_info {
                let header = image.read_from(entry.unwind_info, 4)?;
                let count = u32::from(header[2]);
                chain.push((entry.start, image.read_from(entry.unwind_info, 4 + 2 * count)?));
                if header[0] & CHAINED == 0 {
                    return Some(chain);
                }
                next = next.checked_add(4 + 2 * count.next_multiple_of(2))?;
            }
            entry = Entry::parse(&image.read_from(next, Entry::BYTES)?)?;
        }
        None
    }

    pub fn rule(&self, image: &Image, rva: u32) -> Option<Rule> {
        let chain = self.chain(image, rva)?;
        let ((start, own), earlier) = chain.split_first()?;
        let rule = Rule::parse(own, rva.wrapping_sub(*start))?;
        earlier.iter().try_fold(rule, |rule, (_, codes)| rule.and(codes, u32::MAX))
    }

    /// The part of a function that an address is in.
    pub fn part(&self, rva: u32) -> Option<Range<u32>> {
        let before = &self.0[..self.0.partition_point(|entry| entry.start <= rva)];
        before.last().filter(|entry| rva < entry.end).map(|entry| entry.start..entry.end)
    }

    /// Where the function starts that an address is in some part of.
    pub fn start(&self, image: &Image, rva: u32) -> Option<u32> {
        Some(self.chain(image, rva)?.last()?.0)
    }
}
