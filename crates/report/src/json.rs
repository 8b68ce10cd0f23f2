//! The parts that the views' JSON is put together from.

use flarewalk_formats::write_json;
use flarewalk_query::{Label, Unit};
use flarewalk_recording::Recording;
use serde::{Serialize, Serializer};
use std::borrow::Cow;
use std::io::{self, Write};

/// Flattens into a key that ends in its unit, such as `total_us` or `total_bytes`.
pub struct Measure(pub &'static str, pub Unit, pub u64);

impl Serialize for Measure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([(format_args!("{}_{}", self.0, self.1.suffix()), self.2)])
    }
}

/// Flattens into one key.
pub struct Keyed<T>(pub &'static str, pub T);

impl<T: Serialize> Serialize for Keyed<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([(self.0, &self.1)])
    }
}

#[derive(Serialize)]
pub struct Named<'a> {
    pub name: Cow<'a, str>,
    pub module: Option<&'a str>,
}

impl<'a> Named<'a> {
    pub fn new(label: Label, recording: &'a Recording) -> Self {
        let module = label.module(recording).map(|module| module.name.as_str());
        Self { name: label.name(recording), module }
    }
}

/// Writes an object with the key `note` added.
pub fn write_noted(
    value: impl Serialize,
    note: Option<&str>,
    out: &mut impl Write,
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Noted<'a, T> {
        note: Option<&'a str>,
        #[serde(flatten)]
        value: T,
    }
    write_json(&Noted { note, value }, out)
}
