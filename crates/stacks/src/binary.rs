//! What ELF and PE files have in common.

use crate::arch::{Registers, StackCopy, Step};
use flarewalk_recording::ChecksumKind;
use std::cell::RefCell;
use std::rc::Rc;

pub(crate) const CODE_BYTES: u64 = 1024;

/// A file of native code. Addresses are the file's own.
pub(crate) trait Binary {
    /// Unwinds one frame. For a return address, `address` is that of the byte before it.
    fn step(
        &mut self,
        address: u64,
        registers: &mut Registers,
        stack: &StackCopy,
        is_code: &dyn Fn(u64) -> bool,
    ) -> Step;
    /// The function at an address, then those inlined there. Empty if nothing names it.
    fn functions(&mut self, address: u64) -> Vec<Function>;
    fn function_start(&mut self, address: u64) -> Option<u64>;
    /// Where the function around an address starts, and up to [`CODE_BYTES`] of its instructions.
    fn function_code(&mut self, address: u64) -> Option<(u64, Vec<u8>)>;
    /// Whether the function has set up a frame pointer by this address, if that can be told.
    fn has_frame_pointer(&mut self, _address: u64) -> Option<bool> {
        None
    }
    fn exports(&self, name: &str) -> bool;
    fn file_facts(&self) -> Option<std::fs::Metadata>;
    /// What the reader of the recording should know about the names.
    fn complaint(&mut self) -> Option<String> {
        None
    }
}

pub(crate) type SharedBinary = Rc<RefCell<dyn Binary>>;

/// A function, and where in its source an address is.
pub(crate) struct Function {
    pub name: String,
    pub line: Option<Line>,
}

impl Function {
    pub fn named(name: String) -> Self {
        Self { name, line: None }
    }

    /// Prefers a symbol's name. DWARF has only the last part of a C++ static function's, glibc's
    /// inner aliases, and no name for assembly code.
    pub fn name_outermost(functions: &mut Vec<Self>, symbol: Option<String>) {
        match (functions.first_mut(), symbol) {
            (Some(outermost), Some(symbol)) => outermost.name = symbol,
            (None, Some(symbol)) => functions.push(Self::named(symbol)),
            (_, None) => {}
        }
        functions.retain(|function| !function.name.is_empty());
    }
}

pub(crate) struct Line {
    pub path: String,
    pub number: u32,
    /// Of the file, if the compiler noted one.
    pub checksum: Option<(ChecksumKind, Vec<u8>)>,
}
