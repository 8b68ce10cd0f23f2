//! What is known of one address: its functions, their lines, and how to leave its frame.

use crate::arch::unwind_codes::Rule;
use crate::binary::SharedBinary;
use crate::deed::Deed;
use flarewalk_protocol::Mapping;
use flarewalk_recording::{FrameId, LocationId};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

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

/// A `catch`, `finally` or filter, which runs in a frame of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Handler {
    Written,
    /// The `catch` that puts an async method's exception into its task.
    ForTask,
}

#[derive(Default)]
pub(crate) struct ResolvedAddress {
    /// The function, then those inlined into it.
    pub sites: Vec<Site>,
    pub exit: Exit,
    /// It is managed code, and not part of how the runtime raises an event.
    pub program_code: bool,
    pub handler: Option<Handler>,
    /// What its caller does.
    pub reached_by: Deed,
    /// In JIT code that has mappings, the start of the code, and the mapping with this very offset.
    pub mapped: Option<(u64, Mapping)>,
    /// For each deed that was seen here, the sites that do it, if they are not `sites`.
    pub culprits: RefCell<FxHashMap<Deed, Option<Rc<[Site]>>>>,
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

/// The JIT calls these for instructions such as a cast, so their caller's IL does not name them.
pub(crate) fn is_helper(name: &str) -> bool {
    const HELPERS: [&str; 6] = [
        "System.Runtime.CompilerServices.CastHelpers.",
        "System.Runtime.CompilerServices.GenericsHelpers.",
        "System.Runtime.CompilerServices.InitHelpers.",
        "System.Runtime.CompilerServices.StaticsHelpers.",
        "System.Runtime.CompilerServices.VirtualDispatchHelpers.",
        "System.Runtime.EH.",
    ];
    HELPERS.iter().any(|prefix| name.starts_with(prefix))
}
