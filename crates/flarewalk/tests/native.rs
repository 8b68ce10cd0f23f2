//! Profiles of C, C++ and Rust programs whose answer is known.

mod native_programs;
mod support;

use flarewalk_recording::{ChecksumKind, Engine, Sample};
use native_programs::{build, serve};
use support::{Launch, Profile, Sandbox, assert_near, assert_says, assert_share, with_one_runtime};

fn on_thread<'a>(profile: &'a Profile, name: &'a str) -> impl Fn(&Sample) -> bool {
    move |sample| profile.threads[sample.thread as usize].name == name
}

#[test]
fn cpu_and_wall_time_go_where_they_were_spent() {
    let sandbox = build("gcc -O2 -g -pthread -o split split.c");
    let recorded = sandbox.record("", &["./split", "2500"]);
    let (run, profile) = (recorded.run, recorded.profile);
    assert_eq!(profile.processes.len(), 1);
    assert_eq!(profile.processes[0].engine(), Engine::PerfEvents);
    profile.assert_whole_stacks();
    assert_near("CPU time", profile.target_cpu_us(), run.number("cpu_us"), 0.03);

    // With 400 samples or more, a share's standard error is at most 2.5 points.
    let parts = ["sixty", "thirty", "ten"].map(|name| profile.cpu_in(name) as f64);
    for (part, truth) in parts.iter().zip([0.6, 0.3, 0.1]) {
        assert!((part / parts.iter().sum::<f64>() - truth).abs() < 0.1, "{parts:?}");
    }
    profile.assert_ran(&["_start", "main", "sixty", "spin"], 1000);
    profile.assert_ran(&["latecomer", "spin"], 150);
    assert_share(
        "the late thread",
        profile.cpu_in("latecomer"),
        profile.cpu_us(on_thread(&profile, "latecomer")),
        0.9,
    );
    let asleep =
        profile.wall_us(|s| s.blocked && profile.has_in_order(s.stack, &["sleeper", "read"]));
    assert_near("the sleeper's wall time", asleep, run.number("sleeper_us"), 0.05);
    assert!(profile.cpu_us(on_thread(&profile, "sleeper")) < 20_000);
}

#[test]
fn lines_come_from_dwarf_and_only_the_compiled_text_is_embedded() {
    const SOURCE: &str = include_str!("../../../tests/targets/native/split.c");
    let line_of = |text| SOURCE.lines().position(|line| line.contains(text)).unwrap() as u32 + 1;
    // Of the two, only clang notes a checksum.
    for (compiler, kind) in [("gcc", ChecksumKind::Sha256), ("clang", ChecksumKind::Md5)] {
        let sandbox = Sandbox::new();
        std::fs::write(sandbox.path("split.c"), SOURCE).unwrap();
        sandbox
            .run(&[compiler, "-O2", "-gdwarf-5", "-pthread", "-o", "split", "split.c"])
            .success();
        let record = || sandbox.record("--embed-source", &["./split", "300"]).profile;
        let source = |profile: &Profile| {
            profile.files.iter().find(|file| file.path.ends_with("split.c")).unwrap().clone()
        };

        let profile = record();
        let truth =
            ["volatile long step", "void sixty(", "  sixty();"].map(|text| Some(line_of(text)));
        let lines = |sample: &Sample| {
            profile
                .walk(sample.stack)
                .take(3)
                .map(|entry| Some(profile.locations[entry.location? as usize].line))
                .eq(truth)
        };
        assert_share("the lines of sixty", profile.cpu_us(lines), profile.cpu_in("sixty"), 0.9);
        assert_eq!(
            (source(&profile).checksum_kind(), source(&profile).text.as_deref()),
            (kind, Some(SOURCE))
        );

        std::fs::write(sandbox.path("split.c"), format!("\n{SOURCE}")).unwrap();
        let profile = record();
        assert_eq!(source(&profile).text, None);
        assert_eq!(profile.notes.iter().filter(|note| note.contains("split.c")).count(), 1);
    }
}

#[test]
fn stacks_are_whole_through_libc_signals_loaded_libraries_and_depth() {
    for compiler in ["g++ -no-pie", "clang++ -fuse-ld=lld"] {
        let sandbox = build(&format!(
            "{compiler} -O2 -g -fomit-frame-pointer -o shapes shapes.cpp
             gcc -O2 -g -shared -fPIC -DINNER=in_one -o one.so plugin.c
             gcc -O2 -g -shared -fPIC -DINNER=in_two -o two.so plugin.c"
        ));
        let profile = sandbox.record("", &["./shapes", "./one.so", "./two.so"]).profile;
        assert_share(
            "whole stacks",
            profile.cpu_us(|s| profile.is_whole(s.stack)),
            profile.target_cpu_us(),
            0.97,
        );
        for path in [
            &["shop::sort()", "shop::compare(void const*, void const*)"][..],
            &["shop::interrupt()", "__restore_rt", "shop::handle(int)"],
            &["call_back", "in_one"],
            &["call_back", "in_two"],
        ] {
            let leaf = ["shop::work()", "shop::Cart<long>::add(long)"];
            profile.assert_ran(&[&["_start", "main"], path, &leaf].concat(), 130);
        }
        for (name, depth) in [("shop::descend<8>(int)", 10_000), ("shop::descend<16384>(int)", 50)]
        {
            let whole = |stack| {
                profile.frames_of(stack).filter(|frame| frame.name == name).count() == depth
            };
            assert!(
                profile.cpu_us(|s| whole(s.stack) && profile.has(s.stack, "_start")) > 130_000,
                "{name}"
            );
        }
    }
}

#[test]
fn rust_frames_are_demangled_and_inlined_ones_shown() {
    let sandbox = build("rustc -O -g --edition 2021 crunch.rs");
    let profile = sandbox.record("", &["./crunch"]).profile;
    profile.assert_whole_stacks();
    profile.assert_ran(&["crunch::crunch", "crunch::mix"], 30);
    let worker = on_thread(&profile, "worker");
    assert!(profile.wall_us(|s| worker(s) && profile.has(s.stack, "crunch::rest")) > 250_000);
}

#[test]
fn a_stripped_frame_is_a_library_and_an_offset() {
    let sandbox = build("gcc -O2 -pthread -o split split.c\nstrip -o stripped split");
    let symbols = sandbox.run(&["nm", "split"]).success().stdout;
    let address = symbols.lines().find_map(|line| line.strip_suffix(" t sixty")).unwrap();
    let profile = sandbox.record("", &["./stripped", "600"]).profile;
    profile.assert_whole_stacks();
    profile.assert_ran(&[&format!("stripped+0x{}", address.trim_start_matches('0'))], 200);
}

#[test]
fn a_static_program_has_whole_stacks() {
    let sandbox = build("gcc -O2 -static -pthread -o split split.c");
    let profile = sandbox.record("", &["./split", "600"]).profile;
    profile.assert_whole_stacks();
    profile.assert_ran(&["_start", "main", "sixty"], 200);
}

#[test]
fn work_under_the_dynamic_loader_has_whole_stacks() {
    let sandbox = build(
        "gcc -O2 -shared -fPIC -o constructor.so constructor.c
         gcc -O2 -pthread -o split split.c -Wl,--no-as-needed ./constructor.so",
    );
    let profile = sandbox.record("", &["./split", "10"]).profile;
    assert!(profile.wall_in("prepare") > 100_000);
    profile.assert_broken_at_most(0, |sample| profile.has(sample.stack, "prepare"));
}

#[test]
fn a_program_that_waits_for_the_disk_as_it_starts_has_no_broken_stack() {
    // The folder for temporary files may be in memory.
    let on_disk = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let program = on_disk.path().join("cold").display().to_string();
    let sandbox = build("gcc -O2 -o cold cold.c");
    std::fs::copy(sandbox.path("cold"), &program).unwrap();
    sandbox.run(&["sync", &program]).success();
    // The shell lets sampling begin first. About one start in five is then caught in the wait.
    let line = ["sh", "-c", r#"sleep 0.01; exec "$0""#, &program];
    let caught = (0..500).any(|_| {
        sandbox.run(&["dd", &format!("if={program}"), "iflag=nocache", "count=0"]).success();
        let profile = sandbox.record("--engine ptrace --rate 1000", &line).profile;
        profile.assert_broken_at_most(0, |_| true);
        profile.wall_in("[in execve or exit]") > 0
    });
    assert!(caught, "no start was seen to wait for the disk");
}

#[test]
fn children_are_followed_through_fork_and_exec() {
    let sandbox = build("gcc -O2 -pthread -o split split.c");
    let script = "./split 300 & ./split 301; wait; exec ./split 302";
    let profile = sandbox.record("", &["sh", "-c", script]).profile;
    for budget in ["300", "301", "302"] {
        let process =
            profile.processes.iter().find(|process| process.command == ["./split", budget]);
        let process = process.unwrap_or_else(|| panic!("{budget} in {:#?}", profile.processes));
        let own = |sample: &Sample| profile.threads[sample.thread as usize].process == process.id;
        assert!(profile.cpu_us(|s| own(s) && profile.has(s.stack, "main")) > 250_000);
    }
}

#[test]
fn idle_threads_have_wall_time_and_no_cpu_time() {
    let sandbox = build("gcc -O2 -pthread -o bystander bystander.c");
    let recorded = sandbox.record("", &["./bystander", "crowd"]);
    let profile = recorded.profile;
    assert_eq!(profile.threads.len(), 201);
    assert_near("CPU time", profile.target_cpu_us(), recorded.run.number("cpu_us"), 0.05);
    assert_share("the spinner", profile.cpu_in("work"), profile.target_cpu_us(), 0.9);
    assert!(profile.wall_in("idler") > 200 * 800_000);
}

#[test]
fn attach_sees_running_and_blocked_threads_and_later_children() {
    let (sandbox, mut target) = serve();
    // The kernel keeps the program's file within reach.
    std::fs::remove_file(sandbox.path("bystander")).unwrap();
    let recorder = sandbox.attach("", target.pid());
    target.ask("fork");
    let profile = sandbox.detach(recorder);
    assert_eq!(profile.processes.len(), 2);
    profile.assert_whole_stacks();
    profile.assert_ran(&["spinner", "work"], 10);
    profile.assert_ran(&["main", "work"], 10);
    assert!(
        profile.wall_us(|sample| sample.blocked && profile.has(sample.stack, "main")) > 100_000
    );
    assert_eq!(target.finish().success().number("faults"), 0);
}

#[test]
fn duration_and_rate_set_the_length_and_the_period() {
    let (sandbox, mut target) = serve();
    let words =
        format!("record -o {} -p {} -d 2s --rate 20 --engine ptrace", Sandbox::FILE, target.pid());
    sandbox.flarewalk(&words).run().success();
    let profile = sandbox.profile();
    // A busy machine can make the end late, and the samples fewer.
    let periods = profile.wall_in("spinner") / 50_000;
    assert!((35..200).contains(&periods), "{periods} periods");
    let samples = profile.samples_in("spinner").filter(|sample| !sample.blocked).count() as u64;
    assert!((15..=periods + periods / 4).contains(&samples), "{samples} samples in {periods}");
    assert!(target.is_running());
}

#[test]
fn a_process_that_a_debugger_has_is_sampled_but_not_with_ptrace() {
    let sandbox = build("gcc -O2 -pthread -o bystander bystander.c");
    let mut debugger = sandbox.command(&["./bystander", "traced"]).start();
    let words = format!("record -o {} -d 300ms -p {}", Sandbox::FILE, debugger.ready());
    let refusal = sandbox.flarewalk(&format!("{words} --engine ptrace")).run().refusal();
    assert_says(&refusal, "detach that debugger");
    sandbox.flarewalk(&words).run().success();
    sandbox.profile().assert_ran(&["spinner", "work"], 20);
}

#[test]
fn a_script_gets_the_agent_for_dotnet_and_the_tracer_for_the_rest() {
    with_one_runtime(|dotnet, _| {
        let sandbox = build("gcc -O2 -pthread -o split split.c");
        let script = ["sh", "-c", r#""$@"; ./split 100; true"#, "sh"].map(String::from);
        let profile =
            sandbox.record("", &[&script[..], &dotnet.scenario("hello")].concat()).profile;
        let engines = |program: &str| -> Vec<_> {
            let named = profile.processes.iter().filter(|p| p.command[0].ends_with(program));
            named.map(|process| process.engine()).collect()
        };
        assert_eq!(engines("dotnet"), [Engine::CpuTimer]);
        assert_eq!(engines("split"), [Engine::PerfEvents]);

        for (flags, engine) in [("", Engine::CpuTimer), ("--engine ptrace", Engine::Ptrace)] {
            let profile = sandbox.record(flags, &dotnet.scenario("hello")).profile;
            assert_eq!(Vec::from_iter(profile.processes.iter().map(|p| p.engine())), [engine]);
        }
    });
}
