//! Finds Go, or installs it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

static GO: LazyLock<PathBuf> = LazyLock::new(|| {
    if Command::new("go").arg("version").output().is_ok() {
        return "go".into();
    }
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("go");
    if !prefix.join("bin/go").exists() {
        // Later versions compile pprof on its first use, which takes over a minute.
        let words =
            ["create", "--yes", "--quiet", "--channel", "conda-forge", "go-nocgo=1.24", "--prefix"];
        let installed = Command::new("micromamba").args(words).arg(&prefix).output().unwrap();
        assert!(installed.status.success(), "{installed:?}");
    }
    prefix.join("bin/go")
});

pub fn go() -> &'static Path {
    &GO
}
