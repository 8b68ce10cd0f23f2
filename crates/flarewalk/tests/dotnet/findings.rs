//! Each finding has a program that triggers it.
