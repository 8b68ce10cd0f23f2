//! Installs Flarewalk in each supported way, outside the checkout, and records a program with it.

use super::{Args, Built, archive};
use crate::dotnet::{Dotnet, QUIET};
use crate::programs::{Run, cargo};
use crate::targets;
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn check_install(args: &Args) -> Result<()> {
    let built = super::build_for_linux(args)?;
    let tool = (super::linux_platform(crate::linux::Processor::OWN), built.binary.clone());
    super::tool_package::write(&built.dotnet, &[tool], &built.folder)?;
    targets::build_project(&built.dotnet, "Shop")?;
    let check = |way: &str, install: &dyn Fn(&Path) -> Result<PathBuf>| {
        let home = tempfile::tempdir()?;
        install(home.path())
            .and_then(|binary| record(&binary, &built.dotnet, home.path()))
            .with_context(|| format!("installing from {way}"))?;
        println!("Installed from {way}, and recorded a program.");
        anyhow::Ok(())
    };
    check("the archive", &|home| unpack(&built, home))?;
    check("the .NET tool package", &|home| install_tool(&built, home))?;
    check("a Git clone", &|home| install_clone(&args.profile, home))
}

fn unpack(built: &Built, home: &Path) -> Result<PathBuf> {
    let mut tar = Command::new("tar");
    tar.args(["--extract", "--strip-components=1", "--file"]).arg(&built.archive);
    tar.current_dir(home).run()?;
    for (file, _) in archive::GENERATED {
        ensure!(fs::read_to_string(home.join(file))?.contains("record"), "{file} lacks `record`");
    }
    Ok(home.join("bin/flarewalk"))
}

fn install_tool(built: &Built, home: &Path) -> Result<PathBuf> {
    let mut install = built.dotnet.command();
    install.args(["tool", "install", "flarewalk", "--tool-path", "tools", "--source"]);
    install.arg(&built.folder).env("DOTNET_CLI_HOME", home).current_dir(home).read()?;
    Ok(home.join("tools/flarewalk"))
}

/// This installs the last commit, not the working tree.
fn install_clone(profile: &str, home: &Path) -> Result<PathBuf> {
    // Always the same path, because Cargo keeps a copy of each repository that it has seen.
    let clone = crate::root().join("target/install-clone");
    if clone.exists() {
        fs::remove_dir_all(&clone)?;
    }
    Command::new("git").args(["clone", "--quiet"]).arg(crate::root()).arg(&clone).run()?;
    cargo()
        .args(["install", "--git", &format!("file://{}", clone.display()), "flarewalk", "--locked"])
        .args(["--profile", profile, "--root"])
        .arg(home)
        .arg("--target-dir")
        .arg(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
        // Cargo's own Git client cannot fetch from the shallow clones that CI services make.
        .env("CARGO_NET_GIT_FETCH_WITH_CLI", "true")
        .run()?;
    fs::remove_dir_all(&clone)?;
    ensure!(fs::read_dir(home.join("bin"))?.count() == 1, "it installed more than one binary");
    Ok(home.join("bin/flarewalk"))
}

fn record(binary: &Path, dotnet: &Dotnet, home: &Path) -> Result<()> {
    // An empty temp folder makes the binary unpack its own agent.
    let flarewalk = || {
        let mut command = Command::new(binary);
        command.current_dir(home).env("TMPDIR", home).envs(QUIET);
        command
    };
    flarewalk()
        .args(["record", "--"])
        .arg(&dotnet.host)
        .arg(targets::assembly("Shop"))
        .arg("1")
        .read()?;
    let stacks = flarewalk().args(["export", "Shop.flare", "--format", "folded"]).read()?;
    ensure!(stacks.contains("Shop.Search.EditDistance("), "the recording lacks the hottest method");
    Ok(())
}
