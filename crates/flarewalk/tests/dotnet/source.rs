//! Inlined frames, source lines, and names as written.
