//! Requests, and the labels that tie other records to them.
//!
//! The field tags are the file format. Add tags; never change or reuse one.

use crate::tables::{ProcessId, TextId, ThreadId};
use prost::Message;

/// What a thread worked for.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
pub struct Labels {
    /// Absent before routing, and then that of the request.
    #[prost(uint32, optional, tag = "1")]
    pub endpoint: Option<TextId>,
    /// The names of the open spans, outermost first, with ` > ` between them.
    #[prost(uint32, optional, tag = "2")]
    pub span: Option<TextId>,
    /// 0 for a record that sums the events of many.
    #[prost(uint64, tag = "3")]
    pub request: u64,
}

/// A request that keeps its detail. A span that is part of no request counts as one.
#[derive(Clone, PartialEq, Message)]
pub struct Request {
    #[prost(uint64, tag = "1")]
    pub end_us: u64,
    #[prost(uint32, tag = "2")]
    pub process: ProcessId,
    #[prost(uint64, tag = "3")]
    pub id: u64,
    #[prost(uint32, tag = "4")]
    pub endpoint: TextId,
    #[prost(uint64, tag = "5")]
    pub duration_us: u64,
    /// 0 for a span, and for a request that is unfinished.
    #[prost(uint32, tag = "6")]
    pub status: u32,
    #[prost(bool, tag = "7")]
    pub failed: bool,
    /// In hexadecimal, or empty.
    #[prost(string, tag = "8")]
    pub trace_id: String,
    /// How many requests it stands for in the fair sample, or 0 if it was kept for another reason.
    #[prost(float, tag = "9")]
    pub weight: f32,
    /// It was still under way at `end_us`, when the recording ended.
    #[prost(bool, tag = "10")]
    pub unfinished: bool,
    #[prost(message, repeated, tag = "11")]
    pub phases: Vec<Phase>,
    /// Its own span in that trace or, without one, its caller's. In hexadecimal, or empty.
    #[prost(string, tag = "12")]
    pub span_id: String,
}

/// A stretch of a request: on a thread, in an outgoing call or, with neither, in the thread pool's queue.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Phase {
    /// From its start to the request's end.
    #[prost(uint64, tag = "1")]
    pub before_us: u64,
    #[prost(uint64, tag = "2")]
    pub duration_us: u64,
    #[prost(uint32, optional, tag = "3")]
    pub thread: Option<ThreadId>,
    /// Its method and its host.
    #[prost(uint32, optional, tag = "4")]
    pub call: Option<TextId>,
}

/// The requests of one endpoint that ended in the quarter of a second up to `time_us`, and kept no detail.
#[derive(Clone, PartialEq, Message)]
pub struct Served {
    #[prost(uint64, tag = "1")]
    pub time_us: u64,
    #[prost(uint32, tag = "2")]
    pub process: ProcessId,
    #[prost(uint32, tag = "3")]
    pub endpoint: TextId,
    #[prost(uint64, tag = "4")]
    pub failures: u64,
    /// Each is rounded to its six leading bits, and has a count at the same place in `counts`.
    #[prost(uint64, repeated, tag = "5")]
    pub durations_us: Vec<u64>,
    #[prost(uint64, repeated, tag = "6")]
    pub counts: Vec<u64>,
}
