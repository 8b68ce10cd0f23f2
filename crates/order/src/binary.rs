//! What an executable or a library says about its instrumentation and its functions.

#[cfg_attr(unix, path = "binary/elf.rs")]
#[cfg_attr(windows, path = "binary/pe.rs")]
mod file;

use std::collections::BTreeMap;

/// Also the start of the name of the bare hook.
const HOOK: &[u8] = b"__cyg_profile_func_enter";

pub struct Binary {
    pub imports_hook: bool,
    pub defines_hook: bool,
    pub stripped: bool,
    /// Whether it is a program that the loader starts, and so neither a library nor linked statically.
    pub has_interpreter: bool,
    /// The file offset, size and address of each loaded segment.
    segments: Vec<(u64, u64, u64)>,
    functions: BTreeMap<u64, Function>,
}

#[derive(Default)]
pub struct Function {
    size: u64,
    /// Every name at this address. The first is the likeliest to be in another build as well.
    pub names: Vec<String>,
    /// A PLT entry that stands for a library's function, because the program takes its address.
    pub imported: bool,
}

impl Binary {
    /// The function that starts at, or spans, an offset of the log's.
    pub fn function(&self, offset: u64) -> Option<&Function> {
        let address = self.segments.iter().find_map(|&(start, size, address)| {
            address.checked_add(offset.checked_sub(start).filter(|&within| within < size)?)
        })?;
        let (start, function) = self.functions.range(..=address).next_back()?;
        // A bare hook that is followed by no code returns to the very end of its function.
        (address - start <= function.size && !function.names.is_empty()).then_some(function)
    }
}
