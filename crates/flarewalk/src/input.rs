//! Opens the files that a command was given. A format is known by its content.

use crate::progress;
use anyhow::{Context, anyhow, bail};
use flarewalk_formats::{folded, gcdump, nettrace, pprof};
use flarewalk_query::{Grouping, Pattern, interpret, match_lambdas};
use flarewalk_recording::{Archive, ArchiveError, MAGIC, Opened, ReadError, Recording};
use flarewalk_report::FilterArgs;
use indicatif::ProgressBar;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

/// How much of a file decides its format.
const HEAD_BYTES: u64 = 4096;
const UNKNOWN: &str =
    "it is not a Flarewalk recording, a .nettrace, .gcdump or pprof file, or folded stacks";
const CURE: &str = "make a recording with `flarewalk record -- COMMAND`";

const TWO_WEIGHTS: &str = "it has two weights on each line, and so is a comparison; give it alone to `diff`, `report` or `view`";

enum Input {
    Recording(Box<Recording>),
    Folded(Box<folded::Stacks>),
    /// Folded stacks before and after.
    Differential(Box<[folded::Stacks; 2]>),
}

pub enum Content {
    One(Box<Recording>),
    /// Before and after.
    Two(Box<[Recording; 2]>),
}

/// Damage is no error: it is printed as a warning, and added to the recording's notes.
pub fn open_any(
    paths: &[PathBuf],
    filter: &FilterArgs,
    grouping: &Grouping,
) -> anyhow::Result<Content> {
    let path = paths[0].as_path();
    Ok(match read(paths, filter)? {
        Input::Differential(sides) => {
            let sides = sides.map(|side| Input::Folded(Box::new(side)));
            Content::Two(Box::new(comparable(sides, [path; 2], grouping)?))
        }
        input => {
            let scale = input.scale();
            Content::One(Box::new(
                input.into_recording(scale, grouping).with_context(|| failure(path))?,
            ))
        }
    })
}

pub fn open(
    paths: &[PathBuf],
    filter: &FilterArgs,
    grouping: &Grouping,
) -> anyhow::Result<Recording> {
    match open_any(paths, filter, grouping)? {
        Content::One(recording) => Ok(*recording),
        Content::Two(_) => bail!("{}: {TWO_WEIGHTS}", failure(&paths[0])),
    }
}

/// Opens two files, or one that holds both sides.
pub fn open_pair(
    before: &Path,
    after: Option<&Path>,
    filter: &FilterArgs,
    grouping: &Grouping,
) -> anyhow::Result<[Recording; 2]> {
    let Some(after) = after else {
        return match open_any(&[before.into()], filter, grouping)? {
            Content::Two(sides) => Ok(*sides),
            Content::One(_) => {
                bail!(
                    "{} is only one side; name a second file to compare it with, or two ranges with `--before` and `--after`",
                    before.display()
                )
            }
        };
    };
    let [first, second] = [before, after].map(|path| read(&[path.into()], filter));
    comparable([first?, second?], [before, after], grouping)
}

/// Folded stacks get the same scale, and lambdas the same numbers.
fn comparable(
    sides: [Input; 2],
    paths: [&Path; 2],
    grouping: &Grouping,
) -> anyhow::Result<[Recording; 2]> {
    let (scale, [first, second]) = (sides[0].scale().max(sides[1].scale()), sides);
    let mut before = first.into_recording(scale, grouping).with_context(|| failure(paths[0]))?;
    let mut after = second.into_recording(scale, grouping).with_context(|| failure(paths[1]))?;
    // Beside a recording, folded stacks are taken for an export of one, which is in microseconds.
    if before.run.sample_us != after.run.sample_us {
        (before.run.sample_us, after.run.sample_us) = (0, 0);
    }
    match_lambdas(&mut before, &after);
    Ok([before, after])
}

fn failure(path: &Path) -> String {
    format!("cannot open {}", path.display())
}

fn read(paths: &[PathBuf], filter: &FilterArgs) -> anyhow::Result<Input> {
    match is_archive(paths) {
        true => read_range(&open_archive(paths)?, filter),
        false => read_file(&paths[0]).with_context(|| failure(&paths[0])),
    }
}

fn read_file(path: &Path) -> anyhow::Result<Input> {
    let file = File::open(path)?;
    let bar = progress::opening(file.metadata()?.len())?;
    let mut file = BufReader::new(bar.wrap_read(file));
    let mut head = Vec::new();
    file.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    let starts_with = |magic: &[u8]| head.iter().zip(magic).all(|(a, b)| a == b);
    let mut whole = head.as_slice().chain(file);
    if starts_with(&MAGIC) {
        return Ok(warned(flarewalk_recording::read(whole)?, bar));
    } else if starts_with(&nettrace::MAGIC) {
        return Ok(warned(nettrace::read(whole)?, bar));
    } else if starts_with(gcdump::MAGIC) {
        let mut bytes = Vec::new();
        whole.read_to_end(&mut bytes)?;
        return Ok(with_warnings(gcdump::read(&bytes)?, Vec::new(), bar));
    } else if pprof::could_start(&head) {
        return Ok(with_warnings(pprof::read(whole)?, Vec::new(), bar));
    } else if !folded::could_start(&head) {
        bail!("{UNKNOWN}; {CURE}");
    }
    let mut bytes = Vec::new();
    whole.read_to_end(&mut bytes)?;
    if let Some(sides) = folded::read_pair(&bytes) {
        bar.finish_and_clear();
        return Ok(Input::Differential(Box::new(sides?)));
    }
    let stacks = match folded::read(&bytes) {
        Err(folded::Error::NoStacks) => bail!("{UNKNOWN}; {CURE}"),
        Err(folded::Error::NotFolded { line }) => {
            bail!("{UNKNOWN} (line {line} has no weight); {CURE}")
        }
        other => other?,
    };
    bar.finish_and_clear();
    if stacks.garbled {
        eprintln!("flarewalk: warning: some names are garbled; save {} as UTF-8", path.display());
    }
    Ok(Input::Folded(Box::new(stacks)))
}

/// Whether the paths are opened as one timeline, of which only the range is read.
pub fn is_archive(paths: &[PathBuf]) -> bool {
    paths.len() > 1 || paths[0].is_dir()
}

pub fn open_archive(paths: &[PathBuf]) -> anyhow::Result<Archive> {
    let bar = progress::listing()?;
    let opened = Archive::open(paths, &|done, all| {
        bar.update(|state| (state.set_len(all), state.set_pos(done)).1)
    });
    opened.map_err(|error| match error {
        ArchiveError::File(path, ReadError::NotARecording) => anyhow!(
            "{}: only Flarewalk's own recordings can be joined, or have the view `timeline`; open it by itself",
            failure(&path)
        ),
        ArchiveError::File(path, error) => anyhow!(error).context(failure(&path)),
        error => anyhow!(error).context(failure(&paths[0])),
    })
}

fn read_range(archive: &Archive, filter: &FilterArgs) -> anyhow::Result<Input> {
    let range = filter.range_in(archive.span_us())?;
    let bar = progress::opening(archive.bytes_in(&range))?;
    let (recording, warnings) =
        archive.read(range, archive.span_us().start, &|bytes| bar.inc(bytes))?;
    Ok(with_warnings(recording, warnings, bar))
}

pub fn open_range(
    archive: &Archive,
    filter: &FilterArgs,
    grouping: &Grouping,
) -> anyhow::Result<Recording> {
    read_range(archive, filter)?.into_recording(1, grouping)
}

fn warned(Opened { recording, damage }: Opened, bar: ProgressBar) -> Input {
    with_warnings(recording, damage.iter().map(ToString::to_string).collect(), bar)
}

fn with_warnings(mut recording: Recording, warnings: Vec<String>, bar: ProgressBar) -> Input {
    bar.finish_and_clear();
    warnings.iter().for_each(|warning| eprintln!("flarewalk: warning: {warning}"));
    recording.notes.extend(warnings);
    Input::Recording(Box::new(recording))
}

impl Input {
    fn scale(&self) -> u32 {
        if let Self::Folded(stacks) = self { stacks.scale() } else { 1 }
    }

    fn into_recording(self, scale: u32, grouping: &Grouping) -> anyhow::Result<Recording> {
        match self {
            Self::Recording(mut recording) => {
                let is_known =
                    |own: &&Pattern| recording.modules.iter().any(|it| own.matches_whole(&it.name));
                if let Some(own) = grouping.own.iter().find(|own| !is_known(own)) {
                    bail!(
                        "`--own {own}` is no assembly or library of it; `--group-by assembly` lists them, and `*` stands for any text"
                    );
                }
                interpret(&mut recording, grouping);
                Ok(*recording)
            }
            Self::Folded(stacks) => Ok(stacks.into_recording(scale)?),
            Self::Differential(_) => bail!(TWO_WEIGHTS),
        }
    }
}
