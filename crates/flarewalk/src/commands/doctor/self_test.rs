//! Records the built-in workloads as a user would, and compares each recording with the known answer.

use super::Verdicts;
use anyhow::{Context, Result, bail, ensure};
use flarewalk_recording::{FrameKind, Recording, Sample, StackId};
use std::ffi::OsString;
use std::fs;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};

static ASSEMBLY: &[u8] = include_bytes!("../../../workload/workload.exe");
const CONFIGURATION: &str = r#"{"runtimeOptions": {
    "framework": {"name": "Microsoft.NETCore.App", "version": "3.1.0"},
    "rollForward": "LatestMajor",
    "configProperties": {"System.Globalization.Invariant": true}
}}"#;
const SHARES: [(&str, f64); 3] = [("sixty", 0.6), ("thirty", 0.3), ("ten", 0.1)];
const THROWS: usize = 20;
const COLLECTIONS: usize = 3;
/// At the default rate, chance alone can move a share by 20 points.
const RATE: &str = "500";
const LEAST_SAMPLES: usize = 30;
/// A right recording is further off than this many standard errors once in a hundred thousand.
const TOLERANCE: f64 = 4.5;

pub fn run(verdicts: &mut Verdicts) -> Result<()> {
    let folder = tempfile::tempdir().context("cannot make a temp folder")?;
    let (program, file) = (folder.path().join("workload.exe"), folder.path().join("test.flare"));
    fs::write(&program, ASSEMBLY)?;
    fs::write(program.with_extension("runtimeconfig.json"), CONFIGURATION)?;
    let mut check = |topic: &str, truth: Result<String>| {
        let result = truth.and_then(|truth| compare(&file, &truth));
        _ = fs::remove_file(&file);
        verdicts.print(topic, result.map_err(|error| format!("{error:#}")), false)
    };
    check(
        "native, launched",
        launch(&file, &[std::env::current_exe()?.into(), "workload".into()]),
    )?;

    let mut lines = vec![(".NET", vec!["dotnet".into(), OsString::from(&program)])];
    let framework = r"Microsoft.NET\Framework64\v4.0.30319\clr.dll";
    let is_real = |file: fs::Metadata| file.len() > 1 << 20;
    if std::env::var_os("WINDIR")
        .is_some_and(|it| Path::new(&it).join(framework).metadata().is_ok_and(is_real))
    {
        lines.push((".NET Framework", vec![program.into()]));
    }
    let mut has_dotnet = true;
    for (runtime, line) in lines {
        match attach(&file, &line).transpose() {
            Some(Err(error)) if error.downcast_ref().is_some_and(is_missing) => {
                has_dotnet = false;
                continue;
            }
            Some(truth) => check(&format!("{runtime}, attached"), truth)?,
            None => {}
        }
        check(&format!("{runtime}, launched"), launch(&file, &line))?;
    }
    if !has_dotnet {
        verdicts.print(".NET", Err("not tested; put `dotnet` on PATH to test it".into()), true)?;
    }
    Ok(())
}

fn is_missing(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound
}

fn recorder(file: &Path) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args(["record", "--rate", RATE, "-o"])
        .arg(file)
        .stdin(Stdio::null())
        .stderr(Stdio::piped());
    Ok(command)
}

/// Returns what the program printed.
fn launch(file: &Path, line: &[OsString]) -> Result<String> {
    let output = recorder(file)?.arg("--").args(line).output()?;
    ensure!(
        output.status.success() && file.exists(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The same, or `None` for a runtime that cannot be attached to.
fn attach(file: &Path, line: &[OsString]) -> Result<Option<String>> {
    let mut command = Command::new(&line[0]);
    let mut program =
        command.args(&line[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut out, mut printed) =
        (BufReader::new(program.stdout.take().context("no pipe")?), String::new());
    out.read_line(&mut printed)?;
    // .NET Framework gives 4.
    if !printed.trim().parse().is_ok_and(|major: u32| major == 4 || major >= 8) {
        _ = program.kill();
        return program.wait().map(|_| None).map_err(Into::into);
    }
    let mut recorder = recorder(file)?.args(["-p", &program.id().to_string()]).spawn()?;
    let mut said = String::new();
    for line in BufReader::new(recorder.stderr.take().context("no pipe")?).lines() {
        said = line?;
        // The end of its input starts the work.
        program.stdin.take_if(|_| said.starts_with("flarewalk: recording"));
    }
    let (recorded, ended) = (recorder.wait()?, program.wait()?);
    ensure!(recorded.success(), "{said}");
    ensure!(ended.success(), "the program failed while it was recorded ({ended})");
    out.read_to_string(&mut printed)?;
    Ok(Some(printed))
}

/// `printed` ends with the microseconds for which the program worked and slept, by its own clock.
fn compare(file: &Path, printed: &str) -> Result<String> {
    let mut numbers = printed.split_whitespace().rev().map_while(|word| word.parse::<f64>().ok());
    let (slept_us, worked_us) =
        numbers.next().zip(numbers.next()).context("the program did not finish")?;
    let recording = &crate::input::open(&[file.into()], &Default::default(), &Default::default())?;
    let samples_in = |method| {
        recording.samples.iter().filter(|it| is_in(recording, it.stack, method)).collect::<Vec<_>>()
    };
    let sum = |samples: &[Sample], of: fn(&Sample) -> u32| {
        samples.iter().map(|it| f64::from(of(it))).sum::<f64>()
    };

    let work = samples_in("work");
    ensure!(
        work.len() >= LEAST_SAMPLES,
        "only {} samples have the stack of the work; mend what is limited above, or try again on a quieter machine",
        work.len()
    );
    let is_broken = |it: &&Sample| {
        recording
            .walk(it.stack)
            .any(|entry| recording.frames[entry.frame as usize].kind() == FrameKind::Broken)
    };
    let broken = work.iter().filter(is_broken).count();
    ensure!(broken * 20 <= work.len(), "{broken} of {} stacks are broken", work.len());
    let cpu_us = sum(&work, |it| it.cpu_us);
    let variance = work.iter().map(|it| (f64::from(it.cpu_us) / cpu_us).powi(2)).sum::<f64>();
    let mut split = Vec::new();
    for (method, truth) in SHARES {
        let share = sum(&samples_in(method), |it| it.cpu_us) / cpu_us;
        if (share - truth).abs() > TOLERANCE * (truth * (1.0 - truth) * variance).sqrt() {
            bail!(
                "a method with {:.0}% of the CPU time reads {:.0}%",
                100.0 * truth,
                100.0 * share
            );
        }
        split.push(format!("{:.0}", 100.0 * share));
    }
    for (what, samples, truth_us) in
        [("work", work, worked_us), ("sleep", samples_in("nap"), slept_us)]
    {
        let wall_us = sum(&samples, |it| it.wall_us);
        // A poll places each of its ends.
        if (wall_us - truth_us).abs() > 0.1 * truth_us + 100_000.0 {
            bail!(
                "{:.0} ms of {what} reads {:.0} ms; if the machine is busy, try again when it is not",
                truth_us / 1000.0,
                wall_us / 1000.0
            );
        }
    }
    let mut found =
        format!("60:30:10 reads {}, and stacks and wall times are right", split.join(":"));
    if let Some(process) = recording.processes.iter().find(|it| it.runtime_events) {
        let throws =
            recording.exceptions.iter().filter(|it| is_in(recording, it.stack, "fail")).count();
        ensure!(process.exceptions_off || throws == THROWS, "{THROWS} exceptions read {throws}");
        let collections =
            recording.collections.iter().filter(|it| is_in(recording, it.stack, "collect")).count();
        ensure!(collections == COLLECTIONS, "{COLLECTIONS} collections read {collections}");
        found += &format!(
            ", as are the events of {}",
            process.runtime_version.as_deref().unwrap_or_default()
        );
    }
    Ok(found)
}

fn is_in(recording: &Recording, stack: StackId, method: &str) -> bool {
    recording.walk(stack).any(|entry| {
        let name = recording.frames[entry.frame as usize].name.to_lowercase();
        let name = name.split('(').next().unwrap_or_default();
        name.rsplit_once("workload")
            .is_some_and(|(_, own)| own.trim_start_matches([':', '.']) == method)
    })
}
