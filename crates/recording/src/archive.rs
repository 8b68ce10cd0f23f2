//! Files and folders of files, as one timeline of which any range can be opened.
//!
//! Files come and go meanwhile, since a recorder may be at work. So one that is damaged, unfinished
//! or gone costs only its own period.

use crate::file::{Damage, ReadError, Reader, read_outline};
use crate::merge::Joint;
use crate::outline::{Outline, SECOND_US, Second};
use crate::recording::Recording;
use crate::tables::{Gap, Span};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};

/// Files that are closer than this follow each other directly. In format 1 each is a run of its own.
const SHORTEST_GAP_US: u64 = 20_000;

#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    #[error("it holds no recordings; name a .flare file, or the folder of `record --rotate`")]
    Empty,
    #[error("none of its files can be read; {0}")]
    Unreadable(String),
    #[error("nothing was recorded in that range; `report --view timeline` shows what was")]
    NothingThen,
    #[error("{}: {}", .0.display(), .1)]
    File(PathBuf, ReadError),
    #[error(transparent)]
    Whole(#[from] ReadError),
}

struct Part {
    path: PathBuf,
    bytes: u64,
    outline: Outline,
    joint: Joint,
}

#[derive(Default)]
pub struct Archive {
    sources: Vec<PathBuf>,
    /// In order of their starts. There is at least one.
    parts: Vec<Part>,
    /// In time since 1970.
    gaps: Vec<Gap>,
    /// About the files that were left out.
    pub warnings: Vec<String>,
}

impl Archive {
    /// `progress` hears of each file, as its number and that of all.
    pub fn open(sources: &[PathBuf], progress: &dyn Fn(u64, u64)) -> Result<Self, ArchiveError> {
        Self { sources: sources.into(), ..Self::default() }.refreshed(progress)
    }

    /// As the folders are now. It reads only the files that have changed.
    pub fn refreshed(&self, progress: &dyn Fn(u64, u64)) -> Result<Self, ArchiveError> {
        let known: FxHashMap<_, _> =
            self.parts.iter().map(|part| ((&*part.path, part.bytes), &part.outline)).collect();
        let mut fresh = Self { sources: self.sources.clone(), ..Self::default() };
        let files = list(&self.sources)?;
        for (number, (path, is_named)) in (0..).zip(&files) {
            progress(number, files.len() as u64);
            let found = open(path).map_err(ReadError::from).and_then(|file| {
                let bytes = file.metadata()?.len();
                let outline = known.get(&(&**path, bytes)).map(|&outline| outline.clone());
                Ok((bytes, outline.map_or_else(|| read_outline(file), |it| Ok(Some(it)))?))
            });
            let why = match found {
                Ok((bytes, Some(outline))) => {
                    let (path, joint) = (path.clone(), Joint::default());
                    fresh.parts.push(Part { path, bytes, outline, joint });
                    continue;
                }
                Err(error) if *is_named || matches!(error, ReadError::Newer(_)) => {
                    return Err(ArchiveError::File(path.clone(), error));
                }
                Err(ReadError::Io(error)) if error.kind() == ErrorKind::NotFound => continue,
                Err(ReadError::Io(error)) => format!("cannot be read ({error})"),
                _ if is_partial(path) => continue,
                _ => "is empty or damaged".into(),
            };
            fresh.warnings.push(format!("{} {why}, so its period is missing", name(path)));
        }
        if fresh.parts.is_empty() {
            return Err(fresh.warnings.pop().map_or(ArchiveError::Empty, ArchiveError::Unreadable));
        }
        fresh.join();
        Ok(fresh)
    }

    /// Finds the gaps and overlaps, and drops each file that lies within another of its run.
    fn join(&mut self) {
        let order = |it: &Outline| (it.start_unix_us, std::cmp::Reverse(it.end_unix_us));
        self.parts.sort_by_key(|part| order(&part.outline));
        let mut runs = FxHashMap::<u64, (Joint, u64)>::default();
        let mut latest: Option<Outline> = None;
        self.parts.retain_mut(|Part { outline, joint, .. }| {
            let (start_us, end_us) = (outline.start_unix_us, outline.end_unix_us);
            let goes_on = latest.as_ref().is_some_and(|before| {
                before.end_unix_us.abs_diff(start_us) < SHORTEST_GAP_US
                    || !before.target.is_empty() && before.target == outline.target
            });
            let (number, is_new) = (runs.len() as u32, !runs.contains_key(&outline.run_unix_us));
            let fresh = Joint { number, goes_on, known_to_us: None };
            let (run, known_us) = runs.entry(outline.run_unix_us).or_insert((fresh, 0));
            let known_to_us =
                (*known_us > start_us).then(|| known_us.saturating_sub(outline.run_unix_us));
            *joint = Joint { known_to_us, ..*run };
            if !is_new && end_us <= *known_us {
                return false;
            }
            *known_us = end_us;
            let reach_us = latest.as_ref().map_or(start_us, |it| it.end_unix_us);
            if start_us >= reach_us.saturating_add(SHORTEST_GAP_US) {
                let restarted = is_new && !goes_on;
                self.gaps.push(Gap { start_us: reach_us, end_us: start_us, restarted });
            }
            if end_us >= reach_us {
                latest = Some(Outline {
                    seconds: Vec::new(),
                    target: outline.target.clone(),
                    ..*outline
                });
            }
            true
        });
    }

    /// In time since 1970, as are all ranges here.
    pub fn span_us(&self) -> Range<u64> {
        let start_us = self.parts[0].outline.start_unix_us;
        start_us..self.parts.iter().map(|part| part.outline.end_unix_us).fold(start_us, u64::max)
    }

    pub fn gaps(&self) -> &[Gap] {
        &self.gaps
    }

    pub fn files(&self) -> usize {
        self.parts.len()
    }

    /// Whether a recorder is writing one of the files, or was killed while it did.
    pub fn is_unfinished(&self) -> bool {
        self.parts.iter().any(|part| is_partial(&part.path))
    }

    /// In order of time, without those of which nothing is known.
    pub fn seconds(&self) -> Vec<Second> {
        let mut all = BTreeMap::<u64, Second>::new();
        for Part { outline, joint, .. } in &self.parts {
            let known_s =
                joint.known_to_us.map(|us| outline.run_unix_us.saturating_add(us) / SECOND_US);
            for second in outline.seconds.iter().filter(|it| Some(it.unix_s) > known_s) {
                all.entry(second.unix_s).and_modify(|sum| sum.add(second)).or_insert(*second);
            }
        }
        all.into_values().collect()
    }

    fn parts_in(&self, range: &Range<u64>) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(|Part { outline, .. }| {
            outline.earliest_unix_us.min(outline.start_unix_us) < range.end
                && range.start <= outline.end_unix_us
        })
    }

    /// Of the files that must be read for a range.
    pub fn bytes_in(&self, range: &Range<u64>) -> u64 {
        self.parts_in(range).map(|part| part.bytes).sum()
    }

    /// The start of the first of those.
    pub fn first_start_us(&self, range: &Range<u64>) -> u64 {
        self.parts_in(range).next().map_or(range.start, |part| part.outline.start_unix_us)
    }

    /// A recording that shows only this range, and counts its times from `origin_us`, which must not
    /// be later than [`Self::first_start_us`]. It comes with warnings. `progress` hears each file's bytes.
    pub fn read(
        &self,
        range: Range<u64>,
        origin_us: u64,
        progress: &dyn Fn(u64),
    ) -> Result<(Recording, Vec<String>), ArchiveError> {
        let (mut reader, mut gaps) = (Reader::starting_at(origin_us), self.gaps.clone());
        let (mut warnings, mut has_any) = (self.warnings.clone(), false);
        for Part { path, bytes, outline, joint } in self.parts_in(&range) {
            let added = open(path)
                .map_err(ReadError::from)
                .and_then(|it| reader.join(BufReader::new(it), *joint));
            progress(*bytes);
            has_any |= added.is_ok() && outline.start_unix_us < range.end;
            let why = match added {
                Ok(None) => continue,
                Ok(Some(Damage::Cut)) if is_partial(path) => continue,
                Ok(Some(damage)) => damage.to_string(),
                Err(ReadError::Io(error)) if error.kind() == ErrorKind::NotFound => {
                    "it has just been deleted".into()
                }
                Err(error) => error.to_string(),
            };
            warnings.push(format!("{}: {why}", name(path)));
            let start_us =
                origin_us.saturating_add(reader.duration_us()).max(outline.start_unix_us);
            gaps.push(Gap { start_us, end_us: outline.end_unix_us, restarted: false });
        }
        has_any.then_some(()).ok_or(ArchiveError::NothingThen)?;
        let mut recording = reader.finish()?;
        let since = |us: u64| us.saturating_sub(origin_us);
        let shown = Span { start_us: since(range.start), end_us: since(range.end) };
        gaps.sort_by_key(|gap| gap.start_us);
        let gaps = gaps.iter().map(|gap| Gap {
            start_us: since(gap.start_us),
            end_us: since(gap.end_us),
            ..*gap
        });
        recording.run.gaps = gaps
            .filter(|gap| gap.start_us.max(shown.start_us) < gap.end_us.min(shown.end_us))
            .collect();
        recording.run.shown = Some(shown);
        Ok((recording, warnings))
    }
}

/// Whether a file in a folder is taken for a recording.
pub fn is_archived(path: &Path) -> bool {
    let name = name(path);
    !name.starts_with('.')
        && name.trim_end_matches(".partial").ends_with(".flare")
        && path.is_file()
}

/// Each file, and whether it was named by itself.
fn list(sources: &[PathBuf]) -> Result<Vec<(PathBuf, bool)>, ArchiveError> {
    let mut files = Vec::new();
    for source in sources {
        if source.is_dir() {
            let entries =
                fs::read_dir(source).map_err(ReadError::from)?.flatten().map(|it| it.path());
            files.extend(entries.filter(|path| is_archived(path)).map(|path| (path, false)));
        } else {
            // The shell may have listed a folder, of which the recorder has since deleted a file.
            let is_rotated = name(source).starts_with("rotated-") && sources.len() > 1;
            files.push((source.clone(), !is_rotated));
        }
    }
    files.sort();
    Ok(files)
}

/// A file loses its ending when its period is over.
fn open(path: &Path) -> io::Result<File> {
    File::open(path).or_else(|error| match is_partial(path) {
        true => File::open(path.with_extension("")),
        false => Err(error),
    })
}

fn is_partial(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "partial")
}

fn name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}
