//! Views of a recording for the terminal.
