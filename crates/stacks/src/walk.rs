//! Walks a copied stack from its leaf to its root, through managed and native frames alike.

use crate::address_space::AddressSpace;
use crate::arch::frameless::{leave_by_frame_pointer, leave_stub};
use crate::arch::unwind_codes::leave_epilogue;
use crate::arch::{Registers, StackCopy, Step};
use crate::resolved::{Exit, ResolvedAddress, Site};
use flarewalk_recording::{Builder, EMPTY_STACK, FrameId, FrameKind, Stack, StackId};
use std::rc::Rc;

/// More frames than a whole default stack can hold.
const MAX_FRAMES: usize = 1 << 20;

/// Where a walk starts.
pub struct Start<'a> {
    pub registers: Registers,
    pub stack: StackCopy<'a>,
    /// The instructions at the pc, if the thread may have been stopped in managed code.
    pub code: &'a [u8],
}

/// Which frame a stack ends with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leaf {
    /// The one that was running.
    Actual,
    /// The managed method that caused an event, without the frames that delivered it.
    Cause,
}

impl AddressSpace {
    pub fn walk(&mut self, out: &mut Builder, start: Start, leaf: Leaf) -> StackId {
        let Start { mut registers, stack, mut code } = start;
        let mut resolved: Vec<Rc<ResolvedAddress>> = Vec::new();
        let mut exact = true;
        let broken = loop {
            let before = registers;
            // A return address can be the first byte of the next function.
            let address = registers.pc.wrapping_sub(u64::from(!exact));
            let after_managed =
                resolved.last().is_some_and(|last| matches!(last.exit, Exit::Managed { .. }));
            let hijacked = after_managed && self.starts_native_function(registers.pc);
            let place = if hijacked {
                Some(remark(out, "[caller hidden by the GC]"))
            } else {
                self.resolve(out, address)
            };
            let is_code = |address| self.is_code(address);
            let step = match place.as_ref().map(|place| &place.exit) {
                _ if hijacked => leave_by_frame_pointer(&mut registers, &stack),
                Some(Exit::Native { binary, address }) => {
                    match binary.borrow_mut().step(*address, &mut registers, &stack, &is_code) {
                        // A library's start-up code and a leaf on Windows have no unwind data, and as small
                        // a frame as a stub.
                        Step::NoRule if exact => leave_stub(&mut registers, &stack, &is_code),
                        // The runtime forges a frame above a faulting instruction, which made no call.
                        Step::Caller
                            if stack.word(registers.sp.wrapping_sub(8)) != Some(registers.pc)
                                && registers.sp != before.sp =>
                        {
                            Step::Interrupted
                        }
                        step => step,
                    }
                }
                Some(Exit::Managed { rule, function }) => {
                    // A frame that a signal interrupted may be in its epilogue too.
                    let fetched = (exact && !resolved.is_empty())
                        .then(|| self.code_at(registers.pc))
                        .flatten();
                    let code = fetched.as_ref().map_or(code, |code| code);
                    leave_epilogue(
                        code,
                        |target| function.contains(&target),
                        &mut registers,
                        &stack,
                    )
                    .unwrap_or_else(|| rule.apply(&mut registers, &stack, &is_code))
                }
                Some(Exit::Unknown) => Step::NoRule,
                None if exact => leave_stub(&mut registers, &stack, &is_code),
                None => break Some("[broken stack: unknown return address]"),
            };
            let unknown = place.is_none() && step != Step::Caller;
            resolved.push(
                place.unwrap_or_else(|| {
                    remark(out, if unknown { "[unknown code]" } else { "[stub]" })
                }),
            );
            match step {
                Step::Root => break None,
                Step::NoRule => break Some("[broken stack: no unwind data]"),
                Step::OutOfStack => break Some("[broken stack: beyond the copied part]"),
                // `vfork` keeps its return address in a register, and so has a frame of no size.
                Step::Caller if registers.sp < before.sp + u64::from(!exact) => {
                    break Some("[broken stack: bad unwind data]");
                }
                _ if resolved.len() == MAX_FRAMES => break Some("[broken stack: too deep]"),
                Step::Caller | Step::Interrupted => {}
            }
            (exact, code) = (step == Step::Interrupted, &[]);
        };
        let cause =
            resolved.iter().position(|place| place.program_code).filter(|_| leaf == Leaf::Cause);
        let root = broken.map(|reason| out.frame(reason, None, FrameKind::Broken));
        intern(out, root, &resolved[cause.unwrap_or(0)..])
    }

    /// The stack of a list of addresses, leaf first, such as the runtime's own walk gives.
    pub fn name_addresses(&mut self, out: &mut Builder, addresses: &[u64]) -> StackId {
        let place = |(index, &address): (usize, &u64)| {
            let place = self.resolve(out, address.wrapping_sub((index > 0).into()));
            place.unwrap_or_else(|| remark(out, "[unknown code]"))
        };
        let resolved: Vec<_> = addresses.iter().enumerate().map(place).collect();
        intern(out, None, &resolved)
    }
}

fn remark(out: &mut Builder, name: &str) -> Rc<ResolvedAddress> {
    Rc::new(ResolvedAddress {
        sites: vec![Site::bare(out.frame(name, None, FrameKind::Remark))],
        ..ResolvedAddress::default()
    })
}

fn intern(out: &mut Builder, root: Option<FrameId>, resolved: &[Rc<ResolvedAddress>]) -> StackId {
    let callee = |index: usize| Some(&*resolved[index.checked_sub(1)?]);
    let sites = (0..resolved.len())
        .rev()
        .flat_map(|index| resolved[index].sites_above(callee(index)).iter().enumerate());
    let root = root.map_or(EMPTY_STACK, |root| out.stack_of([root]));
    sites.fold(root, |parent, (depth, &Site { frame, location })| {
        out.stack(Stack { parent, frame, inlined: depth > 0, location, ..Stack::default() })
    })
}
