//! The runtime ships without symbols. Its offsets tell a reader nothing, and would fill half of
//! every picture, so those of one library go by one name and a run of them is one frame.

use flarewalk_recording::{Origin, Recording, Stack};

/// Changes only frames and stacks, and every id stays valid.
pub fn gather_unnamed(recording: &mut Recording) {
    let mut first_of_module = vec![None; recording.modules.len()];
    let mut gathered = vec![None; recording.frames.len()];
    for (id, frame) in (0..).zip(&mut recording.frames) {
        let Some(at) = frame.module.map(|module| module as usize) else { continue };
        let module = &recording.modules[at];
        let offset = frame.name.strip_prefix(&module.name);
        if module.origin() == Origin::Runtime && offset.is_some_and(|at| at.starts_with("+0x")) {
            frame.name = format!("[unnamed code in {}]", module.name);
            gathered[id as usize] = Some(*first_of_module[at].get_or_insert(id));
        }
    }
    let stacks = &mut recording.stacks;
    for at in 1..stacks.len() {
        let Some(frame) = gathered[stacks[at].frame as usize] else { continue };
        let parent = stacks[at].parent as usize;
        if parent > 0 && stacks[parent].frame == frame {
            stacks[at] = Stack { labels: stacks[at].labels, ..stacks[parent] };
        } else {
            stacks[at].frame = frame;
        }
    }
}
