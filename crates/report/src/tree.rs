//! The `tree` view.

use super::json::Measure;
use super::profile::FunctionJson;
use super::{Report, fitting, text};
use flarewalk_formats::printable;
use flarewalk_query::{Function, Node, Tree};
use serde::Serialize;
use std::io::{self, Write};

/// Deeper forks get no more indentation, which keeps the output linear in the tree.
const MAX_FORKS: usize = 60;

#[derive(Serialize)]
struct NodeJson<'a> {
    #[serde(flatten)]
    function: FunctionJson<'a>,
    depth: u32,
    parent: Option<u32>,
    #[serde(flatten)]
    inlined: Measure,
    #[serde(flatten)]
    awaiting: Measure,
}

impl Report<'_> {
    pub(super) fn tree(&self, out: &mut impl Write) -> io::Result<()> {
        let shaped = |tree: &Tree| {
            let least = (tree.total() as f64 * self.options.min_percent() / 100.0).ceil() as u64;
            if self.options.invert { tree.inverted(least) } else { tree.pruned(least) }
        };
        let rows = |tree: &Tree| {
            let nodes = shaped(tree).nodes.into_iter().skip(1).map(|node| {
                let Node { label, self_value, total_value, .. } = node;
                let function = Function { label, self_value, total_value };
                NodeJson {
                    function: self.function_json(function, tree.total()),
                    depth: node.depth - 1,
                    parent: node.parent.checked_sub(1),
                    inlined: Measure("inlined", self.unit(), node.inlined_value),
                    awaiting: Measure("awaiting", self.unit(), node.awaiting_value),
                }
            });
            nodes.collect::<Vec<_>>()
        };
        let print = |tree: &Tree, out: &mut _| self.print_tree(&shaped(tree), out);
        self.by_section(&self.sections(), "nodes", rows, print, out)
    }

    /// Only forks indent, so that a real program's hundred frames fit on a screen.
    fn print_tree(&self, tree: &Tree, out: &mut impl Write) -> io::Result<()> {
        let (own, order) = match self.options.invert {
            true => ("", "Each method is called by the next"),
            false => ("Self", "Each method calls the next"),
        };
        writeln!(out, "  {:>6}  {:>9}  {own:>6}  {order}", "Total", "")?;
        let is_only_child = |at: usize| {
            let Node { parent, end, .. } = tree.nodes[at];
            parent as usize + 1 == at && end == tree.nodes[parent as usize].end
        };
        // For each fork above the line: where its branch ends, and the guide to draw until then.
        let mut forks: Vec<(u32, &str)> = Vec::new();
        let mut at = 1;
        while let Some(node) = tree.nodes.get(at) {
            while forks.pop_if(|fork| fork.0 as usize <= at).is_some() {}
            let mut guides: String = forks.iter().take(MAX_FORKS).map(|fork| fork.1).collect();
            if !is_only_child(at) {
                let is_last = node.end == tree.nodes[node.parent as usize].end;
                guides += if is_last { "└─ " } else { "├─ " };
                forks.push((node.end, if is_last { "   " } else { "│  " }));
            }
            let name = node.label.name(self.recording);
            let recursions = (at + 1..node.end as usize).take_while(|&next| {
                let other = &tree.nodes[next];
                is_only_child(next)
                    && other.label.name(self.recording) == name
                    && other.mark() == node.mark()
            });
            let run = &tree.nodes[at..=at + recursions.count()];
            let self_value = run.iter().map(|node| node.self_value).fold(0, u64::saturating_add);
            let self_value = if self.options.invert { 0 } else { self_value };
            let start = format!(
                "  {:>6}  {:>9}  {:>6}  {guides}",
                text::share(node.total_value, tree.total()),
                self.unit().show(node.total_value),
                text::unless_zero(self_value, |value| text::share(value, tree.total())),
            );
            let mark = node.mark().map(|mark| format!("  [{}]", mark.name()));
            let end = text::repeats(run.len()) + &mark.unwrap_or_default();
            let name =
                fitting::to_line(&printable(&name), start.chars().count() + end.chars().count());
            writeln!(out, "{start}{name}{end}")?;
            at += run.len();
        }
        Ok(())
    }
}
