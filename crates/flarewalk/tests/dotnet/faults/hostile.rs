//! A hostile method, thread and message from a real program, in every view and every export.

use super::choices::choices;
use crate::support::*;

const NAME: &str = "=odd;name\n\u{1b}[31m<&\"工作 42";

#[test]
fn they_stay_text_in_every_output() {
    with_one_runtime(|dotnet, sandbox| {
        let flags = "--async --heap --live --calls Scenarios.*";
        let Recorded { run, profile } = sandbox.record(flags, &dotnet.scenario("faults hostile"));
        profile.thread(NAME);
        assert!(profile.frames.iter().any(|frame| frame.name.contains(NAME)));
        assert!(
            profile.exceptions.iter().any(|e| e.message.is_some_and(|m| profile.text(m) == NAME))
        );

        let mut texts = vec![("record".to_owned(), run.stderr)];
        for view in choices(sandbox, "report test.flare --view") {
            let words = format!("report test.flare --view {view}");
            let (text, json) =
                (sandbox.flarewalk(&words).run(), sandbox.flarewalk(&words).arg("--json").run());
            if json.code == 0 {
                json.json();
            }
            assert!(text.code <= 1 && json.code <= 1, "{text:?} {json:?}");
            texts.extend([(view.clone(), text.stdout + &text.stderr), (view, json.stdout)]);
        }
        for format in choices(sandbox, "export test.flare --format") {
            let threads = if ["html", "pprof"].contains(&&*format) { "" } else { "--threads" };
            let words = format!("export test.flare --format {format} {threads}");
            let text = sandbox.flarewalk(&words).run().success().stdout;
            match &*format {
                // Compressed, and read by no terminal.
                "pprof" => continue,
                "svg" | "html" => assert!(!text.contains("[31m<&"), "{format}"),
                "csv" => assert!(!text.lines().any(|l| l.trim_start_matches('"').starts_with('='))),
                "folded" => assert!(!text.contains("odd;name")),
                _ => _ = serde_json::from_str::<serde_json::Value>(&text).unwrap(),
            }
            texts.push((format, text));
        }
        for (output, text) in &texts {
            assert!(
                !text.contains('\u{1b}') && !text.contains(";name\n"),
                "{output}: {text:.2000}"
            );
        }
        for output in ["top", "threads", "exceptions", "folded", "svg", "csv"] {
            assert!(
                texts.iter().any(|(name, text)| name == output && text.contains("工作 42")),
                "{output}"
            );
        }
        let folded = sandbox.folded("--threads");
        assert_eq!(folded.iter().map(|line| line.1).sum::<u64>(), profile.cpu_us(|_| true));
    });
}
