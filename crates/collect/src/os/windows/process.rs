//! What Windows says of another process, and the ways into it.

use super::memory::Memory;
use super::{RuntimeStream, command_line, diagnostics_pipe, own, wide};
use crate::Problem;
use crate::os::unpack;
use crate::profilers::Profilers;
use flarewalk_clr::diagnostics;
use flarewalk_protocol::{Channel, Listener};
use std::collections::HashMap;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::null_mut;
use std::time::Duration;
use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::*;
use windows_sys::Win32::Security::{DACL_SECURITY_INFORMATION, SetFileSecurityW};
use windows_sys::Win32::System::Diagnostics::ToolHelp::*;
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
        None
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        let environment = self.memory.environment()?;
        let mut entries = environment.split('\0').filter_map(|entry| entry.split_once('='));
        entries.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_owned())
    }

    fn module(&self, file_name: &str) -> Option<&String> {
        self.modules.iter().find(|path| path.rsplit('\\').next() == Some(file_name))
    }

    fn is_framework_without_agent(&self) -> bool {
        self.module("clr.dll").is_some()
            && self.module("coreclr.dll").is_none()
            && !self.has_agent()
    }

    /// A single-file app has the runtime inside itself, and is known by its diagnostics pipe.
    pub fn is_dotnet(&self) -> bool {
        let pipe = format!("{}dotnet-diagnostic-{}", diagnostics_pipe::FOLDER, self.pid);
        self.module("coreclr.dll").is_some() || self.has_agent() || Listener::exists(pipe.as_ref())
    }

    /// What keeps the agent out, whatever the runtime's version.
    pub fn obstacle(&self) -> Option<Problem> {
        let narrow = self.memory.is_32_bit().then_some(Problem::Not64Bit(self.pid));
        narrow.or(self.is_framework_without_agent().then_some(Problem::Framework(self.pid)))
    }

    pub fn thread_names(&self) -> HashMap<u32, String> {
        let size = size_of::<THREADENTRY32>() as u32;
        let (mut names, mut entry) =
            (HashMap::new(), THREADENTRY32 { dwSize: size, ..Default::default() });
        // SAFETY: the snapshot is owned at once, and the entry has its size set.
        unsafe {
            let Ok(snapshot) = own(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0)) else {
                return names;
            };
            let mut more = Thread32First(snapshot.as_raw_handle(), &mut entry);
            while more != 0 {
                if entry.th32OwnerProcessID == self.pid {
                    names.extend(
                        thread_name(entry.th32ThreadID).map(|name| (entry.th32ThreadID, name)),
                    );
                }
                more = Thread32Next(snapshot.as_raw_handle(), &mut entry);
            }
        }
        names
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

    /// From the runtime's folder or, for a self-contained app, from the runtime itself.
    pub fn runtime_version(&self) -> Option<String> {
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
        let path = unpack::library(stem, bytes)?;
        let_everyone_load(&path);
        Ok(path.to_string_lossy().into_owned())
    }
}

fn thread_name(id: u32) -> Option<String> {
    let mut text = null_mut();
    // SAFETY: the system allocates a string that ends with a zero, which is freed after the copy.
    unsafe {
        let thread = own(OpenThread(THREAD_QUERY_LIMITED_INFORMATION, 0, id)).ok()?;
        (GetThreadDescription(thread.as_raw_handle(), &mut text) >= 0).then_some(())?;
        let len = (0..).take_while(|&index| *text.add(index) != 0).count();
        let name = String::from_utf16_lossy(std::slice::from_raw_parts(text, len));
        LocalFree(text.cast());
        Some(name)
    }
}

/// The target may be a service under another account. Windows lets it through a private folder to
/// a file that it may read.
fn let_everyone_load(library: &Path) {
    let rules = wide("D:(A;;FA;;;OW)(A;;FA;;;BA)(A;;FA;;;SY)(A;;FRFX;;;AU)");
    let mut descriptor = null_mut();
    // SAFETY: both strings end with a zero, and the descriptor is freed after its use.
    unsafe {
        let parse = ConvertStringSecurityDescriptorToSecurityDescriptorW;
        if parse(rules.as_ptr(), SDDL_REVISION_1, &mut descriptor, null_mut()) != 0 {
            SetFileSecurityW(wide(library).as_ptr(), DACL_SECURITY_INFORMATION, descriptor);
            LocalFree(descriptor);
        }
    }
}
