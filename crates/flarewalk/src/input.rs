//! Opens the file that a command was given, whose format is known by its content.

use crate::progress;
use anyhow::{Context, bail, ensure};
use flarewalk_formats::{folded, nettrace};
use flarewalk_recording::{MAGIC, Opened, ReadError, Reader, Recording};
use indicatif::ProgressBar;
use std::fs::File;
use std::io::{BufReader, ErrorKind, Read};
use std::path::Path;

/// How much of a file decides its format.
const HEAD_BYTES: u64 = 4096;
const UNKNOWN: &str = "it is not a Flarewalk recording, a .nettrace file or folded stacks";
const CURE: &str = "make a recording with `flarewalk record -- COMMAND`";

enum Input {
    Recording(Box<Recording>),
    Folded(Box<folded::Stacks>),
}

/// Damage is no error: it is printed as a warning, and added to the recording's notes.
pub fn open(path: &Path) -> anyhow::Result<Recording> {
    let input = read(path).with_context(|| failure(path))?;
    let scale = input.scale();
    input.into_recording(scale).with_context(|| failure(path))
}

/// Opens two files so that their figures compare: folded stacks get the same scale.
pub fn open_pair(paths: [&Path; 2]) -> anyhow::Result<[Recording; 2]> {
    let [first, second] = paths.map(|path| read(path).with_context(|| failure(path)));
    let (first, second) = (first?, second?);
    let scale = first.scale().max(second.scale());
    Ok([
        first.into_recording(scale).with_context(|| failure(paths[0]))?,
        second.into_recording(scale).with_context(|| failure(paths[1]))?,
    ])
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
    } else if !folded::could_start(&head) {
        bail!("{UNKNOWN}; {CURE}");
    }
    let mut bytes = Vec::new();
    whole.read_to_end(&mut bytes)?;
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

    fn into_recording(self, scale: u32) -> Result<Recording, folded::Error> {
        match self {
            Self::Recording(recording) => Ok(*recording),
            Self::Folded(stacks) => stacks.into_recording(scale),
        }
    }
}
