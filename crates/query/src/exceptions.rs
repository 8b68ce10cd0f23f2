//! What was thrown, where, and who caught it.

use crate::rank::RankBy;
use crate::{Chain, Place, Selection, sum};
use flarewalk_recording::Exception;
use serde::Serialize;
use std::cmp::Reverse;

#[derive(Clone, Serialize)]
pub struct ExceptionType<'a> {
    #[serde(rename = "type")]
    pub type_name: &'a str,
    pub count: u64,
    pub rethrows: u64,
    pub unhandled: u64,
}

/// Throws of one type from one stack that met the same end.
#[derive(Clone, Serialize)]
pub struct ExceptionSite<'a> {
    #[serde(rename = "type")]
    pub type_name: &'a str,
    pub count: u64,
    pub rethrows: u64,
    /// The first throw's message.
    pub message: Option<&'a str>,
    pub distinct_messages: usize,
    pub catcher: Option<&'a str>,
    pub unhandled: bool,
    pub first_us: u64,
    /// The OS ids of the threads that threw.
    pub threads: Vec<u32>,
    #[serde(flatten)]
    pub place: Place<'a>,
    pub stack: Chain<'a>,
}

#[derive(Clone, Serialize)]
pub struct Exceptions<'a> {
    pub count: u64,
    pub rethrows: u64,
    pub unhandled: u64,
    pub types: Vec<ExceptionType<'a>>,
    /// Unhandled ones come first.
    pub sites: Vec<ExceptionSite<'a>>,
}

impl<'a> Selection<'a> {
    /// The selected records, of which each stands for its `count` of throws.
    pub fn throws(&self) -> impl Iterator<Item = &'a Exception> {
        (self.recording.exceptions.iter())
            .filter(|e| self.has_time(e.time_us))
            .filter(|e| self.has_site(e.thread, e.stack, Some(e.type_name)))
    }

    pub fn exceptions(&self) -> Exceptions<'a> {
        let site =
            |e: &Exception| (e.type_name, self.chain_by_line(e.stack).id, e.catcher, e.unhandled);
        let unhandled =
            |throws: &[&Exception]| throws.iter().filter(|e| e.unhandled).count() as u64;
        let mut throws: Vec<_> = self.throws().collect();
        throws.sort_by_key(|e| (site(e), e.time_us));

        let mut types: Vec<_> = (throws.chunk_by(|a, b| a.type_name == b.type_name))
            .map(|throws| ExceptionType {
                type_name: self.text(throws[0].type_name),
                count: count(throws),
                rethrows: rethrows(throws),
                unhandled: unhandled(throws),
            })
            .collect();
        types.rank_by(|row| Reverse(row.count));
        let groups = throws.chunk_by(|a, b| site(a) == site(b));
        let mut sites: Vec<_> = groups.map(|throws| self.exception_site(throws)).collect();
        sites.rank_by(|row| Reverse((row.unhandled, row.count)));
        Exceptions {
            count: count(&throws),
            rethrows: rethrows(&throws),
            unhandled: unhandled(&throws),
            types,
            sites,
        }
    }

    fn exception_site(&self, throws: &[&Exception]) -> ExceptionSite<'a> {
        let (recording, first) = (self.recording, throws[0]);
        ExceptionSite {
            type_name: self.text(first.type_name),
            count: count(throws),
            rethrows: rethrows(throws),
            message: first.message.map(|id| self.text(id)),
            distinct_messages: distinct(throws.iter().filter_map(|e| e.message)).len(),
            catcher: first.catcher.map(|id| recording.frames[id as usize].name.as_str()),
            unhandled: first.unhandled,
            first_us: first.time_us,
            threads: distinct(throws.iter().map(|e| recording.threads[e.thread as usize].os_id)),
            place: self.chain_by_line(first.stack).place(),
            stack: self.chain_by_line(first.stack),
        }
    }
}

fn count(throws: &[&Exception]) -> u64 {
    sum(throws.iter().map(|throw| throw.count()))
}

fn rethrows(throws: &[&Exception]) -> u64 {
    sum(throws.iter().map(|throw| throw.rethrows))
}

fn distinct(ids: impl Iterator<Item = u32>) -> Vec<u32> {
    ids.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}
