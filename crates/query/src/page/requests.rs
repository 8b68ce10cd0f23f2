//! Endpoints, requests over time, one request's timeline, and locks with their holders.

use super::paging::{self, Key};
use super::traces::Tracer;
use crate::page::wire::*;
use crate::{self as query, Selection};
use flarewalk_recording::{Recording, Request};

/// Half are the slowest, and half are spread over the rest.
const MAX_DOTS: usize = 4000;
const MAX_LOCKS: usize = 50;
const MAX_PARTIES: usize = 5;

fn dot(recording: &Recording, request: &Request) -> RequestDot {
    let query::RequestRow {
        id,
        trace_id,
        endpoint,
        status,
        failed,
        unfinished,
        start_us,
        duration_us,
    } = query::RequestRow::new(recording, request);
    let (trace_id, endpoint) = (trace_id.map(str::to_owned), endpoint.to_owned());
    RequestDot { id, trace_id, endpoint, status, failed, unfinished, start_us, duration_us }
}

fn part(part: &query::Part, tracer: Tracer) -> PartRow {
    let kind = serde_json::json!(part.kind).as_str().unwrap_or_default().to_owned();
    let trace = part.stack.map(|stack| tracer.trace(stack.id));
    PartRow {
        kind,
        what: part.what.clone(),
        duration_us: part.duration_us,
        place: part.place.words(),
        trace,
    }
}

pub fn endpoints(selection: &Selection, page: &Page) -> Endpoints {
    let row = |it: query::Endpoint| {
        let query::Endpoint {
            name,
            count,
            errors,
            p50_us,
            p99_us,
            max_us,
            cpu_us,
            alloc_bytes,
            exceptions,
        } = it;
        EndpointRow {
            name: name.to_owned(),
            count,
            errors,
            p50_us,
            p99_us,
            max_us,
            cpu_us,
            alloc_bytes,
            exceptions,
        }
    };
    let key = |row: &EndpointRow, column: &str| match column {
        "name" => row.name.as_str().into(),
        "count" => row.count.into(),
        "errors" => row.errors.into(),
        "p50_us" => row.p50_us.into(),
        "p99_us" => row.p99_us.into(),
        "max_us" => row.max_us.into(),
        "alloc_bytes" => row.alloc_bytes.into(),
        "exceptions" => row.exceptions.into(),
        "cpu_us" => row.cpu_us.into(),
        _ => Key::Absent,
    };
    let rows = selection.endpoints().into_iter().map(row).collect();
    let (rows, count) = paging::page(rows, page, |row| row.name.clone(), key);
    Endpoints { rows, count, cpu_us: selection.total(query::Metric::Cpu) }
}

pub fn requests(selection: &Selection, tracer: Tracer) -> Requests {
    let all = selection.requests();
    let (slowest, rest) = all.split_at(all.len().min(MAX_DOTS / 2));
    let shown = slowest.iter().chain(rest.iter().step_by(rest.len().div_ceil(MAX_DOTS / 2).max(1)));
    let endpoints = selection.endpoints();
    let tails = selection.tails(if endpoints.len() == 1 { &endpoints } else { &[] });
    let differences = tails.iter().flat_map(|tail| &tail.differences);
    Requests {
        dots: shown.map(|request| dot(selection.recording(), request)).collect(),
        count: query::sum(endpoints.iter().map(|endpoint| endpoint.count)),
        differences: differences.map(|it| (part(&it.part, tracer), it.typical_us)).collect(),
    }
}

pub fn request(recording: &Recording, tracer: Tracer, id: u64) -> Result<RequestDetail, String> {
    let request =
        recording.requests.iter().find(|it| it.id == id).ok_or("there is no such request")?;
    let (parts, pieces) = Selection::all(recording).breakdowns(&[request]).of(request);
    let piece = |it: query::Piece| PieceRow {
        from_us: it.span_us.start,
        to_us: it.span_us.end,
        part: it.part,
        thread: it.thread,
    };
    Ok(RequestDetail {
        request: dot(recording, request),
        parts: parts.iter().map(|it| part(it, tracer)).collect(),
        pieces: pieces.into_iter().map(piece).collect(),
    })
}

pub fn holders(selection: &Selection, tracer: Tracer) -> Holders {
    let party = |it: &query::Party| PartyRow {
        name: it.name.clone(),
        wait_us: it.wait_us,
        thread: it.longest.thread,
        trace: tracer.trace(it.stack.id),
    };
    let row = |lock: &query::Lock| HeldLock {
        name: lock.name.clone(),
        count: lock.count,
        wait_us: lock.wait_us,
        max_wait_us: lock.max_wait_us,
        longest_at_us: lock.longest.time_us,
        waiter: lock.longest.thread,
        holders: lock.holders.iter().take(MAX_PARTIES).map(party).collect(),
    };
    let (locks, deadlocks) = (selection.by_lock(), selection.deadlocks());
    Holders {
        locks: locks.iter().take(MAX_LOCKS).map(row).collect(),
        count: locks.len(),
        deadlocks: deadlocks.iter().map(|cycle| query::describe_deadlock(cycle)).collect(),
    }
}
