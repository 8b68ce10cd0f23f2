//! `--heap` lists every live object, what it refers to, and what holds it.

use crate::support::*;
use flarewalk_recording::{RootKind, Snapshot};

const LINKS: usize = 300_000;

struct Heap<'a> {
    profile: &'a Profile,
    snapshot: &'a Snapshot,
}

impl<'a> Heap<'a> {
    #[track_caller]
    fn of(profile: &'a Profile) -> Self {
        let [snapshot] = &profile.snapshots[..] else { panic!("{:?}", profile.notes) };
        assert_eq!(snapshot.why_partial(), None);
        Self { profile, snapshot }
    }

    fn is(&self, object: u32, class: &str) -> bool {
        let name = self.profile.text(self.snapshot.type_names[object as usize]);
        name.strip_prefix("Scenarios.Holders.") == Some(class)
    }

    fn count(&self, class: &str) -> usize {
        (0..self.snapshot.objects).filter(|&object| self.is(object, class)).count()
    }

    fn roots_of(&self, class: &str) -> Vec<(RootKind, &str)> {
        self.roots(|object| self.is(object, class))
    }

    fn roots(&self, is_wanted: impl Fn(u32) -> bool) -> Vec<(RootKind, &str)> {
        let roots = self.snapshot.listed_roots().filter(|root| is_wanted(root.object));
        roots.map(|root| (root.kind(), root.name.map_or("", |id| self.profile.text(id)))).collect()
    }

    fn references(&self, from: &str, to: &str) -> usize {
        let sources = (0..).zip(self.snapshot.graph()).filter(|(object, _)| self.is(*object, from));
        sources.flat_map(|(_, targets)| targets).filter(|&target| self.is(target, to)).count()
    }

    #[track_caller]
    fn assert_statics_and_handles(&self, orders: usize) {
        assert_eq!(
            ["Order", "Link", "Weak", "Garbage"].map(|c| self.count(c)),
            [orders, LINKS, 0, 0]
        );
        assert_eq!(self.references("Link", "Link"), LINKS - 1);
        assert_eq!(self.references("First", "Attached"), 1);
        assert_eq!(self.roots_of("Handled"), [(RootKind::Handle, "")]);
        for (class, field) in
            [("First", "Left.Cache"), ("Second", "Right.Cache"), ("Link", "Chain")]
        {
            let field = format!("Scenarios.Holders.{field}");
            assert_eq!(self.roots_of(class), [(RootKind::Static, field.as_str())]);
        }
        assert_eq!(self.roots_of("Third"), [(RootKind::Static, "Scenarios.Holders.Bare.Cache")]);
        let generic = "Scenarios.Holders.Pool<Scenarios.Holders.Generic>.Spare";
        assert_eq!(self.roots_of("Generic"), [(RootKind::Static, generic)]);
        assert!(self.profile.texts.iter().any(|text| text == "Scenarios.Holders.Orders"));
        assert!(self.snapshot.bytes.iter().filter(|&&bytes| bytes == 1000).count() >= orders);
    }
}

/// The root and the labels of each path to a class, with the number of objects at its end.
fn paths(sandbox: &Sandbox, class: &str) -> Vec<(String, u64)> {
    let report = sandbox.report(&format!("--view heap --json --type Holders.{class}")).json();
    let paths = report["snapshots"][0]["paths"].as_array().unwrap().iter();
    let own = paths.filter(|path| path["type"] == format!("Scenarios.Holders.{class}"));
    let words = |path: &serde_json::Value| {
        let labels = path["steps"].as_array().unwrap().iter().map(|step| &step["label"]);
        let words: Vec<_> =
            [&path["root"]].into_iter().chain(labels).map(|it| it.as_str().unwrap()).collect();
        (words.join(" → ").replace("Scenarios.Holders.", ""), path["objects"].as_u64().unwrap())
    };
    own.map(words).collect()
}

fn assert_fields(sandbox: &Sandbox) {
    let from_static =
        |rest: &str, objects| (format!("static Registries → List<Registry> → {rest}"), objects);
    assert_eq!(
        paths(sandbox, "Opened"),
        [
            from_static("Registry.Closed → Dictionary<int, Opened> → Opened", 20),
            from_static("Registry.Open → Dictionary<int, Opened> → Opened", 10)
        ]
    );
    assert_eq!(
        paths(sandbox, "Listener"),
        [from_static("Registry.Changed → handler Listener.Hear → Listener", 5)]
    );
}

#[test]
fn a_launched_program_lists_its_heap_as_it_exits() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { profile, run } =
            sandbox.record("--heap", &dotnet.scenario(&format!("holders {LINKS}")));
        Heap::of(&profile).assert_statics_and_handles(5000);
        assert_fields(sandbox);
        assert_says(
            &sandbox.report("--view heap").stdout,
            "cannot show what only the local variables",
        );
        assert!(!profile.texts.iter().any(|text| text.contains("xxxxxxxx")));
        assert!(profile.collections.iter().all(|gc| gc.reason != "induced"), "{}", run.stderr);

        let mut exiting = sandbox.recorder("--heap", &dotnet.scenario("holders"));
        let Recorded { profile, .. } = sandbox.recorded(exiting.env("HOLDERS_EXIT", "1"));
        assert_eq!(Heap::of(&profile).count("Local"), 1);
    });
}

#[test]
fn a_running_program_lists_its_heap_and_goes_on() {
    each_runtime(|dotnet, sandbox| {
        let mut command = sandbox.command(&dotnet.scenario(&format!("holders {LINKS}")));
        let mut program = command.env("DOTNET_gcServer", "1").start();
        let pid = program.ready();
        for orders in [6000, 7000] {
            let recorder = sandbox.attach("--heap --live", pid);
            program.send("grow");
            program.expect("orders=");
            let profile = sandbox.detach(recorder);
            let heap = Heap::of(&profile);
            heap.assert_statics_and_handles(orders);
            assert_fields(sandbox);
            assert_eq!(
                heap.roots_of("PerThread"),
                [(RootKind::ThreadStatic, "Scenarios.Holders.Scratch.Buffer")]
            );
            assert_eq!(heap.roots_of("Local"), [(RootKind::Stack, "Scenarios.Holders.Run(int)")]);
        }
        program.finish().success();
    });
}

#[test]
fn a_program_that_dies_has_no_snapshot_and_says_so() {
    with_one_runtime(|dotnet, sandbox| {
        let run = sandbox.recorder("--heap", &dotnet.scenario("ending fail-fast")).run();
        assert_says(&run.stderr, "ended before it could list its heap");
        assert_eq!(sandbox.profile().snapshots, []);
    });
}

#[test]
fn live_objects_count_at_the_exit_of_a_program_that_never_collected() {
    each_runtime(|dotnet, sandbox| {
        let mut recorder = sandbox.recorder("--live", &dotnet.scenario("holders"));
        let Recorded { profile, .. } =
            sandbox.recorded(recorder.env("DOTNET_GCgen0size", "4000000"));
        assert_eq!(profile.collections, []);
        let alive = profile.survivors.iter().filter(|survivor| survivor.freed_us.is_none());
        // About 55 samples stand for the 5.7 MB, so 55% is four standard errors.
        assert_near(
            "alive",
            alive.map(|survivor| survivor.allocation.bytes).sum(),
            5_700_000,
            0.55,
        );
    });
}

/// Starts a recording of a service that has just let go of 180 of its 200 MB.
fn after_letting_go(dotnet: &Dotnet, sandbox: &Sandbox) -> Running {
    let mut recorder = sandbox.recorder("--live --heap", &dotnet.scenario("service")).start();
    recorder.ready();
    recorder.ask("leak");
    recorder.ask("forget");
    recorder
}

fn alive_bytes(profile: &Profile) -> u64 {
    let alive = profile.survivors.iter().filter(|survivor| survivor.freed_us.is_none());
    alive.map(|survivor| survivor.allocation.bytes).sum()
}

#[cfg(unix)]
#[test]
fn a_signal_reaches_the_program_after_its_last_collection() {
    each_runtime(|dotnet, sandbox| {
        let mut recorder = after_letting_go(dotnet, sandbox);
        recorder.signal(nix::sys::signal::Signal::SIGTERM);
        recorder.wait().exited_with(143);
        let profile = sandbox.profile();
        // About 200 samples stand for it, and the list's own array is 1.6 MB.
        assert_near("alive", alive_bytes(&profile), 21_600_000, 0.3);
        assert_ne!(profile.snapshots, []);
        assert_eq!(profile.end.unwrap().exit_code, Some(143));
    });
}

#[test]
fn what_no_last_collection_checked_is_not_alive() {
    with_one_runtime(|dotnet, sandbox| {
        let mut recorder = after_letting_go(dotnet, sandbox);
        eventually("survivors are written", || {
            Profile::peek(&sandbox.path(Sandbox::FILE)).filter(|it| alive_bytes(it) > 150_000_000)
        });
        recorder.send("die");
        assert_says(&recorder.wait().stderr, "made no last collection");
        let profile = sandbox.profile();
        assert_eq!(alive_bytes(&profile), 0);
        let note = profile.notes.iter().find_map(|note| note.split('`').nth(1)).unwrap();
        assert_says(&sandbox.report(&format!("--view top --metric live {note}")).stdout, "Keep");
    });
}
