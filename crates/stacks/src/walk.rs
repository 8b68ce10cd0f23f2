//! Walks a copied stack from its leaf to its root, through managed and native frames alike.

use crate::address_space::AddressSpace;
use crate::arch::frameless::{leave_by_frame_pointer, leave_stub, leave_undescribed};
use crate::arch::unwind_codes::{EPILOGUE_BYTES, leave_epilogue};
use crate::arch::{Registers, StackCopy, Step, left_forged_frame};
use crate::deed::Deed;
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
    Cause(Deed),
}

/// One physical frame.
struct Walked {
    place: Rc<ResolvedAddress>,
    frame_pointer: Option<u64>,
}

impl AddressSpace {
    pub fn walk(&mut self, out: &mut Builder, start: Start, leaf: Leaf) -> StackId {
        let Start { mut registers, stack, mut code } = start;
        let mut resolved: Vec<Walked> = Vec::with_capacity(128);
        let (mut exact, mut chained) = (true, false);
        let broken = loop {
            let before = registers;
            // A return address can be the first byte of the next function.
            let address = registers.pc.wrapping_sub(u64::from(!exact));
            let after_managed =
                resolved.last().is_some_and(|last| matches!(last.place.exit, Exit::Managed { .. }));
            let known = after_managed.then(|| self.known_managed(address)).flatten();
            // To stop a thread, the runtime replaces a return address with the start of a function of its
            // own, and keeps the real one to itself. The caller is lost, but the frame pointer still leads past it.
            let hijacked =
                after_managed && known.is_none() && self.starts_native_function(registers.pc);
            let place = if hijacked {
                Some(remark(out, "[caller hidden by the GC]"))
            } else {
                known.or_else(|| self.resolve(out, address))
            };
            let is_code = |address| self.is_code(address);
            let step = match place.as_ref().map(|place| &place.exit) {
                _ if hijacked => leave_by_frame_pointer(&mut registers, &stack),
                Some(Exit::Native { binary, address }) => {
                    match binary.borrow_mut().step(*address, &mut registers, &stack, &is_code) {
                        Step::Caller
                            if left_forged_frame(&registers, &stack)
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
                        .then(|| self.read::<EPILOGUE_BYTES>(registers.pc))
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
                None if !self.is_managed() => Step::NoRule,
                None if exact => leave_stub(&mut registers, &stack, &is_code),
                None => break Some("[broken stack: unknown return address]"),
            };
            let is_foreign = match place.as_ref().map(|place| &place.exit) {
                Some(Exit::Native { .. }) => true,
                _ => !self.is_managed(),
            };
            let (mut step, mut framed) = (step, None);
            if step == Step::NoRule && is_foreign {
                if let Some(Exit::Native { binary, address }) =
                    place.as_ref().map(|place| &place.exit)
                {
                    framed = binary.borrow_mut().has_frame_pointer(*address);
                }
                (step, chained) = match registers.get(Registers::FP) {
                    Some(0) if chained => (Step::Root, false),
                    _ => leave_undescribed(exact, framed, &mut registers, &stack, &is_code),
                };
            } else {
                chained = false;
            }
            let unknown = place.is_none() && (step != Step::Caller || is_foreign);
            if unknown && step != Step::Caller && !exact {
                break Some("[broken stack: unknown return address]");
            }
            let unnamed = || remark(out, if unknown { "[unknown code]" } else { "[stub]" });
            let (place, frame_pointer) = (place.unwrap_or_else(unnamed), before.get(Registers::FP));
            resolved.push(Walked { place, frame_pointer });
            if chained && (framed == Some(false) || frame_pointer.is_none()) {
                resolved.push(Walked {
                    place: remark(out, "[callers may be missing]"),
                    frame_pointer: None,
                });
            }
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
        let (cause, deed) = match leaf {
            Leaf::Cause(deed) => (resolved.iter().position(|it| it.place.program_code), deed),
            Leaf::Actual => (None, Deed::Unknown),
        };
        if let Some(entered) = cause.and_then(|cause| cause.checked_sub(1)) {
            self.entry_points.hear(&resolved[entered].place, deed);
        }
        let root = broken.map(|reason| out.frame(reason, None, FrameKind::Broken));
        self.intern(out, root, &resolved[cause.unwrap_or(0)..], deed)
    }

    /// `walked` starts with the leaf, which does `deed`.
    fn intern(
        &mut self,
        out: &mut Builder,
        root: Option<FrameId>,
        walked: &[Walked],
        deed: Deed,
    ) -> StackId {
        let mut parent = root.map_or(EMPTY_STACK, |root| out.stack_of([root]));
        // How many entries came before those of each frame, from the root.
        let (mut depths, mut depth) = (vec![0; walked.len()], 0);
        for (index, Walked { place, .. }) in walked.iter().enumerate().rev() {
            let deed = index.checked_sub(1).map_or(deed, |callee| walked[callee].place.reached_by);
            let culprits = self.culprits(out, place, deed);
            if culprits.is_none() && matches!(deed, Deed::MayMake(_)) {
                return EMPTY_STACK;
            }
            let mut handler_of = owner(&walked[index..]).map_or(0, |up| depth - depths[index + up]);
            depths[index] = depth;
            let is_entered = walked
                .get(index + 1)
                .is_some_and(|it| matches!(it.place.exit, Exit::Managed { .. }));
            let work = if is_entered { self.entry_points.work(place).into() } else { 0 };
            for (level, &Site { frame, location }) in
                culprits.as_deref().unwrap_or(&place.sites).iter().enumerate()
            {
                let (inlined, handler_of) = (level > 0, std::mem::take(&mut handler_of));
                parent = out.stack(Stack {
                    parent,
                    frame,
                    inlined,
                    location,
                    handler_of,
                    work,
                    ..Stack::default()
                });
                depth += 1;
            }
        }
        parent
    }

    /// The stack of a list of addresses, leaf first, such as the runtime's own walk gives.
    pub fn name_addresses(&mut self, out: &mut Builder, addresses: &[u64]) -> StackId {
        let place = |(index, &address): (usize, &u64)| {
            let place = self.resolve(out, address.wrapping_sub((index > 0).into()));
            Walked {
                place: place.unwrap_or_else(|| remark(out, "[unknown code]")),
                frame_pointer: None,
            }
        };
        let resolved: Vec<_> = addresses.iter().enumerate().map(place).collect();
        self.intern(out, None, &resolved, Deed::Unknown)
    }
}

fn remark(out: &mut Builder, name: &str) -> Rc<ResolvedAddress> {
    Rc::new(ResolvedAddress {
        sites: vec![Site::bare(out.frame(name, None, FrameKind::Remark))],
        ..ResolvedAddress::default()
    })
}

/// If the first frame is a handler, where its method's own frame is. The two share a frame pointer,
/// which tells that frame from a recursive call's.
fn owner(walked: &[Walked]) -> Option<usize> {
    let handler = walked.first().filter(|first| first.place.handler.is_some())?;
    let method = |frame: &Walked| frame.place.sites.first().map(|site| site.frame);
    let mut candidates = (walked.iter().enumerate())
        .filter(|(_, frame)| frame.place.handler.is_none() && method(frame) == method(handler));
    let nearest = candidates.clone().next();
    candidates
        .find(|(_, frame)| {
            frame.frame_pointer.is_some() && frame.frame_pointer == handler.frame_pointer
        })
        .or(nearest)
        .map(|(up, _)| up)
}
