//! The examples at the end of each `--help`.

/// For each command, its arguments and what they do. The first entry is the program's own.
const EXAMPLES: &[(&str, &[(&str, &str)])] = &[
    (
        "",
        &[
            ("record -- dotnet app.dll", "Run a program, and print its hottest methods"),
            ("record -p 4242 -d 30s", "Attach to one that runs"),
            ("view app.flare", "Explore the recording in the browser"),
            ("stacks -p 4242", "See why a process hangs"),
        ],
    ),
    (
        "record",
        &[
            ("-- dotnet app.dll", "From start to end"),
            ("-p 4242 -d 30s --requests", "What each endpoint costs"),
            ("-p 4242 -d 1m --heap --native-alloc", "Who holds the memory"),
            ("-p 4242 --rotate 60s -o profiles", "A file for each minute"),
        ],
    ),
    (
        "report",
        &[
            ("app.flare", "Findings and totals"),
            ("app.flare --view top --own-code", "Your own hottest methods"),
            ("app.flare --view lines --metric alloc", "The lines that allocate most"),
            ("profiles --from 03:08 --to 03:09", "One minute of a folder"),
        ],
    ),
    (
        "export",
        &[
            ("app.flare -o flame.svg", "A flame graph"),
            ("app.flare -o app.html", "The viewer as one file"),
            ("app.flare --format folded --metric wall", "For other tools"),
        ],
    ),
    (
        "view",
        &[
            ("app.flare", "One recording"),
            ("after.flare --baseline before.flare", "A comparison"),
            ("", "Open, launch or attach from the page"),
        ],
    ),
    (
        "diff",
        &[
            ("before.flare after.flare", "What changed"),
            ("before.flare after.flare --metric alloc --fail-above 5%", "A gate for CI"),
        ],
    ),
    (
        "symbols",
        &[
            ("app.flare --server microsoft", "Name the runtime's own functions"),
            ("app.flare --server build/symbols", "Use your own debug files and PDBs"),
        ],
    ),
    ("order", &[("-o order.txt -- ./app", "For a build with -finstrument-functions")]),
    ("save", &[("", "After `flarewalk record --keep 10m -p 4242` in another terminal")]),
    ("ps", &[("--json", "For a script")]),
    ("top", &[("-p 4242", "Until you press q")]),
    ("stacks", &[("-p 4242", "A deadlock is named first")]),
    ("env", &[("--format systemd", "Lines for a unit file")]),
    (
        "doctor",
        &[
            ("", "Check this machine"),
            ("-p 4242", "Check attaching to one process"),
            ("--self-test", "Record known work, and check the answer"),
        ],
    ),
];

fn line(command: &str, arguments: &str) -> String {
    let words = ["flarewalk", command, arguments];
    words.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join(" ")
}

pub fn add(cli: clap::Command) -> clap::Command {
    EXAMPLES.iter().fold(cli, |cli, &(command, examples)| {
        let show = |(arguments, effect): &(&str, &str)| {
            format!("\n  # {effect}\n  {}", line(command, arguments))
        };
        let text = format!("Examples:{}", examples.iter().map(show).collect::<String>());
        match command {
            "" => cli.after_help(text),
            _ => cli.mut_subcommand(command, |it| it.after_help(text)),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_examples_that_it_takes() {
        let cli = crate::command_line();
        for command in cli.get_subcommands().filter(|it| !it.is_hide_set()) {
            assert!(command.get_after_help().is_some(), "{}", command.get_name());
        }
        for &(command, examples) in EXAMPLES {
            for (arguments, _) in examples {
                cli.clone().try_get_matches_from(line(command, arguments).split(' ')).unwrap();
            }
        }
    }
}
