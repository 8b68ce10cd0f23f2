//! Which entries of a stack a tree or a chart shows, and under which labels.

use crate::{Category, Label};
use flarewalk_recording::{FrameId, Recording, Stack, StackId};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    /// Put each thread's stacks under a node of its own.
    pub by_thread: bool,
    /// Show only the program's own frames. A stack with none goes under its category.
    pub own_code: bool,
    /// Leave out task plumbing, as [`stacks_without_plumbing`](crate::stacks_without_plumbing) does.
    pub fold_tasks: bool,
    /// Keep a method's lines apart, as [`Label::Line`]s.
    pub by_line: bool,
    pub group_by: GroupBy,
}

impl Shape {
    /// Whether the type that was allocated or thrown is the leaf. It would take every self value
    /// from the methods or groups that were asked for.
    pub fn shows_types(&self) -> bool {
        !self.own_code && self.group_by == GroupBy::Method
    }
}

/// What counts as one node. Above a method, a run of frames of one group is one node too.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum GroupBy {
    #[default]
    Method,
    Type,
    Namespace,
    Assembly,
    Category,
}

pub(crate) struct Shaper<'a> {
    recording: &'a Recording,
    shape: &'a Shape,
    /// By frame. Both are empty if the shape has no use for them.
    categories: Vec<Category>,
    groups: Vec<Label>,
}

impl<'a> Shaper<'a> {
    pub fn new(recording: &'a Recording, shape: &'a Shape) -> Self {
        let (by, mut firsts) = (shape.group_by, FxHashMap::default());
        let is_grouped = by != GroupBy::Method;
        let categories =
            if is_grouped || shape.own_code { Category::of_frames(recording) } else { Vec::new() };
        let group = |id: FrameId| {
            let label = Label::Group(by, id);
            match label.name(recording) {
                name if name == recording.frames[id as usize].name => Label::Frame(id),
                name => *firsts.entry(name).or_insert(label),
            }
        };
        let len = if is_grouped && by != GroupBy::Category { recording.frames.len() } else { 0 };
        Self { recording, shape, categories, groups: (0..len as FrameId).map(group).collect() }
    }

    /// The label of an entry whose caller has the label `above`, or `None` if it adds no node.
    #[inline]
    pub fn label(&self, entry: &Stack, above: Label) -> Option<Label> {
        let at = entry.frame as usize;
        // A remark such as the root of a broken stack may stand for own code.
        if self.shape.own_code && !matches!(self.categories[at], Category::Own | Category::Unknown)
        {
            return None;
        }
        let group = match self.shape.group_by {
            GroupBy::Method => return Some(Label::Frame(entry.frame)),
            GroupBy::Category => Label::Category(Category::of_entry(entry, &self.categories)),
            _ => self.groups[at],
        };
        (group != above).then_some(group)
    }

    /// For a stack of which no entry is shown.
    pub fn stand_in(&self, stack: StackId) -> Label {
        match self.shape.own_code && stack != flarewalk_recording::EMPTY_STACK {
            true => Label::Category(Category::of_stack(self.recording, stack, &self.categories)),
            false => Label::NoStack,
        }
    }
}
