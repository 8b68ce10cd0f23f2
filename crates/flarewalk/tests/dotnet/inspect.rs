//! `ps`, `stacks` and `top`.

#[cfg(unix)]
use crate::footprint::await_quiet;
use crate::support::*;

#[test]
fn ps_lists_dotnet_processes_and_no_others() {
    each_runtime(|dotnet, sandbox| {
        let service = sandbox.service(dotnet);
        let native = sandbox.command(&[if cfg!(windows) { "cmd" } else { "cat" }]).start();
        let listed = sandbox.flarewalk("ps --json").run().success().json();
        let find = |pid: u32| listed.as_array().unwrap().iter().find(|entry| entry["pid"] == pid);
        assert_eq!(find(native.pid()), None);
        let entry = find(service.pid()).unwrap();
        assert_eq!(entry["runtime_version"], dotnet.version);
        assert_says(&entry["command"].to_string(), "Scenarios.dll");

        let table = sandbox.flarewalk("ps").run().success().stdout;
        let pid = service.pid().to_string();
        let row = table.lines().find(|row| row.split_whitespace().any(|word| word == pid)).unwrap();
        assert_says(row, &dotnet.version);
    });
}

#[test]
fn stacks_prints_every_thread_with_equal_stacks_grouped() {
    each_runtime(|dotnet, sandbox| {
        let mut service = sandbox.service(dotnet);
        // The sleepers signal just before they sleep, so let them get there.
        service.ask("work");
        let text =
            sandbox.flarewalk(&format!("stacks -p {}", service.pid())).run().success().stdout;
        for method in ["Service.Doze(", "Service.Serve(", "Scenarios.Program.Main(string[])"] {
            assert_eq!(text.matches(method).count(), 1, "{method} in:\n{text}");
        }
        assert_says(&text, "Sleeper");
        assert!(!text.contains("coreclr."), "{text}");
        assert_says(&text, "Service worker with a long name");
        #[cfg(unix)]
        await_quiet(service.pid());
        service.finish().exited_with(3);
    });
}

#[test]
#[cfg(unix)]
fn top_shows_methods_threads_allocations_and_gc() {
    each_runtime(|dotnet, sandbox| {
        let mut service = sandbox.service(dotnet);
        let tmux = |words: &[&str]| {
            let mut command = sandbox.command(&["tmux", "-S", "tmux.socket", "-f", "/dev/null"]);
            command.args(words).env_remove("TMUX").env("LC_ALL", "C.UTF-8");
            command
        };
        let _server = tmux(&["-D"]).start();
        eventually("tmux listens", || sandbox.path("tmux.socket").exists().then_some(()));
        let script = format!("\"$0\" top -p {}; echo \"exit code $?\"; read -r _", service.pid());
        let flarewalk = binary();
        let session =
            ["new-session", "-d", "-x", "180", "-y", "50", "sh", "-c", &script, &flarewalk];
        tmux(&session).run().success();
        let await_screen = |text: &str| {
            eventually(&format!("the screen shows {text}"), || {
                Some(tmux(&["capture-pane", "-p"]).run().stdout).filter(|s| s.contains(text))
            })
        };

        let screen = await_screen("Scenarios.Work.Rounds(int)");
        for text in ["Service worker", "alloc", "GC"] {
            assert_says(&screen, text);
        }
        tmux(&["send-keys", "q"]).run().success();
        await_screen("exit code 0");
        await_quiet(service.pid());
        service.finish().exited_with(3);
    });
}

#[test]
fn top_without_a_terminal_is_refused() {
    with_one_runtime(|dotnet, sandbox| {
        let service = sandbox.service(dotnet);
        let message = sandbox.flarewalk(&format!("top -p {}", service.pid())).run().refusal();
        assert_says(&message, "terminal");
    });
}
