//! .NET for Windows.

use crate::cache;
use crate::programs::{Run, micromamba};
use crate::test::Environment;
use anyhow::Result;
use std::path::PathBuf;

/// Names the `dotnet.exe` hosts to use, oldest first, with `;` between them.
const HOSTS_VARIABLE: &str = "FLAREWALK_TEST_WINDOWS_DOTNETS";

pub fn install(majors: &[u32]) -> Result<Environment> {
    let mut hosts = Vec::new();
    for major in majors {
        hosts.push(host(&format!("{major}.0"))?.into_os_string());
    }
    Ok(vec![(HOSTS_VARIABLE, hosts.join(";".as_ref()))])
}

pub fn host(version: &str) -> Result<PathBuf> {
    let folder = cache::once(&format!("dotnet-{version}"), |folder| {
        let mut create = micromamba(&folder.join("prefix"))?;
        create.args(["--platform", "win-64", "--no-deps", &format!("dotnet-runtime={version}")]);
        create.read().map(drop)
    })?;
    let host = folder.join("prefix/dotnet/dotnet.exe");
    // Wine shows the root folder as drive Z.
    Ok(if cfg!(windows) { host } else { format!("Z:{}", host.display()).replace('/', "\\").into() })
}
