//! `flarewalk completions` and `flarewalk manpage`, for packages.

use clap::Command;
use std::io::Write;
use std::process::ExitCode;

pub fn completions(shell: clap_complete::Shell, mut cli: Command) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli, "flarewalk", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

/// One page that has the options of every command.
pub fn page(mut cli: Command) -> anyhow::Result<ExitCode> {
    let mut out = std::io::stdout().lock();
    cli.build();
    let page = clap_mangen::Man::new(cli.clone());
    page.render_title(&mut out)?;
    page.render_name_section(&mut out)?;
    page.render_synopsis_section(&mut out)?;
    for command in cli
        .get_subcommands()
        .filter(|command| !command.is_hide_set() && command.get_name() != "help")
    {
        let mut options = Vec::new();
        clap_mangen::Man::new(command.clone()).render_options_section(&mut options)?;
        let heading = format!(
            ".SH \"FLAREWALK {}\"\n{}.",
            command.get_name().to_uppercase(),
            command.get_about().unwrap_or_default()
        );
        out.write_all(String::from_utf8(options)?.replace(".SH OPTIONS", &heading).as_bytes())?;
    }
    Ok(ExitCode::SUCCESS)
}
