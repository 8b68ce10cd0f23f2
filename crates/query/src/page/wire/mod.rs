//! What the page and Flarewalk say to each other. A test writes these types to `web/src/wire.ts`.

/// Declares types that cross the wire, and lists their TypeScript for the test.
macro_rules! wire {
    ($direction:ident: $($(#[$meta:meta])* pub $kind:ident $name:ident $body:tt)*) => {
        $(
            #[derive(Clone, Debug, PartialEq, serde::$direction)]
            #[cfg_attr(test, derive(ts_rs::TS))]
            #[serde(rename_all = "snake_case")]
            $(#[$meta])*
            pub $kind $name $body
        )*

        #[cfg(test)]
        pub(super) fn declarations() -> Vec<String> {
            vec![$(<$name as ts_rs::TS>::decl()),*]
        }
    };
}

mod answers;
mod heap;
mod history;
mod requests;
mod services;
mod source;
mod start;

pub use answers::*;
pub use heap::*;
pub use history::*;
pub use requests::*;
pub use services::*;
pub use source::*;
pub use start::*;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Category, GroupBy, Measure};
    use ts_rs::TS;

    #[test]
    fn the_typescript_is_current() {
        let modules = [
            requests::declarations(),
            answers::declarations(),
            services::declarations(),
            source::declarations(),
            heap::declarations(),
            start::declarations(),
            history::declarations(),
            vec![Measure::decl(), Category::decl(), GroupBy::decl()],
        ];
        let mut text = "// Generated from crates/query/src/page/wire; do not edit.\n".to_owned();
        for declaration in modules.concat() {
            // JSON has one kind of number.
            text += &format!("\nexport {}\n", declaration.replace("bigint", "number"));
        }
        let text: String = text.lines().flat_map(|line| [line.trim_end(), "\n"]).collect();
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../web/src/wire.ts");
        if std::fs::read_to_string(path).ok().as_ref() != Some(&text) {
            std::fs::write(path, text).unwrap();
            panic!("web/src/wire.ts was out of date and has been rewritten; commit it");
        }
    }
}
