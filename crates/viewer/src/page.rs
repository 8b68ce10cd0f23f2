//! The page's markup, round the bundle that `npm run build` makes from `web/`.

pub const SCRIPT: &str = include_str!("../assets/viewer.js");
pub const STYLE: &str = include_str!("../assets/viewer.css");

/// The query engine, which `cargo xtask wasm` builds.
pub const ENGINE: &[u8] = include_bytes!("../assets/query.wasm");

/// Leaves the head open.
pub const HEAD: &str = r##"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Flarewalk</title>
<link rel="icon" href="data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E%3Cpath fill='%23f5832a' d='M0 11h16v4H0zM2 6h10v4H2zM5 1h4v4H5z'/%3E%3C/svg%3E">
"##;

/// Starts the body.
pub const BODY: &str = "<body>\n<noscript>The Flarewalk viewer needs JavaScript.</noscript>\n";

#[cfg(test)]
mod tests {
    #[test]
    fn the_bundle_can_stand_inside_its_element() {
        for ending in ["</script", "</style", "<!--"] {
            assert!(!super::SCRIPT.contains(ending) && !super::STYLE.contains(ending), "{ending}");
        }
    }
}
