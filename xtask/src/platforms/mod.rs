//! `cargo xtask test-arm64` and `cargo xtask test-musl`.
//!
//! Each lays out a small system, in which `tests/targets/platforms/run.sh` records programs with the
//! static binary. What that leaves behind is then compared with the known answers.

mod answers;
mod arm64_dotnet;
mod system;

use crate::dotnet::Dotnet;
use crate::linux::Processor;
use crate::programs::Run;
use crate::test::conclude;
use crate::tools;
use anyhow::{Context, Result};
use std::process::Command;
use system::System;

const IMAGE_VARIABLE: &str = "FLAREWALK_TEST_ARM64_IMAGE";
/// The packages that .NET's usual build needs.
const GLIBC: &[&str] = &["libc6", "libgcc-s1", "libstdc++6"];

#[derive(clap::Args)]
pub struct Args {
    /// Only the parts with these words in their names, such as `16k`, `dotnet` or `native`
    words: Vec<String>,
}

impl Args {
    /// Those of the `names` that were asked for, or all of them if none was.
    fn among<'a>(&self, names: &[&'a str]) -> Vec<&'a str> {
        let is_named =
            |name: &&str| name.split('-').any(|part| self.words.iter().any(|word| word == part));
        let named: Vec<_> = names.iter().copied().filter(is_named).collect();
        if named.is_empty() { names.to_vec() } else { named }
    }
}

pub fn test_musl(args: &Args) -> Result<()> {
    let processor = Processor::OWN;
    let binary = processor.build_static("dev")?;
    let system = System::new("musl", processor, "bookworm", &[], &binary)?;
    let other = System::new("glibc", processor, "bookworm", GLIBC, &binary)?;
    system.build_native("musl")?;
    other.build_native("glibc")?;
    std::fs::rename(&other.root, system.root.join("glibc"))?;
    system.add_dotnet_on_musl(&Dotnet::install(10)?)?;
    let parts = args.among(&["native-musl", "dotnet-musl", "dotnet-across"]);
    answers::check(&system.run_in_namespaces(&parts)?, &parts)
}

pub fn test_arm64(args: &Args) -> Result<()> {
    tools::install(&[tools::FOR_CROSS_BUILDS, tools::FOR_EMULATION].concat())?;
    let binary = Processor::Arm64.build_static("dev")?;
    let parts = args.among(&["native-glibc", "native-musl", "dotnet-glibc", "dotnet-musl"]);
    let outcomes = args.among(&["4k", "16k", "64k", "unwinder"]).into_iter().map(|name| {
        // The newer system signs its return addresses, and its glibc waits in a leaf.
        let (release, flavour, cpu) = match name {
            "4k" => ("bookworm", Some("linux-image-arm64"), "neoverse-n1"),
            "16k" => ("trixie", Some("linux-image-arm64-16k"), "max,pauth-impdef=on,sve=off"),
            "64k" => ("bookworm", None, "neoverse-n1"),
            _ => return check_unwinder(),
        };
        let system =
            System::new(&format!("arm64-{name}"), Processor::Arm64, release, GLIBC, &binary)?;
        system.build_native("glibc")?;
        system.build_native("musl")?;
        arm64_dotnet::add_to(&system)?;
        let kernel = match flavour {
            Some(flavour) => system.packaged_kernel(flavour)?,
            None => system.kernel_with_64k_pages()?,
        };
        answers::check(&system.run_emulated(&kernel, cpu, &parts)?, &parts).context(name)
    });
    conclude(outcomes.collect())
}

/// The tests that need no kernel of ARM64's.
fn check_unwinder() -> Result<()> {
    let mut tests: Command = Processor::Arm64.cargo("test")?;
    tests.args([
        "--package",
        "flarewalk-stacks",
        "--lib",
        "--",
        "--include-ignored",
        "--nocapture",
    ]);
    tests.args(["arch::", "epilogues_"]);
    if std::env::var_os(IMAGE_VARIABLE).is_none() {
        tests.env(IMAGE_VARIABLE, arm64_dotnet::windows_image()?);
    }
    let runner = "qemu-aarch64-static -L /usr/aarch64-linux-gnu";
    tests.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER", runner).run()
}
