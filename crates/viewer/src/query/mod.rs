//! Answers the page's queries from the query layer, cut down to what the page can show.
//!
//! `web/src/offline` gives the same answers inside an exported file. A browser test compares the two.

mod activity;
mod chart;
mod compare;
mod events;
mod flame;
mod labels;
mod lanes;
mod last;
mod methods;
mod overview;
mod paging;
#[cfg(test)]
mod tests;
mod trees;
mod unnamed;

pub use activity::{activity, heap_sizes};
pub use events::{collection_row, compilation_row};
pub use labels::label;
pub use methods::methods;
pub use overview::overview;
pub use unnamed::gather_unnamed;

use crate::wire::{Filter, Overview, Query};
use compare::Compared;
use flarewalk_analysis as analysis;
use flarewalk_recording::Recording;
use last::Last;
use serde_json::to_vec as json;

/// A recording, and what the page calls it.
pub struct Named {
    name: String,
    recording: Recording,
}

impl Named {
    pub fn after_file(path: &std::path::Path, mut recording: Recording) -> Self {
        gather_unnamed(&mut recording);
        Self { name: path.file_name().unwrap_or_default().display().to_string(), recording }
    }
}

/// An open recording.
pub struct Profile {
    shown: Named,
    baseline: Option<Named>,
    tree: Last<analysis::Tree>,
    compared: Last<Compared>,
}

impl Profile {
    pub fn new(shown: Named, baseline: Option<Named>) -> Self {
        Self { shown, baseline, tree: Last::new(), compared: Last::new() }
    }

    pub fn answer(&self, query: &Query) -> serde_json::Result<Vec<u8>> {
        let Named { name, recording } = &self.shown;
        let select = |filter| select(recording, filter, None);
        let tree = |selection| self.tree.get(selection, || trees::build(recording, selection));
        match query {
            Query::Overview => {
                let baseline =
                    self.baseline.as_ref().map(|named| overview::baseline(named, recording));
                json(&Overview { baseline, ..overview(name, recording) })
            }
            Query::Activity { filter, buckets } => json(&activity(&select(filter), *buckets)),
            Query::Tree { selection, view } => {
                json(&flame::visible(&tree(selection), view, &|of| label(recording, of)).0)
            }
            Query::Methods { selection, page, min_share } => {
                json(&methods(recording, &tree(selection), page, *min_share))
            }
            Query::Neighbours { selection, label } => {
                json(&methods::neighbours(recording, &tree(selection), *label))
            }
            Query::Types { filter, page } => json(&events::types(&select(filter), page)),
            Query::Exceptions { filter, page } => json(&events::exceptions(&select(filter), page)),
            Query::Throws { filter, type_name, buckets } => {
                json(&events::throws(&self::select(recording, filter, Some(type_name)), *buckets))
            }
            Query::Collections { filter, page } => {
                json(&events::collections(&select(filter), page))
            }
            Query::Compilations { filter, page } => {
                json(&events::compilations(&select(filter), page))
            }
            Query::Locks { filter, handles, page } => {
                json(&events::locks(&select(filter), *handles, page))
            }
            Query::Changes { selection, before, view, page } => {
                let missing = || {
                    <serde_json::Error as serde::ser::Error>::custom(
                        "there is no baseline; give one with --baseline",
                    )
                };
                let baseline = &self.baseline.as_ref().ok_or_else(missing)?.recording;
                let compared =
                    self.compared.get(selection, || Compared::new(baseline, recording, selection));
                json(&compared.changes(*before, view, page))
            }
            Query::Lanes { filter, buckets } => json(&lanes::lanes(&select(filter), *buckets)),
            Query::Chart { filter, thread, exact: true, buckets, .. } => {
                json(&chart::traced(&select(filter), *thread, *buckets))
            }
            Query::Chart { filter, thread, exact: false, own_code, buckets } => {
                json(&chart::sampled(&select(filter), *thread, *own_code, *buckets))
            }
        }
    }
}

fn select<'a>(
    recording: &'a Recording,
    filter: &Filter,
    type_name: Option<&String>,
) -> analysis::Selection<'a> {
    let filter = analysis::Filter {
        from_us: filter.from_us.unwrap_or(0),
        to_us: filter.to_us,
        threads: filter.threads.clone(),
        type_name: type_name.cloned(),
        ..analysis::Filter::default()
    };
    analysis::Selection::new(recording, &filter)
}

/// Sums figures from a file, which may be large enough to overflow.
fn add(total: &mut u64, value: u64) {
    *total = total.saturating_add(value);
}
