//! The model of a Flarewalk recording, and its file format (see `docs/format.md`).
//!
//! A [`Builder`] interns names and stacks and gathers records. A [`Segmenter`] turns those into the
//! [`Batch`]es of self-contained segments, and a [`Writer`] appends each batch to a file as one chunk.
//! A [`Merger`] joins segments into a [`Recording`], which is what [`read`] does with a file.
//! An [`Archive`] does it with any range of many files.
//!
//! Invariant: every id in a [`Recording`] is in range and every stack's parent comes before it, so
//! its users may index without checks.

mod archive;
mod batch;
mod builder;
mod events;
mod file;
mod footprint;
mod ids;
mod merge;
mod outline;
mod recording;
mod requests;
mod runtime_work;
mod samples;
mod segment;
mod snapshot;
mod source;
mod tables;
mod window;

pub use archive::{Archive, ArchiveError, is_archived};
pub use batch::{Batch, Segment};
pub use builder::Builder;
pub use events::*;
pub use file::{
    Damage, FORMAT_VERSION, MAGIC, Opened, ReadError, Reader, Writer, each_batch, read,
};
pub use footprint::*;
pub use ids::{Record, Table};
pub use merge::{InvalidBatch, Merger};
pub use outline::{Outline, Outliner, SECOND_US, Second};
pub use recording::Recording;
pub use requests::*;
pub use runtime_work::RuntimeWork;
pub use samples::{Block, Samples};
pub use segment::{Carrier, Segmenter};
pub use snapshot::*;
pub use source::*;
pub use tables::*;
pub use window::Window;
