//! pprof: a protobuf message, mostly gzipped, as `profile.proto` describes it.

mod message;
mod read;
mod write;

pub use read::{Error, could_start, read};
pub use write::{Column, Limits, write, write_parts};

/// The fields of `Profile`. Those of its parts are named where they are used.
mod field {
    pub const SAMPLE_TYPE: u32 = 1;
    pub const SAMPLE: u32 = 2;
    pub const MAPPING: u32 = 3;
    pub const LOCATION: u32 = 4;
    pub const FUNCTION: u32 = 5;
    pub const STRING: u32 = 6;
    pub const TIME_NANOS: u32 = 9;
    pub const DURATION_NANOS: u32 = 10;
    pub const PERIOD_TYPE: u32 = 11;
    pub const PERIOD: u32 = 12;
    pub const COMMENT: u32 = 13;
    pub const DEFAULT_SAMPLE_TYPE: u32 = 14;
}
