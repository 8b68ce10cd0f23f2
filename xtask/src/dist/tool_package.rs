//! The .NET tool. From the .NET 10 SDK on, a tool may be a native program: the package `flarewalk`
//! only points to a package for each platform, which holds the binary.

use super::VERSION;
use crate::dotnet::Dotnet;
use crate::programs::Run;
use anyhow::Result;
use std::fs;
use std::path::{Path, PathBuf};

/// Each binary comes after .NET's name for its platform.
pub fn write(dotnet: &Dotnet, binaries: &[(String, PathBuf)], folder: &Path) -> Result<()> {
    let mut list = String::new();
    for (platform, binary) in binaries {
        let (id, file) = (format!("flarewalk.{platform}"), file_name(platform));
        list +=
            &format!(r#"<RuntimeIdentifierPackage RuntimeIdentifier="{platform}" Id="{id}" />"#);
        let settings = &format!(
            r#"<Commands><Command Name="flarewalk" EntryPoint="{file}" Runner="executable" /></Commands>"#
        );
        Package { id: &id, kind: "DotnetToolRidPackage", platform, settings, binary: Some(binary) }
            .pack(dotnet, folder)?;
    }
    let settings = &format!(
        r#"<Commands><Command Name="flarewalk" /></Commands>
        <RuntimeIdentifierPackages>{list}</RuntimeIdentifierPackages>"#
    );
    Package { id: "flarewalk", kind: "DotnetTool", platform: "any", settings, binary: None }
        .pack(dotnet, folder)
}

fn file_name(platform: &str) -> &'static str {
    if platform.starts_with("win") { "flarewalk.exe" } else { "flarewalk" }
}

struct Package<'a> {
    id: &'a str,
    kind: &'a str,
    platform: &'a str,
    settings: &'a str,
    binary: Option<&'a Path>,
}

impl Package<'_> {
    fn pack(&self, dotnet: &Dotnet, folder: &Path) -> Result<()> {
        let Self { id, kind, platform, settings, binary } = self;
        let stage = tempfile::tempdir()?;
        let tools = stage.path().join("tools/any").join(platform);
        fs::create_dir_all(&tools)?;
        let settings = format!(r#"<DotNetCliTool Version="2">{settings}</DotNetCliTool>"#);
        fs::write(tools.join("DotnetToolSettings.xml"), settings)?;
        if let Some(binary) = binary {
            fs::copy(binary, tools.join(file_name(platform)))?;
        }
        let license = env!("CARGO_PKG_LICENSE");
        let specification = format!(
            r#"<package><metadata>
              <id>{id}</id>
              <version>{VERSION}</version>
              <authors>Flarewalk</authors>
              <description>A profiler for .NET and native programs</description>
              <license type="expression">{license}</license>
              <packageTypes><packageType name="{kind}" /></packageTypes>
            </metadata></package>"#
        );
        fs::write(stage.path().join("tool.nuspec"), specification)?;
        let mut pack = dotnet.command();
        pack.args(["pack", "tool.nuspec", "--output"]).arg(folder);
        pack.current_dir(stage.path()).read().map(drop)
    }
}
