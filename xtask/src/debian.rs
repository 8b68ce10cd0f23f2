//! Unpacks packages of any Debian release and processor, from the machine's own mirror and without root.

use crate::programs::Run;
use anyhow::{Context, Result};
use std::fs;
use std::path::Path;
use std::process::Command;

pub struct Archive {
    folder: tempfile::TempDir,
    architecture: String,
}

impl Archive {
    pub fn open(release: &str, architecture: &str) -> Result<Self> {
        let mirrors = Command::new("apt-get")
            .args(["indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"])
            .read()?;
        let mirror = mirrors.lines().next().context(
            "apt knows no Debian mirror; this needs Debian, on which `apt-get update` has run",
        )?;
        let archive = Self { folder: tempfile::tempdir()?, architecture: architecture.into() };
        fs::create_dir_all(archive.folder.path().join("lists/partial"))?;
        let keys = "/usr/share/keyrings/debian-archive-keyring.gpg";
        let source = format!("deb [signed-by={keys}] {mirror} {release} main");
        fs::write(archive.folder.path().join("sources.list"), source)?;
        archive.apt("apt-get").args(["-qq", "update"]).read()?;
        Ok(archive)
    }

    fn apt(&self, program: &str) -> Command {
        let mut apt = Command::new(program);
        for (option, path) in [
            ("Etc::SourceList", "sources.list"),
            ("Etc::SourceParts", "lists/partial"),
            ("State::Lists", "lists"),
            ("Cache", "."),
        ] {
            apt.arg(format!("-oDir::{option}={}", self.folder.path().join(path).display()));
        }
        apt.args(["-oDir::State::status=/dev/null", "-oAcquire::Languages=none"]);
        apt.args(["", "s"].map(|end| format!("-oAPT::Architecture{end}={}", self.architecture)));
        apt.current_dir(&self.folder);
        apt
    }

    /// The package of the current kernel that one such as `linux-image-arm64` stands for.
    pub fn kernel(&self, flavour: &str) -> Result<String> {
        let needs = self.apt("apt-cache").args(["depends", flavour]).read()?;
        let mut words = needs.split_whitespace().skip(1);
        let kernel = words.find(|word| word.starts_with("linux-"));
        Ok(kernel.with_context(|| format!("{flavour} names no kernel"))?.into())
    }

    pub fn unpack(&self, packages: &[&str], root: &Path) -> Result<()> {
        self.apt("apt-get").args(["-qq", "download"]).args(packages).read()?;
        for entry in fs::read_dir(&self.folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "deb") {
                Command::new("dpkg-deb").arg("--extract").arg(&path).arg(root).run()?;
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}
