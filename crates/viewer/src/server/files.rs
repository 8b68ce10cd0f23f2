//! The start page's view of the disk.

use super::archives::Browsed;
use super::{Opener, lock};
use crate::os;
use flarewalk_query::Grouping;
use flarewalk_query::page::wire::{Entry, Folder};
use flarewalk_query::page::{Named, Profile};
use flarewalk_recording::Archive;
use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

/// The files that a folder lists. A file of any other name opens when its path is typed.
const EXTENSIONS: [&str; 8] =
    ["flare", "nettrace", "gcdump", "folded", "collapsed", "pprof", "pb", "gz"];

/// Holds one recording at a time, since each may be large.
pub struct Files {
    open: Opener,
    grouping: Grouping,
    last: Mutex<Option<Loaded>>,
    folder: Mutex<Option<Arc<Browsed>>>,
}

struct Loaded {
    path: String,
    version: (u64, Option<SystemTime>),
    profile: Arc<Profile>,
}

impl Files {
    pub fn new(open: Opener, grouping: Grouping) -> Self {
        Self { open, grouping, last: Mutex::new(None), folder: Mutex::new(None) }
    }

    pub fn archive(&self, path: &str) -> Result<Arc<Browsed>, String> {
        let mut folder = lock(&self.folder);
        if let Some(browsed) = folder.as_ref().filter(|it| it.name == Path::new(path)) {
            return Ok(browsed.clone());
        }
        let archive = Archive::open(&[path.into()], &|_, _| ())
            .map_err(|error| format!("cannot open {path}: {error}"))?;
        Ok(folder
            .insert(Arc::new(Browsed::new(path.into(), archive, self.grouping.clone())))
            .clone())
    }

    /// With `refresh`, a file that has changed since it was read is read again.
    pub fn get(&self, path: &str, refresh: bool) -> Result<Arc<Profile>, String> {
        let version = || match fs::metadata(path) {
            Ok(file) if file.is_file() => Ok((file.len(), file.modified().ok())),
            Ok(_) => Err(format!("cannot open {path}: it is not a file")),
            Err(error) => Err(format!("cannot open {path}: {error}")),
        };
        let mut last = lock(&self.last);
        let changed = |loaded: &Loaded| version().is_ok_and(|now| now != loaded.version);
        if let Some(loaded) = last.as_ref().filter(|l| l.path == path && !(refresh && changed(l))) {
            return Ok(loaded.profile.clone());
        }
        let version = version()?;
        *last = None;
        let recording = (self.open)(Path::new(path))?;
        let profile = Arc::new(Profile::new(Named::after_file(Path::new(path), recording), None));
        *last = Some(Loaded { path: path.to_owned(), version, profile: profile.clone() });
        Ok(profile)
    }
}

/// A path as the user typed it: `~` is the home folder, and a relative one starts from `base`.
pub fn resolve(base: &Path, typed: &str) -> Result<PathBuf, String> {
    // Explorer's "Copy as path" adds the quotes.
    let typed = typed.trim();
    let typed = typed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(typed);
    let path = match (Path::new(typed).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => Path::new(".").join(base).join(typed),
    };
    dunce::canonicalize(path).map_err(|error| format!("cannot open {typed}: {error}"))
}

/// The recordings in a folder, newest first, and then its folders. The top of a drive also lists
/// the other drives.
pub fn list(base: &Path, typed: &str) -> Result<Folder, String> {
    let text = |path: &Path| path.display().to_string();
    let path = resolve(base, typed)?;
    let parent = path.parent().map(text);
    if !path.is_dir() {
        return Ok(Folder { path: text(&path), parent, entries: vec![], file: Some(text(&path)) });
    }
    let found = path.read_dir().map_err(|error| format!("cannot list {}: {error}", text(&path)))?;
    let mut entries: Vec<_> = found.filter_map(|found| entry(&found.ok()?.path())).collect();
    entries.sort_by_cached_key(|entry| {
        (Reverse(entry.bytes.map(|_| entry.modified_unix_s)), entry.name.to_lowercase())
    });
    if parent.is_none() {
        let drive = |root: &PathBuf| Entry {
            name: text(root).replace('\\', ""),
            path: text(root),
            bytes: None,
            modified_unix_s: 0,
        };
        entries.splice(..0, os::roots().iter().filter(|&root| *root != path).map(drive));
    }
    Ok(Folder { path: text(&path), parent, entries, file: None })
}

fn entry(path: &Path) -> Option<Entry> {
    let name = path.file_name()?.to_str().filter(|name| !name.starts_with('.'))?;
    let metadata = path.metadata().ok()?;
    let known = path.extension().is_some_and(|found| EXTENSIONS.iter().any(|&e| found == e));
    let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    (metadata.is_dir() || known).then(|| Entry {
        name: name.to_owned(),
        path: path.display().to_string(),
        bytes: metadata.is_file().then_some(metadata.len()),
        modified_unix_s: modified.map_or(0, |time| time.as_secs()),
    })
}
