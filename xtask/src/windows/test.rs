//! `cargo xtask test-windows`.

use super::{TARGET, libraries, runtimes, toolchain};
use crate::dotnet::{Choice, OLD_HOSTS_VARIABLE, SUPPORTED};
use crate::programs::{Run, cargo};
use crate::targets;
use crate::test::conclude;
use anyhow::Result;

/// What a default run repeats on the older runtimes: the tests that lean most on their insides.
const ESSENTIALS: [&str; 9] = [
    "allocations::exact_mode_counts",
    "attach::old_and_new_methods",
    "calls::counts_are_exact",
    "exceptions::null_dereferences",
    "gc::workstation_with_background",
    "locks::waits_are_timed",
    "names::methods_read_as_in_csharp",
    "sampling::a_thread_that_sleeps",
    "stacks::managed_and_native_frames",
];

#[derive(clap::Args)]
pub struct Args {
    /// Run the tests on these versions of .NET, such as 8,9,10 [default: all on 10, some on 8 and 9]
    #[arg(long, value_name = "VERSIONS", value_delimiter = ',')]
    runtimes: Vec<u32>,
    /// Only install the tools and build the tests
    #[arg(long)]
    no_run: bool,
    /// The Linux build to exchange recordings with [default: build one]
    #[cfg(unix)]
    #[arg(long, value_name = "PATH")]
    linux_binary: Option<std::path::PathBuf>,
    /// Passed to the test binary, such as a name to filter by
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    filter: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    #[cfg(unix)]
    crate::tools::install(crate::tools::FOR_WINDOWS)?;
    let mut environment = toolchain::install()?;
    #[cfg(unix)]
    let wine = super::wine::Wine::install()?;
    #[cfg(unix)]
    environment.extend(wine.environment());
    runtimes::install(&SUPPORTED)?;
    environment.push((OLD_HOSTS_VARIABLE, runtimes::host("3.1")?.into()));
    #[cfg_attr(windows, expect(unused_variables))]
    let binary = super::build(&["test", "--test", "dotnet", "--no-run"])?;
    if args.no_run {
        return Ok(());
    }
    // The programs are the same files on both systems. The oldest SDK makes them fit every runtime.
    let sdk = &Choice { all_runtimes: cfg!(unix) }.find()?[0];
    targets::build_project(sdk, "Targets.proj")?;
    libraries::build()?;
    environment.push((targets::VARIABLE, targets::folder().into()));

    #[cfg(unix)]
    let _session = wine.start()?;
    // Each sample passes through Wine's one server, so a second test would starve the first's sampler.
    #[cfg(unix)]
    environment.push(("RUST_TEST_THREADS", "1".into()));
    let test = |majors: &[u32], filter: &[&str]| {
        let mut command = cargo();
        command.args(["test", "--test", "dotnet", "--package", "flarewalk", "--target", TARGET]);
        // The tests of old runtimes are marked as ignored, since a plain `cargo test` lacks those.
        command.args(["--", "--include-ignored"]).args(filter).envs(environment.clone());
        command.envs(runtimes::install(majors)?).run()
    };
    let [older @ .., newest] = SUPPORTED;
    let chosen = if args.runtimes.is_empty() { &[newest][..] } else { &args.runtimes };
    let filter: Vec<_> = args.filter.iter().map(String::as_str).collect();
    let mut outcomes = vec![test(chosen, &filter)];
    if filter.is_empty() && args.runtimes.is_empty() {
        outcomes.push(test(&older, &ESSENTIALS));
    }
    #[cfg(unix)]
    if filter.iter().all(|word| word.starts_with("order")) {
        outcomes.push(super::order::check(&wine, &binary));
    }
    #[cfg(unix)]
    if filter.is_empty() {
        outcomes.push(super::exchange::check(&wine, &binary, args.linux_binary.as_deref(), sdk));
    }
    conclude(outcomes)
}
