//! How a launched agent under a seccomp filter learns whether it may use its socket.
//!
//! The filter may kill for the very calls that reach the collector. So the agent asks with nothing but
//! files: it writes its process id to a named pipe, and waits for a file that holds the answer.

use nix::libc::O_NONBLOCK;
use nix::sys::stat::Mode;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(5);

fn pipe_of(socket: &Path) -> PathBuf {
    socket.with_added_extension("ask")
}

fn answer_of(socket: &Path, pid: u32) -> PathBuf {
    socket.with_added_extension(pid.to_string())
}

fn read_start(path: &Path, bytes: &mut [u8]) -> usize {
    File::open(path).and_then(|mut file| file.read(bytes)).unwrap_or(0)
}

/// False if the collector says no, or takes the question and gives no answer.
pub fn may_connect(socket: &Path) -> bool {
    let mut status = [0; 8192];
    let len = read_start("/proc/self/status".as_ref(), &mut status);
    if !String::from_utf8_lossy(&status[..len]).contains("\nSeccomp:\t2") {
        return true;
    }
    let (pid, began) = (std::process::id(), Instant::now());
    let pipe = File::options().write(true).custom_flags(O_NONBLOCK).open(pipe_of(socket));
    if pipe.and_then(|mut pipe| pipe.write_all(&pid.to_le_bytes())).is_err() {
        return true;
    }
    let mut answer = [0];
    while read_start(&answer_of(socket, pid), &mut answer) == 0 && began.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_micros(500));
    }
    let _ = fs::remove_file(answer_of(socket, pid));
    answer == [1]
}

/// Answers agents from a thread of its own, until it is dropped.
pub struct Desk {
    path: PathBuf,
    pipe: File,
}

impl Desk {
    pub fn open(
        socket: &Path,
        mut may: impl FnMut(u32) -> bool + Send + 'static,
    ) -> io::Result<Self> {
        let (path, socket) = (pipe_of(socket), socket.to_owned());
        nix::unistd::mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR)?;
        let desk = Self { pipe: File::options().read(true).write(true).open(&path)?, path };
        let (mut pipe, mut pid) = (desk.pipe.try_clone()?, [0; 4]);
        std::thread::Builder::new().spawn(move || {
            while pipe.read_exact(&mut pid).is_ok() && pid != [0; 4] {
                let pid = u32::from_le_bytes(pid);
                let answer = [u8::from(may(pid))];
                let _ = File::create_new(answer_of(&socket, pid))
                    .and_then(|mut file| file.write_all(&answer));
            }
        })?;
        Ok(desk)
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
        let _ = self.pipe.write_all(&[0; 4]);
    }
}
