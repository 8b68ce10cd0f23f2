//! The answers about requests and about locks' holders.

use super::Trace;

wire! { Serialize:
    pub struct EndpointRow {
        pub name: String,
        pub count: u64,
        pub errors: u64,
        pub p50_us: u64,
        pub p99_us: u64,
        pub max_us: u64,
        pub cpu_us: u64,
        pub alloc_bytes: u64,
        pub exceptions: u64,
    }

    pub struct Endpoints {
        pub rows: Vec<EndpointRow>,
        pub count: usize,
        pub cpu_us: u64,
    }

    pub struct RequestDot {
        pub id: u64,
        pub trace_id: Option<String>,
        pub endpoint: String,
        pub status: Option<u32>,
        pub failed: bool,
        pub unfinished: bool,
        pub start_us: u64,
        pub duration_us: u64,
    }

    pub struct PartRow {
        pub kind: String,
        pub what: String,
        pub duration_us: u64,
        pub place: Option<String>,
        pub trace: Option<Trace>,
    }

    pub struct Requests {
        /// Slowest first.
        pub dots: Vec<RequestDot>,
        pub count: u64,
        /// For a single endpoint, where its slow requests spend more, and what a typical one spends there.
        pub differences: Vec<(PartRow, u64)>,
    }

    /// Its times count from the request's start.
    pub struct PieceRow {
        pub from_us: u64,
        pub to_us: u64,
        pub part: usize,
        pub thread: Option<u32>,
    }

    pub struct RequestDetail {
        pub request: RequestDot,
        pub parts: Vec<PartRow>,
        pub pieces: Vec<PieceRow>,
    }

    pub struct PartyRow {
        pub name: String,
        pub wait_us: u64,
        /// That of its longest stretch.
        pub thread: u32,
        pub trace: Trace,
    }

    pub struct HeldLock {
        pub name: String,
        pub count: u64,
        pub wait_us: u64,
        pub max_wait_us: u64,
        pub longest_at_us: u64,
        /// The thread of that wait.
        pub waiter: u32,
        pub holders: Vec<PartyRow>,
    }

    pub struct Holders {
        pub locks: Vec<HeldLock>,
        pub count: usize,
        pub deadlocks: Vec<String>,
    }
}
