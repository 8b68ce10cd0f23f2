//! Queries over a Flarewalk recording.
