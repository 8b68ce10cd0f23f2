//! The browser viewer: a local server, and the same page as one offline file.
//!
//! The page is built from `web/` into `assets/`. It asks the query engine, and gets only what it can
//! show. An exported file holds the recording, and that engine as WebAssembly.
//!
//! Invariant: text from a recording reaches the page only as JSON, never as markup.

mod checkouts;
mod export;
mod opening;
mod os;
mod page;
mod server;

pub use export::write_html;
pub use flarewalk_query::page::Named;
pub use opening::Opening;
pub use os::open_browser;
#[cfg(windows)]
#[doc(hidden)]
pub use os::press_ctrl_c;
pub use server::{Content, Opener, Server};
