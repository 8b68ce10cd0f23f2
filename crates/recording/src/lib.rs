//! The model of a Flarewalk recording, and its file format (see `docs/format.md`).
//!
//! A [`Builder`] interns names and stacks and gathers records into [`Batch`]es. A [`Writer`] appends
//! each batch to a file as one chunk, and [`read`] joins the chunks into a [`Recording`].
//!
//! Invariant: every id in a [`Recording`] is in range and every stack's parent comes before it, so
//! its users may index without checks.

mod builder;
mod events;
mod excerpt;
mod file;
mod recording;
mod snapshot;
mod source;
mod tables;
mod whole;
mod window;

pub use builder::Builder;
pub use events::*;
pub use file::{Damage, FORMAT_VERSION, MAGIC, Opened, ReadError, Writer, read};
pub use recording::{Batch, InvalidBatch, Recording};
pub use snapshot::*;
pub use source::*;
pub use tables::*;
pub use window::Window;
