//! Opens the file that a command was given, whose format is known by its content.

use crate::progress;
use anyhow::{Context, bail, ensure};
use flarewalk_formats::{folded, gcdump, nettrace};
use flarewalk_query::{Grouping, interpret, match_lambdas};
use flarewalk_recording::{MAGIC, Opened, ReadError, Reader, Recording};
use indicatif::ProgressBar;
use std::fs::File;
use std::io::{BufReader, ErrorKind, Read};
use std::path::Path;

/// How much of a file decides its format.
const HEAD_BYTES: u64 = 4096;
const UNKNOWN: &str =
    "it is not a Flarewalk recording, a .nettrace or .gcdump file, or folded stacks";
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
pub fn open_any(path: &Path, grouping: &Grouping) -> anyhow::Result<Content> {
    Ok(match read(path).with_context(|| failure(path))? {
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

pub fn open(path: &Path, grouping: &Grouping) -> anyhow::Result<Recording> {
    match open_any(path, grouping)? {
        Content::One(recording) => Ok(*recording),
        Content::Two(_) => bail!("{}: {TWO_WEIGHTS}", failure(path)),
    }
}

/// Opens two files, or one that holds both sides.
pub fn open_pair(
    before: &Path,
    after: Option<&Path>,
    grouping: &Grouping,
) -> anyhow::Result<[Recording; 2]> {
    let Some(after) = after else {
        return match open_any(before, grouping)? {
            Content::Two(sides) => Ok(*sides),
            Content::One(_) => {
                bail!("{} holds one run; name a second file to compare it with", before.display())
            }
        };
    };
    let [first, second] = [before, after].map(|path| read(path).with_context(|| failure(path)));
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

fn read(path: &Path) -> anyhow::Result<Input> {
    if path.is_dir() {
        return read_folder(path);
    }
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

/// The files of `record --rotate`, as one recording.
fn read_folder(folder: &Path) -> anyhow::Result<Input> {
    let paths = flarewalk_sinks::recordings_in(folder)?;
    ensure!(
        !paths.is_empty(),
        "it is a folder with no files from `record --rotate`; name a recording"
    );
    let bar = progress::opening(
        paths.iter().flat_map(|path| path.metadata()).map(|file| file.len()).sum(),
    )?;
    let (mut reader, mut warnings) = (Reader::default(), Vec::new());
    for path in paths {
        let file = match File::open(&path) {
            // The recorder has just deleted it, or ended its period.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                File::open(path.with_extension("")).ok()
            }
            file => Some(file.with_context(|| failure(&path))?),
        };
        let name = path.file_name().unwrap_or_default().display();
        match file.map(|file| reader.add(BufReader::new(bar.wrap_read(file)))) {
            None | Some(Ok(None)) => {}
            Some(Ok(Some(damage))) => {
                warnings.push(format!("{name}, and only that file: {damage}"))
            }
            Some(Err(ReadError::Empty | ReadError::NotARecording)) => {
                warnings.push(format!("{name} is empty or damaged, so its period is missing"));
            }
            Some(Err(error)) => return Err(error).with_context(|| failure(&path)),
        }
    }
    Ok(with_warnings(reader.finish()?, warnings, bar))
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
                interpret(&mut recording, grouping);
                Ok(*recording)
            }
            Self::Folded(stacks) => Ok(stacks.into_recording(scale)?),
            Self::Differential(_) => bail!(TWO_WEIGHTS),
        }
    }
}
