//! Questions that tests ask of a recording, answered without the product's analysis layer.

use flarewalk_recording::{Frame, FrameKind, Recording, Sample, StackId, TextId, Thread};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

pub struct Profile {
    recording: Recording,
    pub samples: Vec<Sample>,
}

impl From<Recording> for Profile {
    fn from(recording: Recording) -> Self {
        Self { samples: recording.samples.iter().collect(), recording }
    }
}

impl std::ops::Deref for Profile {
    type Target = Recording;

    fn deref(&self) -> &Recording {
        &self.recording
    }
}

impl Profile {
    /// Opens a recording that must be whole.
    #[track_caller]
    pub fn open(path: &Path) -> Self {
        let file = File::open(path).unwrap_or_else(|error| panic!("{path:?}: {error}"));
        let opened = flarewalk_recording::read(BufReader::new(file)).unwrap();
        assert_eq!(opened.damage, None);
        opened.recording.into()
    }

    /// Opens as much of a recording as has been written so far.
    pub fn peek(path: &Path) -> Option<Self> {
        let opened = flarewalk_recording::read(BufReader::new(File::open(path).ok()?)).ok()?;
        Some(opened.recording.into())
    }

    pub fn into_recording(self) -> Recording {
        self.recording
    }

    pub fn text(&self, id: TextId) -> &str {
        &self.texts[id as usize]
    }

    /// From the leaf to the root.
    pub fn frames_of(&self, stack: StackId) -> impl Iterator<Item = &Frame> {
        self.walk(stack).map(|entry| &self.frames[entry.frame as usize])
    }

    /// From the root to the leaf.
    pub fn names(&self, stack: StackId) -> Vec<&str> {
        let mut names: Vec<_> = self.frames_of(stack).map(|frame| frame.name.as_str()).collect();
        names.reverse();
        names
    }

    /// Whether a stack has a frame of exactly this name.
    pub fn has(&self, stack: StackId, name: &str) -> bool {
        self.frames_of(stack).any(|frame| frame.name == name)
    }

    /// Whether a stack has these frames in this order, root first, with any others between them.
    pub fn has_in_order(&self, stack: StackId, names: &[&str]) -> bool {
        let mut frames = self.frames_of(stack);
        names.iter().rev().all(|name| frames.any(|frame| frame.name == *name))
    }

    /// Whether a stack reaches its thread's root with all of its managed code named.
    pub fn is_whole(&self, stack: StackId) -> bool {
        self.frames_of(stack).all(|f| f.kind() != FrameKind::Broken && f.name != "[unknown code]")
    }

    /// Whether a stack is real, and not a remark that carries time for which there is none.
    pub fn is_code(&self, stack: StackId) -> bool {
        self.frames_of(stack).any(|frame| frame.kind() != FrameKind::Remark)
    }

    pub fn samples_in<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Sample> {
        self.samples.iter().filter(move |sample| self.has(sample.stack, name))
    }

    pub fn cpu_us(&self, wanted: impl Fn(&Sample) -> bool) -> u64 {
        self.samples.iter().filter(|s| wanted(s)).map(|s| u64::from(s.cpu_us)).sum()
    }

    pub fn wall_us(&self, wanted: impl Fn(&Sample) -> bool) -> u64 {
        self.samples.iter().filter(|s| wanted(s)).map(|s| u64::from(s.wall_us)).sum()
    }

    pub fn cpu_in(&self, name: &str) -> u64 {
        self.cpu_us(|sample| self.has(sample.stack, name))
    }

    pub fn wall_in(&self, name: &str) -> u64 {
        self.wall_us(|sample| self.has(sample.stack, name))
    }

    /// The CPU time of the target's threads, without the agent's.
    pub fn target_cpu_us(&self) -> u64 {
        self.cpu_us(|sample| self.threads[sample.thread as usize].name != "flarewalk")
    }

    #[track_caller]
    pub fn thread(&self, name: &str) -> &Thread {
        let found = self.threads.iter().find(|thread| thread.name == name);
        found.unwrap_or_else(|| panic!("no thread {name:?} in {:#?}", self.threads))
    }

    /// Asserts that at least `least_ms` of CPU time has these frames in order, root first.
    #[track_caller]
    pub fn assert_ran(&self, names: &[&str], least_ms: u64) {
        let found = self.cpu_us(|sample| self.has_in_order(sample.stack, names));
        let heaviest = || self.heaviest(|_| true);
        let least_us = (least_ms * 1000).saturating_sub(super::late_poll_us()).max(least_ms * 500);
        assert!(found >= least_us, "{names:?} has only {found} µs; see:\n{}", heaviest());
    }

    /// Asserts that 99% of the stacks, running or blocked, are whole.
    #[track_caller]
    pub fn assert_whole_stacks(&self) {
        for blocked in [false, true] {
            let counted = |s: &Sample| s.blocked == blocked && self.is_code(s.stack);
            let faulty = |s: &Sample| counted(s) && !self.is_whole(s.stack);
            let all = self.samples.iter().filter(|sample| counted(sample)).count();
            let bad = self.samples.iter().filter(|sample| faulty(sample)).count();
            assert!(
                all > 0 && bad * 100 <= all,
                "{bad} of {all} stacks are not whole (blocked: {blocked}), such as:\n{}",
                self.heaviest(faulty)
            );
        }
    }

    /// Asserts that no more than `most` of the wanted samples have a stack that is not whole.
    #[track_caller]
    pub fn assert_broken_at_most(&self, most: usize, wanted: impl Fn(&Sample) -> bool) {
        let broken = |s: &Sample| wanted(s) && !self.is_whole(s.stack);
        let count = self.samples.iter().filter(|s| broken(s)).count();
        assert!(count <= most, "{count} stacks are broken:\n{}", self.heaviest(broken));
    }

    /// The stacks with the most CPU time, for a failure's message.
    pub fn heaviest(&self, wanted: impl Fn(&Sample) -> bool) -> String {
        let mut weights = BTreeMap::<StackId, u64>::new();
        for sample in self.samples.iter().filter(|sample| wanted(sample)) {
            *weights.entry(sample.stack).or_default() += u64::from(sample.cpu_us);
        }
        let mut stacks: Vec<_> = weights.into_iter().collect();
        stacks.sort_by_key(|&(_, weight)| std::cmp::Reverse(weight));
        let line = |&(stack, weight): &(StackId, u64)| {
            let names = self.names(stack);
            format!("{weight:>9} µs {:?}\n", &names[names.len().saturating_sub(12)..])
        };
        stacks.iter().take(15).map(line).collect()
    }
}
