//! Keeps a static build from loading the machine's name services, which belong to another glibc.

#![allow(unsafe_code)]

use std::ffi::{c_char, c_int};

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
}

/// The services named here are part of glibc itself.
pub fn use_built_in_name_services() {
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
        // SAFETY: both strings end in a zero, and live for good.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
