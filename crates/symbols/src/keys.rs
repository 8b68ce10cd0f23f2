//! What a file is called in each kind of store.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use std::fmt::Write;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'/');

pub struct Key {
    /// By the conventions of the Simple Symbol Query Protocol, which Microsoft's server follows.
    pub ssqp: String,
    pub debuginfod: Option<String>,
    /// Where else a folder may have it.
    pub in_folder: Vec<String>,
}

impl Key {
    /// Of an ELF file's symbols.
    pub fn elf(name: &str, build_id: &str) -> Option<Self> {
        let (first, rest) = build_id.split_at_checked(2)?;
        let beside = [".dbg", ".debug", ""]
            .into_iter()
            .filter_map(|ending| Some(format!("{}{ending}", plain(name)?)));
        Some(Self {
            ssqp: format!("_.debug/elf-buildid-sym-{build_id:0<40}/_.debug"),
            debuginfod: Some(format!("buildid/{build_id}/debuginfo")),
            in_folder: beside.chain([format!(".build-id/{first}/{rest}.debug")]).collect(),
        })
    }

    /// Of a Windows library, whose id is its time stamp and its size.
    pub fn pe(name: &str, build_id: &[u8]) -> Option<Self> {
        let &[stamp, size] = build_id.as_chunks().0 else { return None };
        Self::named(
            name,
            &format!("{:08X}{:x}", u32::from_le_bytes(stamp), u32::from_le_bytes(size)),
        )
    }

    /// A Portable PDB has no age.
    pub fn pdb(name: &str, id: &[u8], age: Option<u32>) -> Option<Self> {
        // The first three fields of a GUID lie with their lowest bytes first.
        const ORDER: [usize; 16] = [3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15];
        let mut text = String::new();
        for at in ORDER {
            write!(text, "{:02x}", id.get(at)?).ok()?;
        }
        Self::named(name, &(text + &age.map_or("FFFFFFFF".into(), |age| format!("{age:x}"))))
    }

    fn named(name: &str, id: &str) -> Option<Self> {
        let lower = plain(name)?.to_lowercase();
        // `symstore` keeps the name's case, and writes the id in capitals.
        let in_folder = vec![name.to_owned(), format!("{name}/{}/{name}", id.to_uppercase())];
        Some(Self { ssqp: format!("{lower}/{id}/{lower}"), debuginfod: None, in_folder })
    }

    pub fn url_paths(&self) -> impl Iterator<Item = String> {
        let paths = self.debuginfod.iter().chain([&self.ssqp]);
        paths.map(|path| utf8_percent_encode(path, ESCAPED).to_string())
    }
}

/// A name comes from the recording, and must lead to no other folder.
fn plain(name: &str) -> Option<&str> {
    let is_plain = !name.contains(['/', '\\', ':', '\0']) && !name.trim_matches('.').is_empty();
    is_plain.then_some(name)
}
