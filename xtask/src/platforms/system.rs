//! A root folder with a shell, a C library, the binary and the programs to record.

use crate::debian::Archive;
use crate::dotnet::Dotnet;
use crate::linux::Processor;
use crate::programs::Run;
use crate::{cache, hook};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub struct System {
    pub root: PathBuf,
    processor: Processor,
    release: &'static str,
}

fn sources() -> PathBuf {
    crate::root().join("tests/targets/platforms")
}

/// The arguments are `$1` and so on.
fn shell(script: &str, arguments: &[&Path]) -> Result<()> {
    Command::new("bash").args(["-euo", "pipefail", "-c", script, "bash"]).args(arguments).run()
}

impl System {
    pub fn new(
        name: &str,
        processor: Processor,
        release: &'static str,
        libraries: &[&str],
        binary: &Path,
    ) -> Result<Self> {
        let system =
            Self { root: crate::root().join("target/platforms").join(name), processor, release };
        let packages = [&["busybox-static", "musl", "musl-dev"], libraries].concat();
        let base = cache::once(&format!("system-{name}"), |root| {
            system.archive()?.unpack(&packages, root)
        })?;
        let script = r#"rm -rf "$1"; mkdir -p "$1"/{usr/lib,usr/bin,proc,dev,sys,tmp,test,out}; cd "$1"
            ln -s usr/lib lib; ln -s usr/bin bin
            tar -C "$2" --exclude=gconv --exclude=./usr/share -c . | tar -x --keep-directory-symlink
            ln -s busybox bin/sh; cp "$3" bin/flarewalk; cp "$4/run.sh" init"#;
        shell(script, &[&system.root, &base, binary, &sources()])?;
        Ok(system)
    }

    fn archive(&self) -> Result<Archive> {
        Archive::open(
            self.release,
            if self.processor == Processor::X64 { "amd64" } else { "arm64" },
        )
    }

    /// The release's kernel of a flavour such as `linux-image-arm64`.
    pub fn packaged_kernel(&self, flavour: &str) -> Result<PathBuf> {
        self.kernel(flavour, flavour, r#"cp boot/vmlinuz-* "$1""#)
    }

    /// Debian has no kernel with pages of 64 KiB, so a small one is built from its source.
    pub fn kernel_with_64k_pages(&self) -> Result<PathBuf> {
        let script = r#"echo "Building a kernel, which takes some minutes"; tar -xf usr/src/linux-source-*.tar.xz
            cd linux-source-*; export ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-
            make -s allnoconfig KCONFIG_ALLCONFIG="$2/64k.config"; make -s -j"$(nproc)" Image
            cp arch/arm64/boot/Image "$1""#;
        self.kernel("linux-64k", "linux-source", script)
    }

    /// `script` runs among the package's files, and writes the kernel to `$1`.
    fn kernel(&self, name: &str, package: &str, script: &str) -> Result<PathBuf> {
        let folder = cache::once(&format!("{}-{name}", self.release), |folder| {
            let (archive, scratch) = (self.archive()?, tempfile::tempdir()?);
            archive.unpack(&[&archive.kernel(package)?], scratch.path())?;
            let script = format!(r#"cd "$3"; {script}"#);
            shell(&script, &[&folder.join("kernel"), &sources(), scratch.path()])
        })?;
        Ok(folder.join("kernel"))
    }

    /// Builds `work.c` as a program, a static one, an instrumented one and a library, and builds `late.c`.
    pub fn build_native(&self, c_library: &str) -> Result<()> {
        let kinds: [(_, &[_]); 4] = [
            ("native", &[]),
            ("static", &["-static"]),
            // musl has no empty hooks.
            (
                "instrumented",
                &["-finstrument-functions", "-rdynamic", "-Wl,--unresolved-symbols=ignore-all"],
            ),
            ("library", &["-shared"]),
        ];
        for (kind, flags) in kinds {
            self.compile(c_library, "work.c", &format!("test/{kind}-{c_library}"), flags)?;
        }
        self.compile(
            c_library,
            "../interop/late.c",
            &format!("test/late-{c_library}"),
            &["-shared"],
        )
    }

    fn compile(&self, c_library: &str, source: &str, output: &str, flags: &[&str]) -> Result<()> {
        let (name, mut compiler) = (self.processor.name(), Command::new(self.processor.compiler()));
        compiler.args(["-O2", "-g", "-Wall", "-fPIC", "-fno-optimize-sibling-calls"]).args(flags);
        if self.processor == Processor::Arm64 {
            compiler.args(["-mbranch-protection=pac-ret", "-mno-outline-atomics"]);
        }
        compiler.arg(sources().join(source)).args(["-o", output]).current_dir(&self.root);
        if c_library == "musl" {
            let folder = format!("usr/lib/{name}-linux-musl");
            let start = ["Scrt1.o", "crti.o", "crtn.o"].map(|file| format!("{folder}/{file}"));
            compiler.args([
                "-nostdlib",
                "-nostdinc",
                &format!("-isystemusr/include/{name}-linux-musl"),
            ]);
            compiler.args(start.iter().filter(|_| !flags.contains(&"-shared")));
            compiler.args([
                &format!("-L{folder}"),
                "-lc",
                "-lgcc",
                &format!("-Wl,-dynamic-linker,/lib/ld-musl-{name}.so.1"),
            ]);
        }
        compiler.run()
    }

    /// Compiles `Work.cs` against the core library alone.
    pub fn build_managed(&self, core_library: &Path) -> Result<PathBuf> {
        let out = self.root.join("test/Work.dll");
        let mut compiler = hook::compiler(&Dotnet::install(10)?, &sources(), &out)?;
        compiler.arg(format!("-r:{}", core_library.display())).run().map(|()| out)
    }

    /// No musl build of .NET can be had, so the glibc build is run by musl's loader and on musl's libc.
    pub fn add_dotnet_on_musl(&self, dotnet: &Dotnet) -> Result<()> {
        let script = r#"cd "$1"; from=$(dirname "$2"); mkdir -p dotnet/shared lib64
            cp -r "$from"/{dotnet,host} dotnet; cp -r "$from/shared/Microsoft.NETCore.App" dotnet/shared
            cp "$3/Work.runtimeconfig.json" test
            ln -s /lib/ld-musl-x86_64.so.1 lib64/ld-linux-x86-64.so.2
            ln -s "$1"/dotnet/shared/*/*/System.Private.CoreLib.dll core.dll"#;
        shell(script, &[&self.root, &dotnet.host, &sources()])?;
        let libraries = dotnet.host.ancestors().nth(2).context(".NET is in no prefix")?;
        self.add_stand_in(libraries, "ld-linux-x86-64.so.2")?;
        self.build_managed(&self.root.join("core.dll")).map(drop)
    }

    /// What such a build needs beside musl: C++'s `libraries`, and one by the name of glibc's `loader`.
    pub fn add_stand_in(&self, libraries: &Path, loader: &str) -> Result<()> {
        let script = r#"mkdir -p "$1/dotnet/lib"; cp -L "$2"/{libstdc++.so.6,libgcc_s.so.1} "$1/dotnet/lib""#;
        shell(script, &[&self.root, libraries])?;
        self.compile("musl", "stand_in.c", &format!("dotnet/lib/{loader}"), &["-shared"])
    }

    /// Returns the folder of results.
    pub fn run_in_namespaces(&self, parts: &[&str]) -> Result<PathBuf> {
        let script = r#"mount --bind "$1" "$1"; mount --rbind /dev "$1/dev"; mount --rbind /sys "$1/sys"
            root=$1; shift; exec chroot "$root" /bin/sh /init "$@""#;
        let mut command = Command::new("unshare");
        command.args((!crate::tools::is_root()?).then_some("--map-root-user"));
        command.args(["--mount", "--pid", "--fork", "--kill-child", "sh", "-ec", script, "sh"]);
        command.arg(&self.root).args(parts).stdin(Stdio::null()).run()?;
        Ok(self.root.join("out"))
    }

    /// The same, in a machine that QEMU emulates. The results come back as text on its console.
    pub fn run_emulated(&self, kernel: &Path, cpu: &str, parts: &[&str]) -> Result<PathBuf> {
        let script = r#"cd "$1"; chmod +x init; find . | cpio --quiet -o -H newc -R 0:0 >"$1.cpio"
            timeout 1800 qemu-system-aarch64 -machine virt -cpu "$3" -smp 2 -m 3G -nographic -nic none -no-reboot \
                -kernel "$2" -initrd "$1.cpio" -append "quiet panic=-1 EMULATED=1 -- $4" </dev/null |
                tr -d '\r' | tee "$1.log" | grep --line-buffered -v '^out '
            sed -n 's/^out //p' "$1.log" | base64 -d | tar -xz -C out; rm "$1.cpio""#;
        let parts = parts.join(" ");
        shell(script, &[&self.root, kernel, cpu.as_ref(), parts.as_ref()])
            .context("the emulated machine failed")?;
        Ok(self.root.join("out"))
    }
}
