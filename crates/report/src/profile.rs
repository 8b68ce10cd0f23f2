//! The views of one metric's stacks, which `--threads` repeats for each thread.

use super::json::{self, Keyed, Measure, Named};
use super::{Report, fitting, text};
use flarewalk_formats::printable;
use flarewalk_query::{Filter, Function, Label, Metric, Neighbour, Pattern, Selection, Sort, Tree};
use flarewalk_recording::{Recording, Thread};
use serde::{Serialize, Serializer};
use std::borrow::Cow;
use std::io::{self, Write};

#[derive(Serialize)]
pub(super) struct FunctionJson<'a> {
    #[serde(flatten)]
    named: Named<'a>,
    #[serde(flatten)]
    self_value: Measure,
    #[serde(flatten)]
    total_value: Measure,
    self_percent: f64,
    total_percent: f64,
}

/// The names on the way to a node, root first. Made only as they are written, since they repeat.
struct PathJson<'a>(&'a Tree, usize, &'a Recording);

impl Serialize for PathJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let labels: Vec<_> = self.0.path(self.1).collect();
        serializer.collect_seq(labels.iter().rev().map(|label| label.name(self.2)))
    }
}

impl<'a> Report<'a> {
    /// The whole profile, or with `--threads` each thread's, heaviest first.
    pub(super) fn sections(&self) -> Vec<Tree> {
        let tree = self.busy.tree(self.metric(), &self.shape());
        if !self.options.stacks.threads {
            return vec![tree];
        }
        tree.children(0).map(|thread| tree.subtree(thread)).collect()
    }

    fn thread_of(&self, section: &Tree) -> Option<&'a Thread> {
        let Label::Thread(id) = section.nodes[0].label else { return None };
        Some(&self.recording.threads[id as usize])
    }

    /// Writes a view whose JSON has its rows under `key`.
    pub(super) fn by_section<'t, W: Write, R: Serialize>(
        &self,
        sections: &'t [Tree],
        key: &'static str,
        rows: impl Fn(&'t Tree) -> R,
        print: impl Fn(&Tree, &mut W) -> io::Result<()>,
        out: &mut W,
    ) -> io::Result<()> {
        #[derive(Serialize)]
        struct Section<H, R> {
            #[serde(flatten)]
            head: H,
            #[serde(flatten)]
            total: Measure,
            #[serde(flatten)]
            rows: Keyed<R>,
        }
        #[derive(Serialize)]
        struct Head {
            metric: Metric,
            #[serde(skip_serializing_if = "Option::is_none")]
            idle_us: Option<u64>,
        }
        #[derive(Serialize)]
        struct ThreadHead<'a> {
            name: Cow<'a, str>,
            os_id: u32,
            pid: u32,
        }

        let (metric, unit) = (self.metric(), self.unit());
        let total = sections.iter().map(Tree::total).fold(0, u64::saturating_add);
        let note = self.note(metric, total == 0 && self.idle_us == 0);
        let head = |section: &Tree| {
            self.thread_of(section).map(|thread| ThreadHead {
                name: section.nodes[0].label.name(self.recording),
                os_id: thread.os_id,
                pid: self.recording.processes[thread.process as usize].pid,
            })
        };
        if self.options.json {
            let idle_us = metric.has_idle().then_some(self.idle_us);
            let (whole, total) = (Head { metric, idle_us }, Measure("total", unit, total));
            if !self.options.stacks.threads {
                let rows = Keyed(key, rows(&sections[0]));
                return json::write_noted(Section { head: whole, total, rows }, note, out);
            }
            let threads = sections.iter().map(|section| Section {
                head: head(section),
                total: Measure("total", unit, section.total()),
                rows: Keyed(key, rows(section)),
            });
            let rows = Keyed("threads", threads.collect::<Vec<_>>());
            return json::write_noted(Section { head: whole, total, rows }, note, out);
        } else if total == 0 && self.idle_us == 0 {
            return text::nothing(note, out);
        }

        let mut heading = format!("{}: {}", metric.title(), unit.show(total));
        // What is alive at one moment is no part of what is alive at another.
        if *self.filter != Filter::default() && !metric.is_level() {
            let whole = Selection::all(self.recording).total(metric);
            heading += &format!(", {} of the recording's", text::share(total, whole));
        }
        text::heading(&heading, note, out)?;
        self.print_idle(out)?;
        for section in sections {
            writeln!(out)?;
            if let Some(ThreadHead { name, os_id, pid }) = head(section) {
                let (name, value) = (printable(&name), unit.show(section.total()));
                let share = text::share(section.total(), total);
                writeln!(out, "{name} (thread {os_id} of process {pid}): {value}, {share} of all")?;
            }
            print(section, out)?;
        }
        Ok(())
    }

    pub(super) fn top(&self, out: &mut impl Write) -> io::Result<()> {
        let limit = self.limit(if self.options.stacks.threads { 10 } else { 30 });
        let rows = |tree: &Tree| {
            let functions = self.rows(tree).into_iter().take(limit);
            functions.map(|f| self.function_json(f, tree.total())).collect::<Vec<_>>()
        };
        let print = |tree: &Tree, out: &mut _| {
            self.function_table(&self.rows(tree), tree.total(), limit, out)
        };
        self.by_section(&self.sections(), "methods", rows, print, out)
    }

    pub(super) fn rows(&self, tree: &Tree) -> Vec<Function> {
        tree.rows(self.recording, self.options.stacks.sort())
    }

    pub(super) fn function_json(&self, function: Function, total: u64) -> FunctionJson<'a> {
        let unit = self.unit();
        FunctionJson {
            named: Named::new(function.label, self.recording),
            self_value: Measure("self", unit, function.self_value),
            total_value: Measure("total", unit, function.total_value),
            self_percent: text::percent(function.self_value, total),
            total_percent: text::percent(function.total_value, total),
        }
    }

    pub(super) fn function_table(
        &self,
        functions: &[Function],
        total: u64,
        limit: usize,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let metric = self.metric();
        let rows = functions.iter().map(|function| {
            [
                text::share(function.self_value, total),
                self.unit().show(function.self_value),
                text::share(function.total_value, total),
                self.unit().show(function.total_value),
                self.name_and_module(function.label),
            ]
        });
        let heading = text::names_heading(self.shape().group_by, metric);
        text::table(["Self", "", "Total", "", heading], rows, limit, out)
    }

    pub(super) fn name_and_module(&self, label: Label) -> String {
        match Named::new(label, self.recording) {
            Named { name, module: Some(module) } if !name.starts_with(&format!("{module}+0x")) => {
                format!("{name}  [{module}]")
            }
            Named { name, .. } => name.into_owned(),
        }
    }

    pub(super) fn callers(&self, out: &mut impl Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct Row<'a> {
            #[serde(flatten)]
            function: FunctionJson<'a>,
            callers: Vec<Call<'a>>,
            callees: Vec<Call<'a>>,
        }
        #[derive(Serialize)]
        struct Call<'a> {
            #[serde(flatten)]
            named: Named<'a>,
            #[serde(flatten)]
            total: Measure,
        }

        let unit = self.unit();
        let calls = |neighbours: Vec<Neighbour>| {
            let calls = neighbours.into_iter().map(|neighbour| Call {
                named: Named::new(neighbour.label, self.recording),
                total: Measure("total", unit, neighbour.total_value),
            });
            calls.collect()
        };
        let rows = |tree: &Tree| {
            let rows = self.subjects(tree).into_iter().take(self.subject_limit()).map(|function| {
                let neighbours = tree.neighbours(function.label);
                Row {
                    function: self.function_json(function, tree.total()),
                    callers: calls(neighbours.callers),
                    callees: calls(neighbours.callees),
                }
            });
            rows.collect::<Vec<_>>()
        };
        self.by_section(&self.sections(), "methods", rows, |t, out| self.print_callers(t, out), out)
    }

    /// The functions that match `--frame`, by total, or without it all, by self.
    fn subjects(&self, tree: &Tree) -> Vec<Function> {
        let patterns: Vec<_> = self.filter.keep.iter().map(|text| Pattern::new(text)).collect();
        if patterns.is_empty() {
            return self.rows(tree);
        }
        let mut functions = tree.functions();
        functions.retain(|f| patterns.iter().any(|p| p.matches(&f.label.name(self.recording))));
        if self.options.stacks.asked_sort() != Some(Sort::BySelf) {
            functions.sort_by_key(|function| std::cmp::Reverse(function.total_value));
        }
        functions
    }

    /// Each subject costs a pass over the tree, so even JSON has a limit unless told otherwise.
    fn subject_limit(&self) -> usize {
        match self.options.limit {
            None if self.options.json => 100,
            _ => self.limit(5),
        }
    }

    fn print_callers(&self, tree: &Tree, out: &mut impl Write) -> io::Result<()> {
        let unit = self.unit();
        let subjects = self.subjects(tree);
        for (at, function) in subjects.iter().take(self.subject_limit()).enumerate() {
            let Function { label, self_value, total_value } = *function;
            let gap = if at > 0 { "\n" } else { "" };
            writeln!(
                out,
                "{gap}{}",
                fitting::to_line(&printable(&self.name_and_module(label)), 0)
            )?;
            let (total, own) = (unit.show(total_value), unit.show(self_value));
            writeln!(
                out,
                "  {total} in total ({}), {own} self",
                text::share(total_value, tree.total())
            )?;
            let neighbours = tree.neighbours(label);
            for (title, rows) in
                [("<*Called by", neighbours.callers), ("<*Calls", neighbours.callees)]
            {
                let rows = rows.iter().map(|row| {
                    let share = text::share(row.total_value, total_value);
                    [
                        format!("{share:>8}"),
                        format!("{:>9}", unit.show(row.total_value)),
                        self.name_and_module(row.label),
                    ]
                });
                text::table(["", "", title], rows, self.limit(10), out)?;
            }
        }
        if subjects.len() > self.subject_limit() {
            let left = text::counted((subjects.len() - self.subject_limit()) as u64, "more method");
            writeln!(out, "\n… and {left}; choose one with `--frame NAME`")?;
        }
        Ok(())
    }

    pub(super) fn stacks(&self, out: &mut impl Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct Row<'a> {
            #[serde(flatten)]
            total: Measure,
            percent: f64,
            stack: PathJson<'a>,
        }

        let (unit, sections) = (self.unit(), self.sections());
        let limit = self.limit(if self.options.stacks.threads { 3 } else { 10 });
        let rows = |tree| {
            let rows = Tree::stacks(tree).into_iter().take(limit).map(|at| Row {
                total: Measure("total", unit, tree.nodes[at].self_value),
                percent: text::percent(tree.nodes[at].self_value, tree.total()),
                stack: PathJson(tree, at, self.recording),
            });
            rows.collect::<Vec<_>>()
        };
        let print = |tree: &Tree, out: &mut _| self.print_stacks(tree, limit, out);
        self.by_section(&sections, "stacks", rows, print, out)
    }

    fn print_stacks(&self, tree: &Tree, limit: usize, out: &mut impl Write) -> io::Result<()> {
        let ends = tree.stacks();
        writeln!(
            out,
            "{}, each from its leaf",
            text::counted(ends.len() as u64, "distinct stack")
        )?;
        for &at in ends.iter().take(limit) {
            let value = tree.nodes[at].self_value;
            let shown = self.unit().show(value);
            writeln!(out, "\n  {}  {shown}", text::share(value, tree.total()))?;
            let names: Vec<_> = tree.path(at).map(|label| label.name(self.recording)).collect();
            text::frames(&names, usize::MAX, out)?;
        }
        text::more(ends.len(), limit, out)
    }
}
