//! What the page is told about memory and heap snapshots.

use super::Change;

wire! { Serialize:
    pub struct SnapshotInfo {
        pub pid: u32,
        pub time_us: u64,
        pub pause_us: u64,
        pub objects: usize,
        /// Why objects are missing, in words that follow "because".
        pub partial: Option<String>,
        /// What it cannot show.
        pub note: Option<String>,
    }

    pub struct HeapType {
        pub id: u32,
        pub name: String,
        pub objects: u64,
        pub bytes: u64,
        pub retained_bytes: u64,
    }

    pub struct Heap {
        pub rows: Vec<HeapType>,
        pub count: usize,
        pub types: usize,
        pub objects: u64,
        pub bytes: u64,
        pub unrooted_bytes: u64,
    }

    pub struct Step {
        pub label: String,
        /// Of the type.
        pub name: String,
        pub objects: u64,
        /// Steps before this one are left out.
        pub after_gap: bool,
    }

    pub struct RootPath {
        pub root: String,
        pub steps: Vec<Step>,
        pub objects: u64,
        pub retained_bytes: u64,
    }

    pub struct RootPaths {
        pub paths: Vec<RootPath>,
        pub more: bool,
    }

    pub struct MemoryReading {
        pub time_us: u64,
        /// They add up to the resident size.
        pub parts: Vec<u64>,
    }

    pub struct ProcessMemory {
        pub pid: u32,
        pub readings: Vec<MemoryReading>,
        /// This and the rest are of the last reading: the name, the used bytes and the committed ones.
        pub generations: Vec<(String, u64, u64)>,
        pub limit_bytes: Option<u64>,
        pub container_bytes: Option<u64>,
    }

    pub struct Memory {
        pub part_names: Vec<String>,
        /// The largest first.
        pub processes: Vec<ProcessMemory>,
    }

    pub struct HeapChangeRow {
        pub name: String,
        pub objects: Change,
        pub bytes: Change,
        pub retained_bytes: Change,
    }

    pub struct HeapChanges {
        pub rows: Vec<HeapChangeRow>,
        pub count: usize,
        pub bytes: Change,
    }
}
