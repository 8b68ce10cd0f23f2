//! Profile formats that Flarewalk reads and writes.
