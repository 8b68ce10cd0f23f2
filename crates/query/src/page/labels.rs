//! Frames and types as the page knows them.

use crate::Label;
use crate::page::wire::{self, Category, Mark};
use flarewalk_recording::{FrameKind, Origin, Recording, Stack, StackId};
use rustc_hash::FxHashMap;

// Ids sort as labels do, and stay the same while a recording grows.
const FIRST_TYPE: u32 = 500_000_000;
const NO_STACK: u32 = 999_999_999;

/// What the switch for own code folds.
pub const FOREIGN: [Origin; 3] = [Origin::Framework, Origin::Runtime, Origin::Native];

pub fn id(label: Label) -> u32 {
    match label {
        Label::Frame(frame) => frame + 1,
        Label::Type(text) => FIRST_TYPE + text,
        Label::NoStack => NO_STACK,
        _ => 0,
    }
}

pub fn label(recording: &Recording, label: Label) -> wire::Label {
    wire::Label {
        id: id(label),
        name: label.name(recording).into_owned(),
        module: label.module(recording).map(|module| module.name.clone()).unwrap_or_default(),
        category: category(recording, label),
    }
}

impl From<Origin> for Category {
    fn from(origin: Origin) -> Self {
        match origin {
            Origin::Own => Self::Own,
            Origin::Framework => Self::Framework,
            Origin::Runtime => Self::Runtime,
            Origin::Native => Self::Native,
        }
    }
}

pub fn category(recording: &Recording, label: Label) -> Category {
    match (label, label.module(recording).map(|module| module.origin())) {
        (_, Some(origin)) => origin.into(),
        (Label::Type(_), None) => Category::Type,
        // Nothing says that code without a module is foreign, so it is never folded.
        (Label::Frame(frame), None) => match recording.frames[frame as usize].kind() {
            FrameKind::Managed => Category::Own,
            FrameKind::Native => Category::Native,
            _ => Category::Remark,
        },
        _ => Category::Remark,
    }
}

/// The labels of a stack, leaf first.
pub fn of_stack(recording: &Recording, stack: StackId) -> impl Iterator<Item = Label> {
    recording.walk(stack).map(|entry| Label::Frame(entry.frame))
}

pub fn mark(entry: &Stack) -> Option<Mark> {
    entry.awaiting.then_some(Mark::Awaiting).or(entry.inlined.then_some(Mark::Inlined))
}

/// Lists each label of an answer once.
#[derive(Default)]
pub struct LabelTable {
    pub labels: Vec<wire::Label>,
    places: FxHashMap<Label, u32>,
}

impl LabelTable {
    pub fn place(&mut self, of: Label, describe: impl FnOnce(Label) -> wire::Label) -> u32 {
        *self.places.entry(of).or_insert_with(|| {
            self.labels.push(describe(of));
            self.labels.len() as u32 - 1
        })
    }
}
