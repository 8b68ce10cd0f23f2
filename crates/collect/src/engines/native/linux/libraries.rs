//! The code that a process has mapped, kept up to date from outside.

use super::records::Mapped;
use super::task::Task;
use super::unloadable::{Unloadable, undeleted};
use crate::os::Mapping;
use crate::os::trace::own_cpu_ns;
use flarewalk_protocol::Library;
use flarewalk_ring::linux::now_ns;
use flarewalk_stacks::elf::Elf;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;

/// The list is read again only after this many times the CPU time that reading it took.
const REST_FACTOR: u64 = 50;
/// Linkers put the program headers and the build id at the very start of a file.
const HEADER_BYTES: u64 = 4096;

#[derive(Default)]
pub struct Libraries {
    /// What each executable line of `maps` stands for. Generated code has no library.
    known: HashMap<String, Option<Library>>,
    fresh_until_ns: u64,
    /// Whether anything has happened since the last reading that could have loaded a library.
    pub suspect: bool,
    pub version: Version,
    /// Whether a .NET host or runtime is among them.
    pub dotnet: bool,
    /// Whether one has been unloaded, so that another can take its addresses.
    pub churning: bool,
    pub unloadable: Unloadable,
    /// Whether the list that was last told has been changed by perf's records since.
    overtaken: bool,
    /// The executable ranges, in order.
    code: Vec<(u64, u64)>,
}

#[derive(Clone, Copy, Default)]
pub struct Version {
    pub readings: u64,
    pub changes: u64,
}

struct Line<'a> {
    start: u64,
    end: u64,
    executable: bool,
    offset: u64,
    /// The device and inode.
    file: (&'a str, u64),
    path: &'a str,
}

impl Libraries {
    pub fn expire(&mut self) {
        (self.fresh_until_ns, self.suspect) = (0, true);
    }

    pub fn is_code(&self, address: u64) -> bool {
        let after = self.code.partition_point(|&(start, _)| start <= address);
        after.checked_sub(1).is_some_and(|index| address < self.code[index].1)
    }

    /// The library that a record of perf tells of. It may be gone by now, so its file is read.
    pub fn mapped(&mut self, task: &Task, mapped: &Mapped) -> Option<Library> {
        let path = undeleted(&mapped.path);
        (self.suspect, self.overtaken) = (true, self.overtaken || mapped.inode != 0);
        let line = Line {
            start: mapped.start,
            end: mapped.end,
            executable: true,
            offset: mapped.offset,
            file: ("", mapped.inode),
            path,
        };
        describe(&line, header_on_disk(task, &line)?)
    }

    /// Has the whole list read and told again.
    pub fn forget(&mut self) {
        self.expire();
        self.overtaken = true;
    }

    pub fn executed(&mut self) {
        self.forget();
        self.known.clear();
        self.churning = false;
    }

    /// Whether none has ever been a 64-bit file for this processor. One reading can fail by meeting an exit.
    pub fn are_foreign(&self) -> bool {
        self.version.changes == 0 && self.version.readings > 2
    }

    /// The libraries, with the program first, if they have changed. `pc` is known to be code.
    pub fn refresh(&mut self, task: &Task, pc: Option<u64>) -> Option<Vec<Library>> {
        let mapped = |pc| self.is_code(pc);
        if (!self.suspect || now_ns() < self.fresh_until_ns) && pc.is_none_or(mapped) {
            return None;
        }
        let began = own_cpu_ns();
        // A process that is exiting has an empty list, but its last stacks need the old one.
        let maps = fs::read(task.path("maps")).ok().filter(|maps| !maps.is_empty())?;
        self.fresh_until_ns = now_ns() + (own_cpu_ns() - began) * REST_FACTOR;

        let maps = String::from_utf8_lossy(&maps);
        let mut old = std::mem::take(&mut self.known);
        let mut changed = false;
        self.code.clear();
        let mut file_start: Option<Line> = None;
        for (text, line) in maps.lines().filter_map(|text| Some((text, parse(text)?))) {
            if line.executable {
                let header = match &file_start {
                    Some(first) if line.offset != 0 && first.file == line.file => first.start,
                    _ => line.start,
                };
                self.dotnet |= is_dotnet(line.path);
                // Another try is due if the loader was half-way through it last time.
                let same = old.remove_entry(text).filter(|(_, known)| known.is_some());
                let (text, mapping) = same.unwrap_or_else(|| {
                    // By now the memory may be another library's, so it serves only where the file is gone.
                    let in_memory = || {
                        Some(task.copy(header..header + HEADER_BYTES).bytes)
                            .filter(|bytes| !bytes.is_empty())
                    };
                    let bytes = line.path.starts_with(['/', '[']).then(|| match line.path {
                        "[vdso]" => in_memory().or_else(flarewalk_stacks::vdso),
                        _ => header_on_disk(task, &line).or_else(in_memory),
                    });
                    let library = bytes.flatten().and_then(|bytes| describe(&line, bytes));
                    changed |= library.is_some();
                    (text.to_owned(), library)
                });
                self.code.push((line.start, line.end));
                self.known.insert(text, mapping);
            }
            if line.offset == 0 && !line.path.is_empty() {
                file_start = Some(line);
            }
        }
        let unloaded = old.values().any(Option::is_some);
        self.churning |= unloaded;
        changed |= unloaded | std::mem::take(&mut self.overtaken);
        self.suspect = false;
        self.version.readings += 1;
        self.version.changes += u64::from(changed);
        let list = changed.then(|| self.list(task))?;
        self.unloadable = Unloadable::among(&list);
        Some(list)
    }

    fn list(&self, task: &Task) -> Vec<Library> {
        let program = fs::read_link(task.path("exe")).unwrap_or_default();
        let program = program.to_string_lossy();
        let mut list: Vec<_> = self.known.values().flatten().cloned().collect();
        list.sort_by_key(|library| (library.path != undeleted(&program), library.start));
        list
    }
}

fn parse(text: &str) -> Option<Line<'_>> {
    let Mapping { range, rights, offset, file, path } = Mapping::parse(text)?;
    let (executable, path) = (rights.contains('x'), undeleted(path));
    Some(Line { start: range.start, end: range.end, executable, offset, file, path })
}

/// `None` if the path no longer leads to the file that is mapped.
fn header_on_disk(task: &Task, line: &Line) -> Option<Vec<u8>> {
    if line.path == "[vdso]" {
        return flarewalk_stacks::vdso();
    }
    let is_it = |path: &String| {
        fs::metadata(path).is_ok_and(|found| found.is_file() && found.ino() == line.file.1)
    };
    let path = [task.path("root") + line.path, line.path.to_owned()].into_iter().find(is_it)?;
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(HEADER_BYTES).read_to_end(&mut bytes).ok().map(|_| bytes)
}

fn describe(line: &Line, header: Vec<u8>) -> Option<Library> {
    let path = match line.path {
        "[vdso]" => "linux-vdso.so.1",
        path if path.starts_with('/') => path,
        _ => return None,
    };
    let elf = Elf::from_bytes(header).ok()?;
    Some(Library {
        path: path.to_owned(),
        bias: elf.bias(line.start, line.offset)?,
        start: line.start,
        end: line.end,
        build_id: elf.build_id().unwrap_or_default().to_vec(),
    })
}

/// A single-file app has the runtime linked in, and shows only by the memory of its JIT.
fn is_dotnet(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    matches!(name, "dotnet" | "libhostfxr.so" | "libcoreclr.so" | "memfd:doublemapper")
 // An app's own host has loaded none of those at first, but has these files beside it.
 || [".runtimeconfig.json", ".dll"].iter().all(|ending| std::fs::exists(format!("{path}{ending}")).unwrap_or(false))
}
