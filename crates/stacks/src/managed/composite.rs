//! Finds a composite ReadyToRun image, which holds the precompiled code of many assemblies.
//!
//! The runtime tells of the assemblies but not of the image, so it is sought among the process's mappings.

use crate::access::{Access, Memory};
use crate::image::Image;
use flarewalk_clr::bytes::Bytes;
use flarewalk_clr::image::{HEADER_BYTES, Headers};
use std::path::Path;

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
    let mut bytes = vec![0; flarewalk_ring::arch::page_bytes() as usize];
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

/// No composite image can be made without NuGet, so a real plain one is laid out as one here.
#[cfg(all(test, unix))]
mod tests {
    use super::super::ready_to_run::{ReadyToRun, composite_name};
    use super::*;
    use flarewalk_clr::metadata::table;
    use std::rc::Rc;

    /// Returns the plain image's file, and the composite one as it would lie in memory.
    fn made_from_a_real_image() -> (Image, Vec<u8>) {
        let hosts = std::env::var("FLAREWALK_TEST_DOTNETS").expect("`cargo xtask test` sets it");
        let host = Path::new(hosts.split(':').next_back().unwrap()).canonicalize().unwrap();
        let mut versions = host.with_file_name("shared/Microsoft.NETCore.App").read_dir().unwrap();
        let path = versions.next().unwrap().unwrap().path().join("System.Console.dll");
        let file = std::fs::read(&path).unwrap();
        let plain =
            Image::in_file(std::fs::File::open(path).unwrap(), Headers::parse(&file).unwrap());
        let byte =
            |rva| file[plain.headers.offset(rva, true).unwrap_or(u64::from(rva) % 1024) as usize];
        let mut loaded: Vec<_> = (0..plain.headers.loaded_len).map(byte).collect();

        let places = plain.directories().unwrap();
        let old = plain.read(places.ready_to_run.clone()).unwrap();
        let words: Vec<_> = old.as_chunks().0.iter().map(|&it| u32::from_le_bytes(it)).collect();
        let section = |kind| words[4..].chunks(3).find(|it| it[0] == kind).unwrap();
        // The new tables take the place of some code. The assembly's own metadata stands in for the manifest.
        let at = Bytes::at(&loaded, section(102)[1] as usize).unwrap().u32().unwrap();
        let manifest = [112, places.metadata.start, places.metadata.len() as u32];
        let tables = [
            &[0, 0, 0, 0, 0, 1, 1, at + 40, 0, 0, at + 44][..],
            &[words[0], words[1], 0, 4],
            section(102),
            &manifest,
            &[115, at + 108, 16, 116, at + 144, 4],
            &[0, 0, at + 124, 20, 0, 1],
            section(103),
            &[u32::from_le_bytes(*b"a.r\0")],
        ];
        let mut put = |at: usize, words: &[u32]| {
            loaded.splice(at..at + 4 * words.len(), words.iter().flat_map(|it| it.to_le_bytes()));
        };
        put(at as usize, &tables.concat());
        put(usize::from(file[0x3C]) + 24 + 112, &[at, 40]);
        (plain, loaded)
    }

    #[test]
    fn a_components_methods_have_the_names_that_they_have_alone() {
        const BASE: u64 = 0x7000_0040;
        let (plain, loaded) = made_from_a_real_image();
        let mapped = [vec![0; 0x40], loaded].concat();
        let memory: Memory = Rc::new(move |address, bytes: &mut [u8]| {
            let found = mapped
                .get(address.wrapping_sub(BASE - 0x40) as usize..)
                .and_then(|it| it.get(..bytes.len()));
            found.map(|found| bytes.copy_from_slice(found)).is_some()
        });
        let maps = "1000-2000 r--p 0 0:0 1 /app/a.r\n70000000-70001000 r--p 0 0:0 1 /app/a.r";
        let Composite { base, image, header } =
            find("a.r", maps, &Access::new(0, Some(memory))).unwrap();
        assert_eq!(
            (base, composite_name(header, |it| image.read(it)).as_deref()),
            (BASE, Some("a.r"))
        );

        let metadata = plain.metadata().unwrap();
        let whole = ReadyToRun::parse(header, |it| image.read(it)).unwrap();
        let alone =
            ReadyToRun::parse(plain.directories().unwrap().ready_to_run.start, |it| plain.read(it))
                .unwrap();
        let first = metadata.text(table::ASSEMBLY_REF, 1, 4).unwrap();
        let loaded = |name: &str| (name == first).then_some(&metadata);
        for function in 0..100 {
            let owners = [
                whole.owner(function, None, &loaded),
                alone.owner(function, Some(&metadata), &loaded),
            ];
            let [in_whole, by_itself] = owners.map(|it| it.unwrap().name.to_string());
            assert_eq!(in_whole, by_itself);
        }
    }
}
