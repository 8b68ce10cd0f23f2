//! The flags that `report`, `export` and `diff` share.

use super::clock::{self, Moment};
use anyhow::bail;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use flarewalk_formats::printable;
use flarewalk_query::{
    Filter, Grouping, Metric, Pattern, Shape, endpoint_names, matching, missing_requests,
    process_name, span_names, thread_name,
};
use flarewalk_recording::{Origin, Recording, Request};
use std::borrow::Cow;
use std::ops::Range;

#[derive(Default, clap::Args)]
pub struct StackArgs {
    /// What to measure [default: cpu, or what an imported profile has]
    #[arg(id = "metric", long, value_name = "METRIC", value_parser = metric_parser())]
    asked_metric: Option<Metric>,
    /// After [`Self::settle`].
    #[arg(skip)]
    pub metric: Metric,
    /// Keep each thread's stacks apart
    #[arg(long)]
    pub threads: bool,
    /// Fold each run of framework, runtime and library frames into its first
    #[arg(long)]
    pub own_code: bool,
    /// Leave out the frames through which tasks start and resume
    #[arg(long)]
    pub fold_tasks: bool,
    #[command(flatten)]
    pub group: GroupArgs,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum GroupBy {
    /// A generic method is one, whatever its type arguments
    #[default]
    Method,
    /// Each instantiation of a generic method is apart
    Instantiation,
}

#[derive(Clone, Copy, Default, clap::Args)]
pub struct GroupArgs {
    /// What counts as one method
    #[arg(long, value_enum, default_value_t, value_name = "WHAT")]
    group_by: GroupBy,
}

impl GroupArgs {
    pub fn grouping(self, filter: &FilterArgs) -> Grouping {
        Grouping {
            by_instantiation: self.group_by == GroupBy::Instantiation,
            patterns: filter
                .frame
                .iter()
                .chain(&filter.exclude)
                .map(|text| Pattern::new(text))
                .collect(),
        }
    }
}

impl StackArgs {
    pub fn settle(&mut self, recording: &Recording) {
        let mut held = Metric::ALL.into_iter().filter(|it| it.missing(recording).is_none());
        let imported = recording.run.timeless.then(|| held.next()).flatten();
        self.metric = self.asked_metric.or(imported).unwrap_or_default();
    }

    pub fn shape(&self) -> Shape {
        let others = [Origin::Framework, Origin::Runtime, Origin::Native];
        Shape {
            by_thread: self.threads,
            fold: if self.own_code { others.into() } else { vec![] },
            fold_tasks: self.fold_tasks,
            by_line: false,
        }
    }
}

fn metric_parser() -> impl TypedValueParser<Value = Metric> {
    let values = Metric::ALL.map(|metric| PossibleValue::new(metric.name()).help(metric.title()));
    PossibleValuesParser::new(values)
        .try_map(|name| Metric::from_name(&name).ok_or("no such metric"))
}

#[derive(Clone, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// Start at this time: 1.5s from the start, -15m from the end, or 03:08 or 2026-01-31T03:08 by the clock
    #[arg(long, value_name = "TIME", value_parser = Moment::parse, allow_hyphen_values = true)]
    from: Option<Moment>,
    /// End at this time
    #[arg(long, value_name = "TIME", value_parser = Moment::parse, allow_hyphen_values = true)]
    to: Option<Moment>,
    /// Only this thread; repeatable
    #[arg(long, value_name = "ID|NAME")]
    thread: Vec<String>,
    /// Only this process; repeatable
    #[arg(long, value_name = "PID|NAME")]
    process: Vec<String>,
    /// Only stacks with a frame that contains this, in any case, with * for any text; repeatable
    #[arg(long, value_name = "PATTERN")]
    frame: Vec<String>,
    /// No stacks with a frame that contains this; repeatable
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<String>,
    /// Only allocations, exceptions and heap objects of the type with this name, or else of those that contain it
    #[arg(long = "type", value_name = "NAME")]
    type_name: Option<String>,
    /// Only the endpoint with this name, or else those that contain it; repeatable
    #[arg(long, value_name = "PATTERN")]
    endpoint: Vec<String>,
    /// Only the request with this id, or the slowest with this W3C trace id
    #[arg(long, value_name = "ID")]
    request: Option<String>,
    /// Only work inside a span whose name contains this; repeatable
    #[arg(long, value_name = "PATTERN")]
    span: Vec<String>,
}

impl FilterArgs {
    pub fn frames(&self) -> &[String] {
        &self.frame
    }

    pub fn type_name(&self) -> Option<&str> {
        self.type_name.as_deref()
    }

    /// The same with another range.
    pub fn between(&self, [from, to]: [Option<Moment>; 2]) -> Self {
        Self { from, to, ..self.clone() }
    }

    pub fn has_range(&self) -> bool {
        self.from.is_some() || self.to.is_some()
    }

    pub fn has_clock_times(&self) -> bool {
        self.from.iter().chain(&self.to).any(Moment::is_clock)
    }

    /// The part of a span that is asked for, in time since 1970.
    pub fn range_in(&self, span_us: Range<u64>) -> anyhow::Result<Range<u64>> {
        clock::resolve([self.from.as_ref(), self.to.as_ref()], span_us)
    }

    pub fn resolve(&self, recording: &Recording) -> anyhow::Result<Filter> {
        let start_us = recording.run.started_unix_us;
        let range = match recording.run.shown {
            // It was opened for that range.
            Some(_) => start_us..u64::MAX,
            None if recording.run.timeless && self.has_range() => {
                bail!("a pprof file has only sums, and no times; leave out `--from` and `--to`")
            }
            None => self.range_in(start_us..start_us.saturating_add(recording.duration_us))?,
        };
        let threads = recording.threads.iter().map(|t| (t.os_id, thread_name(t)));
        let processes = recording.processes.iter().map(|p| (p.pid, process_name(p).into()));
        let why = |cure| missing_requests(recording).unwrap_or(cure);
        if let Some(word) = self
            .endpoint
            .chunks(1)
            .find(|it| matching(recording, endpoint_names(recording), it, true).is_empty())
        {
            bail!(
                "no endpoint matches `{}`; {}",
                printable(&word[0]),
                why("`report --view endpoints` lists them")
            );
        }
        if let Some(word) = self
            .span
            .chunks(1)
            .find(|it| matching(recording, span_names(recording), it, false).is_empty())
        {
            bail!(
                "no span matches `{}`; {}",
                printable(&word[0]),
                why(
                    "those are recorded that are the program's own, that no listener of its own declines, and that have some work in them"
                )
            );
        }
        Ok(Filter {
            from_us: range.start - start_us,
            to_us: (range.end < u64::MAX).then(|| range.end - start_us),
            threads: choose("thread", &self.thread, threads.collect(), "threads")?,
            processes: choose("process", &self.process, processes.collect(), "summary")?,
            keep: self.frame.clone(),
            drop: self.exclude.clone(),
            type_name: self.type_name.clone(),
            endpoints: self.endpoint.clone(),
            spans: self.span.clone(),
            request: self.request.as_deref().map(|word| request(recording, word)).transpose()?,
        })
    }
}

/// A log may have a whole `traceparent`, of which the second part is the trace id.
fn request(recording: &Recording, word: &str) -> anyhow::Result<u64> {
    let word = word.trim();
    let (trace, number) = (word.split('-').nth(1).unwrap_or(word), word.parse().ok());
    let is_it = |it: &&Request| {
        Some(it.id) == number || !trace.is_empty() && it.trace_id.eq_ignore_ascii_case(trace)
    };
    let Some(found) = recording.requests.iter().filter(is_it).max_by_key(|it| it.duration_us)
    else {
        let cure = match recording.served.is_empty() {
            true => "`report --view requests` lists them",
            false => {
                "at this rate only the slowest and a fair sample were kept, which `report --view requests` lists"
            }
        };
        bail!(
            "no request has the id `{}`; {}",
            printable(word),
            missing_requests(recording).unwrap_or(cure)
        );
    };
    Ok(found.id)
}

/// The indices of the candidates that each word means: by number, else by whole name, else by pattern.
fn choose(
    what: &str,
    words: &[String],
    candidates: Vec<(u32, Cow<str>)>,
    listing_view: &str,
) -> anyhow::Result<Option<Vec<u32>>> {
    let mut chosen = Vec::new();
    for word in words {
        let (number, pattern) = (word.parse().ok(), Pattern::new(word));
        let those = |test: &dyn Fn(u32, &str) -> bool| {
            let hits = (0..).zip(&candidates).filter(|(_, (id, name))| test(*id, name));
            hits.map(|(index, _)| index).collect::<Vec<u32>>()
        };
        let matches = [
            those(&|id, _| Some(id) == number),
            those(&|_, name| name == word || word.strip_suffix(".dll") == Some(name)),
            those(&|_, name| number.is_none() && pattern.matches(name)),
        ];
        let Some(indices) = matches.into_iter().find(|indices| !indices.is_empty()) else {
            let word = printable(word);
            bail!("no {what} matches `{word}`; `report --view {listing_view}` lists them");
        };
        chosen.extend(indices);
    }
    Ok((!words.is_empty()).then_some(chosen))
}

pub fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    number.filter(|n| n.is_finite() && *n >= 0.0).ok_or("write a percentage such as 0.5 or 5%")
}

pub fn share(text: &str) -> Result<f64, &'static str> {
    Some(percentage(text)?).filter(|&share| share <= 100.0).ok_or("a share is at most 100%")
}
