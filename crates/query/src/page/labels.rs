//! Frames and types as the page knows them.

use crate::Label;
use crate::page::wire::{self, Mark};
use flarewalk_recording::{Recording, Stack, StackId};
use rustc_hash::FxHashMap;

// Ids sort as labels do, and stay the same while a recording grows.
const FIRST_TYPE: u32 = 500_000_000;
const FIRST_GROUP: u32 = 900_000_000;
const FIRST_CATEGORY: u32 = 999_999_000;
const NO_STACK: u32 = 999_999_999;

pub fn id(label: Label) -> u32 {
    match label {
        Label::Frame(frame) => frame + 1,
        Label::Type(text) => FIRST_TYPE + text,
        Label::Group(_, frame) => FIRST_GROUP + frame,
        Label::Category(category) => FIRST_CATEGORY + category as u32,
        Label::NoStack => NO_STACK,
        _ => 0,
    }
}

pub fn label(recording: &Recording, label: Label) -> wire::Label {
    wire::Label {
        id: id(label),
        name: label.name(recording).into_owned(),
        module: label.module(recording).map(|module| module.name.clone()).unwrap_or_default(),
        category: label.category(recording),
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
