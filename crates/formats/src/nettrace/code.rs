//! Names the addresses of one process, as its code comes and goes.

use super::trace::Facts;
use super::waiting::is_wait;
use flarewalk_clr::events::MethodCode;
use flarewalk_recording::{Builder, FrameId, FrameKind, Module, ModuleId, Origin, StackId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// EventPipe keeps this many frames from the leaf, and does not say when there were more.
const MAX_FRAMES: usize = 100;

pub(super) struct CodeMap {
    modules: FxHashMap<u64, ModuleId>,
    /// By start address: the end, and the method.
    ranges: BTreeMap<u64, (u64, FrameId)>,
    /// By index in the trace. Valid until an address changes its meaning.
    stacks: FxHashMap<u32, StackId>,
    /// The indices of those with unknown code, to which the next method may give a name.
    incomplete: Vec<u32>,
    waits: FxHashSet<FrameId>,
    pub has_rundown: bool,
    pub met_unknown_code: bool,
}

impl CodeMap {
    /// Starts from the rundown, which alone knows precompiled code and code older than the trace.
    pub(super) fn new(out: &mut Builder, facts: &Facts) -> Self {
        let paths: BTreeMap<_, _> = facts.module_paths.iter().collect();
        let modules = paths.into_iter().map(|(&id, path)| (id, out.module(module(path)))).collect();
        let (ranges, stacks, incomplete, waits) = Default::default();
        let has_rundown = !facts.methods.is_empty();
        let mut map = Self {
            modules,
            ranges,
            stacks,
            incomplete,
            waits,
            has_rundown,
            met_unknown_code: false,
        };
        for method in &facts.methods {
            map.load(out, method);
        }
        map
    }

    pub(super) fn modules(&self) -> Vec<ModuleId> {
        let distinct: std::collections::BTreeSet<_> = self.modules.values().copied().collect();
        distinct.into_iter().collect()
    }

    pub(super) fn load(&mut self, out: &mut Builder, code: &MethodCode) -> FrameId {
        let module = self.modules.get(&code.module_id).copied();
        let name = code.display_name();
        let frame = out.frame(&name, module, FrameKind::Managed);
        if is_wait(&name) {
            self.waits.insert(frame);
        }
        let end = code.start.saturating_add(code.len.into());
        while let Some((&start, &old)) = self.ranges.range(..end).next_back()
            && old.0 > code.start
        {
            self.ranges.remove(&start);
            if old.1 != frame {
                self.stacks = FxHashMap::default();
            }
        }
        self.ranges.insert(code.start, (end, frame));
        for index in self.incomplete.drain(..) {
            self.stacks.remove(&index);
        }
        frame
    }

    pub(super) fn method_at(&self, address: u64) -> Option<FrameId> {
        let (_, &(end, frame)) = self.ranges.range(..=address).next_back()?;
        (address < end).then_some(frame)
    }

    /// `None` if there is no telling. After a rundown, an unnamed leaf is a stub; without one, it may
    /// be any of the framework's precompiled methods.
    pub(super) fn ends_in_wait(&self, leaf_first: &[u64]) -> Option<bool> {
        let judged = leaf_first.iter().take(if self.has_rundown { 2 } else { 1 });
        let method = judged.filter_map(|&address| self.method_at(address)).next()?;
        Some(self.waits.contains(&method))
    }

    pub(super) fn stack(&mut self, out: &mut Builder, index: u32, leaf_first: &[u64]) -> StackId {
        if let Some(&stack) = self.stacks.get(&index) {
            return stack;
        }
        let mut frames = Vec::new();
        if leaf_first.len() == MAX_FRAMES {
            frames.push(out.frame("[cut at 100 frames]", None, FrameKind::Broken));
        }
        for &address in leaf_first.iter().rev() {
            // A call that ends a method returns to just past it.
            let method =
                self.method_at(address).or_else(|| self.method_at(address.wrapping_sub(1)));
            if method.is_none() {
                self.met_unknown_code = true;
                self.incomplete.push(index);
            }
            frames.push(
                method.unwrap_or_else(|| out.frame("[unknown code]", None, FrameKind::Remark)),
            );
        }
        let stack = out.stack_of(frames);
        self.stacks.insert(index, stack);
        stack
    }
}

fn module(path: &str) -> Module {
    let file = path.rsplit(['/', '\\']).next().unwrap_or(path);
    let name = file.strip_suffix(".dll").or(file.strip_suffix(".exe")).unwrap_or(file);
    let name = name.strip_suffix(".ni").unwrap_or(name);
    let folders =
        ["Microsoft.NETCore.App", "Microsoft.AspNetCore.App", "Microsoft.WindowsDesktop.App"];
    let is_framework = name.starts_with("System.") || folders.iter().any(|f| path.contains(f));
    let origin = if is_framework { Origin::Framework } else { Origin::Own };
    Module { name: name.into(), path: path.into(), origin: origin.into(), build_id: String::new() }
}
