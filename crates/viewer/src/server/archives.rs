//! A folder of recordings: its overview, which follows the recorder, and the range that was picked.

use super::lock;
use flarewalk_query::page::wire::{History, Peak};
use flarewalk_query::page::{Named, Profile};
use flarewalk_query::{Grouping, Measure, interpret, round_length_s};
use flarewalk_recording::{Archive, SECOND_US};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

/// A day has a cell for each second.
const MAX_CELLS: u64 = 120_000;
const PEAKS: usize = 8;
/// Once opened, these take about as much again.
const MAX_RANGE_BYTES: u64 = 600_000_000;

pub struct Browsed {
    pub name: PathBuf,
    grouping: Grouping,
    archive: Mutex<Arc<Archive>>,
    /// One at a time, since each may be large.
    opened: Mutex<Option<([u64; 2], Arc<Profile>)>>,
}

impl Browsed {
    pub fn new(name: PathBuf, archive: Archive, grouping: Grouping) -> Self {
        Self { name, grouping, archive: Mutex::new(Arc::new(archive)), opened: Mutex::new(None) }
    }

    fn refreshed(&self) -> Result<Arc<Archive>, String> {
        let mut archive = lock(&self.archive);
        *archive = Arc::new(archive.refreshed(&|_, _| ()).map_err(|error| self.failure(error))?);
        Ok(archive.clone())
    }

    fn failure(&self, error: impl std::fmt::Display) -> String {
        format!("cannot open {}: {error}", self.name.display())
    }

    pub fn history(&self, measure: Measure) -> Result<History, String> {
        let archive = self.refreshed()?;
        let (span, seconds) = (archive.span_us(), archive.seconds());
        let (first_s, last_s) = (span.start / SECOND_US, span.end / SECOND_US);
        let step_s = round_length_s(last_s - first_s + 1, MAX_CELLS);
        let first_s = first_s - first_s % step_s;
        let mut cells = vec![None; ((last_s - first_s) / step_s + 1) as usize];
        for second in &seconds {
            let cell = cells.get_mut((second.unix_s.wrapping_sub(first_s) / step_s) as usize);
            cell.into_iter().for_each(|cell| *cell = Some(measure.of(second)).max(*cell));
        }
        let peaks = measure.peaks(&seconds, PEAKS).into_iter();
        Ok(History {
            name: self.name.file_name().unwrap_or(self.name.as_os_str()).display().to_string(),
            start_unix_us: span.start,
            end_unix_us: span.end,
            files: archive.files() as u64,
            bytes: archive.bytes_in(&(0..u64::MAX)),
            unfinished: archive.is_unfinished(),
            first_s,
            step_s,
            cells,
            peaks: peaks.map(|it| Peak { unix_s: it.unix_s, value: measure.of(&it) }).collect(),
            gaps: archive.gaps().iter().map(Into::into).collect(),
            warnings: archive.warnings.clone(),
        })
    }

    pub fn range(&self, wanted: [u64; 2]) -> Result<Arc<Profile>, String> {
        let mut opened = lock(&self.opened);
        if let Some((_, profile)) = opened.as_ref().filter(|it| it.0 == wanted) {
            return Ok(profile.clone());
        }
        let (archive, range) = (self.refreshed()?, wanted[0]..wanted[1]);
        if archive.bytes_in(&range) > MAX_RANGE_BYTES {
            return Err("That range has over 600 MB of files. Pick a shorter one.".into());
        }
        *opened = None;
        let origin_us = archive.first_start_us(&range);
        let (mut recording, warnings) =
            archive.read(range, origin_us, &|_| ()).map_err(|error| self.failure(error))?;
        recording.notes.extend(warnings);
        interpret(&mut recording, &self.grouping);
        let profile = Arc::new(Profile::new(Named::after_file(&self.name, recording), None));
        Ok(opened.insert((wanted, profile)).1.clone())
    }
}
