//! What the start page is told.

use super::{Activity, Methods};

wire! { Serialize:
    pub struct Hello {
        pub start_page: bool,
        pub folder: bool,
        pub windows: bool,
        pub max_rate_hz: u32,
        pub settings: Option<String>,
    }

    pub struct Entry {
        pub name: String,
        pub path: String,
        /// Absent for a folder.
        pub bytes: Option<u64>,
        pub modified_unix_s: u64,
    }

    pub struct Folder {
        pub path: String,
        pub parent: Option<String>,
        pub entries: Vec<Entry>,
        /// The file that was named, if the path was not a folder's.
        pub file: Option<String>,
    }

    #[derive(serde::Deserialize)]
    pub struct RunningProcess {
        pub pid: u32,
        pub runtime_version: Option<String>,
        pub command: Vec<String>,
    }

    #[derive(Copy)]
    pub enum Phase { Recording, Stopping, Ended }

    pub struct Preview {
        pub finished: bool,
        pub samples: usize,
        pub activity: Activity,
        pub methods: Methods,
    }

    pub struct Status {
        pub phase: Phase,
        /// The same recording as a command, to run by hand.
        pub command: Vec<String>,
        pub attached: bool,
        pub file: String,
        pub file_bytes: u64,
        pub elapsed_us: u64,
        pub exit_code: Option<i32>,
        /// The user ended it.
        pub stopped: bool,
        /// The end of what the recorder and its target wrote.
        pub output: String,
        pub preview: Option<Preview>,
    }
}
