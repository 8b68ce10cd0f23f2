//! The library that Flarewalk preloads to see first calls.
