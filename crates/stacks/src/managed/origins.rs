//! Whose code an assembly is.

use crate::access::Access;
use crate::sources::read_file;
use flarewalk_recording::Origin;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const MAX_MANIFEST_BYTES: u64 = 16 << 20;
/// A self-contained app has the framework in its own folder, so the name must tell too.
const FRAMEWORK: [&str; 8] = [
    "Flarewalk.Hook",
    "mscorlib",
    "System.",
    "Microsoft.AspNetCore",
    "Microsoft.Extensions.",
    "Microsoft.Win32.",
    "Microsoft.CSharp",
    "netstandard",
];

/// The `.deps.json` that the SDK writes beside a program.
#[derive(Deserialize)]
struct Manifest {
    targets: BTreeMap<String, BTreeMap<String, Files>>,
    libraries: BTreeMap<String, Source>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Files {
    runtime: BTreeMap<String, IgnoredAny>,
    runtime_targets: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
struct Source {
    r#type: String,
}

/// By folder and by file name, as far as the folder's manifests tell.
#[derive(Default)]
pub struct Origins(FxHashMap<PathBuf, FxHashMap<String, Origin>>);

impl Origins {
    pub fn of(&mut self, name: &str, path: &str, access: &Access) -> Origin {
        let slashed = path.replace('\\', "/");
        if slashed.contains("/shared/Microsoft.") {
            return Origin::Framework;
        }
        // A package's builds for single platforms lie deeper than the manifest.
        let (folder, file) = slashed.rsplit_once('/').unwrap_or_default();
        let folder = folder.rsplit_once("/runtimes/").map_or(folder, |(above, _)| above);
        let listed = self.0.entry(folder.into()).or_insert_with_key(|it| listed_in(it, access));
        match listed.get(file) {
            Some(Origin::Own) => Origin::Own,
            _ if name == "System" || FRAMEWORK.iter().any(|it| name.starts_with(it)) => {
                Origin::Framework
            }
            Some(&origin) => origin,
            None if slashed.contains("/.nuget/packages/") => Origin::Library,
            None => Origin::Own,
        }
    }
}

fn listed_in(folder: &Path, access: &Access) -> FxHashMap<String, Origin> {
    let paths = access.list(folder).filter(|path| path.to_string_lossy().ends_with(".deps.json"));
    let read =
        |path| serde_json::from_slice(&read_file(access.open(path)?, MAX_MANIFEST_BYTES)?).ok();
    let mut listed = FxHashMap::default();
    for Manifest { targets, libraries } in paths.filter_map(read) {
        for (library, files) in targets.into_values().flatten() {
            let origin = match libraries.get(&library).map(|it| it.r#type.as_str()) {
                Some("project") => Origin::Own,
                Some("package") => Origin::Library,
                Some("runtimepack") => Origin::Framework,
                _ => continue,
            };
            for path in files.runtime.into_keys().chain(files.runtime_targets.into_keys()) {
                listed.insert(path.rsplit('/').next().unwrap_or_default().to_owned(), origin);
            }
        }
    }
    listed
}
