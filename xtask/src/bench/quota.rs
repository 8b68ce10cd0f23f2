//! A limit on CPU time, as a container has.

use anyhow::{Context, Result};
use std::fs;
use std::path::PathBuf;

/// A control group below this process's own, whose members get half a core together.
pub struct HalfCore(PathBuf);

impl HalfCore {
    pub fn create(name: &str) -> Result<Self> {
        let groups = fs::read_to_string("/proc/self/cgroup")?;
        let own = |wanted: &str| {
            groups.lines().find_map(|line| {
                let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
                controllers.split(',').any(|controller| controller == wanted).then_some(path)
            })
        };
        let (parent, file, limit) = match own("cpu") {
            Some(path) => (format!("/sys/fs/cgroup/cpu{path}"), "cpu.cfs_quota_us", "50000"),
            None => (format!("/sys/fs/cgroup{}", own("").unwrap_or("")), "cpu.max", "50000 100000"),
        };
        let folder = PathBuf::from(parent).join(format!("bench-{}-{name}", std::process::id()));
        let cannot = "cannot make a control group with a CPU limit; run it as root";
        fs::create_dir(&folder).context(cannot)?;
        let group = Self(folder);
        fs::write(group.0.join(file), limit).context(cannot)?;
        Ok(group)
    }

    pub fn add(&self, pid: &str) -> Result<()> {
        Ok(fs::write(self.0.join("cgroup.procs"), pid)?)
    }
}

impl Drop for HalfCore {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}
