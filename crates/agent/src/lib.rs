//! The library that Flarewalk loads into a .NET process.
