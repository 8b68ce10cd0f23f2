//! How `flarewalk save` reaches a continuous recorder. A connection is the request, and one message the answer.

use crate::os::{self, Process};
use crate::{Problem, Saved, unpack};
use flarewalk_protocol::{Channel, Listener};
use std::path::{Path, PathBuf};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(120);

fn path(folder: &Path, recorder: u32) -> PathBuf {
    os::socket_path(folder, &format!("recorder-{recorder}"))
}

/// A recorder with no folder to listen in goes on without.
pub(crate) fn listen() -> Option<Listener> {
    Listener::bind(&path(&unpack::private_folder().ok()?, std::process::id())).ok()
}

/// Has one of this user's recorders, or all, write what they hold. Each answer comes with its recorder's id.
pub fn save(recorder: Option<u32>) -> Result<Vec<(u32, Saved)>, Problem> {
    let folder = unpack::private_folder()?;
    let ids = recorder.map_or_else(Process::ids, |pid| vec![pid]);
    let connect = |pid| Some((pid, Channel::connect(&path(&folder, pid)).ok()?));
    let asked: Vec<_> = ids.into_iter().filter_map(connect).collect();
    if asked.is_empty() {
        return Err(Problem::NoRecorder(recorder));
    }
    let answer = |channel: Channel| match channel.receive::<Saved>(PATIENCE) {
        Ok((saved, _)) => saved,
        Err(error) => Err(format!("it did not answer ({error}); see what it has printed")),
    };
    Ok(asked.into_iter().map(|(pid, channel)| (pid, answer(channel))).collect())
}
