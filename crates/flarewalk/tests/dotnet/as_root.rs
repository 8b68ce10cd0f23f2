//! Other users, namespaces and mounts. `cargo xtask test` runs these when it is root.

use crate::attach::assert_service_seen;
use crate::doctor::assert_diagnosed;
use crate::endings::{assert_outlives_the_disk, await_first_chunks};
use crate::layouts::{self, NOBODY};
use crate::support::*;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

#[test]
#[ignore = "needs root"]
fn root_attaches_to_another_users_process() {
    each_runtime(|dotnet, sandbox| {
        let app = layouts::self_contained(dotnet, sandbox);
        let mut service = sandbox.command(&[&app, "service"]).uid(NOBODY).gid(NOBODY).start();
        let recorder = sandbox.attach("", service.ready());
        service.ask("work");
        assert_service_seen(&sandbox.detach(recorder));
        service.finish().exited_with(3);
    });
}

/// The limit is on all processes of a user, so the service has a user of its own.
#[test]
#[ignore = "needs root"]
fn timers_leave_room_for_the_signals_that_a_collection_needs() {
    with_one_runtime(|dotnet, sandbox| {
        let (app, user) = (layouts::self_contained(dotnet, sandbox), NOBODY - 1);
        let line = ["bash", "-c", "ulimit -i 10; exec $0 service", &app];
        let mut service = sandbox.command(&line).uid(user).gid(user).start();
        let recorder = sandbox.attach("", service.ready());
        assert_eq!(crate::footprint::Footprint::of(service.pid()).timers, 5);
        service.ask("collect");
        sandbox.detach(recorder);
        service.finish().exited_with(3);
    });
}

#[test]
#[ignore = "needs root"]
fn attach_reaches_into_another_pid_and_mount_namespace() {
    each_runtime(|dotnet, sandbox| {
        // Inside, the temp folder is a new one, and the app is at a path that is empty outside.
        layouts::self_contained(dotnet, sandbox);
        sandbox.folder("inside");
        let script = "mount -t tmpfs none \"$TMPDIR\" && mount --bind app inside \
                      && exec inside/Scenarios service";
        let unshare = ["unshare", "--pid", "--mount-proc", "--kill-child", "sh", "-c", script];
        let mut container = sandbox.command(&unshare).start();
        assert_eq!(container.ready(), 1);
        let children = format!("/proc/{0}/task/{0}/children", container.pid());
        let pid = fs::read_to_string(children).unwrap().trim().parse().unwrap();

        let listed = sandbox.flarewalk("ps --json").run().success().json();
        assert!(listed.as_array().unwrap().iter().any(|process| process["pid"] == pid));
        let recorder = sandbox.attach("", pid);
        container.ask("work");
        let profile = sandbox.detach(recorder);
        assert_service_seen(&profile);
        profile.assert_whole_stacks();
        container.finish().exited_with(3);
    });
}

#[test]
#[ignore = "needs root"]
fn another_users_process_is_refused_with_the_cure() {
    with_one_runtime(|dotnet, sandbox| {
        let service = sandbox.service(dotnet);
        let flarewalk = layouts::public_flarewalk(sandbox);
        let as_nobody = |words: &str| {
            sandbox.command(&[&flarewalk]).args(words.split(' ')).uid(NOBODY).gid(NOBODY).run()
        };
        assert_diagnosed(as_nobody, service.pid(), "sudo");
    });
}

#[test]
#[ignore = "needs root"]
fn a_noexec_temp_folder_is_diagnosed() {
    with_one_runtime(|dotnet, sandbox| {
        let script = "mount -t tmpfs -o noexec none \"$TMPDIR\" && exec \"$@\"";
        let flarewalk =
            || sandbox.command(&["unshare", "--mount", "sh", "-c", script, "sh", &binary()]);
        assert_says(&flarewalk().arg("doctor").run().exited_with(1).stdout, "noexec");
        let message =
            flarewalk().args(["record", "--"]).args(dotnet.scenario("hello")).run().refusal();
        assert_says(&message, "noexec");
        assert_says(&message, "TMPDIR");
    });
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_ends_only_the_recording() {
    with_one_runtime(|dotnet, sandbox| {
        let disk = sandbox.folder("disk");
        let script = "mount -t tmpfs -o size=2m none disk && cd disk && exec \"$@\"";
        let mut command = sandbox.command(&["unshare", "--mount", "sh", "-c", script, "sh"]);
        let recorder = sandbox.recorder("", &dotnet.scenario("service"));
        let mut recorder = command.arg(recorder.get_program()).args(recorder.get_args()).start();
        let pid = recorder.ready();
        let disk = PathBuf::from(format!("/proc/{pid}/root{}", disk.display()));
        await_first_chunks(&disk.join(Sandbox::FILE));
        let filled = fs::write(disk.join("ballast"), vec![1; 2 << 20]);
        assert_eq!(filled.unwrap_err().kind(), ErrorKind::StorageFull);
        assert_outlives_the_disk(recorder, pid, &disk.join(Sandbox::FILE));
    });
}

#[test]
#[ignore = "needs root"]
fn what_another_user_has_planted_in_a_shared_folder_is_refused() {
    with_one_runtime(|dotnet, sandbox| {
        let shared = sandbox.folder("shared");
        fs::write(sandbox.path("precious"), "precious").unwrap();
        symlink(sandbox.path("precious"), shared.join("link")).unwrap();
        fs::write(shared.join("file"), "").unwrap();
        for folder in ["shared/folder", "tmp/flarewalk-0"] {
            fs::create_dir(sandbox.path(folder)).unwrap();
        }
        for name in ["shared/link", "shared/file", "shared/folder", "tmp/flarewalk-0"] {
            lchown(sandbox.path(name), Some(NOBODY), None).unwrap();
        }
        for flags in ["-o shared/link", "-o shared/file", "--rotate 1s -o shared/folder/", ""] {
            let mut recorder = sandbox.flarewalk(&format!("record {flags} --"));
            let run = recorder.args(dotnet.scenario("hello")).run();
            assert_eq!(run.stdout, "");
            let message = run.refusal();
            assert_says(&message, "another user");
            assert_says(&message, if flags.is_empty() { "TMPDIR" } else { "`-o`" });
        }
        assert_eq!(fs::read(sandbox.path("precious")).unwrap(), b"precious");
    });
}

#[test]
#[ignore = "needs root"]
fn where_only_an_open_temp_folder_is_writable_a_swap_does_not_reach_the_target() {
    with_one_runtime(|dotnet, sandbox| {
        let (app, flarewalk) =
            (layouts::self_contained(dotnet, sandbox), layouts::public_flarewalk(sandbox));
        let (temp, out) = (sandbox.path("tmp"), sandbox.folder("out"));
        fs::set_permissions(&temp, fs::Permissions::from_mode(0o777)).unwrap();
        let read_only = "for f in /tmp /var/tmp /dev/shm; do mount -o bind,ro $f $f; done";
        let writable =
            "for f in $TMPDIR $PWD/out; do mount --bind $f $f; mount -o remount,bind,rw $f; done";
        let as_nobody = format!("setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups");
        let swap = "cd $TMPDIR; for f in flarewalk-*; do mv $f moved; mkdir $f; done";
        let record = format!(
            "{flarewalk} record -o {}/x -- sh -c '{swap}; {app} exceptions 80'",
            out.display()
        );
        let script = format!("{read_only}; {writable}; exec {as_nobody} {record}");
        sandbox.run(&["unshare", "--mount", "sh", "-ec", &script]).success();
        assert!(temp.join("moved").exists());
        assert_eq!(Profile::open(&out.join("x")).exceptions.len(), 180);
    });
}

#[test]
#[ignore = "needs root, to read a filter"]
fn a_launched_program_whose_filter_kills_for_the_agents_first_calls_lives() {
    with_one_runtime(|dotnet, sandbox| {
        for (call, name) in
            [(nix::libc::SYS_connect, "connect"), (nix::libc::SYS_recvmsg, "recvmsg")]
        {
            let filter = [target("Scenarios", "deny"), call.to_string()];
            let line = [&filter[..], &dotnet.scenario("hello")].concat();
            let run = sandbox.recorder("", &line).run().success();
            assert_says(&run.stderr, &format!("would kill it for `{name}`"));
        }
    });
}
