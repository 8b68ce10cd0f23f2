//! The text that each linker reads.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Symbol names, for `--symbol-ordering-file`.
    Lld,
    /// Section names, for `--section-ordering-file`.
    Gold,
}

/// Where `-ffunction-sections` may put a function. The choice depends on the final build's flags,
/// and gold ignores a line that matches nothing. A glob would do, but gold tries every glob on
/// every section.
const SECTION_PREFIXES: [&str; 3] = [".text.", ".text.startup.", ".text.hot."];

impl Format {
    /// Each function comes as the names that share its address.
    pub(crate) fn render(self, functions: &[Vec<String>]) -> String {
        match self {
            Self::Lld => functions.iter().map(|names| format!("{}\n", names[0])).collect(),
            // The section is named after only one of the aliases.
            Self::Gold => (functions.iter().flatten())
                .flat_map(|name| SECTION_PREFIXES.map(|prefix| format!("{prefix}{name}\n")))
                .collect(),
        }
    }
}
