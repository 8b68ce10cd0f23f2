//! Answers the viewer's queries, cut down to what its page can show.

mod activity;
mod chart;
mod compare;
mod events;
mod findings;
mod flame;
mod heap;
mod labels;
mod lanes;
mod last;
mod lines;
mod memory;
mod methods;
mod overview;
mod paging;
mod requests;
#[cfg(test)]
mod tests;
mod traces;
mod trees;

pub mod wire;

use crate::{self as query, Retention};
use activity::activity;
use compare::Compared;
use findings::findings;
use flarewalk_recording::{Recording, SourceFile, Stack};
use heap::Analysed;
use labels::label;
use last::Last;
use methods::methods;
use overview::overview;
use std::sync::OnceLock;
use traces::Tracer;
use wire::{Filter, Findings, Overview, Page, Preview, Query, SourceText};

/// A recording, and what the page calls it.
pub struct Named {
    name: String,
    recording: Recording,
    /// For each snapshot. It takes seconds for a large one, so it waits until it is asked for.
    retentions: Vec<OnceLock<Retention>>,
}

impl Named {
    pub fn after_file(path: &std::path::Path, recording: Recording) -> Self {
        let retentions = recording.snapshots.iter().map(|_| OnceLock::new()).collect();
        Self {
            name: path.file_name().unwrap_or_default().display().to_string(),
            recording,
            retentions,
        }
    }

    fn heap(&self, id: u32) -> Result<Analysed<'_>, String> {
        let recording = &self.recording;
        let snapshot = recording.snapshots.get(id as usize).ok_or("there is no such snapshot")?;
        let retention = self.retentions[id as usize].get_or_init(|| Retention::new(snapshot));
        Ok(Analysed { recording, snapshot, retention })
    }
}

/// An open recording.
pub struct Profile {
    shown: Named,
    baseline: Option<Named>,
    /// The shown stacks without task plumbing.
    folded: Vec<Stack>,
    findings: OnceLock<Findings>,
    /// With the idleness that it leaves out.
    tree: Last<(query::Tree, u64)>,
    compared: Last<Compared>,
}

impl Profile {
    pub fn new(shown: Named, baseline: Option<Named>) -> Self {
        let (folded, findings) =
            (query::stacks_without_plumbing(&shown.recording), OnceLock::new());
        Self { shown, baseline, folded, findings, tree: Last::new(), compared: Last::new() }
    }

    /// An error is a sentence for the page to show.
    /// `find` looks for the text of a source file that the recording does not hold.
    pub fn answer(
        &self,
        query: &Query,
        find: &dyn Fn(&SourceFile) -> SourceText,
    ) -> Result<Vec<u8>, String> {
        let Named { name, recording, .. } = &self.shown;
        let tracer = Tracer { recording, folded: &self.folded };
        let baseline =
            || self.baseline.as_ref().ok_or("there is no baseline; give one with --baseline");
        let select = |filter| select(recording, filter, None);
        let tree = |selection| self.tree.get(selection, || trees::build(recording, selection));
        match query {
            Query::Overview => {
                let baseline =
                    self.baseline.as_ref().map(|named| overview::baseline(named, recording));
                json(&Overview { baseline, ..overview(name, recording, tracer) })
            }
            Query::Activity { filter, buckets } => json(&activity(&select(filter), *buckets)),
            Query::Tree { selection, view } => {
                let (tree, idle) = &*tree(selection);
                json(&wire::Tree {
                    idle: *idle,
                    ..flame::visible(tree, view, &|of| label(recording, of)).0
                })
            }
            Query::Methods { selection, page, min_share } => {
                let (tree, idle) = &*tree(selection);
                json(&wire::Methods { idle: *idle, ..methods(recording, tree, page, *min_share) })
            }
            Query::Neighbours { selection, label } => {
                json(&methods::neighbours(recording, &tree(selection).0, *label))
            }
            Query::Categories { filter } => {
                let totals = select(filter).categories().into_iter();
                json(&Vec::from_iter(totals.map(|it| (it.category, it.cpu_us))))
            }
            Query::Threads { filter } => {
                json(&Vec::from_iter(select(filter).threads().iter().map(|it| (it.id, it.cpu_us))))
            }
            Query::Types { filter, page } => json(&events::types(&select(filter), page)),
            Query::Exceptions { filter, page } => json(&events::exceptions(&select(filter), page)),
            Query::Throws { filter, type_name, buckets } => json(&events::throws(
                &self::select(recording, filter, Some(type_name)),
                tracer,
                *buckets,
            )),
            Query::Collections { filter, page } => {
                json(&events::collections(&select(filter), page))
            }
            Query::Collection { pid, number } => json(&events::collection(tracer, *pid, *number)),
            Query::Compilations { filter, tier, assembly, page } => json(&events::compilations(
                &select(filter),
                [tier, assembly].map(Option::as_deref),
                page,
            )),
            Query::Locks { selection, page } => json(&events::locks(selection, tracer, page)),
            Query::Changes { selection, before, view, page } => {
                let baseline = &baseline()?.recording;
                let compared =
                    self.compared.get(selection, || Compared::new(baseline, recording, selection));
                json(&compared.changes(*before, view, page))
            }
            Query::Lanes { filter, buckets } => json(&lanes::lanes(&select(filter), *buckets)),
            Query::Chart { selection, thread, exact: true, buckets } => {
                json(&chart::traced(&select(&selection.filter), *thread, *buckets))
            }
            Query::Chart { selection, thread, exact: false, buckets } => {
                let table = if selection.fold_tasks { &self.folded } else { &recording.stacks };
                json(&chart::sampled(
                    &select(&selection.filter),
                    table,
                    *thread,
                    &trees::shape(selection),
                    *buckets,
                ))
            }
            Query::Lines { selection: wanted, label, file, page } => {
                let selection = self::select(recording, &wanted.filter, wanted.type_name.as_ref());
                json(&lines::lines(&selection, wanted.metric, *label, *file, page))
            }
            Query::Source { file } => {
                let file = recording.files.get(*file as usize).ok_or("there is no such file")?;
                let held = |text| SourceText { text: Some(text), ..SourceText::default() };
                json(&file.text.clone().map_or_else(|| find(file), held))
            }
            Query::Heap { snapshot, page } => json(&self.shown.heap(*snapshot)?.types(page)),
            Query::Paths { snapshot, type_id } => {
                json(&self.shown.heap(*snapshot)?.paths(*type_id))
            }
            Query::HeapChanges { page } => json(&heap::changes(baseline()?, &self.shown, page)?),
            Query::Endpoints { filter, page } => json(&requests::endpoints(&select(filter), page)),
            Query::Requests { filter } => json(&requests::requests(&select(filter), tracer)),
            Query::Request { id } => json(&requests::request(recording, tracer, *id)?),
            Query::Holders { filter } => json(&requests::holders(&select(filter), tracer)),
            Query::Memory { filter } => json(&memory::memory(&select(filter))),
            Query::Findings => json(self.findings.get_or_init(|| findings(recording, tracer))),
        }
    }
}

/// A recording that is still being made, at a glance. `None` before its first thread.
pub fn preview(mut recording: Recording, buckets: u16, limit: usize) -> Option<Preview> {
    query::interpret(&mut recording, &query::Grouping::default());
    let all = query::Selection::all(&recording);
    let page = Page { sort: "own".into(), descending: true, search: String::new(), limit };
    (!recording.threads.is_empty()).then(|| Preview {
        finished: recording.end.is_some(),
        samples: recording.samples.len(),
        activity: activity(&all, buckets),
        methods: methods(
            &recording,
            &all.tree(query::Metric::Cpu, &query::Shape::default()),
            &page,
            0.0,
        ),
    })
}

fn json(answer: &impl serde::Serialize) -> Result<Vec<u8>, String> {
    serde_json::to_vec(answer).map_err(|error| error.to_string())
}

fn select<'a>(
    recording: &'a Recording,
    filter: &Filter,
    type_name: Option<&String>,
) -> query::Selection<'a> {
    query::Selection::new(recording, &resolve(filter, type_name))
}

/// With how much idleness is set aside.
fn select_busy<'a>(
    recording: &'a Recording,
    wanted: &wire::Selection,
) -> (query::Selection<'a>, u64) {
    let filter = resolve(&wanted.filter, wanted.type_name.as_ref());
    match wanted.idle {
        true => (query::Selection::new(recording, &filter), 0),
        false => query::Selection::busy(recording, &filter, wanted.metric.events()),
    }
}

fn resolve(filter: &Filter, type_name: Option<&String>) -> query::Filter {
    query::Filter {
        from_us: filter.from_us.unwrap_or(0),
        to_us: filter.to_us,
        threads: filter.threads.clone(),
        type_name: type_name.cloned(),
        endpoints: filter.endpoint.iter().cloned().collect(),
        request: filter.request,
        ..query::Filter::default()
    }
}
