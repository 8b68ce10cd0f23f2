//! The support's Unix half.

use super::Running;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};

pub const HOSTS_VARIABLE: &str = "FLAREWALK_TEST_DOTNETS";
pub const TEMP_VARIABLES: &[&str] = &["TMPDIR"];
/// A shell's background job ignores SIGINT, and would pass that on to the Ctrl-C tests.
pub const HEARING_CTRL_C: &[&str] = &["/usr/bin/env", "--default-signal=INT"];

/// How a .NET program exits: 128 plus the fatal signal.
pub mod exit {
    pub const CTRL_C: i32 = 130;
    pub const UNHANDLED: i32 = 134;
}

/// A process and its descendants.
pub struct Group(Pid);

impl Group {
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        let child = command.process_group(0).spawn()?;
        let group = Self(Pid::from_raw(child.id() as i32));
        Ok((child, group))
    }

    pub fn kill(&self) {
        let _ = killpg(self.0, Signal::SIGKILL);
    }
}

impl Running {
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    pub fn signal_group(&self, signal: Signal) {
        killpg(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    /// Interrupts the process and its descendants, as a terminal does.
    pub fn press_ctrl_c(&self) {
        self.signal_group(Signal::SIGINT);
    }
}

pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap())
}

pub fn make_public_folder(path: &Path) {
    fs::create_dir_all(path).unwrap();
    fs::set_permissions(path, Permissions::from_mode(0o1777)).unwrap();
}
