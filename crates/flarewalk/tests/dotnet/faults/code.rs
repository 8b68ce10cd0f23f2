//! Code that is hooked, comes and goes, or is no longer what its file holds.

use super::EVERY_MODE;
use super::scale::count;
use crate::attach::assert_service_seen;
use crate::support::*;
use std::fs;

#[test]
fn hooks_and_samples_leave_every_register_alone() {
    each_runtime(|dotnet, sandbox| {
        let rounds = count(100_000, 3_000_000);
        let line = dotnet.scenario(&format!("faults registers {rounds}"));
        let Recorded { run, profile } = sandbox.record(EVERY_MODE, &line);
        assert_eq!(run.stdout, sandbox.run(&line).success().stdout);
        let under_sum = |stack| profile.names(stack).iter().rev().nth(1) == Some(&SUM);
        let calls = profile.calls.iter().filter(|calls| under_sum(calls.stack));
        assert!(calls.map(|calls| calls.count).sum::<u64>() >= 6 * rounds, "they were not hooked");
    });
}

const SUM: &str = "Scenarios.Registers.Sum(int)";

#[test]
fn older_code_is_named_while_plugins_come_and_go() {
    each_runtime(|dotnet, sandbox| {
        let mut line = dotnet.scenario("faults unloads");
        line.push(target("Plugin", "Plugin.dll"));
        let mut target = sandbox.command(&line).start();
        let recorder = sandbox.attach("", target.ready());
        target.ask("work");
        let profile = sandbox.detach(recorder);
        profile.assert_ran(&["Scenarios.Unloading.Burn()", "Scenarios.Work.Rounds(int)"], 240);
        target.finish().success();
    });
}

#[test]
fn code_at_reused_addresses_keeps_its_own_name() {
    each_runtime(|dotnet, sandbox| {
        let rounds = count(4, 40);
        let mut line = dotnet.scenario(&format!("faults reuse {rounds}"));
        line.push(target("Plugin", "Plugin.dll"));
        let Recorded { run, profile } = sandbox.record("", &line);
        assert_eq!(run.number("unloaded"), rounds, "the profiler kept a context alive");
        assert!(run.number("library_addresses") < rounds, "no address was reused");
        for name in [
            "Entry.First",
            "Entry.Second",
            "PassingEven",
            "PassingOdd",
            "first_spin",
            "second_spin",
        ] {
            let named = |stack| profile.frames_of(stack).any(|frame| frame.name.contains(name));
            // Code that took the name of what had its address would read as none, or as double.
            assert_near(name, profile.cpu_us(|s| named(s.stack)), rounds / 2 * 80_000, 0.4);
        }
    });
}

#[test]
fn an_assembly_that_was_deleted_or_replaced_keeps_its_names() {
    each_runtime(|dotnet, sandbox| {
        let config = "Scenarios.runtimeconfig.json";
        fs::copy(target("Scenarios", config), sandbox.path(config)).unwrap();
        let assembly = sandbox.path("Scenarios.dll");
        for replaced in [false, true] {
            fs::copy(target("Scenarios", "Scenarios.dll"), &assembly).unwrap();
            let line = [dotnet.host.to_str().unwrap(), "Scenarios.dll", "service"];
            let mut service = sandbox.command(&line).start();
            let pid = service.ready();
            fs::remove_file(&assembly).unwrap();
            if replaced {
                fs::copy(target("Shop", "Shop.dll"), &assembly).unwrap();
            }
            let recorder = sandbox.attach("", pid);
            service.ask("work");
            assert_service_seen(&sandbox.detach(recorder));
            service.finish().exited_with(3);
        }
    });
}
