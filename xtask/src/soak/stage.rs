//! Copies of the binary, the tests and their targets, in a folder that any user can read.

use super::rows::Tests;
use crate::dotnet::{Dotnet, HOSTS_VARIABLE};
use crate::programs::{Run, cargo};
use crate::targets;
use crate::test::Environment;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

pub struct Stage {
    folder: TempDir,
    /// Oldest first.
    pub runtimes: Vec<Dotnet>,
}

impl Stage {
    /// Builds and copies the test binaries of `wanted`, and checks that they have those tests.
    pub fn set(environment: &Environment, wanted: &[Tests]) -> Result<Self> {
        let hosts = environment.iter().find(|(name, _)| *name == HOSTS_VARIABLE);
        let hosts = std::env::split_paths(&hosts.context("no runtime was chosen")?.1);
        let stage = Self {
            folder: tempfile::Builder::new().prefix("soak-").tempdir()?,
            runtimes: hosts.map(|host| Dotnet { host }).collect(),
        };
        let wanted = wanted.concat();
        let binaries = BTreeSet::from_iter(wanted.iter().map(|&(binary, _)| binary));

        let build = ["test", "--workspace", "--no-run", "--message-format=json-render-diagnostics"];
        let name = |source: &'static str| {
            source.trim_end_matches("/main.rs").trim_end_matches(".rs").rsplit('/').next()
        };
        let names = binaries.iter().copied().filter_map(name).flat_map(|name| ["--test", name]);
        for line in cargo().args(build).args(names).read()?.lines() {
            let message: serde_json::Value = serde_json::from_str(line).unwrap_or_default();
            let Some(built) = message["executable"].as_str().map(Path::new) else { continue };
            let source = message["target"]["src_path"].as_str().unwrap_or_default();
            if built.ends_with("flarewalk") {
                fs::copy(built, stage.path().join("flarewalk"))?;
            } else if let Some(binary) = binaries.iter().find(|binary| source.ends_with(**binary)) {
                fs::copy(built, stage.tests(binary))?;
            }
        }
        stage.copy(&[targets::folder().join("bin")], stage.path())?;

        for (binary, filters) in wanted {
            let names = Command::new(stage.tests(binary)).arg("--list").read()?;
            for filter in filters {
                ensure!(
                    names.contains(filter),
                    "{binary} has no test `{filter}`; mend xtask/src/soak/rows.rs"
                );
            }
        }
        Ok(stage)
    }

    fn copy(&self, sources: &[PathBuf], folder: &Path) -> Result<()> {
        Command::new("cp")
            .args(["--recursive", "--dereference"])
            .args(sources)
            .arg(folder)
            .run()?;
        Command::new("chmod").args(["--recursive", "a+rX"]).arg(self.path()).run()
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn keep(self) -> PathBuf {
        self.folder.keep()
    }

    /// The copy of the test binary that has this source.
    pub fn tests(&self, source: &str) -> PathBuf {
        self.path().join(source.trim_end_matches(".rs").replace('/', "-"))
    }

    /// Its name is short, because the runtime's sockets go inside and their paths have a limit.
    pub fn public_folder(&self) -> Result<TempDir> {
        let folder = tempfile::Builder::new().prefix("").tempdir_in(self.path())?;
        fs::set_permissions(folder.path(), Permissions::from_mode(0o1777))?;
        Ok(folder)
    }

    /// A copy of the newest runtime, whose own place may be closed to other users.
    pub fn public_runtime(&self) -> Result<Dotnet> {
        let host = self.runtimes.last().context("no runtime was chosen")?.host.canonicalize()?;
        let folder = self.path().join("dotnet");
        fs::create_dir_all(folder.join("shared"))?;
        self.copy(
            &[host.with_file_name("shared").join("Microsoft.NETCore.App")],
            &folder.join("shared"),
        )?;
        self.copy(&[host.with_file_name("host"), host], &folder)?;
        Ok(Dotnet { host: folder.join("dotnet") })
    }

    /// Has a test binary use the copies and one runtime, and keep all its files in `folder`.
    pub fn prepare<'a>(
        &self,
        command: &'a mut Command,
        dotnet: &Dotnet,
        folder: &Path,
    ) -> &'a mut Command {
        command.current_dir(folder).env("TMPDIR", folder).env("FLAREWALK_TEST_LOCKS", folder);
        command.env("FLAREWALK_TEST_BINARY", self.path().join("flarewalk"));
        command.env("FLAREWALK_TEST_TARGETS", self.path()).env(HOSTS_VARIABLE, &dotnet.host)
    }
}
