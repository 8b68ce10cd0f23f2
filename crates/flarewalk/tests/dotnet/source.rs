//! Inlined frames and source lines.

use crate::support::*;
use flarewalk_recording::{Location, SourceFile, Stack, StackId};
use std::collections::BTreeMap;
use std::fs;

const SOURCE: &str = include_str!("../../../../tests/targets/Scenarios/Source.cs");
const SCRIPT: &str = include_str!("../../../../tests/targets/Script/Program.cs");
const SPIN: &str = "Scenarios.Work.Spin(int)";

/// The number of the line that ends with a comment.
fn line_in(source: &str, comment: &str) -> u32 {
    let comment = format!("// {comment}");
    source.lines().position(|line| line.ends_with(&comment)).expect(&comment) as u32 + 1
}

/// The innermost entry of a stack whose frame's name holds a text.
fn entry(profile: &Profile, stack: StackId, text: &str) -> Option<Stack> {
    profile
        .walk(stack)
        .find(|entry| profile.frames[entry.frame as usize].name.contains(text))
        .map(|entry| entry.to_owned())
}

fn location(profile: &Profile, stack: StackId, text: &str) -> Option<Location> {
    Some(profile.locations[entry(profile, stack, text)?.location? as usize])
}

/// A method's CPU time under which another frame is, by line. Line 0 stands for none.
fn by_line(profile: &Profile, method: &str, below: &str) -> BTreeMap<u32, u64> {
    let mut lines = BTreeMap::new();
    for sample in &profile.samples {
        if [method, below].iter().all(|text| entry(profile, sample.stack, text).is_some()) {
            let line = location(profile, sample.stack, method).map_or(0, |found| found.line);
            *lines.entry(line).or_default() += u64::from(sample.cpu_us);
        }
    }
    lines
}

/// Asserts that a method spins on each of these lines, and on no other.
#[track_caller]
fn assert_spins(profile: &Profile, method: &str, comments: &[&str]) {
    let found = by_line(profile, method, SPIN);
    let lines: Vec<_> = comments.iter().map(|comment| line_in(SOURCE, comment)).collect();
    assert!(found.keys().eq(&lines), "{method} spins on {found:?}, not on {lines:?}");
}

#[track_caller]
fn assert_mostly_at(profile: &Profile, method: &str, below: &str, line: u32) {
    let found = by_line(profile, method, below);
    let there = found.get(&line).copied().unwrap_or(0);
    assert_share(
        &format!("line {line} of {method}, in {found:?}"),
        there,
        found.values().sum(),
        0.8,
    );
}

#[track_caller]
fn assert_lines(profile: &Profile) {
    assert_spins(profile, "Source.Calls()", &["first call", "second call"]);
    assert_spins(profile, "Source.Optimized()", &["in try", "in catch"]);
    assert_spins(profile, "Source.Later()", &["before await", "after await", "awaits"]);
    assert_mostly_at(profile, "Source.Looping()", "", line_in(SOURCE, "loop"));
}

fn has_tier(profile: &Profile, method: &str, tier: &str) -> bool {
    let mut found =
        profile.samples.iter().filter_map(|sample| location(profile, sample.stack, method)?.tier);
    found.any(|text| profile.text(text) == tier)
}

#[track_caller]
fn file<'a>(profile: &'a Profile, name: &str) -> &'a SourceFile {
    profile.files.iter().find(|file| file.path.ends_with(name)).expect(name)
}

#[test]
fn inlined_methods_have_their_own_frames_and_lines() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { profile, .. } = sandbox.record("", &dotnet.scenario("source inlines 4800"));
        let [host, middle, heavy, light] =
            ["Host()", "Middle(double)", "Heavy(double)", "Light(double)"]
                .map(|name| format!("Scenarios.Source.{name}"));
        let heavy_us = profile.cpu_us(|s| profile.has_in_order(s.stack, &[&host, &middle, &heavy]));
        let light_us = profile.cpu_us(|s| profile.has_in_order(s.stack, &[&host, &light]));
        assert_share("the inlined methods", heavy_us + light_us, profile.cpu_in(&host), 0.97);
        // With 1,200 samples, five points are four standard errors. Wine's clock gives under half as many.
        let points = if under_wine() { 8.0 } else { 5.0 };
        assert_near("the heavier one", heavy_us, (heavy_us + light_us) * 3 / 4, points / 75.0);

        let stack = profile.samples_in(&heavy).next().unwrap().stack;
        assert_eq!(
            [&host, &middle, &heavy].map(|name| entry(&profile, stack, name).unwrap().inlined),
            [false, true, true]
        );
        for (method, below, comment) in [
            (&host, &middle, "calls middle"),
            (&host, &light, "calls light"),
            (&middle, &heavy, "calls heavy"),
            (&heavy, &heavy, "heavy"),
            (&light, &light, "light"),
        ] {
            assert_mostly_at(&profile, method, below, line_in(SOURCE, comment));
        }
    });
}

#[test]
fn a_method_inlined_twice_is_never_given_the_other_line() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { profile, .. } = sandbox.record("", &dotnet.scenario("source twice 400"));
        let found = by_line(&profile, "Source.Twice()", "Source.Roots(");
        let at = |line| found.get(&line).copied().unwrap_or(0);
        // Some builds of .NET 10 do not say which call was inlined.
        let unknown = if dotnet.major >= 10 { at(0) } else { 0 };
        assert_share(
            &format!("{found:?}"),
            at(line_in(SOURCE, "many")) + unknown,
            found.values().sum(),
            0.9,
        );
    });
}

#[test]
fn an_inlined_argument_is_not_taken_for_the_caller() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { profile, .. } = sandbox.record("", &dotnet.scenario("source argument"));
        let path = ["Scenarios.Source.Pass(int[])", "Scenarios.Source.Take(System.Span<int>)"];
        profile.assert_ran(&path, 100);
        for sample in profile.samples_in(path[1]) {
            let names = profile.names(sample.stack);
            assert!(names.windows(2).any(|pair| pair == path), "{names:?}");
        }
    });
}

#[test]
fn callers_handlers_loops_and_awaits_have_their_lines() {
    each_runtime(|dotnet, sandbox| {
        for flags in ["", "--no-inlines --embed-source"] {
            let Recorded { profile, .. } = sandbox.record(flags, &dotnet.scenario("source lines"));
            assert_lines(&profile);
            let thrown = profile
                .exceptions
                .iter()
                .find_map(|thrown| location(&profile, thrown.stack, "Source.Optimized()"));
            assert_eq!(thrown.map(|found| found.line), Some(line_in(SOURCE, "throws")));
            assert!(has_tier(&profile, "Source.Calls()", "tier 0"));
            assert!(has_tier(&profile, "Source.Looping()", "tier 1 OSR"));
            let source = file(&profile, "Source.cs");
            assert!(source.verify(SOURCE.as_bytes()).is_some());
            // Under Wine, the path is one of Linux.
            let embedded = !flags.is_empty() && std::path::Path::new(&source.path).is_absolute();
            assert_eq!(source.text.as_deref(), embedded.then_some(SOURCE));
        }
    });
}

#[test]
fn code_from_before_and_after_an_attach_has_lines() {
    each_runtime(|dotnet, sandbox| {
        let mut target = sandbox.command(&dotnet.scenario("source attach")).start();
        let recorder = sandbox.attach("", target.ready());
        target.ask("go");
        let profile = sandbox.detach(recorder);
        assert_lines(&profile);
        assert_spins(&profile, "Source.Fresh()", &["fresh"]);
        assert!(has_tier(&profile, "Source.Fresh()", "tier 0"));
    });
}

#[test]
#[cfg(unix)]
fn precompiled_code_has_the_lines_that_the_runtime_gives() {
    each_runtime(|dotnet, sandbox| {
        // Each SDK's code is precompiled for its own runtime, and no other runs it.
        let sdk = runtimes().iter().find_map(Dotnet::sdk).expect("an installation with an SDK");
        let own = dotnet.sdk();
        let mut line = dotnet.scenario("source precompiled");
        line.push(
            own.as_ref().unwrap_or(&sdk).join("FSharp/FSharp.Core.dll").display().to_string(),
        );
        let Recorded { run, profile } = sandbox.record("--embed-source", &line);
        let missed = profile.notes.iter().filter(|note| note.contains("text was left out"));
        assert_eq!(missed.count(), 1, "{:?}", profile.notes);
        for name in ["Initialize", "Filter"] {
            let method = format!("StringModule.{name}(");
            assert_mostly_at(&profile, &method, SPIN, run.number(name) as u32);
            assert!(own.is_none() || has_tier(&profile, &method, "precompiled"));
        }
    });
}

#[test]
fn an_embedded_pdb_gives_lines_and_text_for_top_level_statements() {
    with_one_runtime(|dotnet, sandbox| {
        let Recorded { profile, .. } = sandbox.record("--embed-source", &dotnet.app("Script"));
        let (main, sum) = ("Program.Main(string[])", "Program.Main.Sum(int)");
        profile.assert_ran(&[main, sum], 20);
        assert_mostly_at(&profile, main, sum, line_in(SCRIPT, "calls sum"));
        assert_mostly_at(&profile, sum, sum, line_in(SCRIPT, "sums"));
        assert_eq!(file(&profile, "/elsewhere/Program.cs").text.as_deref(), Some(SCRIPT));
    });
}

#[test]
fn a_wrong_pdb_is_reported_once_and_not_used() {
    with_one_runtime(|dotnet, sandbox| {
        let clock = cfg!(windows).then_some("libclock.dll");
        for name in ["Scenarios.dll", "Scenarios.runtimeconfig.json"].into_iter().chain(clock) {
            fs::copy(target("Scenarios", name), sandbox.path(name)).unwrap();
        }
        let other = fs::read(target("Plugin", "Plugin.pdb")).unwrap();
        for (pdb, phrase) in [(&other[..], "another build"), (&other[..200], "not a readable")] {
            fs::write(sandbox.path("Scenarios.pdb"), pdb).unwrap();
            let line = [dotnet.host.to_str().unwrap(), "Scenarios.dll", "split", "100"];
            let Recorded { profile, .. } = sandbox.record("", &line);
            profile.assert_ran(&["Scenarios.Split.Caller()"], 50);
            assert!(profile.files.iter().all(|file| !file.path.ends_with(".cs")));
            let notes: Vec<_> =
                profile.notes.iter().filter(|note| note.contains("Scenarios.pdb")).collect();
            assert!(matches!(notes[..], [note] if note.contains(phrase)), "{notes:?}");
        }
    });
}
