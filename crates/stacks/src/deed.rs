//! What a method was doing when a stack was taken, as far as its callee or an event tells.

use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

/// Methods and types go by a hash of their short name, which IL and a running program have in common.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Deed {
    #[default]
    Unknown,
    Calls(u64),
    /// Or a pointer to a managed method.
    CallsDelegate,
    CallsNative,
    /// The runtime, which no instruction names.
    CallsRuntime,
    /// It allocates an object of this type, to throw or not.
    Makes(Type),
    /// Not here, but perhaps on another of its lines.
    MayMake(Type),
    Locks,
    Throws,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    whole: u64,
    /// Without type arguments, which the IL of generic code does not have.
    bare: u64,
    is_array: bool,
    pub(crate) is_thrown: bool,
}

impl Deed {
    /// `name` may have the interface of an explicit implementation before it.
    pub(crate) fn calls(name: &str) -> Self {
        Self::Calls(FxBuildHasher.hash_one(name.rsplit('.').next()))
    }

    pub fn makes(type_name: &str) -> Self {
        let mut depth = 0u32;
        let outside = type_name.chars().filter(|&letter| {
            depth += u32::from(letter == '<');
            let is_outside = depth == 0;
            depth = depth.saturating_sub((letter == '>').into());
            is_outside
        });
        let (whole, bare) = (
            FxBuildHasher.hash_one(type_name),
            FxBuildHasher.hash_one(outside.collect::<String>()),
        );
        Self::Makes(Type { whole, bare, is_array: type_name.ends_with(']'), is_thrown: false })
    }

    /// The same, for an object that is being thrown.
    pub fn to_throw(self) -> Self {
        if let Self::Makes(it) = self { Self::Makes(Type { is_thrown: true, ..it }) } else { self }
    }

    /// Whether an instruction that does this may be what does the other.
    pub(crate) fn may_be(self, other: Self) -> bool {
        match (self, other) {
            (Self::Makes(ours), Self::Makes(theirs)) => {
                ours.bare == theirs.bare || theirs.is_array && self == Self::makes("T[]")
            }
            _ => self == other,
        }
    }

    /// The same at any line of the method. If no line does it, a walk gives the empty stack.
    pub fn somewhere(self) -> Self {
        if let Self::Makes(it) = self { Self::MayMake(it) } else { self }
    }

    pub(crate) fn is_call(self) -> bool {
        matches!(self, Self::Calls(_) | Self::CallsDelegate | Self::CallsNative | Self::Locks)
    }
}
