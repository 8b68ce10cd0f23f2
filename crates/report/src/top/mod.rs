//! What `top` draws, and the terminal that it draws on.

pub mod dashboard;
pub mod screen;
