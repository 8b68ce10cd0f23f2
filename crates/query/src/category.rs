//! Whose code a frame is, in the few kinds that a reader tells apart.

use crate::interpret::is_shim;
use crate::rank::RankBy;
use crate::scan::summed;
use crate::{Metric, Selection, add};
use flarewalk_recording::{
    EMPTY_STACK, FrameId, FrameKind, Origin, Recording, RuntimeWork, Stack, StackId,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Category {
    Own,
    Libraries,
    Framework,
    Jit,
    Gc,
    Runtime,
    Native,
    Profiler,
    /// No code, but the type that was allocated or thrown.
    Type,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct CategoryTotal {
    pub name: &'static str,
    pub cpu_us: u64,
    #[serde(skip)]
    pub category: Category,
}

impl Category {
    pub const ALL: [Self; 10] = {
        use Category::*;
        [Own, Libraries, Framework, Jit, Gc, Runtime, Native, Profiler, Type, Unknown]
    };

    /// As a frame's name.
    pub fn bracketed(self) -> &'static str {
        match self {
            Self::Own => "[own code]",
            Self::Libraries => "[libraries]",
            Self::Framework => "[framework]",
            Self::Jit => "[JIT]",
            Self::Gc => "[GC]",
            Self::Runtime => "[runtime]",
            Self::Native => "[native]",
            Self::Profiler => "[profiler]",
            Self::Type => "[type]",
            Self::Unknown => "[unknown]",
        }
    }

    pub fn name(self) -> &'static str {
        self.bracketed().trim_matches(['[', ']'])
    }

    pub fn of_frame(recording: &Recording, frame: FrameId) -> Self {
        let frame = &recording.frames[frame as usize];
        let Some(module) = frame.module.map(|id| &recording.modules[id as usize]) else {
            return match frame.kind() {
                // Nothing says that code without a module is foreign.
                FrameKind::Managed | FrameKind::Native => Self::Own,
                _ if frame.name == "[stub]" => Self::Runtime,
                _ => (RuntimeWork::all().find(|work| work.frame_name() == frame.name))
                    .map_or(Self::Unknown, Self::of_work),
            };
        };
        match module.origin() {
            _ if module.name == "Flarewalk.Hook" || module.name.contains("flarewalk-") => {
                Self::Profiler
            }
            // The framework compiles expressions and stubs for the program, in no file.
            _ if module.name == "dynamic assembly" => Self::Framework,
            Origin::Own => Self::Own,
            Origin::Library => Self::Libraries,
            Origin::Framework => Self::Framework,
            Origin::Runtime if module.name.contains("clrjit") => Self::Jit,
            Origin::Runtime if !is_shim(module) => Self::Runtime,
            Origin::Runtime | Origin::Native => Self::Native,
        }
    }

    /// That of the work which a frame is part of, where that is known.
    pub(crate) fn of_entry(entry: &Stack, frames: &[Self]) -> Self {
        match entry.work() {
            RuntimeWork::None => frames[entry.frame as usize],
            work => Self::of_work(work),
        }
    }

    pub(crate) fn of_stack(recording: &Recording, stack: StackId, frames: &[Self]) -> Self {
        match stack {
            EMPTY_STACK => Self::Unknown,
            _ => Self::of_entry(&recording.stacks[stack as usize], frames),
        }
    }

    pub(crate) fn of_frames(recording: &Recording) -> Vec<Self> {
        (0..recording.frames.len() as FrameId).map(|id| Self::of_frame(recording, id)).collect()
    }

    fn of_work(work: RuntimeWork) -> Self {
        match work {
            RuntimeWork::Jit | RuntimeWork::JitProbes => Self::Jit,
            RuntimeWork::Gc | RuntimeWork::GcWait => Self::Gc,
            RuntimeWork::Profiler => Self::Profiler,
            _ => Self::Runtime,
        }
    }
}

impl Selection<'_> {
    /// CPU time by the code that was running, largest first.
    pub fn categories(&self) -> Vec<CategoryTotal> {
        let (recording, frames) = (self.recording, Category::of_frames(self.recording));
        let ids = 0..recording.stacks.len() as StackId;
        let stacks: Vec<_> = ids.map(|id| Category::of_stack(recording, id, &frames)).collect();
        let sums = self.fold(
            Metric::Cpu,
            || vec![0; Category::ALL.len()],
            |sums, weight| add(&mut sums[stacks[weight.stack as usize] as usize], weight.value),
        );
        let totals = Category::ALL.into_iter().zip(summed(sums)).filter(|&(_, cpu_us)| cpu_us > 0);
        let mut totals: Vec<_> = totals
            .map(|(category, cpu_us)| CategoryTotal { name: category.name(), cpu_us, category })
            .collect();
        totals.rank_by(|total| std::cmp::Reverse(total.cpu_us));
        totals
    }
}
