//! What the JIT compiled.

use crate::rank::RankBy;
use crate::{Label, Selection, add, sum};
use flarewalk_recording::{Compilation, FrameId};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::cmp::Reverse;

pub(crate) const NO_ASSEMBLY: &str = "[no assembly]";

/// One compilation. A method has a row for each tier that it reached.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct CompiledMethod<'a> {
    pub name: &'a str,
    pub assembly: Option<&'a str>,
    pub tier: &'a str,
    pub time_us: u64,
    pub duration_us: u64,
    pub code_bytes: u64,
    #[serde(skip)]
    pub frame: FrameId,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct JitTotal<'a> {
    pub name: &'a str,
    pub count: u64,
    pub duration_us: u64,
    pub code_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Jit<'a> {
    pub count: u64,
    pub duration_us: u64,
    pub code_bytes: u64,
    pub tiers: Vec<JitTotal<'a>>,
    pub assemblies: Vec<JitTotal<'a>>,
    /// Slowest first.
    pub methods: Vec<CompiledMethod<'a>>,
}

impl<'a> Selection<'a> {
    /// The selected compilations that reach into the range, cut to it.
    pub fn compilations(&self) -> impl Iterator<Item = Compilation> {
        let selected =
            self.recording.compilations.iter().filter(|c| self.has_site(c.thread, c.stack, None));
        selected.filter_map(|c| {
            let span = self.clip(c.time_us, c.duration_us)?;
            Some(Compilation { time_us: span.start, duration_us: span.end - span.start, ..*c })
        })
    }

    pub fn jit(&self) -> Jit<'a> {
        let recording = self.recording;
        let mut methods: Vec<_> = (self.compilations())
            .map(|c| CompiledMethod {
                name: &recording.frames[c.method as usize].name,
                assembly: Label::Frame(c.method).module(recording).map(|m| m.name.as_str()),
                tier: self.text(c.tier),
                time_us: c.time_us,
                duration_us: c.duration_us,
                code_bytes: c.code_bytes.into(),
                frame: c.method,
            })
            .collect();
        methods.rank_by(|method| Reverse(method.duration_us));
        Jit {
            count: methods.len() as u64,
            duration_us: sum(methods.iter().map(|method| method.duration_us)),
            code_bytes: sum(methods.iter().map(|method| method.code_bytes)),
            tiers: totals(&methods, |method| method.tier),
            assemblies: totals(&methods, |method| method.assembly.unwrap_or(NO_ASSEMBLY)),
            methods,
        }
    }
}

fn totals<'a>(
    methods: &[CompiledMethod<'a>],
    group: impl Fn(&CompiledMethod<'a>) -> &'a str,
) -> Vec<JitTotal<'a>> {
    let mut totals = FxHashMap::default();
    for method in methods {
        let name = group(method);
        let total = totals.entry(name).or_insert(JitTotal { name, ..JitTotal::default() });
        total.count += 1;
        add(&mut total.duration_us, method.duration_us);
        add(&mut total.code_bytes, method.code_bytes);
    }
    let mut totals: Vec<_> = totals.into_values().collect();
    totals.rank_by(|total| (Reverse(total.duration_us), total.name));
    totals
}
