//! Searches and sorts a table, and cuts it to its first page.

use crate::Pattern;
use crate::page::wire::Page;
use std::cmp::Reverse;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Absent,
    Figure(u64),
    Text(String),
}

impl From<u64> for Key {
    fn from(figure: u64) -> Self {
        Self::Figure(figure)
    }
}

impl From<Option<u64>> for Key {
    fn from(figure: Option<u64>) -> Self {
        figure.map_or(Self::Absent, Self::Figure)
    }
}

impl From<&str> for Key {
    fn from(text: &str) -> Self {
        Self::Text(text.to_lowercase())
    }
}

/// The page, and the number of rows that match. Rows that tie keep their order.
pub fn page<Row>(
    mut rows: Vec<Row>,
    page: &Page,
    text: impl Fn(&Row) -> String,
    key: impl Fn(&Row, &str) -> Key,
) -> (Vec<Row>, usize) {
    if !page.search.trim().is_empty() {
        let pattern = Pattern::new(page.search.trim());
        rows.retain(|row| pattern.matches(&text(row)));
    }
    if page.descending {
        rows.sort_by_cached_key(|row| Reverse(key(row, &page.sort)));
    } else {
        rows.sort_by_cached_key(|row| key(row, &page.sort));
    }
    let count = rows.len();
    rows.truncate(page.limit);
    (rows, count)
}
