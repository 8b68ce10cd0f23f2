//! What a method was doing when a stack was taken, as far as its callee or an event tells.

use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

/// Methods and types go by a hash of their short name, which IL and a running program have in common.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Deed {
    #[default]
    Unknown,
    Calls(u64),
    /// Through a delegate or a pointer, or into native code.
    CallsUnnamed,
    /// The runtime, which no instruction names.
    CallsRuntime,
    /// It allocates an object of this type, to throw or not.
    Makes {
        name: u64,
        array: bool,
    },
    /// Not here, but perhaps on another of its lines.
    MayMake {
        name: u64,
        array: bool,
    },
    Locks,
}

impl Deed {
    /// `name` may have the interface of an explicit implementation before it.
    pub(crate) fn calls(name: &str) -> Self {
        Self::Calls(FxBuildHasher.hash_one(name.rsplit('.').next()))
    }

    /// Type arguments are left out, as the IL of generic code does not have them.
    pub fn makes(type_name: &str) -> Self {
        let mut depth = 0u32;
        let outside = type_name.chars().filter(|&letter| {
            depth += u32::from(letter == '<');
            let is_outside = depth == 0;
            depth = depth.saturating_sub((letter == '>').into());
            is_outside
        });
        let name = FxBuildHasher.hash_one(outside.collect::<String>());
        Self::Makes { name, array: type_name.ends_with(']') }
    }

    /// The same at any line of the method. If no line does it, a walk gives the empty stack.
    pub fn somewhere(self) -> Self {
        if let Self::Makes { name, array } = self { Self::MayMake { name, array } } else { self }
    }

    pub(crate) fn is_call(self) -> bool {
        matches!(self, Self::Calls(_) | Self::CallsUnnamed | Self::Locks)
    }
}
