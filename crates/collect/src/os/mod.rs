//! All that is particular to one system. Each system's module offers the same names.

#[cfg(target_os = "linux")]
mod linux;
pub mod unpack;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(windows)]
pub use windows::*;

pub(crate) use flarewalk_ring::os::now_ns;

/// A row of `flarewalk ps`.
#[derive(serde::Serialize)]
pub struct DotnetProcess {
    pub pid: u32,
    pub runtime_version: Option<String>,
    pub command: Vec<String>,
}

/// Those that this user may inspect, by id.
pub fn dotnet_processes() -> Vec<DotnetProcess> {
    let mut pids = Process::ids();
    pids.sort_unstable();
    let found =
        pids.into_iter().filter_map(|pid| Process::inspect(pid).ok()).filter(Process::is_dotnet);
    found
        .map(|process| DotnetProcess {
            pid: process.pid,
            runtime_version: process.runtime_version(),
            command: process.command(),
        })
        .collect()
}
