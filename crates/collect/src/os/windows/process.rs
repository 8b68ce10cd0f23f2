//! What Windows says of another process, and the ways into it.

use super::{RuntimeStream, command_line, diagnostics_pipe, framework};
use crate::Problem;
use crate::os::unpack;
use crate::profilers::Profilers;
use flarewalk_clr::diagnostics;
use flarewalk_clr::hresult::HResult;
use flarewalk_protocol::{Channel, Listener};
use flarewalk_windows::{Process as Memory, own, thread_name};
use std::collections::HashMap;
use std::io;
use std::time::Duration;
use windows_sys::Win32::System::ProcessStatus::K32EnumProcesses;
use windows_sys::Win32::System::Threading::*;

/// Empty if there is no such process.
pub fn command_of(pid: u32) -> Vec<String> {
    let line = Memory::open(pid).ok().filter(Memory::is_alive).and_then(|m| m.command_line());
    command_line::split(&line.unwrap_or_default())
}

/// A process at one moment.
pub(crate) struct Process {
    pub pid: u32,
    memory: Memory,
    /// Paths, in lower case.
    modules: Vec<String>,
}

impl Process {
    pub fn ids() -> Vec<u32> {
        let (mut ids, mut used) = (vec![0; 1 << 16], 0);
        // SAFETY: the buffer has the size that is given.
        unsafe {
            K32EnumProcesses(ids.as_mut_ptr(), size_of_val(ids.as_slice()) as u32, &mut used)
        };
        ids.truncate(used as usize / size_of::<u32>());
        ids
    }

    pub fn inspect(pid: u32) -> Result<Self, Problem> {
        let memory = Memory::open(pid).map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => Problem::NoPermission(pid),
            _ => Problem::NoSuchProcess(pid),
        })?;
        let modules = memory.modules().unwrap_or_default();
        let modules = modules.iter().map(|path| path.to_lowercase()).collect();
        memory
            .is_alive()
            .then_some(Self { pid, memory, modules })
            .ok_or(Problem::NoSuchProcess(pid))
    }

    pub fn command(&self) -> Vec<String> {
        command_of(self.pid)
    }

    pub fn identity(&self) -> Option<String> {
        Some(format!("{} {}", self.pid, self.memory.birth()))
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        let environment = self.memory.environment()?;
        let mut entries = environment.split('\0').filter_map(|entry| entry.split_once('='));
        entries.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_owned())
    }

    fn module(&self, file_name: &str) -> Option<&String> {
        self.modules.iter().find(|path| path.rsplit('\\').next() == Some(file_name))
    }

    /// A process can have both runtimes, and the newer is taken if it can be attached to.
    pub fn is_framework(&self) -> bool {
        let is_modern = || self.core_version().is_none_or(|it| !crate::runtime::is_too_old(&it));
        self.module("clr.dll").is_some() && !(self.module("coreclr.dll").is_some() && is_modern())
    }

    /// For a process of which [`Self::is_framework`] holds.
    pub fn attach_to_framework(&self, library: &str) -> HResult {
        framework::attach(self.pid, library)
    }

    /// A single-file app has the runtime inside itself, and is known by its diagnostics pipe.
    pub fn is_dotnet(&self) -> bool {
        let pipe = format!("{}dotnet-diagnostic-{}", diagnostics_pipe::FOLDER, self.pid);
        ["coreclr.dll", "clr.dll"].iter().any(|name| self.module(name).is_some())
            || self.has_agent()
            || Listener::exists(pipe.as_ref())
    }

    /// What keeps the agent out, whatever the runtime's version.
    pub fn obstacle(&self) -> Option<Problem> {
        self.memory.is_32_bit().then_some(Problem::Not64Bit(self.pid))
    }

    pub fn thread_names(&self) -> HashMap<u32, String> {
        self.memory.threads().into_iter().filter_map(|id| Some((id, thread_name(id)?))).collect()
    }

    pub fn has_agent(&self) -> bool {
        self.modules.iter().any(|path| path.contains(r"\flarewalk-agent-"))
    }

    pub fn is_recorded(&self) -> bool {
        let name = Listener::name_of_recording(self.pid);
        // SAFETY: the name ends with a zero, and the new handle is owned at once.
        let sign = || unsafe { own(OpenEventW(SYNCHRONIZATION_SYNCHRONIZE, 0, name.as_ptr())) };
        self.has_agent() && sign().is_ok()
    }

    pub fn has_other_profiler(&self) -> bool {
        let loaded = |path: String| {
            path.to_lowercase()
                .rsplit(['\\', '/'])
                .next()
                .and_then(|name| self.module(name))
                .is_some()
        };
        Profilers(|name: &str| self.variable(name)).other_libraries().any(loaded)
    }

    pub fn runtime_version(&self) -> Option<String> {
        if self.is_framework() { Some(framework::VERSION.into()) } else { self.core_version() }
    }

    /// From the runtime's folder or, for a self-contained app, from the runtime itself.
    fn core_version(&self) -> Option<String> {
        let folder = self.module("coreclr.dll").and_then(|path| {
            path.split_once(r"\microsoft.netcore.app\")?.1.strip_suffix(r"\coreclr.dll")
        });
        folder.map(str::to_owned).or_else(|| {
            let mut pipe = self.connect_to_runtime()?;
            pipe.set_read_timeout(Some(Duration::from_secs(1))).ok()?;
            diagnostics::runtime_version(&mut pipe)
        })
    }

    pub fn diagnostics_folder(&self) -> String {
        diagnostics_pipe::FOLDER.to_owned()
    }

    pub fn agent_listens(&self) -> bool {
        Listener::exists(&Listener::path_of_agent(self.pid))
    }

    pub fn connect_to_agent(&self) -> Option<Channel> {
        self.agent_listens().then_some(())?;
        let channel = Channel::connect(&Listener::path_of_agent(self.pid)).ok()?;
        channel.peer_process().is_ok_and(|pid| pid == self.pid).then_some(channel)
    }

    pub fn connect_to_runtime(&self) -> Option<RuntimeStream> {
        RuntimeStream::connect(self.pid)
    }

    /// Puts the agent where the process can load it, and returns the path.
    pub fn share_library(&self, stem: &str, bytes: &[u8]) -> Result<String, Problem> {
        Ok(unpack::public_library(stem, bytes)?.to_string_lossy().into_owned())
    }
}
