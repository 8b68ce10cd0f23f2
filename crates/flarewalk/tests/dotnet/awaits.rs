//! `--async` puts the work after an `await` under its callers, and times the awaits.

use crate::support::*;
use flarewalk_recording::Awaits;

const SPIN: &str = "Scenarios.Work.Spin(int)";

fn method(name: &str) -> String {
    format!("Scenarios.Awaiting.{name}")
}

fn awaits_in<'a>(profile: &'a Profile, name: &str) -> impl Iterator<Item = &'a Awaits> {
    let name = method(name);
    profile.awaits.iter().filter(move |it| profile.frames_of(it.stack).next().unwrap().name == name)
}

/// The count and the time of a method's own awaits. A delay runs from before it is awaited, so the
/// time is less than the delay by however long the thread waits for a core in between.
fn own_awaits(profile: &Profile, name: &str) -> (u64, u64) {
    awaits_in(profile, name)
        .fold((0, 0), |(count, us), awaits| (count + awaits.count, us + awaits.duration_us))
}

fn total_await_us(profile: &Profile, name: &str) -> u64 {
    let under = profile.awaits.iter().filter(|awaits| profile.has(awaits.stack, &method(name)));
    under.map(|awaits| awaits.duration_us).sum()
}

#[track_caller]
fn assert_callers(profile: &Profile) {
    let cpu_under = |path: &[&str]| {
        let path: Vec<_> = path.iter().map(|name| method(name)).chain([SPIN.to_owned()]).collect();
        let path: Vec<_> = path.iter().map(String::as_str).collect();
        profile.cpu_us(|sample| profile.has_in_order(sample.stack, &path))
    };
    // Each of the 200 spins gets its two samples, give or take one, so the deviation is under a point.
    let all = cpu_under(&["Helper()"]);
    let often = cpu_under(&["All()", "Often()", "Helper()"]);
    let seldom = cpu_under(&["All()", "Seldom()", "Middle()", "Helper()"]);
    assert_eq!(often + seldom, all, "{}", profile.heaviest(|_| true));
    let share = often as f64 / all as f64;
    assert!((share - 0.75).abs() <= 0.05, "{often} against {seldom}");
    let spin_us = 100_000 * stretch();
    assert_share("Task.Run", cpu_under(&["All()", "Offload()", "Offloaded()"]), spin_us, 0.7);
    let adopted = ["All()", "Adopting(System.Threading.Tasks.Task)", "Orphan()"];
    assert_share("a task that another started", cpu_under(&adopted), spin_us, 0.7);
}

#[test]
fn two_callers_of_one_helper_are_told_apart_and_awaits_are_timed() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { profile, run } = sandbox.record("--async", &dotnet.scenario("awaits"));
        assert_callers(&profile);
        let resumed = profile.samples_in(SPIN).next().unwrap().stack;
        let awaiting = |name: &str| {
            let named = |frame: u32| profile.frames[frame as usize].name == method(name);
            profile.walk(resumed).find(|entry| named(entry.frame)).unwrap().awaiting
        };
        assert_eq!((awaiting("All()"), awaiting("Helper()")), (true, false));

        let own = |name| own_awaits(&profile, name);
        let total_us = total_await_us(&profile, "Patient()");
        // The program's clock also covers the compiling of each method's first turn.
        assert_near("all awaits", total_us, run.number("await_us"), 0.2);
        assert!(own("Patient()").1 >= 50_000 && own("Slow()").1 >= 250_000);
        assert!(own("Patient()").1 + 280_000 <= run.number("await_us"));
        assert_eq!((own("Patient()").0, own("Slow()").0), (2, 1));

        let relay = method("Relay(int)");
        let depth = |stack| profile.frames_of(stack).filter(|frame| frame.name == relay).count();
        let deepest = profile.awaits.iter().map(|awaits| depth(awaits.stack)).max().unwrap();
        assert!((100..300).contains(&deepest), "{deepest}");
        assert!(profile.frames.iter().any(|frame| frame.name == "[earlier async callers]"));
    });
}

#[test]
fn a_wait_for_a_callee_counts_once_however_it_is_awaited() {
    assert_counted_once("awaits indirect");
}

#[test]
fn it_counts_once_through_a_synchronization_context_too() {
    assert_counted_once("awaits posted");
}

fn assert_counted_once(scenario: &str) {
    each_runtime(|dotnet, sandbox| {
        let profile = sandbox.record("--async", &dotnet.scenario(scenario)).profile;
        for name in ["Gathering()", "Streaming()", "Handing()"] {
            // Counted twice, its own time would be the 300 ms that its callee waits.
            let (own_us, total_us) = (own_awaits(&profile, name).1, total_await_us(&profile, name));
            assert!(
                own_us < 150_000 && total_us - own_us > 200_000,
                "{name}: {own_us} of {total_us}"
            );
        }
        assert_share(
            "a wait beside a callee's",
            own_awaits(&profile, "Ignoring()").1,
            400_000,
            0.8,
        );
        // A range has the part of an await that lies in it.
        let from_us = awaits_in(&profile, "Ignoring()").next().unwrap().time_us + 100_000;
        let range = format!(
            "--metric await --exclude Slow --from {from_us}us --to {}us",
            from_us + 200_000
        );
        assert_near("the range", sandbox.folded_weight(&range, "Ignoring"), 200_000, 0.01);
    });
}

#[test]
fn it_works_after_an_attach() {
    each_runtime(|dotnet, sandbox| {
        let mut program = sandbox.command(&dotnet.scenario("awaits service")).start();
        let pid = program.ready();
        let recorder = sandbox.attach("--async", pid);
        program.send("go");
        program.expect("done=");
        assert_callers(&sandbox.detach(recorder));
        program.finish().success();
    });
}

#[test]
fn it_is_off_by_default() {
    with_one_runtime(|dotnet, sandbox| {
        let Recorded { profile, .. } = sandbox.record("", &dotnet.scenario("awaits loop 1000"));
        assert!(profile.awaits.is_empty() && profile.stacks.iter().all(|entry| !entry.awaiting));
    });
}
