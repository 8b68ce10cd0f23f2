//! Finds a composite ReadyToRun image, which holds the precompiled code of many assemblies.
//!
//! The runtime tells of the assemblies but not of the image, so it is sought among the process's mappings.

use crate::access::{Access, Memory};
use crate::image::Image;
use flarewalk_clr::bytes::Bytes;
use flarewalk_clr::image::{HEADER_BYTES, Headers};
use std::path::Path;

const PAGE: u64 = 4096;
/// Of the files within a single-file app.
const BUNDLE_ALIGNMENT: usize = 16;

pub struct Composite {
    pub base: u64,
    pub image: Image,
    /// The RVA of its ReadyToRun header.
    pub header: u32,
}

/// `maps` is the text of `/proc/PID/maps`.
pub fn find(name: &str, maps: &str, access: &Access) -> Option<Composite> {
    let memory = access.memory.as_ref()?;
    maps.lines().find_map(|line| {
        let path = Path::new(&line[line.find('/')?..]);
        (path.ends_with(name) || path == access.program).then_some(())?;
        let (base, headers) =
            headers_in(memory, u64::from_str_radix(line.split('-').next()?, 16).ok()?)?;
        let image = match access.open(path).filter(|file| Image::starts_file(&headers, file)) {
            Some(file) => Image::in_file(file, headers),
            None => Image::in_memory(memory.clone(), base, false, headers),
        };
        Some(Composite { base, header: exported_header(&image)?, image })
    })
}

fn headers_in(memory: &Memory, page: u64) -> Option<(u64, Headers)> {
    let mut bytes = [0; PAGE as usize];
    memory(page, &mut bytes).then_some(())?;
    let at =
        (0..bytes.len()).step_by(BUNDLE_ALIGNMENT).find(|&at| bytes[at..].starts_with(b"MZ"))?;
    let mut start = [0; HEADER_BYTES];
    memory(page + at as u64, &mut start).then_some(())?;
    Some((page + at as u64, Headers::parse(&start)?))
}

/// It is the image's only export.
fn exported_header(image: &Image) -> Option<u32> {
    let directory = image.read(image.headers.directory(Headers::EXPORTS))?;
    let header = Bytes(&image.read_from(Bytes::at(&directory, 28)?.u32()?, 4)?).u32()?;
    (image.read_from(header, 4)? == b"RTR\0").then_some(header)
}
