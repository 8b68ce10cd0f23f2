//! Faults that other profilers shipped.
