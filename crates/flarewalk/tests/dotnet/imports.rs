//! Nothing may be imported that Windows Server 2016 lacks, or the file does not load there at all.

use crate::support::*;
use object::Object;
use std::collections::BTreeSet;

/// A function is added only after a look at the oldest system that its documentation names.
const KNOWN: &str = include_str!("imports.txt");

#[test]
fn every_import_is_known_to_be_in_server_2016() {
    let sandbox = Sandbox::new();
    sandbox.flarewalk("order --hook .").run().success();
    let agent = sandbox.flarewalk("env --format plain").run().success().text("COR_PROFILER_PATH");
    let mut known = BTreeSet::new();
    for (library, names) in KNOWN.split("\n\n").filter_map(|part| part.split_once(':')) {
        known.extend(names.split_whitespace().map(|name| format!("{library} {name}")));
    }
    let mut unknown = BTreeSet::new();
    for path in [binary().into(), agent.into(), sandbox.path("flarewalk-order.dll")] {
        let bytes = std::fs::read(path).unwrap();
        let imports = object::read::pe::PeFile64::parse(&*bytes).unwrap().imports().unwrap();
        assert!(imports.len() > 10);
        let text = String::from_utf8_lossy;
        let named = imports
            .iter()
            .map(|it| format!("{} {}", text(it.library()).to_lowercase(), text(it.name())));
        unknown.extend(named.filter(|name| !known.contains(name)));
    }
    assert!(unknown.is_empty(), "{unknown:#?}");
}
