//! Checks that a recording from either system reads the same on the other. The Windows binary comes
//! out of its release archive, which is thereby checked too.

use super::runtimes;
use super::wine::Wine;
use crate::dist::windows_archive;
use crate::dotnet::{Dotnet, QUIET};
use crate::programs::{Run, chosen_or_built};
use crate::targets;
use anyhow::{Result, ensure};
use std::path::Path;
use std::process::Command;

pub fn check(wine: &Wine, windows: &Path, linux: Option<&Path>, dotnet: &Dotnet) -> Result<()> {
    let linux = chosen_or_built(linux, "dev")?;
    let folder = tempfile::tempdir()?;
    let archive = windows_archive::write(windows, &linux, folder.path())?;
    Command::new("unzip").arg("-qj").arg(archive).current_dir(&folder).run()?;
    let flarewalk = |on_windows: bool, words: &str| {
        let mut command =
            if on_windows { wine.command("flarewalk.exe") } else { Command::new(&linux) };
        command.args(words.split(' ')).current_dir(&folder).envs(QUIET);
        command
    };

    for (system, host) in [("Windows", &runtimes::host("10.0")?), ("Linux", &dotnet.host)] {
        let mut record = flarewalk(system == "Windows", "record -o shop.flare --");
        record.arg(host).arg(targets::assembly("Shop")).arg("1").read()?;
        for words in ["export shop.flare --format folded", "report shop.flare --view top --json"] {
            let (here, there) = (flarewalk(false, words).read()?, flarewalk(true, words).read()?);
            ensure!(
                here.contains("Shop.Search.EditDistance("),
                "`{words}` lacks the hottest method"
            );
            ensure!(here == there, "the systems differ on `{words}` of a recording from {system}");
        }
        println!("A recording from {system} reads the same on both systems.");
    }
    Ok(())
}
