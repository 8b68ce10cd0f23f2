//! The flags that `report`, `export` and `diff` share.

use super::clock::{self, Moment};
use anyhow::bail;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use flarewalk_formats::printable;
use flarewalk_query::{
    Filter, GroupBy, Grouping, Metric, Pattern, Shape, Sort, endpoint_names, matching,
    missing_requests, process_name, span_names, thread_name,
};
use flarewalk_recording::{Recording, Request};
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
    /// Show only the program's own methods, each with the time of the other code that it calls
    #[arg(long)]
    pub own_code: bool,
    /// Leave out the frames through which tasks start and resume
    #[arg(long)]
    pub fold_tasks: bool,
    /// What to rank methods by [default: self]
    #[arg(long, value_enum, value_name = "BY")]
    sort: Option<SortBy>,
    #[command(flatten)]
    pub group: GroupArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum SortBy {
    /// A method's own share
    #[value(name = "self")]
    Own,
    /// With all that it calls
    Total,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Group {
    /// A generic method is one, whatever its type arguments
    #[default]
    Method,
    /// Each instantiation of a generic method is apart
    Instantiation,
    /// A class or a struct, with its lambdas
    Type,
    Namespace,
    /// Or a native library
    Assembly,
    /// Own code, libraries, framework, JIT, GC and so on
    Category,
}

#[derive(Clone, Default, clap::Args)]
pub struct GroupArgs {
    /// What counts as one row or frame
    #[arg(long, value_enum, default_value_t, value_name = "WHAT")]
    group_by: Group,
    /// An assembly or a native library that is own code, such as 'Shop*'; repeatable [default: all but packages and the framework]
    #[arg(long, value_name = "PATTERN")]
    own: Vec<String>,
}

impl GroupArgs {
    pub fn by(&self) -> GroupBy {
        match self.group_by {
            Group::Method | Group::Instantiation => GroupBy::Method,
            Group::Type => GroupBy::Type,
            Group::Namespace => GroupBy::Namespace,
            Group::Assembly => GroupBy::Assembly,
            Group::Category => GroupBy::Category,
        }
    }

    pub fn grouping(&self, filter: &FilterArgs) -> Grouping {
        Grouping {
            by_instantiation: self.group_by == Group::Instantiation,
            own: self.own.iter().flat_map(|list| list.split(',')).map(Pattern::new).collect(),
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
    pub fn asked_metric(&self) -> Option<Metric> {
        self.asked_metric
    }

    /// For a metric that was given as the view.
    pub fn ask_for(&mut self, metric: Option<Metric>) -> anyhow::Result<()> {
        if let Some((view, flag)) =
            metric.zip(self.asked_metric).filter(|(view, flag)| view != flag)
        {
            bail!("`--view {view}` and `--metric {flag}` name two metrics; leave one of them out");
        }
        self.asked_metric = self.asked_metric.or(metric);
        Ok(())
    }

    /// Unless one was asked for, the metric is CPU time, or the first that imported profiles all have.
    pub fn settle(&mut self, recordings: &[&Recording]) {
        let is_held = |metric: &Metric| recordings.iter().all(|it| metric.missing(it).is_none());
        let is_imported = recordings.iter().any(|it| it.run.timeless);
        let held = is_imported.then(|| Metric::ALL.into_iter().find(is_held)).flatten();
        self.metric = self.asked_metric.or(held).unwrap_or_default();
    }

    pub fn asked_sort(&self) -> Option<Sort> {
        self.sort.map(|by| match by {
            SortBy::Own => Sort::BySelf,
            SortBy::Total => Sort::ByTotal,
        })
    }

    pub fn sort(&self) -> Sort {
        self.asked_sort().unwrap_or_default()
    }

    pub fn shape(&self) -> Shape {
        Shape {
            by_thread: self.threads,
            own_code: self.own_code,
            fold_tasks: self.fold_tasks,
            group_by: self.group.by(),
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

    /// Refuses `--type` for a metric that has none.
    pub fn check_type(&self, metric: Option<Metric>) -> anyhow::Result<()> {
        if self.type_name.is_some() && !metric.is_some_and(Metric::has_types) {
            bail!(
                "`--type` needs a metric that has types, such as `--metric alloc` or `--metric exceptions`; `--frame` picks methods"
            );
        }
        Ok(())
    }

    /// Whether it picks threads or stacks.
    pub fn has_sites(&self) -> bool {
        let lists = [&self.thread, &self.frame, &self.exclude, &self.endpoint, &self.span];
        self.request.is_some() || lists.iter().any(|list| !list.is_empty())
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
            without_idle: None,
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
