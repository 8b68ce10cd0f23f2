//! What an environment says of profilers, and how the agent is named beside them.

use flarewalk_protocol::{NOTIFICATION_PROFILER_ID, PROFILER_ID, SOCKET_VARIABLE};
use std::ffi::OsString;
use std::path::Path;

pub type Variables = Vec<(String, OsString)>;

/// Every name that a runtime reads for a setting, the one that wins first. The last is the only
/// one that all versions know: `DOTNET_` is from .NET 11.
fn names(setting: &str) -> Vec<String> {
    let suffixes: &[&str] = match setting {
        "PROFILER_PATH" | "NOTIFICATION_PROFILERS" => &["_64", ""],
        _ => &[""],
    };
    let spellings =
        |suffix| ["DOTNET", "CORECLR"].map(|family| format!("{family}_{setting}{suffix}"));
    suffixes.iter().flat_map(spellings).collect()
}

/// What an environment says of profilers.
pub(crate) struct Profilers<F>(pub F);

impl<F: Fn(&str) -> Option<String>> Profilers<F> {
    fn values(&self, setting: &str) -> impl Iterator<Item = String> {
        names(setting).into_iter().filter_map(|name| self.0(&name)).filter(|set| !set.is_empty())
    }

    fn is_on(&self, switch: &str) -> bool {
        self.values(switch).next().is_some_and(|on| on == "1")
    }

    /// The files that may be another product's main profiler.
    pub fn other_libraries(&self) -> impl Iterator<Item = String> {
        self.values("PROFILER_PATH").filter(|path| !path.contains("flarewalk-agent-"))
    }

    /// Also if it is switched off, since a start script may switch it on.
    pub fn names_other(&self) -> bool {
        self.values("PROFILER").any(|id| id != PROFILER_ID) || self.other_libraries().count() > 0
    }

    fn loads_other(&self) -> bool {
        self.is_on("ENABLE_PROFILING") && self.names_other()
    }

    /// The names to set so that a value takes effect: the plain one, and those that hide it.
    /// Setting more would hide what a start script sets under the plain name.
    fn names_to_set(&self, setting: &str) -> Vec<String> {
        let mut names = names(setting);
        let plain = names.pop();
        names.retain(|name| self.0(name).is_some());
        names.extend(plain);
        names
    }

    fn set(&self, setting: &str, value: impl Into<OsString>) -> Variables {
        let value = value.into();
        self.names_to_set(setting).into_iter().map(|name| (name, value.clone())).collect()
    }

    fn take_main_slot(&self, library: &Path) -> Variables {
        let id = self.set("PROFILER", PROFILER_ID);
        [self.set("ENABLE_PROFILING", "1"), id, self.set("PROFILER_PATH", library)].concat()
    }

    fn join_notification_list(&self, library: &Path) -> Variables {
        let mut variables = self.set("ENABLE_NOTIFICATION_PROFILERS", "1");
        let on = self.is_on("ENABLE_NOTIFICATION_PROFILERS");
        for name in self.names_to_set("NOTIFICATION_PROFILERS") {
            let others = self.0(&name).filter(|_| on).unwrap_or_default();
            // The runtime ignores a last entry that has no semicolon after it.
            let others = others.split_inclusive(';').filter(|entry| entry.ends_with(';'));
            let others = others.filter(|entry| !entry.contains("flarewalk-agent-"));
            let mut list = OsString::from(others.collect::<String>());
            list.push(library);
            list.push(format!("={NOTIFICATION_PROFILER_ID};"));
            variables.push((name, list));
        }
        variables
    }

    /// The agent is named for both kinds of slot, so a start script that gives one of them to
    /// another profiler leaves it the other.
    pub fn loading(&self, library: &Path, socket: &Path, main_slot: bool) -> Variables {
        let mut variables = if main_slot { self.take_main_slot(library) } else { Vec::new() };
        let list_awaits_switch = !self.is_on("ENABLE_NOTIFICATION_PROFILERS")
            && self.values("NOTIFICATION_PROFILERS").count() > 0;
        if !(main_slot && list_awaits_switch) {
            variables.extend(self.join_notification_list(library));
        }
        if cfg!(windows) {
            variables.extend(self.take_framework_slot(library));
        }
        variables.push((SOCKET_VARIABLE.into(), socket.into()));
        variables
    }

    /// .NET Framework has names of its own, and one slot, which stays with whoever has it.
    fn take_framework_slot(&self, library: &Path) -> Variables {
        let other = self.0("COR_PROFILER").is_some_and(|id| !id.is_empty() && id != PROFILER_ID);
        if other && self.0("COR_ENABLE_PROFILING").is_some_and(|on| on == "1") {
            return Vec::new();
        }
        let mut variables: Variables = vec![
            ("COR_ENABLE_PROFILING".into(), "1".into()),
            ("COR_PROFILER".into(), PROFILER_ID.into()),
            ("COR_PROFILER_PATH".into(), library.into()),
        ];
        if self.0("COR_PROFILER_PATH_64").is_some() {
            variables.push(("COR_PROFILER_PATH_64".into(), library.into()));
        }
        variables
    }
}

pub(crate) fn here() -> Profilers<impl Fn(&str) -> Option<String>> {
    Profilers(|name: &str| std::env::var(name).ok())
}

/// Whether this environment gives the runtime's main profiler slot to something else, such as an APM.
pub(crate) fn has_other_profiler() -> bool {
    here().loads_other()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn added_to(environment: &[(&str, &str)]) -> Vec<String> {
        let find =
            |name: &str| environment.iter().find(|set| set.0 == name).map(|set| set.1.into());
        let profilers = Profilers(find);
        let added = profilers.loading("us".as_ref(), "socket".as_ref(), !profilers.names_other());
        let added =
            added.into_iter().filter(|(name, _)| name.contains("CLR_") || name.contains("NET_"));
        added.map(|(name, value)| format!("{name}={}", value.display())).collect()
    }

    #[test]
    fn the_names_of_dotnet_11_are_left_to_the_other_profiler_and_its_list_is_joined() {
        let added = added_to(&[
            ("DOTNET_ENABLE_PROFILING", "1"),
            ("DOTNET_PROFILER", "{apm}"),
            ("DOTNET_ENABLE_NOTIFICATION_PROFILERS", "1"),
            ("DOTNET_NOTIFICATION_PROFILERS_64", "other={id};"),
        ]);
        let us = format!("us={NOTIFICATION_PROFILER_ID};");
        let expected = [
            "DOTNET_ENABLE_NOTIFICATION_PROFILERS=1".to_owned(),
            "CORECLR_ENABLE_NOTIFICATION_PROFILERS=1".to_owned(),
            format!("DOTNET_NOTIFICATION_PROFILERS_64=other={{id}};{us}"),
            format!("CORECLR_NOTIFICATION_PROFILERS={us}"),
        ];
        assert_eq!(added, expected);
    }

    #[test]
    fn a_list_that_is_switched_off_stays_off() {
        let added = added_to(&[("CORECLR_NOTIFICATION_PROFILERS", "other={id};")]);
        assert!(added.contains(&"CORECLR_PROFILER_PATH=us".to_owned()), "{added:?}");
        assert!(!added.concat().contains("NOTIFICATION"), "{added:?}");
    }
}
