//! The findings, which are always about the whole recording.

use super::traces::Tracer;
use crate::page::wire::{Finding, Findings, Metric};
use crate::{self as query, Selection};
use flarewalk_recording::Recording;

pub fn findings(recording: &Recording, tracer: Tracer) -> Findings {
    let row = |finding: query::Finding| {
        let trace = finding.stack.map(|stack| tracer.trace(stack.id));
        let frames = trace.iter().flat_map(|trace| &trace.frames);
        let mut metrics = Metric::ALL.into_iter();
        Finding {
            kind: serde_json::json!(finding.kind).as_str().unwrap_or_default().to_owned(),
            title: finding.title.to_owned(),
            evidence: finding.evidence,
            remedy: finding.remedy.to_owned(),
            pid: finding.pid,
            metric: metrics.find(|metric| metric.events() == finding.metric).unwrap_or(Metric::Cpu),
            type_name: finding.type_name.map(str::to_owned),
            blamed: frames.map(|frame| frame.name.as_str()).position(|n| Some(n) == finding.blamed),
            trace,
        }
    };
    Findings { rows: Selection::all(recording).findings().into_iter().map(row).collect() }
}
