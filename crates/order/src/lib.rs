//! Linker order files from a run of an instrumented program.
