//! A working folder and temp folder for one test, and the commands that run in it.

use super::{Dotnet, Finished, Launch, Profile, Running, os};
use std::path::PathBuf;
use std::process::Command;

pub const FLAREWALK: &str = env!("CARGO_BIN_EXE_flarewalk");

/// The binary under test, which `FLAREWALK_TEST_BINARY` names if it is not where it was built.
pub fn binary() -> String {
    let path = std::env::var("FLAREWALK_TEST_BINARY").unwrap_or(FLAREWALK.to_owned());
    super::dotnet::absolute(&path)
}

/// A temp folder of its own keeps a test's sockets and agents apart from every other process's.
pub struct Sandbox(tempfile::TempDir);

/// A finished `flarewalk record`.
pub struct Recorded {
    pub run: Finished,
    pub profile: Profile,
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if std::thread::panicking() && std::env::var_os("FLAREWALK_TEST_KEEP").is_some() {
            self.0.disable_cleanup(true);
            println!("kept {}", self.0.path().display());
        }
    }
}

impl Sandbox {
    /// The recording that the methods here make and read.
    pub const FILE: &str = "test.flare";

    pub fn new() -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        sandbox.folder("tmp");
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Makes a folder in which, as in `/tmp`, any user can make files.
    pub fn folder(&self, name: &str) -> PathBuf {
        let path = self.path(name);
        os::make_public_folder(&path);
        path
    }

    pub fn command(&self, line: &[impl AsRef<str>]) -> Command {
        let mut command = Command::new(line[0].as_ref());
        command
            .args(line[1..].iter().map(AsRef::as_ref))
            .current_dir(self.0.path())
            .env("TZ", "UTC0")
            .env("COLUMNS", "0");
        command.envs(os::TEMP_VARIABLES.iter().map(|name| (name, self.path("tmp"))));
        command.env("DOTNET_CLI_HOME", self.0.path());
        command.env("XDG_DATA_HOME", self.path("data")).env("LOCALAPPDATA", self.path("data"));
        command.env("ProgramW6432", self.path("programs"));
        command.env("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1").env("DOTNET_NOLOGO", "1");
        command.env("DOTNET_CLI_TELEMETRY_OPTOUT", "1").env_remove("DOTNET_ROOT");
        command
    }

    #[track_caller]
    pub fn run(&self, line: &[impl AsRef<str>]) -> Finished {
        self.command(line).run()
    }

    /// `flarewalk` with arguments that are split at spaces.
    pub fn flarewalk(&self, words: &str) -> Command {
        let mut command = self.command(&[os::HEARING_CTRL_C, &[&binary()]].concat());
        command.args(words.split_whitespace());
        command
    }

    /// `flarewalk record -o FILE FLAGS -- LINE`, not yet started.
    pub fn recorder(&self, flags: &str, line: &[impl AsRef<str>]) -> Command {
        let mut command = self.flarewalk(&format!("record -o {} {flags} --", Self::FILE));
        command.args(line.iter().map(AsRef::as_ref));
        command
    }

    /// Records a command that must succeed.
    #[track_caller]
    pub fn record(&self, flags: &str, line: &[impl AsRef<str>]) -> Recorded {
        self.recorded(&mut self.recorder(flags, line))
    }

    /// Runs a command from [`Self::recorder`], which must succeed.
    #[track_caller]
    pub fn recorded(&self, recorder: &mut Command) -> Recorded {
        Recorded { run: recorder.run().success(), profile: self.profile() }
    }

    /// Starts the `service` scenario, unprofiled, and waits until it is ready.
    #[track_caller]
    pub fn service(&self, dotnet: &Dotnet) -> Running {
        let mut service = self.command(&dotnet.scenario("service")).start();
        service.ready();
        service
    }

    /// Starts `flarewalk record -p`, and waits until it is recording.
    #[track_caller]
    pub fn attach(&self, flags: &str, pid: u32) -> Running {
        let mut recorder =
            self.flarewalk(&format!("record -o {} -p {pid} {flags}", Self::FILE)).start();
        recorder.expect_stderr("flarewalk: recording");
        recorder
    }

    /// Ends a recording as Ctrl-C does, and opens it.
    #[track_caller]
    pub fn detach(&self, mut recorder: Running) -> Profile {
        recorder.press_ctrl_c();
        recorder.finish().success();
        self.profile()
    }

    /// Opens [`Self::FILE`], which must be whole.
    #[track_caller]
    pub fn profile(&self) -> Profile {
        Profile::open(&self.path(Self::FILE))
    }

    /// What `flarewalk report FILE FLAGS` prints.
    #[track_caller]
    pub fn report(&self, flags: &str) -> Finished {
        self.flarewalk(&format!("report {} {flags}", Self::FILE)).run().success()
    }

    /// The lines of `flarewalk export FILE --format folded FLAGS`, as stacks and weights.
    #[track_caller]
    pub fn folded(&self, flags: &str) -> Vec<(String, u64)> {
        let words = format!("export {} --format folded {flags}", Self::FILE);
        let parse = |line: &str| {
            let (stack, weight) = line.rsplit_once(' ')?;
            Some((stack.to_owned(), weight.parse().ok()?))
        };
        let text = self.flarewalk(&words).run().success().stdout;
        text.lines().map(|line| parse(line).unwrap_or_else(|| panic!("{line:?}"))).collect()
    }

    /// The weight of the folded stacks that hold a text.
    #[track_caller]
    pub fn folded_weight(&self, flags: &str, text: &str) -> u64 {
        self.folded(flags).iter().filter(|(stack, _)| stack.contains(text)).map(|line| line.1).sum()
    }
}
