//! The browser viewer: a local server, and the same page as one offline file.
//!
//! The page is built from `web/` into `assets/`. It asks the queries of `wire`, and gets only what
//! it can show. In an exported file, `web/src/offline` answers them in the browser instead.
//!
//! Invariant: text from a recording reaches the page only as JSON, never as markup.

mod checkouts;
mod export;
mod os;
mod page;
mod query;
mod server;
mod wire;

pub use export::write_html;
pub use os::open_browser;
#[cfg(windows)]
#[doc(hidden)]
pub use os::press_ctrl_c;
pub use query::Named;
pub use server::{Content, Opener, Server};
