//! Files that can't be read, or that change while they are read.

use std::fs;
use std::os::unix::fs::PermissionsExt as _;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Fixture;

/// Runs `test` so that file permissions bind the programs that it starts, even as root.
fn with_permissions_enforced(test: fn()) {
    // The capability bounding set belongs to a thread, and is inherited by its children.
    let thread = std::thread::spawn(move || {
        #[cfg(target_os = "linux")]
        if rustix::process::geteuid().is_root() {
            use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};
            for capability in [CapabilitySet::DAC_OVERRIDE, CapabilitySet::DAC_READ_SEARCH] {
                remove_capability_from_bounding_set(capability).unwrap();
            }
        }
        test();
    });
    thread.join().unwrap();
}

fn set_mode(f: &Fixture, path: &str, mode: u32) {
    let path = f.sandbox.project().join(path);
    fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
    let readable = Command::new("sh").args(["-c", "test -r \"$0\""]).arg(path).status().unwrap();
    assert_eq!(readable.success(), mode != 0, "permissions don't bind this test");
}

#[test]
fn a_snapshot_leaves_out_and_names_what_it_cannot_read() {
    with_permissions_enforced(|| {
        for f in [Fixture::new(), Fixture::without_git()] {
            f.sandbox.write("volume/data", "D");
            f.sandbox.write("open.txt", "O");
            ["notes.txt", "volume"].iter().for_each(|path| set_mode(&f, path, 0));
            let said = f.run(0, &[], &[("ann", "sh: cp open.txt copy.txt", &[])]).stderr;
            assert!(said.contains("couldn't be read: notes.txt, volume"), "{said}");
            assert_eq!(f.cli(0, &["apply"]).stdout, "Applied the changes to 1 file:\n  copy.txt\n");
            set_mode(&f, "volume", 0o700);
            assert!(f.exists("notes.txt") && f.exists("volume/data"));
        }
    });
}

#[test]
fn apply_never_takes_an_unreadable_file_for_deleted() {
    with_permissions_enforced(|| {
        for (closed, open_mode) in [("dir/file", 0o600), ("dir", 0o700)] {
            let f = Fixture::new();
            f.sandbox.write("dir/file", "old");
            f.run(0, &[], &[("ann", "sh: rm dir/file", &[])]);
            set_mode(&f, closed, 0);
            assert!(f.cli(1, &["apply"]).stderr.contains("can't read dir/file"));
            f.cli(1, &["discard"]);
            set_mode(&f, closed, open_mode);
            f.cli(0, &["apply"]);
            assert!(!f.exists("dir/file"));
        }
    });
}

#[test]
fn a_file_that_becomes_unreadable_in_place_is_no_deletion() {
    with_permissions_enforced(|| {
        let f = Fixture::new();
        f.run(0, &["--in-place"], &[("ann", "sh: chmod 0 notes.txt; touch new.txt", &[])]);
        assert_eq!(f.changed(&[]), ["new.txt"]);
    });
}

#[test]
fn a_review_does_not_show_an_unreadable_file_as_deleted() {
    with_permissions_enforced(|| {
        let f = Fixture::new();
        f.sandbox.write("new.txt", "added\n");
        set_mode(&f, "notes.txt", 0);
        let team = "input = \"diff\"\n[[stage]]\nagent = \"ann\"";
        f.sandbox.write(f.sandbox.places().config.join("teams/look.toml"), team);
        f.cli(0, &["run", "--team", "look"]);
        let prompt = f.turns("ann")[0].last_user_text().to_owned();
        assert!(prompt.contains("+added") && !prompt.contains("deleted file"), "{prompt}");
    });
}

#[test]
fn an_agents_unreadable_folder_is_an_error() {
    with_permissions_enforced(|| {
        let f = Fixture::new();
        f.set_plan(&[("ann", "sh: mkdir work; touch work/file; chmod 0 work", &[])]);
        let ran = f.sandbox.run(["run", "Do it", "--team", "crew"]);
        assert!(ran.stderr.contains("can't read work/"), "{ran:#?}");
        assert!(f.cli(1, &["discard"]).stderr.contains("couldn't be committed"));
        f.cli(0, &["discard", "--yes"]);
        Command::new("chmod").args(["-R", "u+rwx"]).arg(f.sandbox.home()).status().unwrap();
    });
}

#[test]
fn files_that_change_or_vanish_during_a_snapshot_do_not_fail_the_run() {
    let (f, is_done) = (Fixture::new(), AtomicBool::new(false));
    f.set_plan(&[("ann", "sh: cp notes.txt copy.txt", &[])]);
    let runs = std::thread::scope(|scope| {
        scope.spawn(|| {
            let text = "a line of the log\n".repeat(20_000);
            while !is_done.load(Ordering::Relaxed) {
                (0..4).for_each(|n| drop(f.sandbox.write(format!("busy{n}.log"), &text)));
                fs::remove_file(f.sandbox.project().join("busy0.log")).unwrap();
            }
        });
        let run = |_| f.sandbox.command(["run", "Do it", "--team", "crew"]).output();
        let runs: Vec<_> = (0..4).map(run).collect();
        is_done.store(true, Ordering::Relaxed);
        runs
    });
    assert!(runs.iter().all(|run| run.as_ref().unwrap().status.success()), "{runs:?}");
    assert_eq!(f.changed(&[]), ["copy.txt"]);
}
