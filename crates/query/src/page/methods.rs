//! The table of methods, and the callers and callees of one.

use super::labels::{id, label};
use super::paging::{self, Key};
use crate::page::wire::{MethodRow, Methods, Neighbours, Page};
use crate::{Function, Neighbour, Sort, Tree};
use flarewalk_recording::Recording;

const MAX_NEIGHBOURS: usize = 500;

pub fn methods(recording: &Recording, tree: &Tree, page: &Page, min_share: f64) -> Methods {
    // What is sought is found, however small.
    let min_share = if page.search.trim().is_empty() { min_share } else { 0.0 };
    let least = ((tree.total() as f64 * min_share) as u64).max(1);
    let mut functions =
        tree.rows(recording, if page.sort == "total" { Sort::ByTotal } else { Sort::BySelf });
    functions.retain(|function| function.total_value >= least);
    let name = |function: &Function| function.label.name(recording).into_owned();
    let (rows, count) = paging::page(functions, page, name, |function, column| match column {
        "own" => function.self_value.into(),
        "total" => function.total_value.into(),
        "name" => name(function).as_str().into(),
        "module" => function.label.module(recording).map_or("", |module| &module.name).into(),
        _ => Key::Absent,
    });
    let rows = rows.into_iter().map(|function| row(recording, function)).collect();
    Methods { rows, count, total: tree.total(), idle: 0 }
}

pub fn neighbours(recording: &Recording, tree: &Tree, of: u32) -> Neighbours {
    let Some(function) = tree.functions().into_iter().find(|f| id(f.label) == of) else {
        return Neighbours { method: None, callers: Vec::new(), callees: Vec::new() };
    };
    let rows = |rows: Vec<Neighbour>| {
        let heaviest = rows.into_iter().filter(|row| row.total_value > 0).take(MAX_NEIGHBOURS);
        heaviest.map(|row| (label(recording, row.label), row.total_value)).collect()
    };
    let found = tree.neighbours(function.label);
    Neighbours {
        method: Some(row(recording, function)),
        callers: rows(found.callers),
        callees: rows(found.callees),
    }
}

fn row(recording: &Recording, function: Function) -> MethodRow {
    let (own, total) = (function.self_value, function.total_value);
    MethodRow { label: label(recording, function.label), own, total }
}
