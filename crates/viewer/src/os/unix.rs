//! Linux.

use super::descendants::{Descendant, descendants};
use super::{open_with, variable};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{env, io};
use tokio::signal::unix::{SignalKind, signal};

/// Listens from now on. Each call of the result waits for the next request to end.
pub fn interruptions() -> io::Result<impl AsyncFnMut()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move || {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

/// The child will not get the terminal's Ctrl-C.
pub fn in_new_group(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// A child that was started [`in_new_group`], and all that it starts. Use it only until the child
/// has been waited for, after which its id may be reused.
pub struct Group {
    leader: Pid,
    /// Those that were there when it was asked to stop.
    descendants: Vec<Descendant>,
}

impl Group {
    pub fn of(child: &Child) -> io::Result<Self> {
        Ok(Self { leader: Pid::from_raw(child.id() as i32), descendants: Vec::new() })
    }

    /// Asks the child to end, which asks its own. A script does not pass that on, so the rest are asked
    /// once it has ended, or after `grace`.
    pub fn stop(&mut self, _flarewalk: &Path, grace: Duration) {
        self.descendants = descendants(self.leader);
        let _ = kill(self.leader, Signal::SIGTERM);
        let (told, rest): (Vec<_>, Vec<_>) =
            self.descendants.iter().partition(|it| it.parent == self.leader);
        std::thread::spawn(move || {
            let asked = Instant::now();
            while told.iter().any(Descendant::lives) && asked.elapsed() < grace {
                std::thread::sleep(Duration::from_millis(20));
            }
            rest.iter().for_each(|it| it.signal(Signal::SIGTERM));
        });
    }

    /// Whether some that were asked to stop have not.
    pub fn has_stragglers(&self) -> bool {
        self.descendants.iter().any(Descendant::lives)
    }

    pub fn kill(&self) {
        let _ = killpg(self.leader, Signal::SIGKILL);
        self.descendants.iter().for_each(|it| it.signal(Signal::SIGKILL));
    }
}

pub fn exit_code(exit: ExitStatus) -> Option<i32> {
    exit.code().or(exit.signal().map(|signal| 128 + signal))
}

/// Quotes and backslashes work as in a shell; nothing else does.
pub fn split_command(line: &str) -> Result<Vec<String>, String> {
    let words = shlex::split(line).ok_or("The command has a quote that is never closed.")?;
    match words.first() {
        Some(first) if first.contains('=') && !first.starts_with(['.', '/']) => {
            Err(format!("No shell runs the command, so to set {first}, put `env` before it."))
        }
        _ => Ok(words),
    }
}

pub(super) fn open_on_desktop(url: &str) -> Result<(), String> {
    // With no display, xdg-open would start a text browser, which cannot run the page.
    ["DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"].into_iter().find_map(variable).ok_or(
        "there is no display here; to browse from another machine, forward the port with `ssh -L`",
    )?;
    open_with("xdg-open", url)
}

pub fn settings_folder() -> Result<PathBuf, &'static str> {
    let config =
        env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    (config.or_else(|| Some(env::home_dir()?.join(".config"))))
        .ok_or("there is no home folder; set HOME or XDG_CONFIG_HOME")
}

/// The folders that have no parent.
pub fn roots() -> Vec<PathBuf> {
    vec!["/".into()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_split_but_never_expanded() {
        let words = split_command(r#" ./app "two words" $HOME '*;' $(id) "#).unwrap();
        assert_eq!(words, ["./app", "two words", "$HOME", "*;", "$(id)"]);
        assert!(split_command("app 'open").unwrap_err().contains("never closed"));
        assert!(split_command("PORT=80 app").unwrap_err().contains("put `env` before it"));
    }
}
