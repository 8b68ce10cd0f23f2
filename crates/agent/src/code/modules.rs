//! Tells the collector of managed modules as they come and go.

use super::{source, unloads};
use crate::output::send;
use crate::{lock, os, runtime};
use flarewalk_clr::image::{HEADER_BYTES, Headers};
use flarewalk_clr::profiling::{Info, Module, ModuleInfo};
use flarewalk_protocol::Message;
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;

/// Larger metadata would crowd the ring. The collector reads it from the process instead.
const MAX_COPIED_METADATA: usize = 16 << 20;

static APP_DOMAIN: Mutex<String> = Mutex::new(String::new());

pub fn loaded(module: Module) {
    if let Some(info) = runtime::in_callback().filter(|_| os::is_recording()) {
        describe(info, module);
    }
}

pub fn unloading(module: Module) {
    unloads::module_announced();
    source::forget_modules();
    send(&Message::ModuleUnloaded(module.get()));
}

/// Catches up with what was loaded before the session.
pub fn describe_loaded(info: Info) {
    lock(&APP_DOMAIN).clear();
    let _unloads = unloads::hold();
    info.modules().into_iter().for_each(|module| describe(info, module));
}

fn describe(info: Info, module: Module) {
    let Some(found) = info.module_info(module) else { return };
    let on_disk = Path::new(&found.path).is_absolute() && Path::new(&found.path).exists();
    let metadata = if on_disk { None } else { metadata_of(&found, MAX_COPIED_METADATA) };
    send(&Message::ModuleLoaded(flarewalk_protocol::Module {
        id: module.get(),
        headers: &os::read_memory(found.base, HEADER_BYTES).unwrap_or_default(),
        metadata: &metadata.unwrap_or_default(),
        base: if found.dynamic { 0 } else { found.base },
        flat: found.flat,
        path: found.path,
    }));
    // The host names the domain only after the first module has loaded.
    if let Some(name) = info.app_domain(module)
        && *lock(&APP_DOMAIN) != name
    {
        lock(&APP_DOMAIN).clone_from(&name);
        send(&Message::AppDomain(name));
    }
}

/// A copy of a loaded module's metadata.
pub fn metadata_of(module: &ModuleInfo, limit: usize) -> Option<Vec<u8>> {
    let headers = Headers::parse(&os::read_memory(module.base, HEADER_BYTES)?)?;
    let read = |range: Range<u32>| {
        let address = module.base + headers.offset(range.start, module.flat)?;
        (range.len() <= limit).then(|| os::read_memory(address, range.len()))?
    };
    read(headers.directories(read)?.metadata)
}
