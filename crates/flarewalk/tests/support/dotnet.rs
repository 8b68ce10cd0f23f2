//! Finds the runtimes and the built targets, and shares the cores between tests.

use super::{Sandbox, os};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

const CURE: &str = "run the tests with `cargo xtask test`, or first `eval \"$(cargo xtask env)\"`";

/// One installation of .NET.
pub struct Dotnet {
    pub host: PathBuf,
    /// That of the runtime which the targets run on, such as `10.0.0`.
    pub version: String,
    pub major: u32,
}

impl Dotnet {
    fn ask(host: PathBuf) -> Self {
        let unknown = Self { host, version: String::new(), major: 0 };
        let version = Sandbox::new().run(&unknown.scenario("hello")).success().text("runtime");
        let major = version.split('.').next().unwrap().parse().unwrap();
        Self { version, major, ..unknown }
    }

    /// The command line of a scenario in `tests/targets/Scenarios`, such as `deep 10000`.
    pub fn scenario(&self, words: &str) -> Vec<String> {
        let mut line = self.app("Scenarios");
        line.extend(words.split(' ').map(String::from));
        line
    }

    /// The command line of a scenario in `tests/targets/Legacy`, which runs on .NET Core 3.1 too.
    pub fn legacy_scenario(host: &str, words: &str) -> Vec<String> {
        let program = [host, &target("Legacy", "Legacy.dll")].map(String::from);
        program.into_iter().chain(words.split(' ').map(String::from)).collect()
    }

    /// The command line of a project in `tests/targets`.
    pub fn app(&self, project: &str) -> Vec<String> {
        vec![self.host.display().to_string(), target(project, &format!("{project}.dll"))]
    }

    pub fn root(&self) -> PathBuf {
        self.host.canonicalize().unwrap().parent().unwrap().to_owned()
    }

    /// The folder of the runtime's own libraries.
    pub fn framework(&self) -> PathBuf {
        self.root().join("shared/Microsoft.NETCore.App").join(&self.version)
    }

    /// The folder of an SDK, if this installation has one for its runtime.
    pub fn sdk(&self) -> Option<PathBuf> {
        let sdks = fs::read_dir(self.root().join("sdk")).ok()?.flatten();
        let prefix = format!("{}.", self.major);
        sdks.filter(|sdk| sdk.file_name().to_string_lossy().starts_with(&prefix))
            .map(|sdk| sdk.path())
            .max()
    }
}

/// The installations to test on, oldest first.
pub fn runtimes() -> &'static [Dotnet] {
    static RUNTIMES: std::sync::OnceLock<Vec<Dotnet>> = std::sync::OnceLock::new();
    RUNTIMES.get_or_init(|| {
        std::env::split_paths(&variable(os::HOSTS_VARIABLE)).map(Dotnet::ask).collect()
    })
}

/// The path of a file that was built from `tests/targets`. The C files are beside `Scenarios`.
pub fn target(project: &str, file: &str) -> String {
    let path = format!("{}/bin/{project}/release/{file}", variable("FLAREWALK_TEST_TARGETS"));
    assert!(Path::new(&path).exists(), "{path} is not built; {CURE}");
    absolute(&path)
}

/// Gives a path from the machine that built the tests its drive and separators under Wine.
pub(super) fn absolute(path: &str) -> String {
    std::path::absolute(path).unwrap().display().to_string()
}

pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; {CURE}"))
}

/// Runs a test on every runtime, in a new sandbox each time. Other tests may run meanwhile.
pub fn each_runtime(test: impl Fn(&Dotnet, &Sandbox)) {
    take_turns(runtimes(), File::lock_shared, test);
}

/// Like [`each_runtime`], for a test that needs the cores to itself.
pub fn each_runtime_alone(test: impl Fn(&Dotnet, &Sandbox)) {
    take_turns(runtimes(), File::lock, test);
}

/// Runs a test on the newest runtime, for behaviour that does not depend on which.
pub fn with_one_runtime(test: impl Fn(&Dotnet, &Sandbox)) {
    take_turns(&runtimes()[runtimes().len() - 1..], File::lock_shared, test);
}

/// The lock is a file's, so that it also holds between test binaries and under nextest.
fn take_turns(
    runtimes: &[Dotnet],
    lock: fn(&File) -> std::io::Result<()>,
    test: impl Fn(&Dotnet, &Sandbox),
) {
    let folder =
        std::env::var_os("FLAREWALK_TEST_LOCKS").unwrap_or(env!("CARGO_TARGET_TMPDIR").into());
    let open = |name| File::create(Path::new(&folder).join(name)).unwrap();
    // Whoever waits for the cores holds the queue, so that later tests cannot overtake for ever.
    let (queue, cores) = (open("queue.lock"), open("cores.lock"));
    queue.lock().unwrap();
    lock(&cores).unwrap();
    drop(queue);
    for dotnet in runtimes {
        println!("on .NET {}", dotnet.version);
        test(dotnet, &Sandbox::new());
    }
}
