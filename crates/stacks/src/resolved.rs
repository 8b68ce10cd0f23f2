//! What is known of one address: its functions, their lines, and how to leave its frame.

use crate::arch::unwind_codes::Rule;
use crate::binary::SharedBinary;
use flarewalk_clr::metadata::{Metadata, split_token, table};
use flarewalk_recording::{FrameId, LocationId};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;
use std::ops::Range;

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// How to leave the frame at an address.
#[derive(Default)]
pub(crate) enum Exit {
    Native {
        binary: SharedBinary,
        address: u64,
    },
    Managed {
        rule: Rule,
        function: Range<u64>,
    },
    /// There is no unwind data.
    #[default]
    Unknown,
}

/// A function, and the line that it is at.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    pub frame: FrameId,
    pub location: Option<LocationId>,
}

impl Site {
    pub fn bare(frame: FrameId) -> Self {
        Self { frame, location: None }
    }
}

#[derive(Default)]
pub(crate) struct ResolvedAddress {
    /// The function, then those inlined into it.
    pub sites: Vec<Site>,
    pub exit: Exit,
    /// It is managed code, and not part of how the runtime raises an event.
    pub program_code: bool,
    /// Of a managed method.
    pub short_name: Option<ShortName>,
    /// The callees that not all of `sites` are callers of, each with how many are.
    pub outer_calls: Vec<(ShortName, usize)>,
}

impl ResolvedAddress {
    /// The sites that are on the stack while this place calls `callee`.
    pub fn sites_above(&self, callee: Option<&ResolvedAddress>) -> &[Site] {
        let name = callee.and_then(|callee| callee.short_name);
        let outer = self.outer_calls.iter().find(|(called, _)| Some(*called) == name);
        outer.and_then(|&(_, depth)| self.sites.get(..depth)).unwrap_or(&self.sites)
    }
}

/// Newer runtimes throw, allocate and raise events partly in managed code of their own.
pub(crate) fn is_program_code(name: &str) -> bool {
    const PLUMBING: [&str; 4] = [
        "System.Runtime.EH.",
        "System.Runtime.ExceptionServices.InternalCalls.",
        "System.Diagnostics.Tracing.NativeRuntimeEventSource.",
        "IL_STUB_",
    ];
    !PLUMBING.iter().any(|prefix| name.contains(prefix))
}

/// A method's name without its type, or the interface of an explicit implementation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ShortName(u64);

impl ShortName {
    pub fn new(name: &str) -> Self {
        Self(FxBuildHasher.hash_one(name.rsplit('.').next()))
    }

    pub fn of(metadata: &Metadata, token: u32) -> Option<Self> {
        let (table::METHOD_DEF, row) = split_token(token) else { return None };
        Some(Self::new(&metadata.text(table::METHOD_DEF, row, 3)?))
    }
}
