//! The names that a library exports. They have no lengths, and most functions have none, so the
//! nearest one before an address is seldom its name.

use crate::demangle::demangle;
use crate::image::Image;
use flarewalk_clr::bytes::Bytes;
use flarewalk_clr::image::Headers;
use iced_x86::{Decoder, DecoderOptions, Mnemonic};

/// How far a function without an entry in the table is followed from its export.
const MAX_LEAF_BYTES: u32 = 4096;

#[derive(Default)]
pub struct Exports {
    /// The export directory, which has the names, and its address.
    directory: (Vec<u8>, u32),
    /// Each function's address and that of its name, in order.
    functions: Vec<(u32, u32)>,
}

impl Exports {
    pub fn load(image: &Image) -> Self {
        Self::parse(image).unwrap_or_default()
    }

    fn parse(image: &Image) -> Option<Self> {
        let place = image.headers.directory(Headers::EXPORTS);
        let bytes = image.read(place.clone())?;
        let at = |rva: u32, skip: usize| {
            Bytes::at(&bytes, rva.checked_sub(place.start)? as usize + skip)
        };
        let mut header = Bytes::at(&bytes, 24)?;
        let (count, addresses) = (header.u32()?, header.u32()?);
        let (mut names, mut ordinals) = (at(header.u32()?, 0)?, at(header.u32()?, 0)?);
        let function =
            |_| Some((at(addresses, 4 * usize::from(ordinals.u16()?))?.u32()?, names.u32()?));
        let mut functions: Vec<_> = (0..count).map_while(function).collect();
        // The names are in alphabetical order, so of two aliases `NtClose` wins over `ZwClose`.
        functions.sort_by_key(|&(address, _)| address);
        functions.dedup_by_key(|&mut (address, _)| address);
        Some(Self { directory: (bytes, place.start), functions })
    }

    pub fn has(&self, name: &str) -> bool {
        self.directory.0.split(|&byte| byte == 0).any(|found| found == name.as_bytes())
    }

    /// `start` is that of the function around the address, if the table has it.
    pub fn name(&self, image: &Image, rva: u32, start: Option<u32>) -> Option<String> {
        let wanted = start.unwrap_or(rva);
        let before =
            &self.functions[..self.functions.partition_point(|&(address, _)| address <= wanted)];
        let &(address, name) = before.last()?;
        let named = address == wanted
            || start.is_none()
                && rva - address < MAX_LEAF_BYTES
                && runs_to_end(&image.read(address..rva)?);
        let rest = self.directory.0.get(name.checked_sub(self.directory.1)? as usize..)?;
        named.then(|| rest.split(|&byte| byte == 0).next().map(demangle))?
    }
}

/// Whether a function that starts with this code goes on after it.
fn runs_to_end(code: &[u8]) -> bool {
    let mut furthest_branch = 0;
    for instruction in Decoder::new(64, code, DecoderOptions::NONE) {
        let mnemonic = instruction.mnemonic();
        let target = instruction.near_branch_target();
        // A plain jump may be a tail call, and so says nothing of where the function ends.
        if !matches!(mnemonic, Mnemonic::Jmp | Mnemonic::Call) && target < MAX_LEAF_BYTES.into() {
            furthest_branch = furthest_branch.max(target);
        }
        if matches!(mnemonic, Mnemonic::Ret | Mnemonic::Jmp | Mnemonic::Int3)
            && furthest_branch < instruction.next_ip()
        {
            return false;
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::runs_to_end;

    #[test]
    fn an_export_does_not_name_what_follows_its_last_return() {
        // test ecx, ecx; jne +1; ret; nop; ret; int3
        let code = [0x85, 0xC9, 0x75, 0x01, 0xC3, 0x90, 0xC3, 0xCC];
        assert!([2, 4, 5, 6].iter().all(|&len| runs_to_end(&code[..len])));
        assert!(!runs_to_end(&code[..7]) && !runs_to_end(&code));
    }
}
