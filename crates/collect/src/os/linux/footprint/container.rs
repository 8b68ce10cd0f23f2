//! The limit on memory that a process's control groups set, in either version of them.

use flarewalk_recording::Container;
use std::fs;
use std::path::{Path, PathBuf};

/// Version 1 spells "no limit" as a number.
const NO_LIMIT: u64 = 1 << 60;

/// The files with the limit and the use, and the lines of `memory.stat` with the cache of files.
type Names = (&'static str, &'static str, [&'static str; 2]);
const ONE: Names = (
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ["total_active_file", "total_inactive_file"],
);
const TWO: Names = ("memory.max", "memory.current", ["active_file", "inactive_file"]);

pub fn of(pid: u32) -> Option<Container> {
    let groups = fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
    let (mount, group, names) = memory_group(&groups)?;
    // A group outside this process's namespace is at the root of the other's own mount.
    match group.starts_with("/..") {
        true => lowest(&PathBuf::from(format!("/proc/{pid}/root{mount}")), "", names),
        false => lowest(mount.as_ref(), group, names),
    }
}

fn memory_group(groups: &str) -> Option<(&'static str, &str, Names)> {
    let group = |wanted| {
        let mut lines = groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        lines.find(|(controllers, _)| controllers.split(',').any(|it| it == wanted)).map(|it| it.1)
    };
    let old = group("memory").map(|group| ("/sys/fs/cgroup/memory", group, ONE));
    old.or_else(|| Some(("/sys/fs/cgroup", group("")?, TWO)))
}

fn lowest(mount: &Path, group: &str, (limit, used, cache): Names) -> Option<Container> {
    let number = |file: PathBuf| fs::read_to_string(file).ok()?.trim().parse::<u64>().ok();
    let folders = Path::new(group.trim_start_matches('/')).ancestors().map(|it| mount.join(it));
    let limits = folders.filter_map(|folder| Some((number(folder.join(limit))?, folder)));
    let (limit_bytes, folder) = limits.min().filter(|(bytes, _)| *bytes < NO_LIMIT)?;
    let statistics = fs::read_to_string(folder.join("memory.stat")).ok()?;
    let cached = statistics
        .lines()
        .filter_map(|line| line.split_once(' '))
        .filter(|it| cache.contains(&it.0));
    let cached_bytes: u64 = cached.filter_map(|(_, bytes)| bytes.parse::<u64>().ok()).sum();
    Some(Container {
        limit_bytes,
        used_bytes: number(folder.join(used))?.saturating_sub(cached_bytes),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_on_the_way_to_the_root_counts_without_the_cache() {
        let mount = tempfile::tempdir().unwrap();
        for (folder, limit) in [("pod", "500\n"), ("pod/app", "max\n"), ("pod/app/inner", "900\n")]
        {
            let folder = mount.path().join(folder);
            fs::create_dir_all(&folder).unwrap();
            let statistics = "anon 300\ninactive_file 70\nactive_file 30\n";
            for (file, text) in
                [("memory.max", limit), ("memory.current", "480\n"), ("memory.stat", statistics)]
            {
                fs::write(folder.join(file), text).unwrap();
            }
        }
        let (_, group, names) = memory_group("0::/pod/app/inner\n").unwrap();
        assert_eq!(
            lowest(mount.path(), group, names),
            Some(Container { limit_bytes: 500, used_bytes: 380 })
        );
        assert_eq!(lowest(mount.path(), "/elsewhere", names), None);
        assert_eq!(memory_group("4:cpu,memory:/a:b\n0::/\n").unwrap().1, "/a:b");
    }
}
