//! The .NET tool. From the .NET 10 SDK on, a tool may be a native program: the package `flarewalk`
//! only points to a package for each platform, which holds the binary.

use super::VERSION;
use crate::dotnet::Dotnet;
use crate::programs::Run;
use anyhow::Result;
use std::fs;
use std::path::Path;

const PLATFORM: &str = "linux-x64";

pub fn write(dotnet: &Dotnet, binary: &Path, folder: &Path) -> Result<()> {
    let platform_id = format!("flarewalk.{PLATFORM}");
    let pointer = Package {
        id: "flarewalk",
        kind: "DotnetTool",
        platform: "any",
        settings: &format!(
            r#"<Commands><Command Name="flarewalk" /></Commands>
            <RuntimeIdentifierPackages>
              <RuntimeIdentifierPackage RuntimeIdentifier="{PLATFORM}" Id="{platform_id}" />
            </RuntimeIdentifierPackages>"#
        ),
        binary: None,
    };
    let program = Package {
        id: &platform_id,
        kind: "DotnetToolRidPackage",
        platform: PLATFORM,
        settings: r#"<Commands>
              <Command Name="flarewalk" EntryPoint="flarewalk" Runner="executable" />
            </Commands>"#,
        binary: Some(binary),
    };
    pointer.pack(dotnet, folder)?;
    program.pack(dotnet, folder)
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
            fs::copy(binary, tools.join("flarewalk"))?;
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
