//! What Flarewalk knows of the .NET runtime: its profiling API, its events, the metadata of its
//! assemblies, and how C# spells what is in them.

pub mod bytes;
pub mod diagnostics;
pub mod events;
pub mod gc_heap;
pub mod heap_walk;
pub mod hresult;
pub mod image;
pub mod in_flight;
pub mod metadata;
pub mod names;
pub mod profiling;
pub mod task_events;
pub mod unwind_info;

pub use names::{signature, spelling};
