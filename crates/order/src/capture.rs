//! Runs the program under the hook.

use crate::binary::Binary;
use crate::log::{SharedLog, VARIABLE};
use crate::order::Module;
use crate::os::{self, Relay, find_program};
use crate::{Order, OrderError};
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

const POLL_MS: u8 = 10;

#[derive(Clone, Copy, Default)]
pub struct Limits {
    pub duration: Option<Duration>,
    pub max_calls: Option<NonZeroU64>,
}

/// What ended a capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Exit,
    /// The program goes on.
    Limit,
}

pub struct Capture {
    child: Child,
    program: PathBuf,
    log: SharedLog,
    deadline: Option<Instant>,
    relay: Relay,
    /// Modules are opened as they appear, because a test run often deletes what it built.
    files: HashMap<usize, Option<File>>,
}

impl Capture {
    /// From here on this thread holds back the signals that would end it before the list is written.
    pub fn start(
        program: &OsStr,
        arguments: &[OsString],
        hook: &Path,
        limits: Limits,
    ) -> Result<Self, OrderError> {
        let path = find_program(program);
        // Other faults may not matter, since a launcher can start the instrumented program.
        match read_program(&path) {
            Some(binary) if binary.imports_hook && binary.stripped => {
                return Err(OrderError::Stripped(path));
            }
            Some(binary) if binary.defines_hook && !binary.has_interpreter => {
                return Err(OrderError::Static(path));
            }
            _ => {}
        }
        let log = SharedLog::create(limits.max_calls.map_or(0, NonZeroU64::get))?;
        let mut command = Command::new(if cfg!(windows) { path.as_os_str() } else { program });
        let (child, relay) = os::spawn(command.args(arguments).env(VARIABLE, log.place()), hook)?;
        let deadline = limits.duration.and_then(|duration| Instant::now().checked_add(duration));
        Ok(Self { child, program: path, log, deadline, relay, files: HashMap::new() })
    }

    /// Waits until the program exits or a limit is reached.
    pub fn wait(&mut self) -> Result<End, OrderError> {
        let end = loop {
            self.open_new_modules();
            if !matches!(self.child.try_wait(), Ok(None)) {
                break End::Exit;
            }
            let late = self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
            if late || self.log.ended.load(Relaxed) {
                break End::Limit;
            }
            self.relay.wait(&self.child, POLL_MS)?;
        };
        self.log.ended.store(true, Relaxed);
        Ok(end)
    }

    /// The lists so far, or the reason why there is none.
    pub fn order(&mut self) -> Result<Order, OrderError> {
        let calls = self.log.first_calls();
        self.open_new_modules();
        let modules = (0..self.log.module_count()).map(|index| self.read_module(index)).collect();
        let mut order = Order::new(&calls, modules, &self.program, self.log.lost.load(Relaxed));
        if !order.modules.is_empty() {
            return Ok(order);
        }
        if !order.skipped.is_empty() {
            return Err(order.skipped.swap_remove(0));
        }
        let running = matches!(self.child.try_wait(), Ok(None));
        let path = self.program.clone();
        Err(match read_program(&path) {
            _ if order.lost + order.unnamed > 0 => OrderError::Unlocated,
            Some(binary) if !binary.has_interpreter && cfg!(unix) => OrderError::Static(path),
            Some(binary) if binary.defines_hook => OrderError::OwnHook(path),
            Some(binary) if binary.imports_hook && running => OrderError::TooEarly(path),
            _ if !self.log.loaded.load(Relaxed) => OrderError::NotLoaded(path),
            _ => OrderError::Uninstrumented(path),
        })
    }

    /// Waits until the program exits.
    pub fn finish(mut self) -> std::io::Result<ExitStatus> {
        while self.child.try_wait()?.is_none() {
            self.relay.wait(&self.child, u8::MAX)?;
        }
        self.child.wait()
    }

    fn open_new_modules(&mut self) {
        for index in 0..self.log.module_count() {
            if !self.files.contains_key(&index)
                && let Some((path, _)) = self.log.module(index)
            {
                self.files.insert(index, File::open(path).ok());
            }
        }
    }

    fn read_module(&self, index: usize) -> Module {
        let (path, stamp) = self.log.module(index).ok_or(OrderError::Unlocated)?;
        let unchanged = |file: &&File| os::has_stamp(file, stamp);
        let Some(file) = self.files.get(&index).and_then(Option::as_ref).filter(unchanged) else {
            return Err(OrderError::Changed(path));
        };
        match Binary::read(file, &path) {
            Ok(binary) if binary.imports_hook && binary.stripped => Err(OrderError::Stripped(path)),
            Ok(binary) => Ok((path, binary)),
            Err(error) => Err(OrderError::Unreadable(path, error)),
        }
    }
}

/// `None` for a script.
fn read_program(path: &Path) -> Option<Binary> {
    Binary::read(&File::open(path).ok()?, path).ok()
}
