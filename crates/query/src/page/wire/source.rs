//! What the source view is told. A file is an index into the overview's `files`.

use super::Label;

wire! { Serialize:
    pub struct LineRow {
        pub file: u32,
        pub line: u32,
        /// The heaviest of the methods on the line.
        pub label: Label,
        pub own: u64,
        /// Its own value, and that of callees without source.
        pub innermost: u64,
        pub total: u64,
        /// Each with its total.
        pub tiers: Vec<(String, u64)>,
    }

    pub struct Lines {
        pub rows: Vec<LineRow>,
        pub count: usize,
        /// Of all selected stacks.
        pub total: u64,
        /// Of those that have source.
        pub located: u64,
        pub method: Option<Label>,
        /// The file and line to open: in own code if any is, whatever the page's search and order.
        pub hottest: Option<(u32, u32)>,
        /// File, its hottest line, its innermost value.
        pub files: Vec<(u32, u32, u64)>,
    }

    #[derive(Default)]
    pub struct SourceText {
        pub text: Option<String>,
        /// Absent if the text was embedded.
        pub read_from: Option<String>,
        /// Why there is no text, and what to do about it.
        pub problem: String,
        pub cure: String,
        /// Whether a checkout in another folder could help.
        pub findable: bool,
    }
}
