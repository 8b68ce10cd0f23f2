//! Records for the start page, by running `flarewalk record` as a child. No shell is involved.

use super::{files, lock};
use crate::os::{self, Group};
use flarewalk_query::page::wire::{
    AllocationMode, Launch, Phase, Preview, RunningProcess, Status, Target,
};
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufReader, PipeReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const KEPT_OUTPUT_BYTES: usize = 32 << 10;
/// A preview reads the whole file, so previews are spaced to take at most this share of one core.
const PREVIEW_SHARE: f64 = 0.05;
const PREVIEW_BUCKETS: u16 = 120;
const PREVIEW_METHODS: usize = 12;

/// Runs one recording at a time.
pub struct Recorder {
    flarewalk: PathBuf,
    run: Mutex<Option<Run>>,
    preview: Mutex<Option<Previewed>>,
}

struct Run {
    child: Child,
    group: Group,
    arguments: Vec<String>,
    attached: bool,
    file: PathBuf,
    started: Instant,
    output: Arc<Mutex<VecDeque<u8>>>,
    /// How long the recorder may need the program for, once it is asked to stop.
    grace: Duration,
    stopping: bool,
    ended: Option<(ExitStatus, Duration)>,
}

struct Previewed {
    file: PathBuf,
    file_bytes: u64,
    due: Instant,
    preview: Option<Preview>,
}

impl Run {
    /// The child's group while it is ours to signal.
    fn living(&mut self) -> Option<&mut Group> {
        if self.ended.is_none() && !self.group.has_stragglers() {
            self.ended = self.child.try_wait().ok()?.map(|exit| (exit, self.started.elapsed()));
        }
        self.ended.is_none().then_some(&mut self.group)
    }
}

impl Recorder {
    pub fn new(flarewalk: PathBuf) -> Self {
        Self { flarewalk, run: Mutex::new(None), preview: Mutex::new(None) }
    }

    pub fn processes(&self) -> Result<Vec<RunningProcess>, String> {
        let failed = |cause: &dyn std::fmt::Display| format!("cannot list processes: {cause}");
        let output = Command::new(&self.flarewalk).args(["ps", "--json"]).output();
        let output = output.map_err(|error| failed(&error))?;
        if !output.status.success() {
            return Err(failed(&String::from_utf8_lossy(&output.stderr).trim()));
        }
        serde_json::from_slice(&output.stdout).map_err(|error| failed(&error))
    }

    pub fn start(&self, launch: &Launch) -> Result<(), String> {
        let mut run = lock(&self.run);
        if run.as_mut().and_then(Run::living).is_some() {
            return Err("A recording is under way; stop it first.".into());
        }
        let (stem, target) = match &launch.target {
            Target::Pid(pid) => (format!("pid-{pid}"), vec!["-p".into(), pid.to_string()]),
            Target::Command(line) => {
                let words = os::split_command(line)?;
                if words.is_empty() {
                    return Err("Type the command to run.".into());
                }
                (stem(&words), [vec!["--".into()], words].concat())
            }
        };
        let folder = files::resolve("".as_ref(), &launch.folder)?;
        if !folder.is_dir() {
            return Err(format!("{} is not a folder.", folder.display()));
        }
        let file = unused_file(&folder, &stem);
        let head = vec!["record".into(), "-o".into(), file.display().to_string()];
        let arguments = [head, modes(launch), target].concat();
        let (child, group, output) = (self.spawn(&arguments, &folder))
            .map_err(|error| format!("cannot run {}: {error}", self.flarewalk.display()))?;
        *run = Some(Run {
            child,
            group,
            arguments,
            attached: matches!(launch.target, Target::Pid(_)),
            file,
            started: Instant::now(),
            output: keep_tail(output),
            grace: Duration::from_secs(if launch.heap || launch.live { 30 } else { 1 }),
            stopping: false,
            ended: None,
        });
        Ok(())
    }

    /// In a group of its own, the child gets the terminal's Ctrl-C only from us, and only once.
    fn spawn(&self, arguments: &[String], folder: &Path) -> io::Result<(Child, Group, PipeReader)> {
        let (reader, writer) = io::pipe()?;
        let mut command = Command::new(&self.flarewalk);
        os::in_new_group(command.args(arguments).current_dir(folder));
        let mut child =
            command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
        let group = Group::of(&child).inspect_err(|_| drop(child.kill()))?;
        Ok((child, group, reader))
    }

    /// Ends a target that the recorder launched, and leaves one that it attached to.
    pub fn stop(&self) {
        if let Some(run) = lock(&self.run).as_mut()
            && !run.stopping
            && let (grace, Some(group)) = (run.grace, run.living())
        {
            // If the request cannot be sent, the page goes on to offer force.
            group.stop(&self.flarewalk, grace);
            run.stopping = true;
        }
    }

    /// For a target that ignores the request to stop. A process that was attached to is not in the group.
    pub fn kill(&self) {
        if let Some(run) = lock(&self.run).as_mut()
            && let Some(group) = run.living()
        {
            group.kill();
            run.stopping = true;
        }
    }

    pub async fn ended(&self) {
        while lock(&self.run).as_mut().and_then(Run::living).is_some() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    pub fn status(&self) -> Option<Status> {
        let mut guard = lock(&self.run);
        let run = guard.as_mut()?;
        let phase = match (run.living().is_some(), run.stopping) {
            (false, _) => Phase::Ended,
            (true, true) => Phase::Stopping,
            (true, false) => Phase::Recording,
        };
        let file = run.file.clone();
        let status = Status {
            phase,
            command: [&["flarewalk".to_owned()], run.arguments.as_slice()].concat(),
            attached: run.attached,
            file: file.display().to_string(),
            file_bytes: file.metadata().map_or(0, |file| file.len()),
            elapsed_us: run.ended.map_or(run.started.elapsed(), |end| end.1).as_micros() as u64,
            exit_code: run.ended.and_then(|(exit, _)| os::exit_code(exit)),
            stopped: run.stopping,
            output: String::from_utf8_lossy(lock(&run.output).make_contiguous()).into_owned(),
            preview: None,
        };
        // Stop must not wait for a large file to be read.
        drop(guard);
        Some(Status { preview: self.preview(file, &status), ..status })
    }

    fn preview(&self, file: PathBuf, status: &Status) -> Option<Preview> {
        let (mut last, now) = (lock(&self.preview), Instant::now());
        let good = |last: &Previewed| {
            let early = now < last.due && status.phase != Phase::Ended;
            last.file == file && (last.file_bytes == status.file_bytes || early)
        };
        if !last.as_ref().is_some_and(good) {
            let preview = preview(&file);
            let due = now + now.elapsed().div_f64(PREVIEW_SHARE);
            *last = Some(Previewed { file, file_bytes: status.file_bytes, due, preview });
        }
        last.as_ref()?.preview.clone()
    }
}

fn preview(file: &Path) -> Option<Preview> {
    let opened = flarewalk_recording::read(BufReader::new(File::open(file).ok()?)).ok()?;
    flarewalk_query::page::preview(opened.recording, PREVIEW_BUCKETS, PREVIEW_METHODS)
}

fn keep_tail(mut pipe: PipeReader) -> Arc<Mutex<VecDeque<u8>>> {
    let tail = Arc::new(Mutex::new(VecDeque::new()));
    let shared = tail.clone();
    std::thread::spawn(move || {
        let mut buffer = [0; 8192];
        while let Ok(len @ 1..) = pipe.read(&mut buffer) {
            let mut tail = lock(&shared);
            tail.extend(&buffer[..len]);
            let excess = tail.len().saturating_sub(KEPT_OUTPUT_BYTES);
            tail.drain(..excess);
        }
    });
    tail
}

fn modes(launch: &Launch) -> Vec<String> {
    let alloc = match launch.alloc {
        AllocationMode::Off => Some("--alloc=off"),
        AllocationMode::Sampled => None,
        AllocationMode::Exact => Some("--alloc=exact"),
    };
    let switches = [
        (launch.live, "--live"),
        (launch.heap, "--heap"),
        (launch.awaits, "--async"),
        (launch.requests, "--requests"),
        (launch.native_alloc, "--native-alloc"),
        (launch.embed_source, "--embed-source"),
    ];
    let switches = switches.into_iter().filter_map(|(on, flag)| on.then_some(flag));
    (alloc.into_iter().chain(switches).map(str::to_owned))
        .chain(launch.calls.iter().map(|pattern| format!("--calls={pattern}")))
        .chain(launch.rate_hz.map(|rate| format!("--rate={rate}")))
        .chain(launch.seconds.into_iter().flat_map(|s| ["-d".to_owned(), format!("{s}s")]))
        .collect()
}

/// Names a recording after its program: for `dotnet app.dll`, the application.
fn stem(words: &[String]) -> String {
    let program = words.iter().find(|word| word.ends_with(".dll")).unwrap_or(&words[0]);
    Path::new(program).file_stem().map_or("recording".into(), |stem| stem.display().to_string())
}

fn unused_file(folder: &Path, stem: &str) -> PathBuf {
    let mut file = folder.join(format!("{stem}.flare"));
    let mut number = 1;
    while file.symlink_metadata().is_ok() {
        number += 1;
        file = folder.join(format!("{stem}-{number}.flare"));
    }
    file
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modes_become_flags_that_no_pattern_can_add_to() {
        let launch = Launch {
            target: Target::Pid(1),
            folder: String::new(),
            alloc: AllocationMode::Exact,
            live: true,
            heap: true,
            awaits: true,
            requests: false,
            native_alloc: false,
            embed_source: false,
            calls: vec!["Shop.*".into(), "-o".into()],
            rate_hz: Some(500),
            seconds: Some(30),
        };
        let flags =
            "--alloc=exact --live --heap --async --calls=Shop.* --calls=-o --rate=500 -d 30s";
        assert_eq!(modes(&launch).join(" "), flags);
    }

    #[test]
    fn an_earlier_recording_is_never_overwritten() {
        let folder = tempfile::tempdir().unwrap();
        let stem = stem(&["dotnet".into(), "bin/Shop.Web.dll".into()]);
        for name in ["Shop.Web.flare", "Shop.Web-2.flare", "Shop.Web-3.flare"] {
            let file = unused_file(folder.path(), &stem);
            assert_eq!(file, folder.path().join(name));
            File::create(file).unwrap();
        }
    }
}
