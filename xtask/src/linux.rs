//! Builds the static binary for each processor that Linux is supported on.

use crate::programs::{built_binary, cargo};
use crate::{sysroot, tools};
use anyhow::Result;
use std::path::PathBuf;
use std::process::Command;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Processor {
    X64,
    Arm64,
}

impl Processor {
    pub const OWN: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::X64 };

    /// As `uname` has it.
    pub fn name(self) -> &'static str {
        if self == Self::X64 { "x86_64" } else { "aarch64" }
    }

    /// As .NET has it.
    pub fn short_name(self) -> &'static str {
        if self == Self::X64 { "x64" } else { "arm64" }
    }

    pub fn compiler(self) -> String {
        format!("{}-linux-gnu-gcc", self.name())
    }

    /// A Cargo command, such as `test`, for this processor.
    pub fn cargo(self, task: &str) -> Result<Command> {
        let mut command = cargo();
        command.arg(task);
        if self != Self::OWN {
            tools::install(tools::FOR_CROSS_BUILDS)?;
            let target = format!("{}-unknown-linux-gnu", self.name());
            let variable =
                |end| format!("CARGO_TARGET_{}_{end}", target.to_uppercase().replace('-', "_"));
            command.args(["--target", &target]).env(variable("LINKER"), self.compiler());
            command.envs(sysroot::flag_for(&target)?.map(|flag| (variable("RUSTFLAGS"), flag)));
        }
        Ok(command)
    }

    /// Only the last step of the build differs from the usual one, whose file this takes the place of.
    pub fn build_static(self, profile: &str) -> Result<PathBuf> {
        let mut command = self.cargo("rustc")?;
        command.args(["--package", "flarewalk", "--bin", "flarewalk", "--profile", profile]);
        built_binary(&mut command, &["-Ctarget-feature=+crt-static"])
    }
}
