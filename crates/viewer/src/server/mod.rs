//! The local server.

mod archives;
mod files;
mod guard;
mod recorder;
mod routes;
mod settings;

use crate::checkouts::Checkouts;
use crate::os;
use archives::Browsed;
use files::Files;
use flarewalk_query::Grouping;
use flarewalk_query::page::{Named, Profile};
use flarewalk_recording::{Archive, Recording};
use guard::Guard;
use recorder::Recorder;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Reads a recording, or says in one line why it cannot.
pub type Opener = Box<dyn Fn(&Path) -> Result<Recording, String> + Send + Sync>;

/// What a server shows.
#[expect(clippy::large_enum_variant, reason = "there is one for each server")]
pub enum Content {
    /// One recording, and perhaps an earlier one to compare it with. Such a server can neither open
    /// files nor start programs.
    Recording { shown: Named, baseline: Option<Named> },
    /// The overview of a folder, from which any range can be opened.
    Archive { name: PathBuf, archive: Archive, grouping: Grouping },
    /// The start page, which records by running `flarewalk`, the path of this program.
    StartPage { open: Opener, grouping: Grouping, flarewalk: PathBuf },
}

/// What the routes share.
struct Served {
    source: Source,
    checkouts: Checkouts,
}

enum Source {
    Fixed(Box<Profile>),
    Archive(Arc<Browsed>),
    StartPage(Box<StartPage>),
}

impl Source {
    fn archive(&self, path: &str) -> Result<Arc<Browsed>, String> {
        match self {
            Self::Fixed(_) => Err("This is one recording, and no folder.".into()),
            Self::Archive(browsed) => Ok(browsed.clone()),
            Self::StartPage(page) => page.files.archive(path),
        }
    }
}

struct StartPage {
    files: Files,
    recorder: Recorder,
}

pub struct Server {
    listener: TcpListener,
    guard: Arc<Guard>,
    served: Arc<Served>,
}

impl Server {
    /// Listens on loopback. Port 0 stands for any that is free.
    pub fn bind(port: u16, content: Content) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        listener.set_nonblocking(true)?;
        let source = match content {
            Content::Recording { shown, baseline } => {
                Source::Fixed(Box::new(Profile::new(shown, baseline)))
            }
            Content::Archive { name, archive, grouping } => {
                Source::Archive(Arc::new(Browsed::new(name, archive, grouping)))
            }
            Content::StartPage { open, grouping, flarewalk } => {
                Source::StartPage(Box::new(StartPage {
                    files: Files::new(open, grouping),
                    recorder: Recorder::new(flarewalk),
                }))
            }
        };
        let guard = Arc::new(Guard::new(listener.local_addr()?.port())?);
        let served = Arc::new(Served { source, checkouts: Checkouts::default() });
        Ok(Self { listener, guard, served })
    }

    /// Looks for source files under `folder` too. An error is one line that says why it cannot.
    pub fn add_checkout(&self, folder: &Path) -> Result<(), String> {
        self.served.checkouts.add(dunce::canonicalize(folder).unwrap_or_else(|_| folder.into()))
    }

    /// The page's address. It holds the token, so it is for the user's eyes only.
    pub fn url(&self) -> String {
        self.guard.url()
    }

    /// An address that leads to the page once. Give this one to a browser's command line, which
    /// other users of the machine can read.
    pub fn one_time_url(&self) -> String {
        self.guard.one_time_url()
    }

    /// Calls `ready`, and serves until Ctrl-C or another request to end. A recording in progress is
    /// then stopped and its file finished; a second request cuts that short.
    pub fn run(self, ready: impl FnOnce()) -> io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(async {
            let mut signalled = os::interruptions()?;
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            let router = routes::router(self.guard, self.served.clone());
            ready();
            tokio::select! {
                outcome = axum::serve(listener, router).into_future() => outcome?,
                () = signalled() => {}
            }
            if let Source::StartPage(page) = &self.served.source {
                page.recorder.stop();
                tokio::select! {
                    () = page.recorder.ended() => {}
                    () = signalled() => page.recorder.kill(),
                }
            }
            Ok(())
        });
        runtime.shutdown_background();
        outcome
    }
}

/// What these locks guard is whole between any two statements, so a panic spoils nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
