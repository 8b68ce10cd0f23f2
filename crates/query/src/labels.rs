//! Which endpoints, spans and requests a filter lets through.

use crate::{Filter, Pattern};
use flarewalk_recording::{Labels, Recording, Request, TextId};
use rustc_hash::FxHashSet;

/// `None` lets all through.
type Names = Option<FxHashSet<TextId>>;

pub(crate) struct LabelFilter {
    endpoints: Names,
    spans: Names,
    request: Option<u64>,
    /// With `spans`, the requests that were seen in one of them.
    in_spans: FxHashSet<u64>,
}

/// The names of all endpoints, some more than once.
pub fn endpoint_names(recording: &Recording) -> impl Iterator<Item = TextId> {
    let (requests, served) = (recording.requests.iter(), recording.served.iter());
    (requests.map(|it| it.endpoint).chain(served.map(|it| it.endpoint)))
        .chain(recording.labels.iter().filter_map(|it| it.endpoint))
}

/// A span that is part of no request goes by its name as an endpoint too.
pub fn span_names(recording: &Recording) -> impl Iterator<Item = TextId> {
    let roots = recording.requests.iter().filter(|it| it.status == 0 && !it.unfinished);
    recording.labels.iter().filter_map(|it| it.span).chain(roots.map(|it| it.endpoint))
}

/// With `is_whole`, a word that is a whole name means that one alone.
pub fn matching(
    recording: &Recording,
    all: impl Iterator<Item = TextId>,
    words: &[String],
    is_whole: bool,
) -> Vec<TextId> {
    let all: FxHashSet<_> = all.collect();
    let name = |id: &TextId| recording.texts[*id as usize].as_str();
    let those = |word: &String| {
        let (whole, pattern) =
            (all.iter().find(|id| is_whole && name(id) == word), Pattern::new(word));
        all.iter().filter(move |id| whole.map_or_else(|| pattern.matches(name(id)), |it| it == *id))
    };
    words.iter().flat_map(those).copied().collect()
}

impl LabelFilter {
    pub fn new(recording: &Recording, Filter { endpoints, spans, request, .. }: &Filter) -> Self {
        let endpoints = (!endpoints.is_empty()).then(|| {
            matching(recording, endpoint_names(recording), endpoints, true).into_iter().collect()
        });
        let spans: Names = (!spans.is_empty()).then(|| {
            matching(recording, span_names(recording), spans, false).into_iter().collect()
        });
        let inside = recording.labels.iter().filter(|it| spans.is_some() && has(&spans, it.span));
        let in_spans = inside.map(|it| it.request).collect();
        Self { endpoints, spans, request: *request, in_spans }
    }

    pub fn is_open(&self) -> bool {
        self.endpoints.is_none() && self.spans.is_none() && self.request.is_none()
    }

    pub fn is_one_request(&self) -> bool {
        self.request.is_some()
    }

    pub fn passes(&self, labels: Labels) -> bool {
        has(&self.endpoints, labels.endpoint)
            && has(&self.spans, labels.span)
            && self.request.is_none_or(|id| id == labels.request)
    }

    pub fn has_request(&self, request: &Request) -> bool {
        has(&self.endpoints, Some(request.endpoint))
            && (has(&self.spans, Some(request.endpoint)) || self.in_spans.contains(&request.id))
            && self.request.is_none_or(|id| id == request.id)
    }

    /// For the requests that kept no detail.
    pub fn has_all_of(&self, endpoint: TextId) -> bool {
        self.passes(Labels { endpoint: Some(endpoint), span: Some(endpoint), request: 0 })
    }
}

fn has(names: &Names, name: Option<TextId>) -> bool {
    names.as_ref().is_none_or(|names| name.is_some_and(|name| names.contains(&name)))
}
