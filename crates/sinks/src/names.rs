//! What files are called.

use flarewalk_collect::Target;
use std::path::Path;
use std::time::SystemTime;

/// `app` for `dotnet app.dll` and for `./app`.
pub fn program_name(target: &Target) -> String {
    let words = match target {
        Target::Launch(words) => {
            words.iter().map(|word| word.to_string_lossy().into_owned()).collect()
        }
        Target::Attach(pid) => flarewalk_collect::command_of(*pid),
        Target::Wait { .. } => Vec::new(),
    };
    let is_host = |program: &Path| program.ends_with("dotnet") || program.ends_with("dotnet.exe");
    let hosted = words.first().is_some_and(|program| is_host(program.as_ref()));
    let program = words.iter().find(|word| hosted && word.ends_with(".dll")).or(words.first());
    let name = program
        .and_then(|program| Path::new(program).file_name())
        .map(|name| name.to_string_lossy());
    let name = name
        .as_deref()
        .map_or("", |name| name.trim_end_matches(".dll").trim_start_matches(['-', '.']));
    let name = if cfg!(windows) { name.trim_end_matches(".exe") } else { name };
    if name.is_empty() { "recording".to_owned() } else { name.replace(char::is_control, "_") }
}

/// Such as `20260131T235959.250Z`.
pub fn compact_time(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time).to_string().replace(['-', ':'], "")
}
