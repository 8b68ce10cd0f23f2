//! Other ways to put the programs on disk.

use crate::support::{Dotnet, Sandbox, binary, runtimes, target};
use std::fs;
use std::path::{Path, PathBuf};

/// The user and group that tests drop to when they run as root.
pub const NOBODY: u32 = 65534;

/// Lays `Scenarios` out as `dotnet publish --self-contained` would, which needs no NuGet.
/// Returns the executable. Any user can read and run it.
pub fn self_contained(dotnet: &Dotnet, sandbox: &Sandbox) -> String {
    let app = sandbox.folder("app");
    sandbox.folder(".");
    let resolvers = fs::read_dir(dotnet.root().join("host/fxr")).unwrap();
    let resolver = resolvers.map(|entry| entry.unwrap().path()).max().unwrap();
    let files = [dotnet.framework(), resolver].into_iter().flat_map(|f| fs::read_dir(f).unwrap());
    let own = ["Scenarios", "Scenarios.dll"].map(|file| PathBuf::from(target("Scenarios", file)));
    for file in files.map(|entry| entry.unwrap().path()).chain(own) {
        if file.extension().is_none_or(|extension| extension != "json") {
            copy(&file, &app);
        }
    }
    let framework = serde_json::json!({"name": "Microsoft.NETCore.App", "version": dotnet.version});
    let config = serde_json::json!({"runtimeOptions": {"includedFrameworks": [framework]}});
    fs::write(app.join("Scenarios.runtimeconfig.json"), config.to_string()).unwrap();
    app.join("Scenarios").display().to_string()
}

/// The same with the host of a single-file app, which has the runtime in it. It runs with no bundle too.
pub fn with_single_file_host(dotnet: &Dotnet, sandbox: &Sandbox) -> String {
    // The SDK writes the name of the program over this.
    const PLACEHOLDER: &[u8] = b"c3ab8ff13720e8ad9047dd39466b3c8974e592c2fa383d4a3960714caef0c4f2";
    let pack = format!("packs/Microsoft.NETCore.App.Host.linux-x64/{}", dotnet.version);
    let host = dotnet.root().join(pack).join("runtimes/linux-x64/native/singlefilehost");
    let mut bytes = fs::read(host).unwrap();
    let at = bytes.windows(PLACEHOLDER.len()).position(|it| it == PLACEHOLDER).unwrap();
    bytes[at..at + 14].copy_from_slice(b"Scenarios.dll\0");
    fs::write(sandbox.path("Scenarios"), bytes).unwrap();
    let program = self_contained(dotnet, sandbox);
    copy(&sandbox.path("Scenarios"), &sandbox.path("app"));
    program
}

/// The binary, in a place that any user can reach.
pub fn public_flarewalk(sandbox: &Sandbox) -> String {
    sandbox.folder(".");
    copy(Path::new(&binary()), &sandbox.folder("bin")).display().to_string()
}

/// A command line that runs the SDK's C# compiler on a runtime.
pub fn compiler(dotnet: &Dotnet) -> Vec<String> {
    let sdk = runtimes().iter().find_map(Dotnet::sdk).expect("an installation with an SDK");
    let csc = sdk.join("Roslyn/bincore/csc.dll").display().to_string();
    let host = dotnet.host.to_str().unwrap();
    [host, "exec", "--roll-forward", "Major", &csc, "-nologo"].map(String::from).into()
}

/// Compiler flags that refer to the assemblies in a folder.
pub fn references(folder: &Path) -> impl Iterator<Item = String> {
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    files.map(|file| format!("-r:{}", file.display())).filter(|flag| flag.ends_with(".dll"))
}

/// Copies with `cp`: a descriptor open for writing here could leak into another test's fork, and
/// the kernel would then refuse to run the file.
fn copy(file: &Path, folder: &Path) -> PathBuf {
    let copied = folder.join(file.file_name().unwrap());
    let name = file.to_string_lossy();
    if name.ends_with(".dll") || name.ends_with(".so") {
        fs::copy(file, &copied).unwrap();
    } else {
        assert!(
            std::process::Command::new("cp").arg(file).arg(&copied).status().unwrap().success()
        );
    }
    copied
}

#[test]
fn precompiled_code_of_a_later_format_is_unwound_and_the_runtime_names_it() {
    crate::support::with_one_runtime(|dotnet, sandbox| {
        let mut command = sandbox.command(&[&self_contained(dotnet, sandbox), "service"]);
        let mut service = crate::support::Launch::start(&mut command);
        service.ready();
        // To the recorder, the library that is loaded now has the next major version.
        let core = sandbox.path("app/System.Private.CoreLib.dll");
        let mut image = fs::read(&core).unwrap();
        let is_header = |at: &usize| image[*at..].starts_with(b"RTR\0");
        let headers: Vec<_> = (0..image.len() - 8).step_by(4).filter(is_header).collect();
        assert!(!headers.is_empty());
        headers.into_iter().for_each(|at| image[at + 4] = 17);
        fs::remove_file(&core).unwrap();
        fs::write(&core, image).unwrap();

        let recorder = sandbox.attach("", service.pid());
        service.ask("work");
        let profile = sandbox.detach(recorder);
        let sleeps =
            ["System.Threading.Thread.StartCallback()", "System.Threading.Thread.Sleep(int)"];
        assert!(
            profile.wall_us(|it| profile.has_in_order(it.stack, &sleeps)) > 0,
            "{}",
            profile.heaviest(|_| true)
        );
        profile.assert_whole_stacks();
    });
}
