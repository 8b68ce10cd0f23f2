//! Finds separate debug files where gdb would, and takes only one made from the same build.

use super::image::{Image, Source};
use crate::access::under;
use crate::os;
use std::path::{Path, PathBuf};

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

pub struct DebugFile {
    pub image: Image,
    /// As the target would see it.
    pub path: PathBuf,
}

pub fn find(image: &Image, path: &Path, root: &Path) -> Option<DebugFile> {
    if image.section(".debug_info").is_some() {
        return None;
    }
    let mut resolved = Vec::from_iter(image.build_id.as_deref().and_then(by_build_id));
    let link = image.section_bytes(".gnu_debuglink").unwrap_or_default();
    if let (Some((name, _)), Some(folder)) = (split_name(&link), path.parent()) {
        let mirror = under(Path::new(SYSTEM_FOLDER), folder);
        resolved.extend([folder.join(&name), folder.join(".debug").join(&name), mirror.join(name)]);
    }
    resolved.retain(|place| place != path);
    let crc = link.last_chunk().copied().map(u32::from_le_bytes);
    first_match(resolved, root, |found| match (&image.build_id, &found.build_id) {
        (Some(ours), Some(theirs)) => ours == theirs,
        _ => crc.is_some() && found.crc() == crc,
    })
}

/// The file in which `dwz` has put what several debug files share.
pub fn find_supplement(image: &Image, path: &Path, root: &Path) -> Option<Image> {
    let link = image.section_bytes(".gnu_debugaltlink")?;
    let (name, build_id) = split_name(&link)?;
    let resolved = [path.parent().map(|folder| folder.join(name)), by_build_id(build_id)];
    let same_build = |found: &Image| found.build_id.as_deref() == Some(build_id);
    first_match(resolved.into_iter().flatten().collect(), root, same_build).map(|found| found.image)
}

/// The target's root is gone once it exits, and the host may hold the debug files of a container.
pub fn first_match(
    resolved: Vec<PathBuf>,
    root: &Path,
    matches: impl Fn(&Image) -> bool,
) -> Option<DebugFile> {
    resolved.into_iter().find_map(|path| {
        let files = [under(root, &path), path.clone()].into_iter();
        let mut images =
            files.filter_map(|file| Image::parse(Source::File(os::open_regular(&file)?)).ok());
        Some(DebugFile { image: images.find(&matches)?, path })
    })
}

fn by_build_id(build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(format!("{SYSTEM_FOLDER}/.build-id/{first:02x}/{rest}.debug").into())
}

/// A link section is a file name, a zero, and what identifies the file.
fn split_name(link: &[u8]) -> Option<(PathBuf, &[u8])> {
    let end = link.iter().position(|&byte| byte == 0)?;
    Some((os::path_of(&link[..end]), &link[end + 1..]))
}
