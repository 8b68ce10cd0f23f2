//! Code, threads and processes have the names that their author knows them by.

#[cfg(unix)]
use crate::layouts;
use crate::support::*;
use flarewalk_recording::Origin;

const BURN: &str = "Scenarios.Names.Burn()";

/// Each of these runs for 50 ms.
const METHODS: [&str; 9] = [
    "Shop.Cart..ctor(int)",
    "Shop.Cart.Total()",
    "Shop.Cart<long>.Line.Add(int, string, double)",
    "Shop.Cart<long>.Line.Add<double>(int, string)",
    "Shop.Cart<T>.Put(T)",
    "Scenarios.Names.Arrays(byte[], int[,], string[][])",
    "Scenarios.Names.Indirect(ref int, int*)",
    "Scenarios.Names.Constructed(System.Collections.Generic.List<int>, \
     System.Collections.Generic.Dictionary<string, double>)",
    "商店.Корзина.Größe()",
];

/// The name of the one frame that holds a text. A dynamic method has no type to start its name.
#[track_caller]
fn frame_with<'a>(profile: &'a Profile, text: &str) -> &'a str {
    let found = profile.frames.iter().find(|frame| frame.name.contains(text));
    &found.unwrap_or_else(|| panic!("no {text:?} in:\n{}", profile.heaviest(|_| true))).name
}

#[track_caller]
fn assert_named(profile: &Profile) {
    for method in METHODS.into_iter().chain([frame_with(profile, "Generated")]) {
        profile.assert_ran(&["Scenarios.Program.Main(string[])", method, BURN], 20);
    }
}

#[test]
fn methods_read_as_in_csharp() {
    each_runtime(|dotnet, sandbox| {
        assert_named(&sandbox.record("", &dotnet.scenario("names")).profile);
        let folded = sandbox.folded("--group-by instantiation");
        for method in METHODS {
            let path = format!(";{method};{BURN};");
            assert!(folded.iter().any(|(stack, _)| stack.contains(&path)), "no {path}");
        }
    });
}

#[test]
fn fully_optimized_methods_read_the_same() {
    each_runtime(|dotnet, sandbox| {
        let mut recorder = sandbox.recorder("", &dotnet.scenario("names"));
        assert_named(&sandbox.recorded(recorder.env("DOTNET_TieredCompilation", "0")).profile);
    });
}

#[test]
fn what_the_compiler_made_reads_as_it_was_written() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { profile, .. } = sandbox.record("", &dotnet.scenario("source written"));
        for method in [
            "Pay(int)",
            "Pay(string)",
            "Convert<double>(double)",
            "Lines(int)",
            "System.Collections.Generic.IEnumerable<System.Int32>.GetEnumerator()",
            "Total.lambda#1()",
            "Total.lambda#2(int)",
            "Total.lambda#3()",
            "Total.lambda#4()",
            "Fold.Round<double>(long)",
            "Fold.Later<double>()",
            "Fold<double>.lambda#1()",
        ] {
            profile.assert_ran(&[&format!("Shop.Till<long>.{method}"), BURN], 20);
        }
    });
}

#[test]
fn a_glob_matches_either_name_and_steps_are_not_counted_as_calls() {
    with_one_runtime(|dotnet, sandbox| {
        let flags = "--calls Shop.Till.Pay --calls Shop.Till.Total.lambda#2 --calls Shop.Till.<Fold>g__Round*";
        sandbox.record(flags, &dotnet.scenario("source written"));
        let folded = sandbox.folded("--metric calls");
        let calls = |name: &str| -> u64 {
            folded.iter().filter(|(stack, _)| stack.ends_with(name)).map(|line| line.1).sum()
        };
        let names =
            [".Pay(int)", ".Pay(int) [step]", ".Total.lambda#2(int)", ".Fold.Round<U>(long)"];
        assert_eq!(names.map(calls), [1, 2, 1, 1], "{folded:#?}");
    });
}

#[test]
#[cfg(unix)]
fn a_self_contained_app_is_named() {
    each_runtime(|dotnet, sandbox| {
        let app = layouts::self_contained(dotnet, sandbox);
        let Recorded { profile, .. } = sandbox.record("", &[&app, "names"]);
        assert_named(&profile);
        assert_eq!(profile.processes[0].runtime_version.as_ref(), Some(&dotnet.version));
        assert_origins(&profile);
    });
}

#[test]
fn every_tier_of_a_method_is_one_frame() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { profile, .. } = sandbox.record("", &dotnet.scenario("tiers"));
        let (run, promoted) = ("Scenarios.Tiers.Run()", "Scenarios.Tiers.Promoted()");
        profile.assert_ran(&[run, promoted, "Scenarios.Work.Rounds(int)"], 600);
        assert_eq!(profile.frames.iter().filter(|frame| frame.name == promoted).count(), 1);

        // The code that replaces a method on the stack runs on top of the first code's frame.
        let looping = "Scenarios.Tiers.LongLoop()";
        profile.assert_ran(&[run, looping], 30);
        assert!(!profile.samples.iter().any(|s| profile.has_in_order(s.stack, &[looping; 2])));
        profile.assert_whole_stacks();
    });
}

#[test]
fn ready_to_run_methods_and_generics_are_named() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { profile, .. } = sandbox.record("", &dotnet.scenario("precompiled"));
        for method in [
            "System.Threading.CancellationTokenSource.ExecuteCallbackHandlers(bool)",
            "System.Collections.Generic.List<int>.ForEach(System.Action<int>)",
            "System.Collections.Generic.List<T>.ForEach(System.Action<T>)",
            frame_with(&profile, ".Create<TState>(int, TState, "),
        ] {
            profile.assert_ran(&["Scenarios.Precompiled.Run()", method, BURN], 20);
            let mut compiled = profile.compilations.iter();
            let jitted = compiled.any(|c| profile.frames[c.method as usize].name == method);
            assert!(!jitted, "{method} was meant to be precompiled");
        }
    });
}

#[test]
fn code_that_was_unloaded_keeps_its_name() {
    each_runtime(|dotnet, sandbox| {
        let mut line = dotnet.scenario("unloading");
        line.push(target("Plugin", "Plugin.dll"));
        let Recorded { run, profile } = sandbox.record("", &line);
        assert_eq!(run.number("unloaded"), 2, "the profiler kept a context alive");
        let dynamic = (0..4).map(|number| frame_with(&profile, &format!("Passing{number}")));
        let plugin = ["Plugin.Entry.First(System.Action)", "Plugin.Entry.Second(System.Action)"];
        for name in dynamic.chain(plugin).chain(["first_spin", "second_spin"]) {
            // Code that took the name of what had its address would read as none, or as double.
            assert_near(name, profile.cpu_in(name), 80_000 * stretch(), 0.5);
        }
    });
}

#[test]
fn threads_have_their_os_id_and_full_name() {
    each_runtime(|dotnet, sandbox| {
        let Recorded { run, profile } = sandbox.record("", &dotnet.scenario("threads"));
        let long = "A name far longer than the kernel's fifteen bytes";
        for (key, name) in [
            ("long", long),
            ("script", "工作线程 №1"),
            ("hostile", "=a;b\n\u{1b}[31m<&\" 42"),
            ("renamed", "After"),
        ] {
            assert_eq!(u64::from(profile.thread(name).os_id), run.number(key));
        }
        if cfg!(unix) {
            assert_eq!(u64::from(profile.processes[0].pid), run.number("main"));
        }
        assert!(sandbox.folded("--threads").iter().any(|(stack, _)| stack.starts_with(long)));
    });
}

#[track_caller]
fn assert_origins(profile: &Profile) {
    let modules = || profile.processes[0].modules.iter().map(|&id| &profile.modules[id as usize]);
    for (name, origin) in
        [("Scenarios", Origin::Own), ("System.Private.CoreLib", Origin::Framework)]
    {
        // The host of a self-contained app has the same name, and loads first.
        let module = modules().rfind(|module| module.name == name).expect(name);
        assert_eq!(module.origin(), origin, "{name}");
        assert!(module.path.replace('\\', "/").ends_with(&format!("/{name}.dll")), "{module:?}");
    }
    let name = if cfg!(windows) { "coreclr.dll" } else { "libcoreclr.so" };
    let runtime = profile.modules.iter().find(|module| module.name == name).unwrap();
    assert_eq!(runtime.origin(), Origin::Runtime);
}

#[test]
fn the_recording_describes_the_process() {
    each_runtime(|dotnet, sandbox| {
        let line = dotnet.scenario("split 200");
        let Recorded { profile, .. } = sandbox.record("", &line);
        assert_eq!(profile.run.command, line);
        assert!(!profile.run.attached);
        let [process] = &profile.processes[..] else { panic!("{:#?}", profile.processes) };
        assert_eq!(process.runtime_version.as_ref(), Some(&dotnet.version));
        assert!(process.app_domain.as_ref().is_some_and(|name| !name.is_empty()));
        assert_origins(&profile);
        let caller = profile.frames.iter().find(|f| f.name == "Scenarios.Split.Caller()").unwrap();
        assert_eq!(profile.modules[caller.module.unwrap() as usize].name, "Scenarios");
    });
}
