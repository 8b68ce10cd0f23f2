//! Wine 10, from Debian 13. The Wine 8 of Debian 12 hangs .NET.
//!
//! The packages are unpacked into the cache with their own C library, so this needs no root, and
//! changes nothing on the machine.

use crate::cache;
use crate::programs::{Run, require};
use crate::test::Environment;
use anyhow::Result;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const PACKAGES: [&str; 7] =
    ["libwine", "wine64", "libc6", "libgcc-s1", "liblzma5", "libunwind8", "libz-mingw-w64"];
const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";
const LOADER: &str = "usr/lib/wine/wine64";
const SERVER: &str = "usr/lib/wine/wineserver64";

pub struct Wine {
    root: PathBuf,
    /// The Windows machine. Each checkout has its own, and so its own server and processes.
    prefix: PathBuf,
}

impl Wine {
    pub fn install() -> Result<Self> {
        let root = cache::once("wine-10", |root| unpack(root).and_then(|()| relocate(root)))?;
        let wine = Self { root, prefix: crate::root().join("target/wine") };
        let booted = wine.prefix.join("booted");
        if !booted.exists() {
            eprintln!("Creating {}", wine.prefix.display());
            fs::create_dir_all(&wine.prefix)?;
            wine.tool(LOADER).args(["wineboot", "--init"]).run()?;
            wine.tool(SERVER).arg("--wait").run()?;
            fs::write(booted, "")?;
        }
        Ok(wine)
    }

    pub fn environment(&self) -> Environment {
        vec![
            ("CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER", self.root.join(LOADER).into()),
            ("WINE", self.root.join(LOADER).into()),
            ("WINESERVER", self.root.join(SERVER).into()),
            ("WINEPREFIX", self.prefix.clone().into()),
            ("WINEDEBUG", "-all".into()),
            // Wine's stand-in for Internet Explorer would ask for a download, and its debugger
            // would take over the input and output of a program that crashes.
            ("WINEDLLOVERRIDES", "mshtml,winedbg.exe=".into()),
            // Wine takes the encoding of file names and arguments from this.
            ("LC_ALL", "C.UTF-8".into()),
        ]
    }

    /// Starts the machine, which then stays up between programs.
    pub fn start(&self) -> Result<Session<'_>> {
        let session = Session(self);
        // This fails if the server is up already, which serves as well.
        self.tool(SERVER).arg("--persistent").status()?;
        self.tool(LOADER).arg("wineboot").run()?;
        Ok(session)
    }

    /// Runs a Windows program.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.root.join(LOADER));
        command.arg(program).envs(self.environment());
        command
    }

    /// Wine's services outlive the program that starts them, and would hold its pipes open.
    fn tool(&self, program: &str) -> Command {
        let mut command = Command::new(self.root.join(program));
        command.envs(self.environment()).env("WINEDLLOVERRIDES", "mscoree,mshtml=");
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }
}

/// Dropping this ends every program in the checkout's prefix.
pub struct Session<'a>(&'a Wine);

impl Drop for Session<'_> {
    fn drop(&mut self) {
        let _ = self.0.tool(SERVER).arg("--kill").status();
    }
}

fn unpack(root: &Path) -> Result<()> {
    require("patchelf", "patchelf")?;
    crate::debian::Archive::open("trixie", "amd64")?.unpack(&PACKAGES, root)
}

/// Makes the unpacked packages work where they are.
fn relocate(root: &Path) -> Result<()> {
    let libraries = root.join(LIBRARIES);
    for program in [LOADER, SERVER] {
        Command::new("patchelf")
            .arg("--set-interpreter")
            .arg(libraries.join("ld-linux-x86-64.so.2"))
            .args(["--force-rpath", "--set-rpath"])
            .args([&libraries, &root.join(program)])
            .run()?;
    }
    // The first is a script with fixed paths; the second is where the server looks for its data.
    for (link, to) in [("usr/lib/wine/wineserver", "wineserver64"), ("usr/share/wine/wine", ".")] {
        Command::new("ln").args(["--symbolic", "--force", to]).arg(root.join(link)).run()?;
    }
    // Wine loads from its own folder only libraries that carry this mark after their DOS header.
    let mut zlib = fs::read(root.join("usr/x86_64-w64-mingw32/lib/zlib1.dll"))?;
    zlib[64..96].fill(0);
    zlib[64..80].copy_from_slice(b"Wine builtin DLL");
    Ok(fs::write(libraries.join("wine/x86_64-windows/zlib1.dll"), zlib)?)
}
