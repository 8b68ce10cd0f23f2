//! Finds and runs other programs.

use anyhow::{Context, Result, ensure};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub trait Run {
    /// Runs the command, which must succeed.
    fn run(&mut self) -> Result<()>;
    /// Runs the command, which must succeed, and returns its stdout.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| cannot_start(self))?;
        ensure!(status.success(), "`{}` failed ({status})", line(self));
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stderr(Stdio::inherit()).output().with_context(|| cannot_start(self))?;
        let text = String::from_utf8_lossy(&output.stdout).into_owned();
        ensure!(output.status.success(), "`{}` failed ({})\n{text}", line(self), output.status);
        Ok(text)
    }
}

pub fn cannot_start(command: &Command) -> String {
    format!("cannot start {}; is it installed and on PATH?", command.get_program().display())
}

fn line(command: &Command) -> String {
    let words: Vec<_> = [command.get_program()].into_iter().chain(command.get_args()).collect();
    words.join(OsStr::new(" ")).display().to_string()
}

pub fn on_path(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let name = format!("{name}{}", std::env::consts::EXE_SUFFIX);
    std::env::split_paths(&path).map(|folder| folder.join(&name)).find(|file| file.is_file())
}

pub fn require(program: &str, package: &str) -> Result<()> {
    ensure!(on_path(program).is_some(), "this needs {program} on PATH; Debian has it in {package}");
    Ok(())
}

/// Installs the conda-forge packages that follow into a new folder.
pub fn micromamba(prefix: &Path) -> Result<Command> {
    let mut create = Command::new(on_path("micromamba").context("micromamba is not on PATH")?);
    create.args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]).arg(prefix);
    Ok(create)
}

/// Cargo, in the checkout.
pub fn cargo() -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(crate::root());
    // `cargo run` describes this package in variables that some build scripts watch. Left set, they
    // would cause a rebuild at every switch between a task and plain Cargo.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command
}

/// Builds the binary in the `dev` or `release` profile, and returns its path.
pub fn build_flarewalk(profile: &str) -> Result<PathBuf> {
    build(&["build", "--package", "flarewalk", "--profile", profile])
}

/// The binary that the user chose, or else a new build in the given profile.
pub fn chosen_or_built(chosen: Option<&Path>, profile: &str) -> Result<PathBuf> {
    match chosen {
        Some(path) => Ok(std::path::absolute(path)?),
        None => build_flarewalk(profile),
    }
}

/// Runs a Cargo command that builds the binary, and returns the binary's path.
pub fn build(arguments: &[&str]) -> Result<PathBuf> {
    built_binary(cargo().args(arguments), &[])
}

/// `flags` are for the compiler, in a `cargo rustc`.
pub fn built_binary(cargo: &mut Command, flags: &[&str]) -> Result<PathBuf> {
    let messages =
        cargo.args(["--message-format=json-render-diagnostics", "--"]).args(flags).read()?;
    let executable = |line: &str| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        let path = PathBuf::from(message["executable"].as_str()?);
        (path.file_stem()? == "flarewalk").then_some(path)
    };
    messages.lines().find_map(executable).context("Cargo built no flarewalk binary")
}
