//! Finds or installs .NET.

use crate::programs::{Run, micromamba, on_path};
use anyhow::{Context, Result, bail, ensure};
use std::path::PathBuf;
use std::process::Command;

/// Names the `dotnet` hosts to use, oldest first, separated as in PATH.
pub const HOSTS_VARIABLE: &str = "FLAREWALK_TEST_DOTNETS";

/// Names, in the same way, hosts whose runtime has no EventPipe for profilers.
pub const OLD_HOSTS_VARIABLE: &str = "FLAREWALK_TEST_OLD_DOTNET";

pub const QUIET: [(&str, &str); 3] = [
    ("DOTNET_CLI_TELEMETRY_OPTOUT", "1"),
    ("DOTNET_NOLOGO", "1"),
    ("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1"),
];

pub const SUPPORTED: [u32; 3] = [8, 9, 10];

#[derive(clap::Args, Default)]
pub struct Choice {
    /// Use .NET 8, 9 and 10, installed under target/ with micromamba
    #[arg(long)]
    pub all_runtimes: bool,
}

impl Choice {
    /// The installations to use, oldest first. The first one builds the targets.
    pub fn find(&self) -> Result<Vec<Dotnet>> {
        if let Some(hosts) = std::env::var_os(HOSTS_VARIABLE) {
            return Ok(std::env::split_paths(&hosts).map(|host| Dotnet { host }).collect());
        }
        if self.all_runtimes {
            return SUPPORTED.into_iter().map(Dotnet::install).collect();
        }
        Ok(vec![Dotnet::with_sdk(8)?])
    }
}

pub struct Dotnet {
    pub host: PathBuf,
}

impl Dotnet {
    /// The `dotnet` on PATH if it has an SDK of at least this version, else .NET 10 under `target/`.
    pub fn with_sdk(least: u32) -> Result<Self> {
        let found = on_path("dotnet").map(|host| Self { host });
        match found.filter(|dotnet| dotnet.sdk().is_ok_and(|(major, _)| major >= least)) {
            Some(dotnet) => Ok(dotnet),
            None => Self::install(10),
        }
    }

    /// Installs a version under `target/`, unless it is there already.
    pub fn install(major: u32) -> Result<Self> {
        ensure!(cfg!(unix), "this needs the .NET SDK's `dotnet` on PATH");
        let packages: &[&str] = match major {
            3 => &["dotnet-runtime=3.1"],
            6 => &["dotnet-runtime=6.0"],
            8 => &["dotnet-sdk=8.0", "dotnet-aspnetcore=8.0"],
            9 => &["dotnet-runtime=9.0", "dotnet-aspnetcore=9.0"],
            10 => &["dotnet-sdk=10.0.100", "dotnet-aspnetcore=10.0.0"],
            _ => bail!("there is no recipe for .NET {major}"),
        };
        let prefix = crate::root().join(format!("target/dotnet/{major}"));
        let installed = prefix.join("installed");
        if !installed.exists() {
            let mut create = micromamba(&prefix).with_context(|| {
                format!(
                    "this needs .NET {major}; put the .NET SDK's `dotnet` on PATH, or install \
                     micromamba, with which this command (and --all-runtimes) fetches .NET itself"
                )
            })?;
            eprintln!("Installing .NET {major} in {}", prefix.display());
            // An interrupted installation leaves a folder that micromamba would refuse.
            if prefix.exists() {
                std::fs::remove_dir_all(&prefix)?;
            }
            create.args(packages).read()?;
            std::fs::write(installed, packages.join("\n"))?;
        }
        Ok(Self { host: prefix.join("lib/dotnet/dotnet") })
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.host);
        command.envs(QUIET).env_remove("DOTNET_ROOT");
        command
    }

    /// The major version and the folder of the newest SDK.
    pub fn sdk(&self) -> Result<(u32, PathBuf)> {
        // Each line reads `8.0.408 [/usr/lib/dotnet/sdk]`, and the newest is last.
        let sdks = self.command().arg("--list-sdks").read()?;
        let parse = |line: &str| {
            let (version, folder) = line.strip_suffix(']')?.split_once(" [")?;
            Some((version.split('.').next()?.parse().ok()?, PathBuf::from(folder).join(version)))
        };
        let newest = sdks.lines().last().and_then(parse);
        newest.with_context(|| format!("{} has no SDK", self.host.display()))
    }
}
