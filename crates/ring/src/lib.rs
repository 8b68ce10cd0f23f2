//! The shared memory between Flarewalk's agent and its collector.
