use crate::printable;
use flarewalk_recording::{
    Builder, End, FrameKind, InvalidBatch, Process, Recording, Run, Sample, StackId, Thread,
};

/// Up to here a float counts exactly, and the samples of a recording stay few.
const MAX_TOTAL: f64 = 1e15;
const SCALES: [u32; 4] = [1, 1_000, 1_000_000, 1_000_000_000];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it has no line of folded stacks, such as `main;work 12`")]
    NoStacks,
    #[error("line {line} ends in `{word}`, which is no weight; {cure}")]
    BadWeight { line: usize, word: String, cure: &'static str },
    #[error("line {line} is nothing like folded stacks, such as `main;work 12`")]
    NotFolded { line: usize },
    #[error("its weights add up to more than 10^15; divide them by 1,000")]
    TooHeavy,
    #[error(
        "line {line} has a name of more than 1 MiB; shorten it, or check that `;` joins the frames"
    )]
    LongName { line: usize },
    #[error("line {line} has more than 16,777,216 frames; put each stack on a line of its own")]
    TooDeep { line: usize },
    #[error(transparent)]
    Invalid(#[from] InvalidBatch),
}

/// The lines of a file, before their weights are made whole numbers.
pub struct Stacks {
    builder: Builder,
    weights: Vec<(StackId, f64)>,
    /// Some bytes were not UTF-8, and were replaced.
    pub garbled: bool,
}

/// Whether a file that starts so may be text, and so is worth reading whole.
pub fn could_start(head: &[u8]) -> bool {
    !encoding_rs::UTF_8.decode(head).0.contains('\0')
}

/// Reads UTF-8, or UTF-16 with a byte order mark.
pub fn read(bytes: &[u8]) -> Result<Stacks, Error> {
    let (text, _, garbled) = encoding_rs::UTF_8.decode(bytes);
    parse(&text, garbled, weighed)
}

/// The two sides of a file in which every line has two weights, as `difffolded.pl` writes it.
pub fn read_pair(bytes: &[u8]) -> Option<Result<[Stacks; 2], Error>> {
    fn both(line: &str) -> Option<(&str, f64, f64)> {
        let (rest, after) = weighed(line)?;
        weighed(rest.trim_end()).map(|(stack, before)| (stack, before, after))
    }
    let (text, _, garbled) = encoding_rs::UTF_8.decode(bytes);
    let mut stacks = lines(&text).filter(|(_, line)| !line.starts_with('#')).peekable();
    (stacks.peek().is_some() && stacks.all(|(_, line)| both(line).is_some())).then(|| {
        let before = parse(&text, garbled, |line| both(line).map(|it| (it.0, it.1)))?;
        Ok([before, parse(&text, garbled, |line| both(line).map(|it| (it.0, it.2)))?])
    })
}

fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    // Files that were joined have a mark at each start.
    let lines = text
        .lines()
        .flat_map(|line| line.split('\r'))
        .map(|it| it.trim_start_matches('\u{feff}').trim_end());
    (1..).zip(lines).filter(|(_, line)| !line.is_empty() && !line.starts_with("# "))
}

fn weighed(line: &str) -> Option<(&str, f64)> {
    let (stack, word) = line.rsplit_once(char::is_whitespace)?;
    Some((stack, word.parse::<f64>().ok().filter(|weight| weight.is_finite() && *weight >= 0.0)?))
}

fn parse(
    text: &str,
    garbled: bool,
    split: fn(&str) -> Option<(&str, f64)>,
) -> Result<Stacks, Error> {
    let (mut builder, mut weights) = (Builder::default(), Vec::new());
    for (number, line) in lines(text) {
        let word = line.rsplit(char::is_whitespace).next().unwrap_or(line);
        match split(line) {
            Some((stack, weight)) => {
                let names = stack.split(';').map(str::trim).filter(|name| !name.is_empty());
                if stack.len() > Recording::MAX_NAME_BYTES {
                    check_limits(number, names.clone())?;
                }
                let frames: Vec<_> =
                    names.map(|name| builder.frame(name, None, FrameKind::Managed)).collect();
                weights.push((builder.stack_of(frames), weight));
            }
            None if line.starts_with('#') => {}
            None if weights.is_empty()
                && !line.contains(';')
                && !word.ends_with(char::is_numeric) =>
            {
                return Err(Error::NotFolded { line: number });
            }
            None => return Err(bad_weight(number, word)),
        }
    }
    if weights.is_empty() {
        return Err(Error::NoStacks);
    }
    Ok(Stacks { builder, weights, garbled })
}

fn check_limits<'a>(line: usize, names: impl Iterator<Item = &'a str>) -> Result<(), Error> {
    for (depth, name) in (1..).zip(names) {
        if name.len() > Recording::MAX_NAME_BYTES {
            return Err(Error::LongName { line });
        } else if depth > Recording::MAX_DEPTH {
            return Err(Error::TooDeep { line });
        }
    }
    Ok(())
}

fn bad_weight(line: usize, word: &str) -> Error {
    let cure = if word.contains(',') && word.chars().all(|c| c.is_ascii_digit() || ",.".contains(c))
    {
        "write numbers with a decimal point and no commas"
    } else if word.parse::<f64>().is_ok_and(|weight| weight < 0.0) {
        "weights cannot be negative"
    } else {
        "a line is frames joined by `;`, a space and a number"
    };
    let end = word.char_indices().rev().nth(39).map_or(word, |(at, _)| &word[at..]);
    Error::BadWeight { line, word: printable(end).into(), cure }
}

impl Stacks {
    /// What to multiply the weights by, so that rounding them loses next to nothing.
    pub fn scale(&self) -> u32 {
        let serves = |&scale: &u32| {
            let scaled = self.weights.iter().map(|&(_, weight)| weight * f64::from(scale));
            let lost: f64 = scaled.clone().map(|weight| (weight - weight.round()).abs()).sum();
            lost <= scaled.sum::<f64>() * if scale == 1 { 1e-6 } else { 1e-3 }
        };
        SCALES.into_iter().find(serves).unwrap_or(SCALES[3])
    }

    /// The format has no unit, so the scaled weights become both CPU and wall microseconds.
    pub fn into_recording(mut self, scale: u32) -> Result<Recording, Error> {
        if self.weights.iter().map(|line| line.1).sum::<f64>() * f64::from(scale) > MAX_TOTAL {
            return Err(Error::TooHeavy);
        }
        let process = self.builder.process(Process::default()).id;
        let name = "all threads".to_owned();
        let thread = self.builder.thread(Thread { process, name, ..Thread::default() }).id;
        let batch = &mut self.builder.batch;
        let mut time_us = 0;
        for (stack, weight) in self.weights {
            let mut left = (weight * f64::from(scale)).round() as u64;
            while left > 0 {
                let part = u32::try_from(left).unwrap_or(u32::MAX);
                let (cpu_us, wall_us) = (part, part);
                batch.samples.push(Sample {
                    time_us,
                    thread,
                    stack,
                    cpu_us,
                    wall_us,
                    blocked: false,
                });
                (time_us, left) = (time_us + u64::from(part), left - u64::from(part));
            }
        }
        batch.run = Some(Run { sample_us: scale, ..Run::default() });
        batch.notes.push(
            "Folded stacks have no unit and no timeline. Their weights are shown as samples."
                .into(),
        );
        batch.end = Some(End { time_us, exit_code: None });
        Ok(self.builder.finish()?)
    }
}
