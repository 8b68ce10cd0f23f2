//! Which tests cover which fault. `docs/safety.md` says what they do.

// A test binary is known by the end of its source's path.
const AWKWARD: &str = "flarewalk/tests/native_awkward.rs";
pub const DOTNET: &str = "flarewalk/tests/dotnet/main.rs";
const EXPORT: &str = "flarewalk/tests/export.rs";
const FILE: &str = "recording/tests/file.rs";
const FUZZ: &str = "flarewalk/tests/fuzz/main.rs";
const NATIVE: &str = "flarewalk/tests/native.rs";
const NATIVE_MEMORY: &str = "flarewalk/tests/native_memory.rs";
const OUTPUT: &str = "flarewalk/tests/output_file.rs";
const RING: &str = "ring/tests/ring.rs";
const UNNOTICED: &str = "flarewalk/tests/native_unnoticed.rs";

#[derive(Clone, Copy)]
pub enum Need {
    Nothing,
    Root,
    Sdk,
}

/// Test binaries, each with parts of its tests' names. No parts means all of its tests.
pub type Tests = &'static [(&'static str, &'static [&'static str])];

pub struct Row {
    pub name: &'static str,
    pub need: Need,
    pub tests: Tests,
}

const fn row(name: &'static str, tests: Tests) -> Row {
    Row { name, need: Need::Nothing, tests }
}

pub const ROWS: &[Row] = &[
    row("Deadlock in the handler", &[(DOTNET, &["harmless::nothing_deadlocks"])]),
    row("Exception filters", &[(DOTNET, &["filters::"])]),
    row("Sampling a signal handler", &[(DOTNET, &["faults::signal_stacks::"])]),
    row("Thread start and exit", &[(DOTNET, &["harmless::short_threads"])]),
    row("Shutdown", &[(DOTNET, &["harmless::main_may_return"])]),
    row("Second attach", &[(DOTNET, &["attach::many_cycles", "attach::a_second_recorder"])]),
    row("Unloading", &[(DOTNET, &["code::code_at_reused_addresses", "code_that_was_unloaded"])]),
    row(
        "Clobbered registers",
        &[(DOTNET, &["code::hooks_and_samples", "counts_are_exact_through"])],
    ),
    row(
        "EINTR",
        &[
            (DOTNET, &["harmless::blocking_calls", "late_signals::"]),
            (UNNOTICED, &["eintr", "never_woken"]),
        ],
    ),
    row(
        "Signal clashes",
        &[(DOTNET, &["harmless::the_targets_own_signal"]), (UNNOTICED, &["every_signal"])],
    ),
    row(
        "Left stopped",
        &[
            (DOTNET, &["faults::stopped::", "outlives_a_killed_profiler"]),
            (UNNOTICED, &["never_left_stopped", "job_control"]),
        ],
    ),
    row(
        "Children",
        &[(DOTNET, &["children::a_", "harmless::a_fork"]), (UNNOTICED, &["threads_and_children"])],
    ),
    Row { need: Need::Sdk, ..row("Children of the SDK", &[(DOTNET, &["children::dotnet_build"])]) },
    row("Storms", &[(DOTNET, &["storms::no_thread_waits", "storms::a_sudden_death"])]),
    row(
        "Native allocations",
        &[(NATIVE_MEMORY, &["ending_threads", "each_site"]), (DOTNET, &["memory::an_attach"])],
    ),
    row("Pipes", &[(DOTNET, &["harmless::input_and_floods", "harmless::output_exit_code"])]),
    row("Unclean ends", &[(DOTNET, &["endings::"])]),
    row(
        "Containers",
        &[(
            DOTNET,
            &[
                "another_temp_folder",
                "diagnostics_off",
                "an_agent_that_did_not_load",
                "faults::musl::",
                "without_perf_events",
                "an_ordinary_user",
            ],
        )],
    ),
    Row { need: Need::Root, ..row("Containers and a full disk", &[(DOTNET, &["as_root::"])]) },
    row("Deep stacks", &[(DOTNET, &["ten_thousand_frames", "managed_and_native_frames"])]),
    row(
        "ELF layouts",
        &[
            (NATIVE, &["stacks_are_whole", "attach_sees"]),
            (DOTNET, &["code::an_assembly_that_was_deleted"]),
        ],
    ),
    row(
        "Idle charged as busy",
        &[(DOTNET, &["sleepers_have_wall_time"]), (NATIVE, &["idle_threads"])],
    ),
    row(
        "Big processes",
        &[(
            DOTNET,
            &["the_last_of_many_methods", "two_thousand_threads", "size::millions_of_objects"],
        )],
    ),
    row("Hostile names", &[(DOTNET, &["faults::hostile::"]), (EXPORT, &["hostile_names"])]),
    row(
        "Big recordings",
        &[(DOTNET, &["size::millions_of_samples"]), (EXPORT, &["twenty_thousand_frames"])],
    ),
    row("Short transfers", &[(UNNOTICED, &["never_short"])]),
    row("Filters and limits", &[(DOTNET, &["faults::confined::"])]),
    row("Another profiler", &[(DOTNET, &["other_profiler::"])]),
    row("The output file", &[(OUTPUT, &[])]),
    row("The last collection", &[(DOTNET, &["heap::a_signal_reaches", "heap::what_no_last"])]),
    row("Awkward native programs", &[(AWKWARD, &[])]),
    row("Privacy", &[(DOTNET, &["faults::privacy::", "the_environment_never_reaches"])]),
    row("Ring and file properties", &[(RING, &[]), (FILE, &[])]),
    row("Fuzzing", &[(FUZZ, &[])]),
];

/// One test of each way to record, which must all work for an ordinary user without perf events.
pub const MAIN_TESTS: &[&str] = &[
    "a_high_rate_uses_perf_events",
    "sleepers_have_wall_time",
    "methods_read_as_in_csharp",
    "managed_and_native_frames",
    "attach::old_and_new_methods",
    "attach::the_safepoint_engine",
    "harmless::nothing_deadlocks",
    "faults::musl::",
    "faults::privacy::",
];
