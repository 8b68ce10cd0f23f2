//! Reads the fields of an exception.
//!
//! The runtime fixes the layout of `System.Exception`, whose references come first.

use crate::os;
use flarewalk_clr::profiling::{Class, Info, NEWEST_TESTED, Object};

/// The major versions of .NET that are known to have these offsets.
pub const KNOWN_LAYOUTS: std::ops::RangeInclusive<u16> = 8..=NEWEST_TESTED;
const MESSAGE_OFFSET: u64 = 16;
const STACK_TRACE_OFFSET: u64 = 48;
const MAX_MESSAGE_CHARS: usize = 32 << 10;
const MAX_PARAMETER_CHARS: u32 = 256;

/// An exception that a callback was given, which no collection can move until that returns.
#[derive(Clone, Copy)]
pub struct Fields(u64);

/// By the first word of a class's method table.
fn has_chars(flags: u32) -> bool {
    flags & 0x8000_FFFF == 0x8000_0002
}

impl Fields {
    /// # Safety
    /// The runtime is among [`KNOWN_LAYOUTS`], and the result does not outlive the callback that has `exception`.
    pub unsafe fn of(exception: Object) -> Self {
        Self(exception.get())
    }

    fn reference(self, offset: u64) -> u64 {
        // SAFETY: the offset is within every exception.
        unsafe { ((self.0 + offset) as *const u64).read_volatile() }
    }

    /// `throw;` and an `await` keep the trace of the throw before, and any other throw clears it.
    pub fn has_stack_trace(self) -> bool {
        self.reference(STACK_TRACE_OFFSET) != 0
    }

    /// As it was passed to the constructor.
    pub fn message(&self) -> Option<&[u16]> {
        let string = Some(self.reference(MESSAGE_OFFSET)).filter(|&string| string != 0)?;
        // SAFETY: a reference leads to an object, which starts with its class. One whose class has
        // characters goes on with their number, and then with at least as many of them.
        unsafe {
            has_chars(**(string as *const *const u32)).then(|| {
                let len = *((string + 8) as *const u32) as usize;
                std::slice::from_raw_parts((string + 12) as *const u16, len.min(MAX_MESSAGE_CHARS))
            })
        }
    }

    /// The message, with the parameter that an `ArgumentException` keeps apart from it.
    pub fn full_message(self, info: Info, class: Class) -> Option<String> {
        let message = self.message().map(String::from_utf16_lossy);
        let Some(name) = self.parameter(info, class) else { return message };
        Some(format!("{} (Parameter '{name}')", message.unwrap_or_default()).trim().into())
    }

    /// Of the classes just below `SystemException` that use these codes, only `ArgumentException` has a field.
    fn parameter(self, info: Info, class: Class) -> Option<String> {
        const ABOUT_ARGUMENTS: [u32; 3] = [0x8007_0057, 0x8000_4003, 0x8013_1502];
        let base = |class: &Class| info.module_and_base(*class)?.1;
        let classes: Vec<_> = std::iter::successors(Some(class), base).collect();
        let [.., owner, _system_exception, exception, object] = classes[..] else { return None };
        let module = |class| Some(info.module_and_base(class)?.0);
        (module(owner)? == module(object)?).then_some(())?;
        let [[_, offset]] = info.own_fields(owner)?[..] else { return None };
        let word = os::read_word;
        let code_offset = info.own_fields(exception)?.iter().map(|&[_, offset]| offset).max()?;
        ABOUT_ARGUMENTS.contains(&(word(self.0 + u64::from(code_offset))? as u32)).then_some(())?;
        let string = word(self.0 + u64::from(offset))?;
        has_chars(word(word(string)?)? as u32).then_some(())?;
        let len =
            Some(word(string + 8)? as u32).filter(|len| (1..MAX_PARAMETER_CHARS).contains(len))?;
        let bytes = os::read_memory(string + 12, 2 * len as usize)?;
        let units: Vec<_> =
            bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit)).collect();
        Some(String::from_utf16_lossy(&units))
    }
}
