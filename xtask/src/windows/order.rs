//! Order files under Wine. The compilers and linkers are Linux programs, so no Windows test can call them.

use super::COMPILER;
use super::wine::Wine;
use crate::programs::Run;
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const CLANG: &str =
    "clang --target=x86_64-pc-windows-msvc -O1 -g -gcodeview -ffunction-sections -c";
const LINK: &str = "lld-link /nodefaultlib /debug /subsystem:console kernel32.lib";
const CALLED: [&str; 6] = [
    "start",
    "?first@shop@@YAXXZ",
    "?in_thread@@YAKPEAX@Z",
    "?second@shop@@YAXPEBD@Z",
    "weigh",
    "?last@shop@@YAXJ@Z",
];

/// A folder with the sources, and the hook to link.
pub struct Workshop<'a> {
    wine: &'a Wine,
    flarewalk: PathBuf,
    folder: tempfile::TempDir,
}

impl<'a> Workshop<'a> {
    pub fn new(wine: &'a Wine, flarewalk: &Path) -> Result<Self> {
        let shop = Self { wine, flarewalk: flarewalk.into(), folder: tempfile::tempdir()? };
        for name in ["windows.cpp", "empty_hook.c"] {
            fs::copy(crate::root().join("tests/targets/native/order").join(name), shop.path(name))?;
        }
        let kernel = Command::new(COMPILER).arg("-print-file-name=libkernel32.a").read()?;
        fs::copy(kernel.trim(), shop.path("kernel32.lib"))?;
        shop.flarewalk("order --hook hook").map(|()| shop)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn tool(&self, line: &str) -> Result<()> {
        let (program, words) = line.split_once(' ').context("no arguments")?;
        Command::new(program).args(words.split_whitespace()).current_dir(&self.folder).run()
    }

    pub fn flarewalk(&self, words: &str) -> Result<()> {
        let mut command = self.wine.command(&self.flarewalk.to_string_lossy());
        command.args(words.split(' ')).current_dir(&self.folder).read().map(drop)
    }

    fn build(&self, flags: &str, link: &str) -> Result<()> {
        self.tool(&format!("{CLANG} {flags} windows.cpp -o built.obj"))?;
        self.tool(&format!("{LINK} built.obj {link}"))
    }

    fn expect(&self, file: &str, names: &[&str]) -> Result<()> {
        let text = fs::read_to_string(self.path(file))?;
        ensure!(text.lines().eq(names.iter().copied()), "{file} is not {names:?}, but:\n{text}");
        Ok(())
    }

    /// Builds `ours.exe` and `empty.exe`, which call one function so often.
    pub fn build_loops(&self, calls: &str) -> Result<()> {
        self.tool(&format!("{CLANG} empty_hook.c -o empty.obj"))?;
        self.tool(&format!("{LINK} empty.obj /dll /noentry /opt:noicf /out:empty_hook.dll"))?;
        let flags = format!("-finstrument-functions -DLOOP={calls}");
        self.build(&flags, "/entry:start hook/flarewalk-order.lib /out:ours.exe")?;
        self.build(&flags, "/entry:start empty_hook.lib /out:empty.exe")
    }

    /// Both run under `order`, which then gets a list from the program of [`Self::build_app`].
    pub fn time_loop(&self, program: &str) -> Result<f64> {
        fs::write(self.path("loop.cmd"), format!("@{program}\r\n@app.exe\r\n"))?;
        let began = std::time::Instant::now();
        self.flarewalk("order -- loop.cmd").map(|()| began.elapsed().as_secs_f64())
    }

    pub fn build_app(&self, flags: &str) -> Result<()> {
        self.build(flags, "/entry:start hook/flarewalk-order.lib /out:app.exe")
    }
}

pub fn check(wine: &Wine, flarewalk: &Path) -> Result<()> {
    let shop = Workshop::new(wine, flarewalk)?;
    let library = "/dll /noentry hook/flarewalk-order.lib /out:plugin.dll";
    shop.build("-finstrument-functions -DLIBRARY", library)?;
    for flags in ["-finstrument-function-entry-bare -DPENTER", "-finstrument-functions"] {
        shop.build_app(flags)?;
        shop.flarewalk("order -o order.txt -- app")?;
        shop.expect("order.txt", &CALLED)?;
        shop.expect("order.plugin.dll.txt", &["library_entry", "?inner@@YAXH@Z"])?;
    }

    shop.build("", "/entry:start /opt:noref,noicf /order:@order.txt /map:map.txt /out:final.exe")?;
    let map = fs::read_to_string(shop.path("map.txt"))?;
    let laid_out =
        map.split_whitespace().filter(|word| CALLED.contains(word) || word.contains("never"));
    let wanted = CALLED.into_iter().chain(["?never@shop@@YAXXZ"]);
    ensure!(laid_out.eq(wanted), "lld-link did not follow the order file:\n{map}");

    // GNU's linker takes the same library, and leaves the names in the program itself.
    fs::copy(crate::root().join("tests/targets/native/order/library.c"), shop.path("gnu.c"))?;
    fs::write(
        shop.path("main.c"),
        "void library_entry(void); int main(void) { library_entry(); }",
    )?;
    let sources = "main.c gnu.c -DINNER=inner hook/flarewalk-order.lib";
    shop.tool(&format!("{COMPILER} -O1 -finstrument-functions {sources} -o gnu.exe"))?;
    shop.flarewalk("order -o gnu.txt -- gnu.exe")?;
    shop.expect("gnu.txt", &["library_constructor", "main", "library_entry", "inner"])?;
    println!("Order files list each function once, and lld-link follows them.");
    Ok(())
}
