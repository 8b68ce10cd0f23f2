//! What `/proc` says of another process, and the ways into it, also across namespaces and users.

use super::folder::Folder;
use crate::Problem;
use crate::os::unpack::{self, UnpackError, View};
use crate::profilers::Profilers;
use flarewalk_clr::diagnostics;
use flarewalk_protocol::{Channel, listener_name};
use flarewalk_stacks::living_task;
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::geteuid;
use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

/// A connection to a runtime's diagnostics server.
pub(crate) type RuntimeStream = UnixStream;

pub(super) fn read(pid: u32, name: &str) -> io::Result<String> {
    fs::read(living_task(pid).join(name)).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// Empty if there is no such process.
pub fn command_of(pid: u32) -> Vec<String> {
    read(pid, "cmdline").unwrap_or_default().split_terminator('\0').map(str::to_owned).collect()
}

/// The soft limit on a process's address space, in bytes.
pub(super) fn address_limit(pid: u32) -> Option<u64> {
    let limits = read(pid, "limits").ok()?;
    let line = limits.lines().find_map(|line| line.strip_prefix("Max address space"))?;
    line.split_whitespace().next()?.parse().ok()
}

/// The id that a process or a thread knows itself by.
pub(super) fn inner_id(status: &str) -> Option<u32> {
    field(status, "NSpid")?.split_whitespace().next_back()?.parse().ok()
}

/// The value of a line of a `status` file.
pub(crate) fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
}

/// A process at one moment.
pub(crate) struct Process {
    pub pid: u32,
    status: String,
    maps: String,
    environment: String,
}

impl Process {
    pub fn ids() -> Vec<u32> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }

    pub fn inspect(pid: u32) -> Result<Self, Problem> {
        let read = |name| {
            read(pid, name).map_err(|error| match error.kind() {
                io::ErrorKind::PermissionDenied => Problem::NoPermission(pid),
                _ => Problem::NoSuchProcess(pid),
            })
        };
        // The main thread's, even if it has ended, since the process goes by that thread's ids.
        let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
        let status = String::from_utf8_lossy(&status).into_owned();
        // /proc answers for a thread's id too.
        let ended = field(&status, "State").is_some_and(|state| state.starts_with('Z'))
            && field(&status, "Threads") == Some("1");
        if ended || field(&status, "Tgid") != Some(&pid.to_string()) {
            return Err(Problem::NoSuchProcess(pid));
        }
        Ok(Self { pid, status, maps: read("maps")?, environment: read("environ")? })
    }

    pub fn command(&self) -> Vec<String> {
        command_of(self.pid)
    }

    /// What no other process has in common with it: its id, its start and the machine's boot.
    pub fn identity(&self) -> Option<String> {
        const START_AFTER_NAME: usize = 19;
        let (stat, boot) = (
            read(self.pid, "stat").ok()?,
            fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?,
        );
        let start = stat.rsplit_once(") ")?.1.split(' ').nth(START_AFTER_NAME)?;
        Some(format!("{}-{start}-{}", self.pid, boot.get(..8)?))
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        self.environment
            .split('\0')
            .find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))
            .map(str::to_owned)
    }

    /// A single-file app has the runtime inside itself, and is known by how the JIT maps its code.
    pub fn is_dotnet(&self) -> bool {
        self.maps.contains("/libcoreclr.so") || self.maps.contains("/memfd:doublemapper")
    }

    /// What keeps the agent out, whatever the runtime's version.
    pub fn obstacle(&self) -> Option<Problem> {
        let stopped = field(&self.status, "State").is_some_and(|state| state.starts_with('T'));
        let obstacle = stopped.then_some(Problem::Stopped(self.pid));
        obstacle.or_else(|| super::terms(self.pid).err())
    }

    /// By the ids that the process knows its threads by.
    pub fn thread_names(&self) -> HashMap<u32, String> {
        let tasks =
            fs::read_dir(format!("/proc/{}/task", self.pid)).into_iter().flatten().flatten();
        let named = tasks.filter_map(|task| {
            let status = fs::read(task.path().join("status")).ok()?;
            let status = String::from_utf8_lossy(&status);
            let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
            let id = field("NSpid:")?.split_whitespace().next_back()?.parse().ok()?;
            Some((id, field("Name:")?.trim().to_owned()))
        });
        named.collect()
    }

    pub fn has_agent(&self) -> bool {
        self.maps.contains("/libflarewalk-agent-")
    }

    pub fn is_recorded(&self) -> bool {
        self.has_agent() && self.maps.contains(&format!("/memfd:{}", flarewalk_protocol::RING_NAME))
    }

    pub fn has_other_profiler(&self) -> bool {
        let loaded = |path: String| {
            path.rsplit('/').next().is_some_and(|name| !name.is_empty() && self.maps.contains(name))
        };
        Profilers(|name: &str| self.variable(name)).other_libraries().any(loaded)
    }

    pub fn is_framework(&self) -> bool {
        false
    }

    /// From the runtime's folder or, for a self-contained app, from the runtime itself.
    pub fn runtime_version(&self) -> Option<String> {
        let folder = self.maps.lines().find_map(|line| {
            line.split_once("/Microsoft.NETCore.App/")?.1.split_once("/libcoreclr.so")
        });
        folder.map(|(version, _)| version.to_owned()).or_else(|| {
            let mut socket = self.connect_to_runtime()?;
            socket.set_read_timeout(Some(Duration::from_secs(1))).ok()?;
            diagnostics::runtime_version(&mut socket)
        })
    }

    /// The id that the process knows itself by.
    fn inner_pid(&self) -> u32 {
        inner_id(&self.status).unwrap_or(self.pid)
    }

    /// As the process sees it.
    fn temp_folder(&self) -> String {
        self.variable("TMPDIR")
            .filter(|folder| !folder.is_empty())
            .unwrap_or_else(|| "/tmp".to_owned())
    }

    pub fn diagnostics_folder(&self) -> String {
        self.temp_folder()
    }

    fn root(&self) -> PathBuf {
        living_task(self.pid).join("root")
    }

    fn absolute_temp_folder(&self) -> PathBuf {
        let working = fs::read_link(living_task(self.pid).join("cwd")).unwrap_or_default();
        working.join(self.temp_folder())
    }

    fn open_temp_folder(&self) -> io::Result<Folder> {
        Folder::open(&self.root(), &self.absolute_temp_folder())
    }

    pub fn agent_listens(&self) -> bool {
        self.has_agent()
            && self
                .open_temp_folder()
                .is_ok_and(|folder| folder.handle().join(listener_name(self.inner_pid())).exists())
    }

    pub fn connect_to_agent(&self) -> Option<Channel> {
        let folder = self.open_temp_folder().ok()?;
        let channel =
            Channel::connect(&folder.handle().join(listener_name(self.inner_pid()))).ok()?;
        channel.peer().is_ok_and(|(pid, _)| pid == self.pid).then_some(channel)
    }

    /// The runtime's diagnostics socket. Dead processes with the same id may have left theirs behind.
    pub fn connect_to_runtime(&self) -> Option<UnixStream> {
        let folder = self.open_temp_folder().ok()?;
        let prefix = format!("dotnet-diagnostic-{}-", self.inner_pid());
        let entries = fs::read_dir(folder.handle()).ok()?.flatten();
        let named =
            entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix));
        let ours = |socket: &UnixStream| {
            getsockopt(socket, sockopt::PeerCredentials)
                .is_ok_and(|peer| peer.pid() as u32 == self.pid)
        };
        let socket = named.filter_map(|entry| UnixStream::connect(entry.path()).ok()).find(ours)?;
        socket.set_read_timeout(Some(Duration::from_secs(15))).ok()?;
        Some(socket)
    }

    /// Puts the agent where the process can load it, and returns the path as the process sees it.
    pub fn share_library(&self, stem: &str, bytes: &[u8]) -> Result<String, Problem> {
        let user = field(&self.status, "Uid").and_then(|ids| ids.split_whitespace().nth(1));
        let user = user.and_then(|id| id.parse().ok()).ok_or(Problem::NoSuchProcess(self.pid))?;
        let root = self.root();
        let sees = |ours: &Path, its: &Path| {
            let id = |path: &Path| fs::metadata(path).map(|found| (found.dev(), found.ino())).ok();
            id(ours) == id(&root.join(its.strip_prefix("/").unwrap_or(its)))
        };
        if user == geteuid().as_raw()
            && let Ok(path) = unpack::library(stem, bytes)
            && sees(&path, &path)
        {
            return Ok(path.to_string_lossy().into_owned());
        }
        let view = View { root: &root, temp: &self.absolute_temp_folder(), user };
        let place = view.place(&format!("flarewalk-shared-{}", geteuid()), 0o755)?;
        if !sees(&place.handle, &place.path) {
            return Err(UnpackError::Exposed(view.temp.into()).into());
        }
        let library =
            unpack::library_in(&place.handle, stem, bytes).map_err(|error| match error {
                UnpackError::NoExec(_) => UnpackError::NoExec(place.path.clone()),
                UnpackError::Unwritable(_, why) => UnpackError::Unwritable(place.path.clone(), why),
                other => other,
            })?;
        Ok(place.path.join(library.file_name().unwrap_or_default()).to_string_lossy().into_owned())
    }
}
