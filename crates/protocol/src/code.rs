//! How the agent describes the code in its process.

use flarewalk_clr::names::MethodId;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Library {
    pub path: String,
    /// What was added to the file's addresses.
    pub bias: u64,
    pub start: u64,
    pub end: u64,
    pub build_id: Vec<u8>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Module<'a> {
    pub id: u64,
    pub path: String,
    /// Where the image is. A module built by `Reflection.Emit` has none.
    pub base: u64,
    /// The image is laid out as in its file, so none of its precompiled code runs.
    pub flat: bool,
    /// The image's headers, which tell whether the file at `path` is still the same one.
    pub headers: &'a [u8],
    /// The metadata of a module that has no file, since it may be unloaded before anyone asks.
    pub metadata: &'a [u8],
}

/// The unwind data of a method's body or of one of its exception handlers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Funclet {
    /// From the start of the method.
    pub offset: u32,
    pub len: u32,
    /// As Windows has it for the processor.
    pub unwind_info: Vec<u8>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Method {
    Defined(MethodId),
    /// A method with no metadata to read, named by the agent.
    Named {
        module: u64,
        name: String,
    },
}

/// A method that the JIT copied into another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inlinee {
    pub method: MethodId,
    /// What it was inlined into, numbered as in [`Mapping::inlinee`]. That comes before it.
    pub parent: u32,
    /// The IL offset of the call in the parent. Some runtimes put garbage here.
    pub call: u32,
}

/// Where the code from an offset up to the next mapping came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mapping {
    pub offset: u32,
    /// Absent for code that no statement accounts for.
    pub il: Option<u32>,
    /// 0 for the compiled method itself, and else one more than an index of the inlinees.
    pub inlinee: u32,
}

impl Mapping {
    /// From an IL offset as the runtime gives it. A prologue belongs to the first statement, and an
    /// epilogue to whichever it follows.
    pub fn from_runtime(offset: u32, il: u32, inlinee: u32) -> Option<Self> {
        const PROLOGUE: i32 = -2;
        const EPILOGUE: i32 = -3;
        let il = match il.cast_signed() {
            EPILOGUE => return None,
            PROLOGUE => Some(0),
            il => u32::try_from(il).ok(),
        };
        Some(Self { offset, il, inlinee })
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SourceMap {
    pub inlinees: Vec<Inlinee>,
    /// In order of offset.
    pub mappings: Vec<Mapping>,
    /// A copy of the code, if it may be optimized, and so have blocks that no mapping accounts for.
    pub instructions: Vec<u8>,
}

/// One compiled body of a method.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Code {
    pub start: u64,
    pub len: u32,
    pub method: Method,
    /// For a method that hot reload has changed or added, its name. The files know nothing of it.
    pub edited: Option<String>,
    pub funclets: Vec<Funclet>,
    /// Unknown for code that is older than the session.
    pub tier: Option<String>,
    /// Empty if it is of no use, or if it follows in a message of its own.
    pub map: SourceMap,
}

impl Code {
    pub fn funclet_at(&self, offset: u32) -> Option<&Funclet> {
        self.funclets.iter().find(|funclet| {
            offset.checked_sub(funclet.offset).is_some_and(|into| into < funclet.len)
        })
    }
}
