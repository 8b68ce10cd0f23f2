//! `flarewalk order` on real programs, with real linkers.

mod support;

use nix::sys::signal::Signal;
use std::fs;
use std::process::Command;
use support::{Launch, Sandbox, assert_says};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/targets/native/order");
const INSTRUMENTED: &str = "gcc -finstrument-functions";
/// What `startup.c` calls before it looks at its arguments.
const START: [&str; 6] = ["constructor", "main", "first", "in_thread", "second", "in_handler"];

fn compile(sandbox: &Sandbox, line: &str) {
    let words: Vec<_> = line.split_whitespace().collect();
    for source in words.iter().filter(|word| word.ends_with(".c") || word.ends_with(".cpp")) {
        fs::copy(format!("{SOURCES}/{source}"), sandbox.path(source)).unwrap();
    }
    sandbox.run(&words).success();
}

fn startup(compiler: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    compile(&sandbox, &format!("{compiler} -pthread -o startup startup.c"));
    sandbox
}

fn library(sandbox: &Sandbox, name: &str) {
    compile(
        sandbox,
        &format!("{INSTRUMENTED} -shared -fPIC -DINNER=in_{name} -o lib{name}.so library.c"),
    );
}

fn order(sandbox: &Sandbox, words: &str) -> Command {
    sandbox.flarewalk(&format!("order -o order.txt {words}"))
}

fn lines(sandbox: &Sandbox, file: &str) -> Vec<String> {
    fs::read_to_string(sandbox.path(file)).unwrap().lines().map(str::to_owned).collect()
}

fn start_then(more: &[&'static str]) -> Vec<&'static str> {
    [&START, more].concat()
}

#[test]
fn lists_each_function_once_in_order_of_first_call() {
    for compiler in [
        "gcc -O0 -finstrument-functions -no-pie",
        "gcc -O0 -finstrument-functions -pie -fPIE",
        "clang -O2 -finstrument-functions-after-inlining -fuse-ld=lld",
        "clang -O2 -finstrument-function-entry-bare -fuse-ld=lld -Wl,--unresolved-symbols=ignore-all",
    ] {
        let sandbox = startup(compiler);
        let run = order(&sandbox, "-- ./startup").run().success();
        assert_eq!(run.stdout, "done\n");
        assert_eq!(lines(&sandbox, "order.txt"), start_then(&["last"]), "{compiler}");
    }
}

#[test]
fn the_list_survives_any_end_and_the_exit_code_is_the_programs() {
    let sandbox = startup(INSTRUMENTED);
    for (mode, code) in [("_exit", 3), ("crash", 128 + 11), ("kill", 128 + 9)] {
        order(&sandbox, &format!("-- ./startup {mode}")).run().exited_with(code);
        assert_eq!(lines(&sandbox, "order.txt"), START, "{mode}");
        fs::remove_file(sandbox.path("order.txt")).unwrap();
    }
}

#[test]
fn ctrl_c_and_term_end_the_program_and_keep_the_list() {
    let sandbox = startup(INSTRUMENTED);
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let mut running = order(&sandbox, "-- ./startup wait").start();
        running.ready();
        match signal {
            Signal::SIGINT => running.signal_group(signal),
            _ => running.signal(signal),
        }
        running.wait().exited_with(128 + signal as i32);
        assert_eq!(lines(&sandbox, "order.txt"), START);
        fs::remove_file(sandbox.path("order.txt")).unwrap();
    }
}

#[test]
fn children_merge_in_order() {
    let sandbox = startup(INSTRUMENTED);
    order(&sandbox, "-- ./startup children").run().success();
    assert_eq!(lines(&sandbox, "order.txt"), start_then(&["in_fork", "in_exec", "last"]));

    order(&sandbox, "-- bash -c").arg("./startup child; ./startup _exit; true").run().success();
    assert_eq!(lines(&sandbox, "order.txt"), [&START[..2], &["in_exec"], &START[2..]].concat());
}

#[test]
fn a_duration_ends_the_capture_while_the_program_goes_on() {
    let sandbox = startup(INSTRUMENTED);
    let mut running = order(&sandbox, "-d 2s -- ./startup wait").start();
    running.expect_stderr("flarewalk: the capture has ended");
    assert_eq!(lines(&sandbox, "order.txt"), START);
    assert!(running.finish().success().stdout.ends_with("done\n"));
    assert_eq!(lines(&sandbox, "order.txt"), START);
}

#[test]
fn max_calls_counts_repeated_calls_too() {
    let sandbox = startup("clang -finstrument-functions-after-inlining");
    for (limit, expected) in [(3, &START[..3]), (1006, &START), (1007, &start_then(&["last"]))] {
        let run = order(&sandbox, &format!("--max-calls {limit} -- ./startup repeat 1000")).run();
        assert!(run.success().stdout.ends_with("done\n"));
        assert_eq!(lines(&sandbox, "order.txt"), expected, "{limit}");
    }
}

#[test]
fn memory_does_not_grow_with_calls() {
    let sandbox = startup(INSTRUMENTED);
    let peak =
        |calls| order(&sandbox, "-- ./startup repeat").arg(calls).run().success().number("peak_kb");
    let (few, many) = (peak("1"), peak("20000000"));
    assert!(many < few + 1024, "{few} kB grew to {many} kB");
}

#[test]
fn each_library_gets_its_own_file() {
    let sandbox = Sandbox::new();
    library(&sandbox, "one");
    for layout in ["-pie -fPIE", "-no-pie -fno-pic"] {
        let link = "-o linked linked.cpp -L. -lone -Wl,-rpath,$ORIGIN";
        compile(&sandbox, &format!("g++ -O2 -finstrument-functions {layout} {link}"));
        order(&sandbox, "-- ./linked").run().success();
        let expected = ["library_constructor", "library_entry", "in_one"];
        assert_eq!(lines(&sandbox, "order.libone.so.txt"), expected, "{layout}");
        let mut own = lines(&sandbox, "order.txt");
        own.retain(|name| ["main", "shop", "library"].iter().any(|part| name.contains(part)));
        own.retain(|name| !name.starts_with("_GLOBAL__") && !name.contains("CartD"));
        assert_eq!(own, ["_ZN4shop4CartC2Ev", "main", "_ZNK4shop4Cart5totalEv"], "{layout}");
        let files = fs::read_dir(sandbox.path(".")).unwrap().map(|file| file.unwrap().file_name());
        assert_eq!(files.filter(|name| name.to_string_lossy().starts_with("order")).count(), 2);
    }
}

#[test]
fn a_library_loaded_where_another_was_keeps_its_own_names() {
    let sandbox = startup(INSTRUMENTED);
    library(&sandbox, "one");
    library(&sandbox, "two");
    let run = order(&sandbox, "-- ./startup plugins ./libone.so ./libtwo.so").run().success();
    let addresses: Vec<_> = run.stdout.lines().collect();
    assert_eq!(addresses[0], addresses[1], "the address was not reused, so this proves nothing");
    assert_eq!(lines(&sandbox, "order.libone.so.txt")[2], "in_one");
    assert_eq!(lines(&sandbox, "order.libtwo.so.txt")[2], "in_two");
}

#[test]
fn relinking_puts_the_functions_in_order() {
    let sandbox = startup(INSTRUMENTED);
    let expected = start_then(&["last"]);
    for (format, option) in [("lld", "symbol"), ("gold", "section")] {
        order(&sandbox, &format!("--format {format} -- ./startup")).run().success();
        for compiler in ["gcc", "clang"] {
            let by_address = |flags: &str| {
                let build =
                    format!("{compiler} -O2 -ffunction-sections -fuse-ld={format} -pthread");
                compile(&sandbox, &format!("{build} {flags} -o final startup.c"));
                sandbox.run(&["./final"]).success();
                let symbols = sandbox.run(&["nm", "--numeric-sort", "final"]).success().stdout;
                let names = symbols.lines().filter_map(|line| line.rsplit(' ').next());
                names.filter(|name| expected.contains(name)).map(str::to_owned).collect::<Vec<_>>()
            };
            assert_ne!(by_address(""), expected);
            let flags = format!("-Wl,--{option}-ordering-file=order.txt");
            assert_eq!(by_address(&flags), expected, "{compiler} with {format}");
        }
    }
}

#[test]
fn an_unfit_program_gets_the_cause_and_the_cure_and_no_file_is_touched() {
    let own_hook = "gcc -Wl,--defsym=__cyg_profile_func_enter=main";
    for (compiler, command, cause, cure) in [
        ("gcc", "./startup", "no instrumented function", "-finstrument-functions"),
        ("gcc -finstrument-functions -s", "./startup", "stripped", "without -s"),
        ("gcc -finstrument-functions -s", "env ./startup", "stripped", "without -s"),
        ("gcc -finstrument-functions -static", "./startup", "statically", "without -static"),
        ("gcc -static", "./startup", "statically", "without -static"),
        (own_hook, "./startup", "itself", "without that"),
        ("gcc", "./absent", "cannot run", "check the name"),
    ] {
        let sandbox = startup(compiler);
        fs::write(sandbox.path("order.txt"), "earlier\n").unwrap();
        let message = order(&sandbox, &format!("-- {command}")).run().refusal();
        assert_says(&message, cause);
        assert_says(&message, cure);
        assert_eq!(lines(&sandbox, "order.txt"), ["earlier"]);
    }
}

#[test]
fn a_bad_output_path_is_refused_before_the_run() {
    let sandbox = startup(INSTRUMENTED);
    for output in ["absent/order.txt", "tmp"] {
        let run = sandbox.flarewalk(&format!("order -o {output} -- ./startup")).run();
        assert_eq!(run.stdout, "");
        assert_says(&run.refusal(), "give -o");
    }
}
