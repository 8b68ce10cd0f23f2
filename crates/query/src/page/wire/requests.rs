//! What the page asks.

use crate::GroupBy;

wire! { Deserialize:
    #[derive(Copy, Eq, serde::Serialize)]
    pub enum Metric {
        Cpu, Wall, Lock, Wait, Alloc, Objects, Live, Exceptions, Calls, CallTime, Await, Blocking,
        NativeAlloc, NativeLive,
    }

    #[derive(Default)]
    pub struct Filter {
        pub from_us: Option<u64>,
        pub to_us: Option<u64>,
        pub threads: Option<Vec<u32>>,
        #[serde(default)]
        pub endpoint: Option<String>,
        #[serde(default)]
        pub request: Option<u64>,
    }

    pub struct Selection {
        pub filter: Filter,
        pub metric: Metric,
        pub own_code: bool,
        #[serde(default)]
        pub fold_tasks: bool,
        #[serde(default)]
        pub group_by: GroupBy,
        /// Whether idleness counts.
        #[serde(default)]
        pub idle: bool,
        pub type_name: Option<String>,
    }

    pub struct Page {
        /// A field of the rows. Any other name leaves them in the query layer's order.
        pub sort: String,
        pub descending: bool,
        pub search: String,
        pub limit: usize,
    }

    pub struct TreeView {
        pub inverted: bool,
        /// Paths of label ids, below which the tree is wanted in as much detail as at its root.
        pub zooms: Vec<Vec<u32>>,
        pub min_share: f64,
        pub search: String,
        /// Whether the paths to what matches are wanted, however small.
        #[serde(default)]
        pub reveal: bool,
    }

    #[serde(tag = "kind")]
    pub enum Query {
        Overview,
        Activity { filter: Filter, buckets: u16 },
        Tree { selection: Selection, view: TreeView },
        Methods { selection: Selection, page: Page, min_share: f64 },
        Neighbours { selection: Selection, label: u32 },
        Types { filter: Filter, page: Page },
        Exceptions { filter: Filter, page: Page },
        Throws { filter: Filter, type_name: String, buckets: u16 },
        Collections { filter: Filter, page: Page },
        Collection { pid: u32, number: u32 },
        Compilations { filter: Filter, tier: Option<String>, assembly: Option<String>, page: Page },
        Locks { selection: Selection, page: Page },
        Categories { filter: Filter },
        Threads { filter: Filter },
        Changes { selection: Selection, before: bool, view: TreeView, page: Page },
        Lanes { filter: Filter, buckets: u16 },
        Chart { selection: Selection, thread: u32, exact: bool, buckets: u16 },
        Lines { selection: Selection, label: Option<u32>, file: Option<u32>, page: Page },
        Source { file: u32 },
        Heap { snapshot: u32, page: Page },
        Paths { snapshot: u32, type_id: u32 },
        HeapChanges { page: Page },
        Memory { filter: Filter },
        Findings,
        Endpoints { filter: Filter, page: Page },
        Requests { filter: Filter },
        Request { id: u64 },
        Holders { filter: Filter },
    }

    #[derive(Copy)]
    pub enum AllocationMode { Off, Sampled, Exact }

    pub enum Target {
        Command(String),
        Pid(u32),
    }

    pub struct Launch {
        pub target: Target,
        /// Where it runs, and where the file goes.
        pub folder: String,
        pub alloc: AllocationMode,
        pub live: bool,
        #[serde(default)]
        pub heap: bool,
        #[serde(default)]
        pub awaits: bool,
        #[serde(default)]
        pub requests: bool,
        #[serde(default)]
        pub native_alloc: bool,
        #[serde(default)]
        pub embed_source: bool,
        pub calls: Vec<String>,
        pub rate_hz: Option<u32>,
        pub seconds: Option<u32>,
    }
}
