//! Gives the malloc hook's samples their stacks.

use super::Processor;
use super::stacks::{At, runs_agent};
use crate::events::Site;
use flarewalk_protocol::Block;
use flarewalk_recording::{Builder, StackId};
use flarewalk_stacks::Leaf;

impl Processor {
    pub(super) fn take_block(&mut self, out: &mut Builder, at: At, block: Block) {
        let (time_us, range) = (at.time_us, |start: u64, bytes| start..start.saturating_add(bytes));
        match block {
            Block::Began => self.blocks.end_all(out, time_us),
            Block::Freed(address) => self.blocks.freed(out, address, time_us),
            Block::Unmapped { address, bytes } => {
                self.blocks.unmapped(out, range(address, bytes), time_us)
            }
            Block::Remapped { old, old_bytes, address, bytes } => {
                self.blocks.remapped(out, range(old, old_bytes), range(address, bytes), time_us)
            }
            Block::Taken { address, bytes, call, halvings, allocator } => {
                let Some(stack) = self.programs_stack(out, at, allocator) else { return };
                let (thread, stack) =
                    (self.state.thread(out, at.thread, time_us), self.in_context(out, at, stack));
                self.blocks.taken(
                    out,
                    Site { time_us, thread, stack },
                    range(address, bytes),
                    call,
                    halvings,
                );
            }
        }
    }

    /// The stack above the hook, unless the call was the profiler's, or the allocator's own.
    fn programs_stack(&mut self, out: &mut Builder, at: At, allocator: u64) -> Option<StackId> {
        let mut stack = self.walk(out, at.stack, Leaf::Actual)?;
        while let Some(leaf) = out
            .stack_at(stack)
            .filter(|it| out.frame_at(it.frame).name.starts_with("flarewalk_malloc_hook::"))
        {
            stack = leaf.parent;
        }
        let allocator =
            Some(allocator).filter(|&it| it != 0).and_then(|it| self.state.space.frame_at(out, it));
        let is_nested = allocator.zip(out.stack_at(stack)).is_some_and(|(allocator, caller)| {
            out.frame_at(allocator).module == out.frame_at(caller.frame).module
        });
        (!is_nested && !runs_agent(out, stack)).then_some(stack)
    }
}
