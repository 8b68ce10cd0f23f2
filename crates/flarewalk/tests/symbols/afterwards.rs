//! `flarewalk symbols`, against debuginfod, a server that follows SSQP, and folders.

use crate::native_programs::build;
use crate::support::*;
use flarewalk_recording::{Builder, FrameKind, Module, Sample, Writer};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

/// Serves each file under its key, through a redirect as Microsoft's server does. Returns its address,
/// and the paths that were asked for.
fn serve(files: Vec<(String, PathBuf)>) -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, asked) =
        (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<Vec<_>>>::default());
    let log = asked.clone();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|it| !it.is_empty())
                .collect();
            let path = head[0].split(' ').nth(1).unwrap()[1..].to_owned();
            let (status, body) =
                match files.iter().find(|it| path.trim_start_matches("blob/") == it.0) {
                    Some((_, file)) if path.starts_with("blob/") => {
                        ("200 OK".into(), fs::read(file).unwrap())
                    }
                    Some(_) => (format!("302 Found\r\nLocation: /blob/{path}"), Vec::new()),
                    None => ("404 Not Found".into(), Vec::new()),
                };
            log.lock().unwrap().push(path);
            write!(
                stream,
                "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                body.len()
            )
            .unwrap();
            stream.write_all(&body).unwrap();
        }
    });
    (url, asked)
}

fn symbols(sandbox: &Sandbox, flags: &str) -> Command {
    let mut command = sandbox.flarewalk(&format!("symbols test.flare {flags}"));
    command.env("XDG_CACHE_HOME", sandbox.path("cache")).env("NO_PROXY", "127.0.0.1");
    command.env_remove("DEBUGINFOD_URLS").env_remove("_NT_SYMBOL_PATH");
    command
}

/// A recording of a stripped program, whose debug file is `store/split.debug`. Returns its build id.
fn stripped() -> (Sandbox, String) {
    let sandbox = build(
        "gcc -O2 -g -pthread -Wl,--build-id=md5 -o split split.c
         gcc -O1 -g -pthread -Wl,--build-id=md5 -o other split.c
         mkdir store
         objcopy --only-keep-debug split store/split.debug
         strip split",
    );
    let profile = sandbox.record("", &["./split", "200"]).profile;
    assert_eq!(profile.cpu_in("sixty"), 0);
    let id = profile.modules.iter().find(|it| it.name == "split").unwrap().build_id.clone();
    (sandbox, id)
}

#[test]
fn a_server_is_asked_once_and_only_if_it_is_named() {
    let (sandbox, id) = stripped();
    let before = (fs::read(sandbox.path("test.flare")).unwrap(), sandbox.profile().samples);
    let key = format!("_.debug/elf-buildid-sym-{id}00000000/_.debug");
    let (wrong, _) = serve(vec![(key.clone(), sandbox.path("other"))]);
    let (url, asked) = serve(vec![(key, sandbox.path("store/split.debug"))]);

    let run = symbols(&sandbox, &format!("--server {wrong}"))
        .env("DEBUGINFOD_URLS", &url)
        .run()
        .success();
    assert_says(&run.stdout, "split: no file of this build");
    sandbox.flarewalk("report test.flare").env("DEBUGINFOD_URLS", &url).run().success();
    assert!(asked.lock().unwrap().is_empty());

    let path = format!("srv*{}*{url}", sandbox.path("none").display());
    symbols(&sandbox, "-o named.flare").env("_NT_SYMBOL_PATH", path).run().success();
    Profile::open(&sandbox.path("named.flare")).assert_ran(&["main", "sixty"], 50);
    assert_eq!(fs::read(sandbox.path("test.flare")).unwrap(), before.0);
    assert_says(&symbols(&sandbox, "-o named.flare").run().refusal(), "would be lost");

    asked.lock().unwrap().clear();
    assert_says(
        &symbols(&sandbox, &format!("--server {url}")).run().success().stdout,
        "functions named",
    );
    assert!(asked.lock().unwrap().iter().all(|path| !path.contains(&id)));
    sandbox.profile().assert_ran(&["main", "sixty"], 50);
    assert!(sandbox.profile().samples == before.1);
}

#[test]
fn debuginfod_and_a_folder_serve_alike() {
    let (sandbox, id) = stripped();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let url = format!("http://127.0.0.1:{port}");
    let dead = symbols(&sandbox, &format!("--server {url}")).run().exited_with(1);
    assert_says(&dead.stderr, "cannot get");

    let line = ["debuginfod", "-d", ":memory:", "-p", &port.to_string(), "-F", "store"];
    let mut server = sandbox.command(&line).env_remove("DEBUGINFOD_URLS").start();
    eventually("debuginfod has the file", || {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
        write!(stream, "GET /buildid/{id}/debuginfo HTTP/1.0\r\n\r\n").ok()?;
        BufReader::new(stream).lines().next()?.ok().filter(|status| status.contains(" 200 "))
    });
    symbols(&sandbox, "-o served.flare").env("DEBUGINFOD_URLS", &url).run().success();
    // A file that it lacks is no failure, though it refuses the other protocol's path with one.
    let other = build("gcc -O1 -s -Wl,--build-id -pthread -o split split.c");
    other.record("", &["./split", "100"]);
    let lacking = symbols(&other, &format!("--server {url}")).run().success();
    assert_says(&lacking.stdout, "split: no file of this build");
    server.kill();
    symbols(&sandbox, "--server store --cache empty").run().success();
    for name in ["served.flare", "test.flare"] {
        Profile::open(&sandbox.path(name)).assert_ran(&["main", "sixty"], 50);
    }
}

/// The GUID of a PDB, as the conventions spell it, from the library that refers to it.
fn guid_in(library: &[u8]) -> String {
    let bytes = &library[library.windows(4).position(|it| it == b"RSDS").unwrap() + 4..];
    let field = |range: std::ops::Range<usize>| {
        bytes[range].iter().rev().map(|it| format!("{it:02x}")).collect::<String>()
    };
    [0..4, 4..6, 6..8].into_iter().chain((8..16).map(|at| at..at + 1)).map(field).collect()
}

#[test]
fn a_portable_pdb_gives_the_lines_that_it_would_have_given_at_once() {
    with_one_runtime(|dotnet, sandbox| {
        for name in ["Scenarios.dll", "Scenarios.runtimeconfig.json"] {
            fs::copy(target("Scenarios", name), sandbox.path(name)).unwrap();
        }
        let hottest = || {
            let lines = sandbox.report("--view lines --frame Split.Caller --json").json();
            let of = |name| {
                lines["lines"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .find(|it| it["name"] == name)
                    .map(|it| it["line"].clone())
            };
            ["Scenarios.Split.Run(int)", "Scenarios.Split.Caller()"].map(of)
        };
        sandbox.record("", &dotnet.scenario("split 300"));
        let expected = hottest();
        fs::remove_file(sandbox.path("test.flare")).unwrap();
        sandbox.record("", &[dotnet.host.to_str().unwrap(), "Scenarios.dll", "split", "300"]);
        assert_eq!(hottest(), [None, None]);

        let guid = guid_in(&fs::read(sandbox.path("Scenarios.dll")).unwrap());
        let key = format!("scenarios.pdb/{guid}FFFFFFFF/scenarios.pdb");
        let (url, _) = serve(vec![(key, target("Scenarios", "Scenarios.pdb").into())]);
        symbols(sandbox, &format!("--server {url}")).run().success();
        assert!(expected.iter().all(Option::is_some) && hottest() == expected, "{:?}", hottest());
    });
}

#[test]
fn a_windows_library_leads_to_its_pdb() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("w.c"), "int hidden(int x) { return x * 3; }").unwrap();
    sandbox
        .run(&["clang", "--target=x86_64-pc-windows-msvc", "-g", "-gcodeview", "-c", "w.c"])
        .success();
    sandbox
        .run(&["lld-link", "/dll", "/noentry", "/debug", "/timestamp:171", "/out:W.dll", "w.o"])
        .success();
    let library = fs::read(sandbox.path("W.dll")).unwrap();
    let size = &library[usize::from(library[0x3C]) + 80..][..4];
    let build_id = [171, 0, 0, 0].iter().chain(size).map(|byte| format!("{byte:02x}")).collect();

    let mut builder = Builder::default();
    builder.process(Default::default());
    builder.thread(Default::default());
    let module = builder.module(Module { name: "W.dll".into(), build_id, ..Module::default() });
    let frame = builder.frame("W.dll+0x1000", Some(module), FrameKind::Native);
    let stack = builder.stack_of([frame]);
    builder.batch.samples.push(Sample { stack, cpu_us: 7, ..Sample::default() });
    builder.batch.end = Some(Default::default());
    Writer::new(fs::File::create(sandbox.path("test.flare")).unwrap())
        .unwrap()
        .write(&builder.take())
        .unwrap();

    let size = u32::from_le_bytes(size.try_into().unwrap());
    let (url, _) = serve(vec![
        (format!("w.dll/000000AB{size:x}/w.dll"), sandbox.path("W.dll")),
        (format!("w.pdb/{}1/w.pdb", guid_in(&library)), sandbox.path("W.pdb")),
    ]);
    symbols(&sandbox, &format!("--server {url}")).run().success();
    assert_eq!(sandbox.profile().cpu_in("hidden(int)"), 7);
}
