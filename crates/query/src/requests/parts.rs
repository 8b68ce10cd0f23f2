//! Where one request's time went.
//!
//! Many things can be true of a moment, such as an await in one branch and work in another. Each
//! moment goes to the first of them in the order of [`Rank`], so the parts add up to the duration.

use crate::rank::RankBy;
use crate::{Chain, Place, Selection};
use flarewalk_recording::{Awaits, Recording, Request, Sample, StackId, ThreadId, Wait, WaitKind};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use std::cmp::Reverse;
use std::ops::Range;

/// A turn on a thread that is shorter than this many sample periods is taken to run throughout.
const PERIODS_PER_GAP: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PartKind {
    Running,
    Awaiting,
    Lock,
    Blocked,
    Gc,
    Pool,
}

#[derive(Clone, Serialize)]
pub struct Part<'a> {
    pub kind: PartKind,
    /// Such as `awaiting Stock.GetAsync`.
    pub what: String,
    pub duration_us: u64,
    #[serde(flatten)]
    pub place: Place<'a>,
    pub stack: Option<Chain<'a>>,
}

/// An unbroken stretch of one part.
#[derive(Clone)]
pub struct Piece {
    /// From the request's start.
    pub span_us: Range<u64>,
    /// Its place among the parts.
    pub part: usize,
    pub thread: Option<ThreadId>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Paused,
    Locked,
    Waiting,
    Running,
    Stalled,
    Queued,
    Calling,
    Awaiting,
    Unseen,
}

#[derive(Clone)]
struct Claim {
    rank: Rank,
    /// In the recording's time, which may begin after the request does.
    span: Range<i128>,
    thread: Option<ThreadId>,
    stack: Option<StackId>,
    /// The text of a call, or for an await 1 if it mostly waits for a callee's.
    detail: u32,
}

#[derive(Default)]
struct Records<'a> {
    samples: Vec<Sample>,
    waits: Vec<&'a Wait>,
    awaits: Vec<&'a Awaits>,
}

/// What some requests' labels are on.
pub struct Breakdowns<'a> {
    recording: &'a Recording,
    records: FxHashMap<u64, Records<'a>>,
    /// The end, the start and the process of each, sorted.
    pauses: Vec<(u64, u64, u32)>,
}

fn span(time_us: u64, duration_us: u64) -> Range<i128> {
    time_us.into()..i128::from(time_us) + i128::from(duration_us)
}

fn claim(rank: Rank, span: Range<i128>, thread: Option<ThreadId>, stack: Option<StackId>) -> Claim {
    Claim { rank, span, thread, stack, detail: 0 }
}

impl<'a> Selection<'a> {
    /// No filter takes anything from a request's own time.
    pub fn breakdowns(&self, requests: &[&Request]) -> Breakdowns<'a> {
        let recording = self.recording;
        let mut records: FxHashMap<_, _> =
            requests.iter().map(|it| (it.id, Records::default())).collect();
        let id = |stack| recording.labels_of(stack).request;
        for sample in recording.samples.iter().filter(|sample| id(sample.stack) != 0) {
            records.entry(id(sample.stack)).and_modify(|its| its.samples.push(sample));
        }
        recording
            .waits
            .iter()
            .for_each(|it| _ = records.entry(id(it.stack)).and_modify(|its| its.waits.push(it)));
        recording
            .awaits
            .iter()
            .for_each(|it| _ = records.entry(id(it.stack)).and_modify(|its| its.awaits.push(it)));
        let pauses = recording.collections.iter().flat_map(|collection| {
            let process = recording.threads[collection.thread as usize].process;
            collection
                .pauses
                .iter()
                .map(move |it| (it.time_us.saturating_add(it.duration_us), it.time_us, process))
        });
        let mut pauses: Vec<_> = pauses.collect();
        pauses.sort_unstable();
        Breakdowns { recording, records, pauses }
    }
}

impl<'a> Breakdowns<'a> {
    /// Longest first, and their pieces in order of time.
    pub fn of(&self, request: &Request) -> (Vec<Part<'a>>, Vec<Piece>) {
        let whole =
            i128::from(request.end_us) - i128::from(request.duration_us)..request.end_us.into();
        let claims = self.claims(request, &whole);
        let edges = claims.iter().flat_map(|it| [it.span.start, it.span.end]);
        let mut edges: Vec<_> = edges.map(|edge| edge.clamp(whole.start, whole.end)).collect();
        edges.sort_unstable();
        edges.dedup();

        let (mut parts, mut pieces) = (Vec::<Part>::new(), Vec::<Piece>::new());
        for step in edges.windows(2) {
            let open: Vec<_> = claims.iter().filter(|it| it.span.contains(&step[0])).collect();
            let Some(&first) = open.iter().min_by_key(|it| it.rank) else { continue };
            let found = self.part(first, &open);
            let is_it =
                |part: &Part| (&part.what, part.place.line) == (&found.what, found.place.line);
            let part = parts.iter().position(is_it).unwrap_or(parts.len());
            parts.extend((part == parts.len()).then_some(found));
            let span_us = (step[0] - whole.start) as u64..(step[1] - whole.start) as u64;
            parts[part].duration_us += span_us.end - span_us.start;
            match pieces.last_mut() {
                Some(last) if (last.part, last.thread) == (part, first.thread) => {
                    last.span_us.end = span_us.end
                }
                _ => pieces.push(Piece { span_us, part, thread: first.thread }),
            }
        }
        let mut parts: Vec<_> = parts.into_iter().enumerate().collect();
        parts.rank_by(|(_, part)| Reverse(part.duration_us));
        for piece in &mut pieces {
            piece.part = parts.iter().position(|(was, _)| *was == piece.part).unwrap_or(0);
        }
        (parts.into_iter().map(|(_, part)| part).collect(), pieces)
    }

    fn claims(&self, request: &Request, whole: &Range<i128>) -> Vec<Claim> {
        /// A file may give one request any number of records.
        const MOST: usize = 2000;
        let none = Records::default();
        let Records { samples, waits, awaits } = self.records.get(&request.id).unwrap_or(&none);
        let mut claims = vec![claim(Rank::Unseen, whole.clone(), None, None)];
        for phase in request.phases.iter().take(MOST) {
            let start = whole.end - i128::from(phase.before_us);
            let span = start..start + i128::from(phase.duration_us);
            match (phase.thread, phase.call) {
                (Some(thread), _) => self.add_turn(request, thread, span, samples, &mut claims),
                (None, Some(detail)) => {
                    claims.push(Claim { detail, ..claim(Rank::Calling, span, None, None) })
                }
                (None, None) => claims.push(claim(Rank::Queued, span, None, None)),
            }
        }
        // The turn that a request never ends is not told of.
        for it in samples.iter().rev().take(MOST).filter(|_| request.unfinished) {
            let rank = if it.blocked { Rank::Stalled } else { Rank::Running };
            claims.push(claim(
                rank,
                span(it.time_us, it.wall_us.into()),
                Some(it.thread),
                Some(it.stack),
            ));
        }
        claims.extend(waits.iter().filter(|wait| !wait.spinning).take(MOST).map(|it| {
            let rank = if it.kind() == WaitKind::Lock { Rank::Locked } else { Rank::Waiting };
            claim(rank, span(it.time_us, it.duration_us), Some(it.thread), Some(it.stack))
        }));
        claims.extend(awaits.iter().take(MOST).map(|it| Claim {
            detail: (it.duration_us < it.span_us / 2).into(),
            ..claim(Rank::Awaiting, span(it.time_us, it.span_us), None, Some(it.stack))
        }));
        let later =
            &self.pauses[self.pauses.partition_point(|it| i128::from(it.0) <= whole.start)..];
        let during = later.iter().take_while(|it| it.1 < request.end_us).take(MOST);
        claims.extend(during.filter(|it| it.2 == request.process).map(|&(end_us, start_us, _)| {
            claim(Rank::Paused, start_us.into()..end_us.into(), None, None)
        }));
        claims
    }

    /// A thread runs for as long as its samples keep coming. In a longer gap it is blocked.
    fn add_turn(
        &self,
        request: &Request,
        thread: ThreadId,
        turn: Range<i128>,
        samples: &[Sample],
        claims: &mut Vec<Claim>,
    ) {
        let rate_hz = self.recording.processes[request.process as usize].rate_hz;
        let gap = i128::from(PERIODS_PER_GAP * 1_000_000 / u64::from(rate_hz.clamp(1, 250)));
        let span_of = |it: &Sample| span(it.time_us, it.wall_us.into());
        let is_within = |it: &&Sample| {
            it.thread == thread && span_of(it).start < turn.end && span_of(it).end > turn.start
        };
        let (blocked, mut running): (Vec<&Sample>, Vec<_>) =
            samples.iter().filter(is_within).partition(|it| it.blocked);
        running.sort_by_key(|it| span_of(it).end);
        let mut weights = FxHashMap::<StackId, u64>::default();
        running.iter().for_each(|it| *weights.entry(it.stack).or_default() += u64::from(it.cpu_us));
        let hottest = weights.into_iter().max_by_key(|&(stack, us)| (us, stack)).map(|it| it.0);

        let mut run = turn.start..turn.start;
        let spans = running.iter().map(|it| span_of(it)).chain(std::iter::once(turn.end..turn.end));
        for Range { start, end } in spans {
            if start - run.end > gap {
                let stall = run.end..start;
                let overlap = |it: &&&Sample| {
                    span_of(it).end.min(stall.end) - span_of(it).start.max(stall.start)
                };
                let seen = blocked.iter().max_by_key(overlap).filter(|it| overlap(it) > 0);
                claims.push(claim(
                    Rank::Stalled,
                    stall.clone(),
                    Some(thread),
                    seen.map(|it| it.stack),
                ));
                claims.push(claim(Rank::Running, run, Some(thread), hottest));
                run = start..start;
            }
            run.end = end.min(turn.end).max(run.end);
        }
        claims.push(claim(Rank::Running, run, Some(thread), hottest));
    }

    /// Of the awaits that are for no other one, that which ends last holds the request up.
    fn innermost(&self, open: &[&Claim]) -> Option<StackId> {
        let recording = self.recording;
        let awaits = || {
            open.iter()
                .filter(|it| it.rank == Rank::Awaiting)
                .filter_map(|it| Some((it, it.stack?)))
        };
        let method = |stack| recording.stacks[stack as usize].frame;
        let callers = awaits().flat_map(|(_, stack)| {
            recording
                .walk(stack)
                .map(|entry| entry.frame)
                .filter(move |&frame| frame != method(stack))
        });
        let callers: FxHashSet<_> = callers.collect();
        let fitness = |&(it, stack): &(&&Claim, StackId)| {
            let is_own = Chain::new(recording, stack).own_entry().is_some();
            (it.detail == 0, !callers.contains(&method(stack)), is_own, it.span.end)
        };
        awaits().max_by_key(fitness).map(|(_, stack)| stack)
    }

    fn part(&self, first: &Claim, open: &[&Claim]) -> Part<'a> {
        let is_awaited = matches!(first.rank, Rank::Calling | Rank::Awaiting);
        let stack = if is_awaited { self.innermost(open) } else { first.stack };
        let stack = stack.map(|stack| Chain::new(self.recording, stack));
        let method = stack.and_then(Chain::short_name);
        let within = method.as_ref().map_or(String::new(), |name| format!(" in {name}"));
        let (kind, what) = match first.rank {
            Rank::Paused => (PartKind::Gc, "paused by the GC".into()),
            Rank::Locked => (PartKind::Lock, format!("waiting for a lock{within}")),
            Rank::Waiting | Rank::Stalled => (PartKind::Blocked, format!("blocked{within}")),
            Rank::Running => (PartKind::Running, "running".into()),
            Rank::Queued => (PartKind::Pool, "waiting for a pool thread".into()),
            Rank::Calling => (
                PartKind::Awaiting,
                format!("awaiting {}{within}", self.recording.texts[first.detail as usize]),
            ),
            Rank::Awaiting | Rank::Unseen => (
                PartKind::Awaiting,
                format!("awaiting {}", method.as_deref().unwrap_or("[not seen]")),
            ),
        };
        let place =
            stack.filter(|_| kind != PartKind::Running).map(Chain::own_place).unwrap_or_default();
        Part { kind, what, duration_us: 0, place, stack }
    }
}
