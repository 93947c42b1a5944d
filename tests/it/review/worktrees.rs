use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use super::Fixture;

#[test]
fn a_step_sees_the_users_uncommitted_work_and_its_parents_but_not_its_siblings() {
    let f = Fixture::new();
    f.sandbox.write("notes.txt", "edited\n");
    f.sandbox.write("untracked.txt", "new\n");
    let state =
        || (f.git(&["status", "--porcelain"]), f.git(&["for-each-ref"]), f.git(&["stash", "list"]));
    let before = state();

    let ran = f.run(
        0,
        &[],
        &[
            ("ann", "write: ann.txt A", &[]),
            (
                "bob",
                "sh: echo B > bob.txt; git add -A; git stash; git stash pop; git branch mine",
                &[],
            ),
            ("cat", "sh: ls; cat notes.txt", &["ann"]),
        ],
    );

    assert_eq!(f.show()["steps"][3]["output"], "Saw ann.txt notes.txt untracked.txt edited");
    assert_eq!(f.changed(&[]), ["ann.txt", "bob.txt"]);
    assert_eq!(state(), before);
    assert!(ran.stderr.contains("2 files changed, and not applied yet"), "{}", ran.stderr);
}

#[test]
fn many_writers_start_at_once_each_with_a_slot_and_a_port_of_its_own() {
    let f = Fixture::new();
    f.configure("[limits]\nparallel = 12");
    // Each waits for all the others, so they must all hold a worktree at the same time.
    let command = "sh: echo $HARNESS_PORT > slot-$HARNESS_SLOT; touch BOARD/$HARNESS_SLOT; \
        until [ $(ls BOARD | wc -l) = 12 ]; do sleep 0.05; done";
    f.run(0, &[], &[("ann", command, &[][..]); 12]);

    let slots = f.changed(&[]);
    assert_eq!(slots.len(), 12);
    f.cli(0, &["apply"]);
    assert!(slots.iter().all(|slot| f.sandbox.read(slot).trim().parse::<u16>().is_ok()));
}

#[test]
fn the_shared_folders_are_live_and_stay_out_of_the_diff() {
    let f = Fixture::new();
    let agents = f.sandbox.project().join(".agents");
    let prompt = format!("write: BOARD/plan.md P\nwrite: {}/ann/draft.md D", agents.display());
    let prompt = format!("{prompt}\nwrite: {}/skills/x/SKILL.md S", agents.display());
    f.run(0, &[], &[("ann", &prompt, &[]), ("bob", "sh: cat BOARD/plan.md", &["ann"])]);

    assert_eq!(f.show()["steps"][2]["output"], "Saw P");
    assert_eq!(f.sandbox.read(".agents/ann/draft.md"), "D");
    assert_eq!(f.changed(&[]), [""; 0]);
    assert_eq!(f.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_failed_delegates_work_is_kept_but_set_aside() {
    let f = Fixture::new();
    f.run(
        4,
        &[],
        &[("ann", "write: half.txt H\nfail: now", &[]), ("bob", "write: bob.txt B", &[])],
    );

    assert_eq!(f.show()["steps"][1]["status"], "failed");
    assert_eq!(f.changed(&["--step", "2"]), ["half.txt"]);
    assert_eq!(f.changed(&[]), ["bob.txt"]);
}

#[test]
fn a_team_without_tools_does_no_git_work() {
    let f = Fixture::new();
    f.sandbox.write(
        ".harness/agents/poet.md",
        "---\nname: poet\ndescription: Rhymes.\ntools: []\n---\nRhyme.",
    );
    f.sandbox.write(".harness/teams/poem.toml", "[[stage]]\nagent = \"poet\"");
    f.cli(0, &["run", "Rhyme", "--team", "poem"]);
    assert!(!f.sandbox.places().state.join("workspaces").exists());
    assert_eq!(f.changed(&[]), [""; 0]);
}

#[test]
fn a_plain_folder_and_a_subfolder_both_work() {
    let plain = Fixture::without_git();
    plain.run(0, &[], &[("ann", "write: a.txt A", &[])]);
    plain.cli(0, &["apply"]);
    assert_eq!((plain.sandbox.read("a.txt"), plain.exists(".git")), ("A".to_owned(), false));

    let f = Fixture::new();
    f.sandbox.write("packages/the äpi/index.js", "");
    f.run(0, &["-C", "packages/the äpi"], &[("ann", "sh: cp ../../notes.txt here.txt", &[])]);
    f.cli(0, &["-C", "packages/the äpi", "apply"]);
    assert_eq!(f.sandbox.read("packages/the äpi/here.txt"), f.sandbox.read("notes.txt"));
}

#[test]
fn a_killed_run_loses_nothing_that_an_agent_wrote() {
    for flags in [&[][..], &["--in-place"]] {
        let f = Fixture::new();
        f.set_plan(&[(
            "ann",
            "sh: [ -e kept.txt ] || { echo K > kept.txt; touch BOARD/written; \
            until [ -e BOARD/killed ]; do sleep 0.05; done; }",
            &[],
        )]);
        let mut run = f.sandbox.command([&["run", "Do it", "--team", "crew"], flags].concat());
        let mut hub = run.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        f.model.wait_for(|request| super::is_for(request, "ann"));
        let board =
            f.sandbox.project().join(".harness/blackboard").join(f.show()["run"].as_str().unwrap());
        crate::support::until(|| board.join("written").exists());
        kill_process(Pid::from_child(&hub), Signal::KILL).unwrap();
        hub.wait().unwrap();
        f.sandbox.write(board.join("killed"), "");

        assert_eq!(f.show()["status"], "interrupted");
        assert_eq!(f.changed(&[]), ["kept.txt"], "{flags:?}");
        f.cli(3, &["resume"]);
        f.answer("interrupted", "rerun");
        f.cli(0, &["resume"]);
        assert_eq!(f.changed(&[]), ["kept.txt"]);
        assert!(f.turns("ann")[1].last_user_text().contains("still in the workspace"));
        assert_eq!(f.turns("lead").len(), 2);
    }
}

#[test]
fn an_ignored_file_that_an_agent_writes_is_kept_unless_it_is_a_copy() {
    let f = Fixture::new();
    f.sandbox.write(".gitignore", "lib/\nlocal.ini\n");
    f.sandbox.write("local.ini", "A=1\n");
    f.configure("[workspace]\ncopy = [\"local.ini\"]");
    let ann = "write: src/lib/auth.js A\nwrite: local.ini A=2\nsh: echo cache > src/lib/cache";
    let ran = f.run(0, &[], &[("ann", ann, &[])]);

    assert!(ran.stderr.contains("its edits to these are lost: local.ini"), "{}", ran.stderr);
    assert_eq!(f.changed(&[]), ["src/lib/auth.js"]);
    f.cli(0, &["apply"]);
    assert_eq!(
        (f.sandbox.read("src/lib/auth.js"), f.sandbox.read("local.ini")),
        ("A".into(), "A=1\n".into())
    );
}

#[test]
fn a_pasted_requests_failed_work_is_set_aside_too() {
    let f = Fixture::new();
    f.set_plan(&[("ann", "write: half.txt H\nfail: now", &[]), ("bob", "write: bob.txt B", &[])]);
    let paste = f.sandbox.write("../paste.txt", f.plan.lock().unwrap().to_string());
    f.cli(1, &["hub", paste.to_str().unwrap(), "--team", "crew"]);
    assert_eq!(f.changed(&[]), ["bob.txt"]);

    f.cli(0, &["apply"]);
    assert!(f.cli(1, &["discard"]).stderr.contains("1 file:\n  half.txt"));
}

#[test]
fn only_one_run_works_in_place() {
    let f = Fixture::new();
    f.configure(f.signs());
    f.set_plan(&[(
        "ann",
        "sh: touch ~/signs/began; until [ -e ~/signs/go ]; do sleep 0.05; done",
        &[],
    )]);
    let args = ["run", "Do it", "--team", "crew", "--in-place"];
    let mut first =
        f.sandbox.command(args).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    crate::support::until(|| f.sandbox.home().join("signs/began").exists());
    let second = f.sandbox.run(args);
    f.sandbox.write(f.sandbox.home().join("signs/go"), "");
    assert!(first.wait().unwrap().success());
    assert!(
        second.code == 2 && second.stderr.contains("another run is working in this folder"),
        "{second:?}"
    );
}

#[test]
fn an_ignored_file_that_an_agent_wrote_outlives_a_kill() {
    let f = Fixture::new();
    f.sandbox.write(".gitignore", "*.local\n");
    f.configure(f.signs());
    let wait = "touch ~/signs/written; until [ -e ~/signs/killed ]; do sleep 0.05; done";
    f.set_plan(&[("ann", &format!("write: notes.local kept\nsh: {wait}"), &[])]);
    let mut run = f.sandbox.command(["run", "Do it", "--team", "crew"]);
    let mut hub = run.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    crate::support::until(|| f.sandbox.home().join("signs/written").exists());
    kill_process(Pid::from_child(&hub), Signal::KILL).unwrap();
    hub.wait().unwrap();
    f.sandbox.write(f.sandbox.home().join("signs/killed"), "");
    assert_eq!(f.changed(&[]), ["notes.local"]);
}

#[test]
fn a_rename_that_changes_only_letter_case_is_kept() {
    let f = Fixture::new();
    f.run(0, &[], &[("ann", "sh: mv notes.txt aside && mv aside NOTES.txt", &[])]);
    f.cli(0, &["apply"]);
    let names = f.sandbox.project().read_dir().unwrap().map(|it| it.unwrap().file_name());
    let notes = Vec::from_iter(names.filter(|name| name.eq_ignore_ascii_case("notes.txt")));
    assert_eq!(notes, ["NOTES.txt"]);
}

#[test]
fn many_writers_work_under_a_low_limit_of_open_files() {
    let f = Fixture::new();
    f.configure("[limits]\nparallel = 4");
    let orders = ["ann", "bob", "cat", "dan"].map(|name| (name, format!("sh: touch {name}")));
    f.set_plan(&orders.each_ref().map(|(name, order)| (*name, order.as_str(), &[][..])));
    let run = f.sandbox.command(["run", "Do it", "--team", "crew"]);
    let mut limited = std::process::Command::new("sh");
    limited
        .args(["-c", "ulimit -Sn 24 && exec \"$@\"", "sh"])
        .arg(run.get_program())
        .args(run.get_args());
    limited.env_clear().envs(run.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let output = limited.current_dir(f.sandbox.project()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(f.changed(&[]), ["ann", "bob", "cat", "dan"]);
}
