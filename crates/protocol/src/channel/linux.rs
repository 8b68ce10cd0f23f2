//! A Unix socket that carries whole messages, and with them descriptors.
//!
//! Where there is a choice of system call, this makes the one that the runtime makes itself, which a
//! seccomp filter must allow.

use super::MAX_MESSAGE_BYTES;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{self, ControlMessage, ControlMessageOwned, MsgFlags, UnixAddr, sockopt};
use nix::sys::stat::{Mode, fchmod};
use serde::{Serialize, de::DeserializeOwned};
use std::fs::{self, File};
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub struct Channel(OwnedFd);

impl Channel {
    pub fn connect(path: &Path) -> io::Result<Self> {
        let socket = new_socket()?;
        with_address(path, |address| socket::connect(socket.as_raw_fd(), address))?;
        Ok(Self(socket))
    }

    /// The process and user at the other end, as this process's namespaces number them.
    pub fn peer(&self) -> io::Result<(u32, u32)> {
        let peer = socket::getsockopt(&self.0, sockopt::PeerCredentials)?;
        Ok((peer.pid() as u32, peer.uid()))
    }

    /// The process at the other end.
    pub fn peer_process(&self) -> io::Result<u32> {
        Ok(self.peer()?.0)
    }

    pub fn send(&self, value: &impl Serialize, file: Option<&File>) -> io::Result<()> {
        let bytes = crate::encode(value);
        let files = file.map(|file| [file.as_raw_fd()]);
        let control = files.as_ref().map(|files| ControlMessage::ScmRights(files));
        let flags = MsgFlags::MSG_NOSIGNAL;
        socket::sendmsg::<()>(
            self.0.as_raw_fd(),
            &[IoSlice::new(&bytes)],
            control.as_slice(),
            flags,
            None,
        )?;
        Ok(())
    }

    /// Whether a message or a hang-up came within the time.
    pub fn wait(&self, timeout: Duration) -> bool {
        readable(self.0.as_fd(), timeout)
    }

    /// Whether the other side has hung up, or does so within the time. It leaves any message unread.
    pub fn closes_within(&self, timeout: Duration) -> bool {
        let mut polled = [PollFd::new(self.0.as_fd(), PollFlags::empty())];
        poll(&mut polled, whole_milliseconds(timeout)).is_ok_and(|ready| ready > 0)
    }

    pub fn receive<T: DeserializeOwned>(&self, timeout: Duration) -> io::Result<(T, Option<File>)> {
        if !self.wait(timeout) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let mut bytes = vec![0; MAX_MESSAGE_BYTES];
        let mut control = nix::cmsg_space!([RawFd; 1]);
        let mut parts = [IoSliceMut::new(&mut bytes)];
        let flags = MsgFlags::MSG_CMSG_CLOEXEC | MsgFlags::MSG_DONTWAIT;
        let received =
            socket::recvmsg::<()>(self.0.as_raw_fd(), &mut parts, Some(&mut control), flags)?;
        let mut files = Vec::new();
        for message in received.cmsgs()? {
            if let ControlMessageOwned::ScmRights(rights) = message {
                files.extend(rights.into_iter().map(own));
            }
        }
        let len = received.bytes;
        if len == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let value = crate::decode(&bytes[..len]).ok_or(io::ErrorKind::InvalidData)?;
        Ok((value, files.pop().map(File::from)))
    }

    pub fn hang_up(&self) {
        let _ = socket::shutdown(self.0.as_raw_fd(), socket::Shutdown::Both);
    }
}

/// A socket file that only its user, and root, can connect to. Dropping it removes the file.
pub struct Listener {
    socket: OwnedFd,
    path: PathBuf,
}

impl Listener {
    /// Replaces a file that nothing listens on any more.
    pub fn bind(path: &Path) -> io::Result<Self> {
        if Channel::connect(path).is_err_and(|e| e.kind() == io::ErrorKind::ConnectionRefused) {
            fs::remove_file(path)?;
        }
        let socket = new_socket()?;
        // The file takes its mode from the socket.
        fchmod(&socket, Mode::S_IRUSR | Mode::S_IWUSR)?;
        with_address(path, |address| socket::bind(socket.as_raw_fd(), address))?;
        let listener = Self { socket, path: path.to_owned() };
        socket::listen(&listener.socket, socket::Backlog::MAXCONN)?;
        Ok(listener)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// For a listener that will not be dropped before the process ends.
    pub fn remove(path: &Path) {
        let _ = fs::remove_file(path);
    }

    pub fn accept(&self, timeout: Duration) -> Option<Channel> {
        readable(self.socket.as_fd(), timeout).then_some(())?;
        let accepted = socket::accept4(self.socket.as_raw_fd(), socket::SockFlag::SOCK_CLOEXEC);
        accepted.ok().map(|socket| Channel(own(socket)))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        Self::remove(&self.path);
    }
}

fn new_socket() -> nix::Result<OwnedFd> {
    let (family, kind) = (socket::AddressFamily::Unix, socket::SockType::SeqPacket);
    socket::socket(family, kind, socket::SockFlag::SOCK_CLOEXEC, None)
}

/// A socket's path is limited to 107 bytes, so this goes through a descriptor of its folder.
fn with_address(path: &Path, call: impl FnOnce(&UnixAddr) -> nix::Result<()>) -> io::Result<()> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::EINVAL)?;
    let flags = nix::fcntl::OFlag::O_PATH | nix::fcntl::OFlag::O_CLOEXEC;
    let folder = nix::fcntl::open(folder, flags, Mode::empty())?;
    let short = Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name);
    Ok(call(&UnixAddr::new(&short)?)?)
}

fn readable(socket: BorrowedFd, timeout: Duration) -> bool {
    let deadline = std::time::Instant::now() + timeout;
    loop {
        let left = deadline.saturating_duration_since(std::time::Instant::now());
        match poll(&mut [PollFd::new(socket, PollFlags::POLLIN)], whole_milliseconds(left)) {
            Err(Errno::EINTR) => {}
            Ok(0) if std::time::Instant::now() < deadline => {}
            ready => return ready != Ok(0),
        }
    }
}

fn whole_milliseconds(time: Duration) -> PollTimeout {
    PollTimeout::try_from(time.as_nanos().div_ceil(1_000_000)).unwrap_or(PollTimeout::MAX)
}

#[allow(unsafe_code)]
fn own(descriptor: RawFd) -> OwnedFd {
    // SAFETY: both callers pass a descriptor that the kernel has just made for them.
    unsafe { OwnedFd::from_raw_fd(descriptor) }
}
