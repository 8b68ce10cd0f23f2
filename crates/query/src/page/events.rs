//! The tables of allocations, exceptions, collections, compilations and waits.

use super::activity::end_of;
use super::labels::{self, label};
use super::paging::{self, Key};
use super::traces::Tracer;
use crate::jit::NO_ASSEMBLY;
use crate::page::wire::*;
use crate::rank::RankBy;
use crate::{self as query, Category, Selection, WaitSite};
use flarewalk_recording::{Compilation, Recording};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The most rows in each list about one type of exception.
const MAX_DETAILS: usize = 200;

pub fn types(selection: &Selection, page: &Page) -> Types {
    let allocations = selection.allocations();
    let rows = allocations.types.iter().map(|row| TypeRow {
        name: row.type_name.to_owned(),
        bytes: row.amounts.bytes,
        objects: row.amounts.objects,
        large_bytes: row.amounts.large_bytes,
        live_bytes: row.amounts.live_bytes,
    });
    let key = |row: &TypeRow, column: &str| match column {
        "name" => row.name.as_str().into(),
        "bytes" => row.bytes.into(),
        "objects" => row.objects.into(),
        "large_bytes" => row.large_bytes.into(),
        "live_bytes" => row.live_bytes.into(),
        _ => Key::Absent,
    };
    let (rows, count) = paging::page(rows.collect(), page, |row| row.name.clone(), key);
    Types { rows, count, bytes: allocations.amounts.bytes }
}

pub fn exceptions(selection: &Selection, page: &Page) -> Exceptions {
    let exceptions = selection.exceptions();
    let rows = exceptions.types.iter().map(|row| ExceptionRow {
        name: row.type_name.to_owned(),
        count: row.count,
        rethrows: row.rethrows,
        unhandled: row.unhandled,
    });
    let key = |row: &ExceptionRow, column: &str| match column {
        "name" => row.name.as_str().into(),
        "count" => row.count.into(),
        _ => Key::Absent,
    };
    let (rows, count) = paging::page(rows.collect(), page, |row| row.name.clone(), key);
    Exceptions { rows, count, throws: exceptions.count }
}

/// The selection holds one type of exception.
pub fn throws(selection: &Selection, tracer: Tracer, buckets: u16) -> Throws {
    let recording = selection.recording();
    let mut messages = BTreeMap::new();
    for throw in selection.throws() {
        let row = messages.entry(throw.message).or_insert_with(|| MessageRow {
            text: throw.message.map(|id| recording.texts[id as usize].clone()),
            count: 0,
            first_us: throw.time_us,
            last_us: throw.time_us,
        });
        crate::add(&mut row.count, throw.count());
        row.first_us = row.first_us.min(throw.time_us);
        row.last_us = row.last_us.max(throw.time_us);
    }
    let mut messages: Vec<_> = messages.into_values().collect();
    messages.rank_by(|row| Reverse(row.count));
    let counts = selection.thread_totals(query::Metric::Exceptions);
    let mut threads: Vec<_> = (0..).zip(counts).filter(|&(_, count)| count > 0).collect();
    threads.rank_by(|&(_, count)| Reverse(count));

    let sites = selection.exceptions().sites;
    let site = |site: &query::ExceptionSite| ThrowSite {
        count: site.count,
        rethrows: site.rethrows,
        first_us: site.first_us,
        catcher: site.catcher.map(str::to_owned),
        unhandled: site.unhandled,
        trace: tracer.trace(site.stack.id),
    };
    let times = selection.series(query::Metric::Exceptions, buckets.into());
    Throws {
        from_us: times.from_us,
        to_us: end_of(&times, times.values.len() - 1),
        times: times.values,
        message_count: messages.len(),
        messages: messages.into_iter().take(MAX_DETAILS).collect(),
        thread_count: threads.len(),
        threads: threads.into_iter().take(MAX_DETAILS).collect(),
        site_count: sites.len(),
        sites: sites.iter().take(MAX_DETAILS).map(site).collect(),
    }
}

fn collection_row(row: &query::CollectionRow) -> CollectionRow {
    CollectionRow {
        number: row.number,
        pid: row.pid,
        time_us: row.time_us,
        generation: row.generation,
        reason: row.reason.to_owned(),
        kind: row.kind.to_owned(),
        duration_us: row.duration_us,
        pause_us: row.pause_us,
        heap_before_bytes: row.heap_before_bytes,
        heap_after_bytes: row.heap_after_bytes,
        generation_bytes: row.generation_bytes.to_vec(),
        promoted_bytes: row.promoted_bytes,
    }
}

pub fn collections(selection: &Selection, page: &Page) -> Collections {
    let gc = selection.gc();
    let rows = gc.collections.iter().map(collection_row);
    let text = |row: &CollectionRow| {
        let generation = row.generation.map(|it| format!("gen {it}")).unwrap_or_default();
        format!("{generation} {} {}", row.reason, row.kind)
    };
    let (rows, count) = paging::page(rows.collect(), page, text, |row, column| match column {
        "time_us" => row.time_us.into(),
        "pid" => u64::from(row.pid).into(),
        "generation" => row.generation.map(u64::from).into(),
        "reason" => row.reason.as_str().into(),
        "kind" => row.kind.as_str().into(),
        "duration_us" => row.duration_us.into(),
        "pause_us" => row.pause_us.into(),
        "heap_before_bytes" => row.heap_before_bytes.into(),
        "heap_after_bytes" => row.heap_after_bytes.into(),
        "promoted_bytes" => row.promoted_bytes.into(),
        _ => Key::Absent,
    });
    let generations = gc.generations.iter().map(|total| Generation {
        generation: total.generation,
        count: total.count,
        pause_us: total.pause_us,
        max_pause_us: total.max_pause_us,
    });
    let query::Gc { pause_us, max_pause_us, pause_percent, .. } = gc;
    Collections {
        rows,
        count,
        generations: generations.collect(),
        pause_us,
        max_pause_us,
        pause_percent,
    }
}

pub fn collection(tracer: Tracer, pid: u32, number: u32) -> Option<CollectionDetail> {
    let all = Selection::all(tracer.recording);
    let mut numbered = all.collections().filter(|it| it.number == number);
    let (found, row) =
        numbered.find_map(|it| Some((it, all.collection_row(it))).filter(|it| it.1.pid == pid))?;
    Some(CollectionDetail {
        row: collection_row(&row),
        thread: found.thread,
        trace: tracer.trace(found.stack),
        pauses: found.pauses.iter().map(|it| (it.time_us, it.duration_us)).collect(),
    })
}

fn compilation_row(recording: &Recording, c: &Compilation) -> CompilationRow {
    CompilationRow {
        label: label(recording, query::Label::Frame(c.method)),
        tier: recording.texts[c.tier as usize].clone(),
        time_us: c.time_us,
        duration_us: c.duration_us,
        code_bytes: c.code_bytes.into(),
    }
}

/// The rows may be of one tier, and of one assembly.
pub fn compilations(
    selection: &Selection,
    [tier, assembly]: [Option<&str>; 2],
    page: &Page,
) -> Compilations {
    let rows = selection.compilations().map(|c| compilation_row(selection.recording(), &c));
    let rows = rows.filter(|row| {
        let module = Some(&*row.label.module).filter(|it| !it.is_empty()).unwrap_or(NO_ASSEMBLY);
        tier.is_none_or(|it| it == row.tier) && assembly.is_none_or(|it| it == module)
    });
    let text =
        |row: &CompilationRow| format!("{} {} {}", row.label.name, row.label.module, row.tier);
    let (rows, count) = paging::page(rows.collect(), page, text, |row, column| match column {
        "name" => row.label.name.as_str().into(),
        "tier" => row.tier.as_str().into(),
        "time_us" => row.time_us.into(),
        "duration_us" => row.duration_us.into(),
        "code_bytes" => row.code_bytes.into(),
        _ => Key::Absent,
    });
    let totals = |totals: Vec<query::JitTotal>| {
        let row = |total: query::JitTotal| JitTotal {
            name: total.name.to_owned(),
            count: total.count,
            duration_us: total.duration_us,
            code_bytes: total.code_bytes,
        };
        totals.into_iter().map(row).collect()
    };
    let jit = selection.jit();
    Compilations { rows, count, tiers: totals(jit.tiers), assemblies: totals(jit.assemblies) }
}

pub fn locks(wanted: &crate::page::wire::Selection, tracer: Tracer, page: &Page) -> Locks {
    let (selection, idle) = super::select_busy(tracer.recording, wanted);
    let recording = selection.recording();
    let locks = selection.locks();
    let waits = if wanted.metric == Metric::Wait { locks.wait_handles } else { locks.locks };
    let waiter = |site: &WaitSite| {
        let frames = || labels::of_stack(recording, site.stack.id);
        let own = frames().find(|&frame| frame.category(recording) == Category::Own);
        label(recording, own.or(frames().next()).unwrap_or(query::Label::NoStack))
    };
    let text = |site: &WaitSite| site.stack.leaf_first().collect::<Vec<_>>().join("\n");
    let (sites, count) = paging::page(waits.sites, page, text, |site, column| match column {
        "name" => waiter(site).name.as_str().into(),
        "count" => site.count.into(),
        "wait_us" => site.wait_us.into(),
        "max_wait_us" => site.max_wait_us.into(),
        _ => Key::Absent,
    });
    let rows = sites.iter().map(|site| LockRow {
        stack: site.stack.id,
        label: waiter(site),
        count: site.count,
        wait_us: site.wait_us,
        max_wait_us: site.max_wait_us,
        trace: tracer.trace(site.stack.id),
    });
    Locks { rows: rows.collect(), count, waits: waits.count, wait_us: waits.wait_us, idle }
}
