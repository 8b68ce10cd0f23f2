//! The overview of a folder.

wire! { Serialize:
    pub struct Gap {
        pub start_us: u64,
        pub end_us: u64,
        pub restarted: bool,
    }

    pub struct Peak {
        pub unix_s: u64,
        pub value: u64,
    }

    pub struct History {
        pub name: String,
        pub start_unix_us: u64,
        pub end_unix_us: u64,
        pub files: u64,
        pub bytes: u64,
        pub unfinished: bool,
        /// Where the first cell starts, in time since 1970.
        pub first_s: u64,
        pub step_s: u64,
        /// The highest second of each, if any was recorded.
        pub cells: Vec<Option<u64>>,
        pub peaks: Vec<Peak>,
        /// In time since 1970.
        pub gaps: Vec<Gap>,
        pub warnings: Vec<String>,
    }
}

impl From<&flarewalk_recording::Gap> for Gap {
    fn from(
        &flarewalk_recording::Gap { start_us, end_us, restarted }: &flarewalk_recording::Gap,
    ) -> Self {
        Self { start_us, end_us, restarted }
    }
}
