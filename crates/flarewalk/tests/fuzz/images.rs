//! What the fuzzers of assemblies and of native libraries share.

use crate::harness::Parser;
use crate::mutate;
use flarewalk_recording::Builder;
use flarewalk_stacks::arch::{Registers, StackCopy};
use flarewalk_stacks::{AddressSpace, Leaf, Start};

/// Where the image is loaded.
pub const BASE: u64 = 0x7000_0000_0000;

pub fn walk(space: &mut AddressSpace, out: &mut Builder, pc: u64, bytes: &[u8]) {
    const STACK: u64 = 0x7FFF_0000_0000;
    let (registers, stack) = (Registers::new(pc, STACK), StackCopy { start: STACK, bytes });
    space.walk(out, Start { registers, stack, code: &[] }, Leaf::Actual);
}

/// An image may claim a table of 512 MiB, which is reserved and then found missing.
pub fn image_parser<'a>(name: &'static str, parse: &'a dyn Fn(&[u8]) -> bool) -> Parser<'a> {
    Parser { name, megabytes: 600, mutate: |random, bytes| mutate::in_place(random, bytes), parse }
}
