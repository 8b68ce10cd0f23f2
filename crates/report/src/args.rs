//! The flags that `report`, `export` and `diff` share.

use anyhow::bail;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use flarewalk_formats::printable;
use flarewalk_query::{
    Filter, Grouping, Metric, Pattern, Shape, Unit, endpoint_names, matching, missing_requests,
    process_name, span_names, thread_name,
};
use flarewalk_recording::{Origin, Recording, Request};
use std::borrow::Cow;
use std::time::Duration;

#[derive(Default, clap::Args)]
pub struct StackArgs {
    /// What to measure
    #[arg(long, default_value_t, value_parser = metric_parser())]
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

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// Start this far into the recording, such as 1.5s or 200ms
    #[arg(long, value_name = "TIME", value_parser = time_us)]
    from: Option<u64>,
    /// End this far into the recording
    #[arg(long, value_name = "TIME", value_parser = time_us)]
    to: Option<u64>,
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

    pub fn resolve(&self, recording: &Recording) -> anyhow::Result<Filter> {
        let from_us = self.from.unwrap_or(0);
        if self.to.is_some_and(|to_us| to_us <= from_us) {
            bail!("`--to` must be later than `--from`; both count from the start of the recording");
        } else if from_us > recording.duration_us {
            let end = Unit::Microseconds.show(recording.duration_us);
            bail!("the recording ends at {end}; give an earlier `--from`");
        }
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
            from_us,
            to_us: self.to,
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

/// A bare number is in seconds.
fn time_us(text: &str) -> Result<u64, &'static str> {
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    let time_us = duration.and_then(|duration| duration.as_micros().try_into().ok());
    time_us.ok_or("write a time such as 1.5s, 200ms or 2m")
}

pub fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    number.filter(|n| n.is_finite() && *n >= 0.0).ok_or("write a percentage such as 0.5 or 5%")
}

pub fn share(text: &str) -> Result<f64, &'static str> {
    Some(percentage(text)?).filter(|&share| share <= 100.0).ok_or("a share is at most 100%")
}
