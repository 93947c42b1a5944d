//! `discard` and `gc` ask when work would be lost, and only then.

use std::process::{Command, Stdio};

use super::Fixture;

fn after(script: &str) -> Fixture {
    let f = Fixture::new();
    f.run(0, &[], &[("ann", &format!("sh: {script}"), &[])]);
    f
}

#[test]
fn applied_work_that_has_left_the_files_is_asked_about() {
    let f = after("echo run > new.txt");
    f.cli(0, &["apply"]);
    f.git(&["stash", "--include-untracked"]);
    assert!(f.cli(1, &["discard"]).stderr.contains("1 file:\n  new.txt"));
    f.git(&["stash", "pop"]);
    f.sandbox.write("new.txt", "run, improved\n");
    f.cli(0, &["discard"]);
}

#[test]
fn work_that_the_user_has_by_other_means_is_not_asked_about() {
    let f = after("echo run > new.txt");
    f.sandbox.write("new.txt", "run\n");
    f.cli(0, &["discard"]);

    let f = after("echo run > new.txt");
    f.cli(0, &["apply", "--branch", "work"]);
    f.git(&["branch", "-D", "work"]);
    f.cli(1, &["discard"]);
    f.cli(0, &["apply", "--branch", "work"]);
    f.cli(0, &["discard"]);
}

#[test]
fn rewound_work_that_was_redone_the_same_way_is_not_asked_about() {
    let f = after("echo run > new.txt");
    f.cli(0, &["rewind", "2"]);
    f.cli(0, &["resume"]);
    f.cli(0, &["apply"]);
    f.cli(0, &["discard"]);
}

#[test]
fn what_an_agent_left_aside_is_named_with_a_command_that_gets_it_back() {
    for script in [
        "git checkout -q --detach; echo x > aside.txt; git add -A; git commit -qm aside; git checkout -q -",
        "git checkout -qb other; echo x > aside.txt; git add -A; git commit -qm aside; git checkout -q -",
        "echo x > aside.txt; git stash -qu",
    ] {
        let f = after(&format!("{script}; touch b"));
        f.cli(0, &["apply"]);
        let said = f.cli(1, &["discard"]).stderr;
        assert!(said.contains("1 file:\n  aside.txt\nAn agent left"), "{said}");
        assert!(f.cli(0, &["gc", "--days", "0"]).stdout.contains("discarded 0 runs"));

        let show = said.split('`').find(|part| part.starts_with("git ")).unwrap();
        let mut shell = Command::new("sh");
        shell.env_clear().env("PATH", "/usr/bin:/bin").current_dir(f.sandbox.project());
        assert!(shell.args(["-c", &format!("{show} | git apply")]).status().unwrap().success());
        assert_eq!(f.sandbox.read("aside.txt"), "x\n");
        f.cli(0, &["discard"]);
    }
}

#[test]
fn an_agents_own_history_is_not_left_aside() {
    let f = after(
        "echo 1 > a; git add -A; git commit -qm one; echo 2 > a; git commit -qam two; \
         echo 3 > a; git commit -qa --amend -m three; echo 4 > a; git stash -q; git stash pop",
    );
    f.cli(0, &["apply"]);
    assert_eq!(f.sandbox.read("a"), "4\n");
    f.cli(0, &["discard"]);
}

#[test]
fn the_edits_of_a_killed_try_are_named() {
    let f = after("touch a");
    f.cli(0, &["apply"]);
    let script = "echo mine > mine.txt; kill -KILL $PPID";
    assert!(!f.sandbox.command(["try", "--", "sh", "-c", script]).status().unwrap().success());
    assert!(f.cli(1, &["discard"]).stderr.contains("  mine.txt\nYou made them in a `try`"));
    f.cli(0, &["try", "--", "test", "-e", "mine.txt"]);
}

#[test]
fn the_work_of_a_step_whose_hub_was_killed_is_named() {
    let f = Fixture::new();
    f.configure(f.signs());
    let script =
        "sh: echo x > half.txt; touch ~/signs/written; until [ -e ~/go ]; do sleep 0.05; done";
    f.set_plan(&[("ann", script, &[])]);
    let mut run = f.sandbox.command(["run", "Do it", "--team", "crew"]);
    let mut hub = run.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    crate::support::until(|| f.sandbox.home().join("signs/written").exists());
    hub.kill().and_then(|()| hub.wait()).unwrap();
    f.sandbox.write(f.sandbox.home().join("go"), "");

    let said = f.cli(1, &["discard"]).stderr;
    assert!(said.contains("1 file:\n  half.txt\n"), "{said}");
    f.cli(0, &["apply"]);
    assert_eq!(f.sandbox.read("half.txt"), "x\n");
}

#[test]
fn edits_in_the_worktree_of_an_open_conflict_are_named() {
    let f = Fixture::new();
    f.run(3, &[], &[("ann", "write: notes.txt ann", &[]), ("bob", "write: notes.txt bob", &[])]);
    f.answer("conflict", "edit");
    let parked = f.cli(3, &["resume"]).stderr;
    let folder = parked.split("edit in ").nth(1).unwrap().lines().next().unwrap();
    assert!(!f.cli(1, &["discard"]).stderr.contains(folder));

    f.sandbox.write(format!("{folder}/notes.txt"), "mine\n");
    assert!(f.cli(1, &["discard"]).stderr.contains(&format!("still open, in {folder}")));
    f.answer("conflict", "done");
    f.cli(0, &["resume"]);
    f.cli(0, &["apply"]);
    assert_eq!(f.sandbox.read("notes.txt"), "mine\n");
}

#[test]
fn applied_work_that_the_user_has_replaced_is_not_discarded_unasked() {
    let f = Fixture::new();
    f.run(0, &[], &[("ann", "write: new.txt the run's", &[])]);
    f.cli(0, &["apply"]);
    f.sandbox.write("new.txt", "unrelated");
    assert!(f.cli(1, &["discard"]).stderr.contains("new.txt"));
}
