//! Builds the libraries that run inside a target, so that the binary can embed them.
//!
//! Stable Cargo cannot depend on a cdylib. So this writes a small workspace of cdylibs that
//! re-export the real crates, and builds it with a nested Cargo. Each real crate passes its folder
//! through `links` metadata, which also works from a registry, where there is no checkout.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The crates that become shared libraries. Windows lacks the last.
const LIBRARIES: [&str; 3] = ["agent", "order-hook", "malloc-hook"];
/// The preloaded malloc hook starts before any constructor can allocate.
const STARTS_FIRST: &str = "cargo::rustc-link-arg-cdylib=-Wl,-z,initfirst";
/// It is not in the crate itself, which the agent links too.
const MALLOC_CONSTRUCTOR: &str = r#"#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: inner::Constructor = inner::at_load;"#;
/// glibc's own linker script adds its loader, which musl would look for in vain. With this one in
/// its place the libraries load under both, as musl takes `libc.so.6` to mean itself.
const C_LIBRARY: &str = "GROUP(libc.so.6 libc_nonshared.a)";
/// The hooks never unwind, and a program that has them preloaded must start where there is no
/// libgcc. So these, which the standard library mentions, are bound to an address that is no code.
const UNWINDER: &str = "Backtrace DeleteException GetDataRelBase GetIP GetIPInfo RaiseException \
    GetLanguageSpecificData GetRegionStart GetTextRelBase Resume SetGR SetIP";
/// The crates of this workspace that those depend on.
const DEPENDENCIES: [&str; 4] = ["clr", "protocol", "ring", "windows"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let root = out.join("embedded");
    let target = env::var("TARGET")?;

    let windows = env::var_os("CARGO_CFG_WINDOWS").is_some();
    let libraries = if windows { &LIBRARIES[..2] } else { &LIBRARIES };

    // Clippy links nothing, so it needs only files to include.
    if cfg!(clippy) {
        for name in
            ["libagent.so", "liborder_hook.so", "libmalloc_hook.so", "agent.dll", "order_hook.dll"]
        {
            write(&root.join(name), "")?;
        }
        println!("cargo::rustc-env=EMBEDDED_DIR={}", root.display());
        return Ok(());
    }

    let mut manifest = format!(
        "[workspace]\nresolver = \"3\"\nmembers = {libraries:?}\n\
         [profile.release]\nlto = true\ncodegen-units = 1\nstrip = \"debuginfo\"\n\
         [patch.crates-io]\n"
    );
    for name in LIBRARIES.into_iter().chain(DEPENDENCIES) {
        let source = source(name)?;
        println!("cargo::rerun-if-changed={source}/src");
        println!("cargo::rerun-if-changed={source}/Cargo.toml");
        manifest += &format!("flarewalk-{name} = {{ path = {source:?} }}\n");
    }
    write(&root.join("Cargo.toml"), &manifest)?;
    for name in libraries {
        let manifest = format!(
            "[package]\nname = \"{name}\"\nedition = \"2024\"\n\
             [lib]\ncrate-type = [\"cdylib\"]\npath = \"lib.rs\"\n\
             [dependencies]\ninner = {{ package = \"flarewalk-{name}\", path = {:?} }}\n",
            source(name)?
        );
        write(&root.join(name).join("Cargo.toml"), &manifest)?;
        let source =
            if *name == "malloc-hook" { MALLOC_CONSTRUCTOR } else { "extern crate inner;" };
        write(&root.join(name).join("lib.rs"), source)?;
    }
    if !windows {
        write_linker_scripts(&root)?;
    }
    let here = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    if let Some(lock) = here.ancestors().map(|dir| dir.join("Cargo.lock")).find(|l| l.exists()) {
        fs::copy(lock, root.join("Cargo.lock"))?;
    }

    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--release", "--offline", "--target", &target, "--target-dir", "target"])
        .current_dir(&root)
        .env("CARGO_ENCODED_RUSTFLAGS", flags(windows, &root))
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_BUILD_BUILD_DIR")
        .status()?;
    if !status.success() {
        return Err("the embedded libraries did not build; Cargo's errors are above".into());
    }
    let built = root.join("target").join(target).join("release");
    println!("cargo::rustc-env=EMBEDDED_DIR={}", built.display());
    Ok(())
}

fn write_linker_scripts(root: &Path) -> std::io::Result<()> {
    write(&root.join("scripts/libc.so"), C_LIBRARY)?;
    let unbound = |name| format!("HIDDEN(_Unwind_{name} = __dso_handle);\n");
    write(&root.join("hooks/libgcc_s.so"), &String::from_iter(UNWINDER.split(' ').map(unbound)))?;
    let search = format!("cargo::rustc-link-search={}", root.join("hooks").display());
    for (hook, more) in [("order-hook", ""), ("malloc-hook", STARTS_FIRST)] {
        let script = format!("fn main() {{ println!(\"{{}}\\n{more}\", {search:?}); }}");
        write(&root.join(hook).join("build.rs"), &script)?;
    }
    Ok(())
}

/// The outer build's flags are for a program, so only its choice of a standard library carries over.
fn flags(windows: bool, root: &Path) -> String {
    let scripts = format!("-Lnative={}", root.join("scripts").display());
    let outer = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let mut flags: Vec<_> =
        outer.split('\x1f').filter(|flag| flag.starts_with("--sysroot=")).collect();
    if !windows {
        // Frame pointers let the agent walk out of its own callbacks. `nodelete` keeps the code
        // mapped after a detach, so that a late signal or a thread-local destructor still finds it.
        flags.extend(["-Cforce-frame-pointers=yes", "-Clink-arg=-Wl,-z,nodelete", &scripts]);
    } else if env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|toolchain| toolchain == "msvc") {
        // The target's machine may lack the Visual C++ runtime.
        flags.push("-Ctarget-feature=+crt-static");
    }
    flags.join("\x1f")
}

fn source(name: &str) -> Result<String, env::VarError> {
    env::var(format!("DEP_FLAREWALK_{}_SOURCE", name.to_uppercase().replace('-', "_")))
}

/// Leaves an unchanged file alone, so that the nested build stays fresh.
fn write(path: &Path, text: &str) -> std::io::Result<()> {
    if fs::read_to_string(path).is_ok_and(|old| old == text) {
        return Ok(());
    }
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::write(path, text)
}
