//! Finds the call frame information for an address, in `.eh_frame` or `.debug_frame`.

use super::image::{Image, Reader, reader};
use super::rule::Rule;
use crate::arch::Registers;
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, ParsedEhFrameHdr,
    UnwindContext, UnwindSection,
};
use std::cell::OnceCell;
use std::ops::Range;

/// It has the instruction that tells of a signed return address, which no other processor uses.
const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;

type Fde = gimli::FrameDescriptionEntry<Reader>;

/// A function whose frame is found through the frame pointer.
pub struct FramePointerFunction {
    pub code: Range<u64>,
    /// The first address at which that points at the frame.
    pub framed_from: u64,
}

pub struct Cfi {
    eh_frame: Option<Table<EhFrame<Reader>>>,
    debug_frame: Option<Table<DebugFrame<Reader>>>,
}

impl Cfi {
    pub fn load(image: &Image) -> Self {
        let debug_frame = image.section_bytes(".debug_frame").map(|bytes| {
            let mut section = DebugFrame::from(reader(bytes));
            section.set_address_size(8);
            section.set_vendor(VENDOR);
            Table { section, bases: BaseAddresses::default(), header: None, index: OnceCell::new() }
        });
        Self { eh_frame: eh_frame(image), debug_frame }
    }

    pub fn rule(&self, address: u64) -> Option<Rule> {
        (self.eh_frame.as_ref().and_then(|table| table.rule(address)))
            .or_else(|| self.debug_frame.as_ref()?.rule(address))
    }

    pub fn function(&self, address: u64) -> Option<Range<u64>> {
        (self.eh_frame.as_ref().and_then(|table| table.fde(address)))
            .or_else(|| self.debug_frame.as_ref()?.fde(address))
            .map(|fde| fde.initial_address()..fde.end_address())
    }

    pub fn frame_pointer_function(&self, address: u64) -> Option<FramePointerFunction> {
        (self.eh_frame.as_ref().and_then(|table| table.frame_pointer_function(address)))
            .or_else(|| self.debug_frame.as_ref()?.frame_pointer_function(address))
    }
}

fn eh_frame(image: &Image) -> Option<Table<EhFrame<Reader>>> {
    let mut bases = BaseAddresses::default();
    let header = image.eh_frame_hdr.and_then(|(address, size)| {
        bases = bases.clone().set_eh_frame_hdr(address);
        EhFrameHdr::from(reader(image.loaded(address, size)?)).parse(&bases, 8).ok()
    });
    let (address, size) = match image.section(".eh_frame") {
        Some(section) => (section.address, section.size),
        None => (header.as_ref()?.eh_frame_ptr().direct().ok()?, u64::MAX),
    };
    let mut section = EhFrame::from(reader(image.loaded(address, size)?));
    section.set_vendor(VENDOR);
    Some(Table { section, bases: bases.set_eh_frame(address), header, index: OnceCell::new() })
}

struct Table<S> {
    section: S,
    bases: BaseAddresses,
    /// The linker's sorted index, if it wrote one.
    header: Option<ParsedEhFrameHdr<Reader>>,
    /// Otherwise ours: each function's start, and the offset of its entry.
    index: OnceCell<Vec<(u64, usize)>>,
}

impl<S: UnwindSection<Reader>> Table<S> {
    fn fde(&self, address: u64) -> Option<Fde> {
        let offset = match self.header.as_ref().and_then(|header| header.table()) {
            Some(table) => {
                let entry = table.lookup(address, &self.bases).ok()?.direct().ok()?;
                entry.checked_sub(self.bases.eh_frame.section?)? as usize
            }
            None => {
                let index = self.index.get_or_init(|| self.build_index());
                index[index.partition_point(|&(start, _)| start <= address).checked_sub(1)?].1
            }
        };
        let fde = self.section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset);
        fde.ok().filter(|fde| fde.contains(address))
    }

    fn build_index(&self) -> Vec<(u64, usize)> {
        let mut index = Vec::new();
        let mut entries = self.section.entries(&self.bases);
        while let Ok(Some(entry)) = entries.next() {
            // The linker leaves the entries of functions that it dropped at address zero.
            if let CieOrFde::Fde(partial) = entry
                && let Ok(fde) = partial.parse(S::cie_from_offset)
                && fde.initial_address() != 0
            {
                index.push((fde.initial_address(), fde.offset()));
            }
        }
        index.sort_unstable();
        index
    }

    fn rule(&self, address: u64) -> Option<Rule> {
        let fde = self.fde(address)?;
        let mut context = UnwindContext::new();
        let row = fde.unwind_info_for_address(&self.section, &self.bases, &mut context, address);
        Rule::from_row(row.ok()?, fde.is_signal_trampoline(), &self.section)
    }

    fn frame_pointer_function(&self, address: u64) -> Option<FramePointerFunction> {
        let fde = self.fde(address)?;
        let mut context = UnwindContext::new();
        let mut rows = fde.rows(&self.section, &self.bases, &mut context).ok()?;
        while let Some(row) = rows.next_row().ok()? {
            if let CfaRule::RegisterAndOffset { register, .. } = row.cfa()
                && register.0 == u16::from(Registers::FP)
            {
                let code = fde.initial_address()..fde.end_address();
                return Some(FramePointerFunction { code, framed_from: row.start_address() });
            }
        }
        None
    }
}
