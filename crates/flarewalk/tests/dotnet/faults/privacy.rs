//! Recordings, rings, sockets and the unpacked agent are their user's alone.

use crate::support::*;
use nix::libc::O_PATH;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

fn mode(path: &Path) -> u32 {
    path.symlink_metadata().unwrap().mode() & 0o777
}

fn files(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn is_socket(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.file_type().is_socket())
}

fn private_folder(sandbox: &Sandbox) -> PathBuf {
    sandbox.path(&format!("tmp/flarewalk-{}", nix::unistd::geteuid()))
}

/// Under the loosest umask, so that every mode is Flarewalk's own choice.
fn unmasked(sandbox: &Sandbox, inner: &Command) -> Command {
    let mut command = sandbox.command(&["sh", "-c", "umask 0; exec \"$@\"", "sh"]);
    command.arg(inner.get_program()).args(inner.get_args());
    command
}

#[test]
fn every_kind_of_recording_is_for_its_user_only() {
    with_one_runtime(|dotnet, sandbox| {
        fs::write(sandbox.path("old"), "").unwrap();
        fs::set_permissions(sandbox.path("old"), Permissions::from_mode(0o666)).unwrap();
        for flags in ["-o new", "-o old", "--keep 1s -o kept", "--rotate 1s -o folder"] {
            let mut recorder = sandbox.flarewalk(&format!("record {flags} --"));
            unmasked(sandbox, recorder.args(dotnet.scenario("hello"))).run().success();
        }
        let rotated = files(&sandbox.path("folder")).remove(0);
        for file in [sandbox.path("new"), sandbox.path("old"), sandbox.path("kept"), rotated] {
            Profile::open(&file);
            assert_eq!(mode(&file), 0o600, "{file:?}");
        }
    });
}

#[test]
fn the_ring_has_no_name_and_the_sockets_and_agent_are_closed_to_others() {
    with_one_runtime(|dotnet, sandbox| {
        // Once its recording is over, an agent with hooks stays, and listens for the next.
        let recorder = sandbox.recorder("--calls Scenarios.*", &dotnet.scenario("service"));
        let mut recorder = unmasked(sandbox, &recorder).start();
        let pid = recorder.ready();
        let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
        let shared =
            maps.lines().filter(|line| line.contains(" rw-s ") && line.contains("flarewalk"));
        let shared: Vec<_> = shared.collect();
        assert!(matches!(shared[..], [ring] if ring.contains("/memfd:")), "{shared:?}");

        let folder = private_folder(sandbox);
        assert_eq!(mode(&folder), 0o700);
        let mut modes: Vec<_> = files(&folder).iter().map(|f| (is_socket(f), mode(f))).collect();
        modes.sort_unstable();
        assert_eq!(modes, [(false, 0o555), (false, 0o600), (true, 0o600)]);

        recorder.signal(nix::sys::signal::Signal::SIGKILL);
        let socket = sandbox.path("tmp").join(flarewalk_protocol::listener_name(pid));
        // The agent removes the file as soon as it accepts, so hold on to it before connecting.
        let held = eventually("the agent listens", || {
            let file = File::options().read(true).custom_flags(O_PATH).open(&socket).ok()?;
            flarewalk_protocol::Channel::connect(&socket).ok().map(|_| file)
        });
        assert_eq!(held.metadata().unwrap().mode() & 0o777, 0o600);

        unmasked(sandbox, &sandbox.flarewalk("env")).run().success();
        assert_eq!(mode(&sandbox.path("data/flarewalk")) & 0o022, 0);
    });
}

#[test]
fn links_in_the_temp_folder_lead_nowhere() {
    with_one_runtime(|dotnet, sandbox| {
        let (folder, elsewhere) = (private_folder(sandbox), sandbox.path("elsewhere"));
        let hello = || sandbox.recorder("", &dotnet.scenario("hello")).run();
        fs::create_dir(&elsewhere).unwrap();
        symlink(&elsewhere, &folder).unwrap();
        assert_says(&hello().refusal(), "is a link");
        assert_eq!(files(&elsewhere), [] as [PathBuf; 0]);

        fs::remove_file(&folder).unwrap();
        hello().success();
        let (agent, precious) = (files(&folder).remove(0), elsewhere.join("precious"));
        fs::write(&precious, "precious").unwrap();
        fs::set_permissions(&precious, Permissions::from_mode(0o644)).unwrap();
        fs::remove_file(&agent).unwrap();
        symlink(&precious, &agent).unwrap();
        hello().success();
        assert!(!agent.is_symlink());

        // An attached agent's socket has a name that anyone can foresee.
        let mut service = sandbox.service(dotnet);
        let socket = sandbox.path("tmp").join(flarewalk_protocol::listener_name(service.pid()));
        symlink(&precious, socket).unwrap();
        sandbox.attach("-d 50ms", service.pid()).finish().success();
        service.finish().exited_with(3);
        assert_eq!((fs::read(&precious).unwrap(), mode(&precious)), (b"precious".into(), 0o644));
    });
}

#[test]
fn the_agent_is_not_loaded_from_a_temp_folder_in_which_others_can_rename() {
    with_one_runtime(|dotnet, sandbox| {
        fs::set_permissions(sandbox.path("tmp"), Permissions::from_mode(0o777)).unwrap();
        let assert_guarded = |pid: u32| {
            let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
            let line = maps.lines().find(|line| line.contains("libflarewalk-agent")).unwrap();
            for above in Path::new(&line[line.find('/').unwrap()..]).ancestors() {
                let mode = above.metadata().unwrap().mode();
                assert!(mode & 0o022 == 0 || mode & 0o1000 != 0, "{above:?} has mode {mode:o}");
            }
        };
        let mut launched = sandbox.recorder("", &dotnet.scenario("service")).start();
        assert_guarded(launched.ready());
        launched.finish().exited_with(3);

        let service = sandbox.service(dotnet);
        let recorder = sandbox.attach("", service.pid());
        assert_guarded(service.pid());
        sandbox.detach(recorder);
    });
}
