use harness_tui::config::Catalog;
use harness_tui::project::{Changes, Project};

use super::Fixture;

const FIRST_LINE: &str = "write: notes.txt ONE\\ntwo\\nthree\\nfour\\nfive\\n";

#[test]
fn apply_keeps_the_users_edits_and_can_be_undone() {
    let f = Fixture::new();
    f.run(0, &[], &[("ann", FIRST_LINE, &[]), ("bob", "write: new.txt N", &[])]);
    f.sandbox.write("notes.txt", "one\ntwo\nthree\nfour\nmine\n");

    assert_eq!(
        f.cli(0, &["apply"]).stdout,
        "Applied the changes to 2 files:\n  new.txt\n  notes.txt\n"
    );
    assert_eq!(f.sandbox.read("notes.txt"), "ONE\ntwo\nthree\nfour\nmine\n");
    assert!(f.cli(0, &["apply"]).stdout.contains("nothing new"));

    f.cli(0, &["apply", "--undo"]);
    assert_eq!(
        (f.sandbox.read("notes.txt").as_str(), f.exists("new.txt")),
        ("one\ntwo\nthree\nfour\nmine\n", false)
    );
}

#[test]
fn a_conflicting_apply_changes_nothing_and_names_the_file() {
    let f = Fixture::new();
    f.run(0, &[], &[("ann", FIRST_LINE, &[]), ("bob", "write: new.txt N", &[])]);
    f.sandbox.write("notes.txt", "mine\n");
    assert!(f.cli(1, &["apply"]).stderr.contains("conflict in:\n  notes.txt"));
    assert_eq!((f.sandbox.read("notes.txt").as_str(), f.exists("new.txt")), ("mine\n", false));
}

#[test]
fn the_diff_is_a_patch_that_git_takes() {
    let f = Fixture::new();
    f.run(
        0,
        &[],
        &[("ann", r"sh: printf 'a\r\n\033[2J\n' > odd.txt; git mv notes.txt moved.txt", &[])],
    );
    let patch = f.sandbox.write("../run.patch", f.cli(0, &["diff"]).stdout);
    f.git(&["apply", patch.to_str().unwrap()]);
    assert_eq!(
        (f.sandbox.read("odd.txt").as_str(), f.exists("moved.txt")),
        ("a\r\n\x1b[2J\n", true)
    );
}

#[test]
fn a_file_with_a_key_in_its_name_shows_its_hunks() {
    let f = Fixture::new();
    f.run(0, &[], &[("ann", "write: out-dummy-0123456789 A\\n", &[])]);
    let keyed = "[mcp.docs]\ncommand = ['true']\nenv.DOCS_KEY = 'dummy-0123456789'";
    let config = f.sandbox.config(keyed);
    let project = Project::open(Catalog::load(f.sandbox.places(), Some(&config)).unwrap()).unwrap();
    let journal = project.journal().unwrap();
    let id = journal.find(None).unwrap();
    let changes = Changes::of_run(&project, &id, &journal.replay(&id).unwrap()).unwrap().unwrap();

    let file = &changes.files().unwrap()[0];
    assert_eq!(file.path, "out-[redacted]");
    assert_eq!(changes.hunks(file).unwrap(), "@@ -0,0 +1 @@\n+A\n");
}

#[test]
fn apply_points_out_the_files_that_agent_programs_obey() {
    let f = Fixture::new();
    f.run(
        0,
        &[],
        &[("ann", "sh: touch AGENTS.override.md CLAUDE.local.md GEMINI.md NOTES.md", &[])],
    );
    let caution = f.cli(0, &["apply"]).stderr;
    assert!(caution.contains("read AGENTS.override.md, CLAUDE.local.md, GEMINI.md\n"), "{caution}");
}

#[test]
fn a_branch_has_a_commit_a_step_and_none_of_the_users_uncommitted_work() {
    let f = Fixture::new();
    f.sandbox.write("private.txt", "mine");
    f.run(
        0,
        &[],
        &[("ann", "Add a\nwrite: a.txt A", &[]), ("bob", "Add b\nwrite: b.txt B", &["ann"])],
    );
    f.cli(0, &["apply", "--branch", "work"]);

    assert_eq!(f.git(&["log", "--format=%s", "work"]), "bob: Add b\nann: Add a\nBegin\n");
    assert_eq!(f.git(&["ls-tree", "--name-only", "work"]), "a.txt\nb.txt\nnotes.txt\n");
    assert_eq!(f.git(&["status", "--porcelain", "--branch"]), "## main\n?? private.txt\n");
}

#[test]
fn a_follow_up_goes_on_from_a_result_whenever_that_is_applied() {
    for apply_first in [false, true] {
        let f = Fixture::new();
        f.run(0, &[], &[("ann", FIRST_LINE, &[]), ("bob", "write: new.txt N", &[])]);
        let first = f.show()["run"].as_str().unwrap().to_owned();
        f.run(
            0,
            &["--from", &first],
            &[("ann", "sh: sed s/ONE/UNO/ notes.txt > t; mv t notes.txt", &[])],
        );
        if apply_first {
            f.cli(0, &["apply", &first]);
            f.cli(0, &["discard", &first]);
        }
        f.cli(0, &["apply"]);
        assert!(apply_first || f.cli(0, &["apply", &first]).stdout.contains("nothing new"));
        assert_eq!(
            (f.sandbox.read("notes.txt").lines().next(), f.exists("new.txt")),
            (Some("UNO"), true)
        );
    }
}

#[test]
fn a_run_can_start_from_a_ref() {
    let f = Fixture::new();
    f.sandbox.write("notes.txt", "uncommitted\n");
    f.run(0, &["--base", "main"], &[("ann", "sh: head -1 notes.txt", &[])]);
    assert_eq!(f.show()["steps"][1]["output"], "Saw one");
    assert!(f.run(2, &["--base", "nope"], &[]).stderr.contains("`nope` is no commit"));
}

#[test]
fn edits_made_in_a_trial_become_a_step() {
    let f = Fixture::new();
    f.run(0, &[], &[("ann", "write: a.txt A", &[])]);
    assert_eq!(f.cli(7, &["try", "--", "sh", "-c", "cat a.txt; exit 7"]).stdout, "A");
    assert_eq!(f.show()["steps"].as_array().unwrap().len(), 3);

    f.cli(0, &["apply"]);
    f.cli(0, &["try", "--", "sh", "-c", "echo mine > mine.txt"]);
    let run = f.show();
    assert_eq!(
        (run["status"].as_str(), run["steps"][3]["agent"].as_str()),
        (Some("completed"), Some("operator"))
    );
    assert_eq!(f.cli(0, &["apply"]).stdout, "Applied the changes to 1 file:\n  mine.txt\n");
}

#[test]
fn edits_in_a_try_that_was_killed_come_back_with_the_next() {
    let f = Fixture::new();
    f.run(0, &[], &[("ann", "write: a.txt A", &[])]);
    for file in ["first.txt", "second.txt"] {
        let script = format!("echo mine > {file}; kill -KILL $PPID");
        assert!(!f.sandbox.command(["try", "--", "sh", "-c", &script]).status().unwrap().success());
    }
    f.configure("[workspace]\nsetup = 'touch litter'");
    assert_eq!(f.cli(0, &["try", "--", "cat", "first.txt"]).stdout.lines().next(), Some("mine"));
    assert_eq!(f.changed(&[]), ["a.txt", "first.txt", "second.txt"]);

    f.cli(0, &["try", "--", "rm", "first.txt"]);
    f.cli(0, &["try", "--", "true"]);
    assert_eq!(f.changed(&[]), ["a.txt", "second.txt"]);
}

#[test]
fn kept_edits_that_conflict_with_later_work_raise_the_usual_question() {
    for (side, text) in [("ours", "later\n"), ("theirs", "mine\n")] {
        let f = Fixture::new();
        f.run(0, &[], &[("ann", "write: a.txt A", &[])]);
        let script = "echo mine > a.txt; kill -KILL $PPID";
        assert!(!f.sandbox.command(["try", "--", "sh", "-c", script]).status().unwrap().success());
        f.cli(0, &["rewind", "2", "--prompt", "sh: echo later > a.txt; touch b.txt"]);
        f.cli(0, &["resume"]);

        let ran = f.cli(3, &["try", "--", "true"]);
        assert!(ran.stderr.contains("the files as you left them"), "{ran:?}");
        assert!(ran.stderr.contains("`theirs` is your own edits"), "{ran:?}");
        f.answer("conflict", side);
        f.cli(0, &["resume"]);
        f.cli(0, &["apply"]);
        assert_eq!((f.sandbox.read("a.txt").as_str(), f.changed(&[]).len()), (text, 2));
    }
}

#[test]
fn try_shows_no_ignored_file_that_apply_would_not_bring() {
    let f = Fixture::new();
    f.sandbox.write(".gitignore", "generated\n");
    f.run(0, &[], &[("ann", "sh: touch a.txt generated", &[])]);
    f.cli(1, &["try", "--", "test", "-e", "generated"]);
}

#[test]
fn unapplied_work_is_dropped_only_on_a_confirmation_that_names_it() {
    let f = Fixture::new();
    f.configure(&format!("[workspace]\nteardown = 'touch ~/signs/torn-down'\n{}", f.signs()));
    f.run(0, &[], &[("ann", "write: precious.txt P", &[])]);

    assert!(f.cli(1, &["discard"]).stderr.contains("unapplied changes to 1 file:\n  precious.txt"));
    let collected = f.cli(0, &["gc", "--days", "0"]);
    assert!(
        collected.stderr.contains("precious.txt") && collected.stdout.contains("discarded 0 runs")
    );
    assert!(f.sandbox.home().join("signs/torn-down").exists());
    assert_eq!(f.changed(&[]), ["precious.txt"]);

    f.cli(0, &["discard", "--yes"]);
    assert!(f.cli(2, &["apply"]).stderr.contains("it was discarded"));
    assert_eq!(f.show()["status"], "completed");

    f.run(0, &[], &[("ann", "write: applied.txt A", &[])]);
    f.cli(0, &["apply"]);
    assert!(f.cli(0, &["gc", "--days", "0"]).stdout.contains("discarded 1 run"));
}

#[test]
fn a_file_that_lacks_part_of_the_change_does_not_count_as_applied() {
    let f = Fixture::new();
    f.run(0, &[], &[("ann", "write: notes.txt ONE\\ntwo\\nthree\\nfour\\nFIVE\\n", &[])]);
    f.cli(0, &["apply"]);
    f.sandbox.write("notes.txt", "mine\ntwo\nthree\nfour\nfive\n");
    assert!(f.cli(1, &["apply"]).stderr.contains("conflict in:\n  notes.txt"));
}

#[test]
fn a_renamed_file_that_git_clean_deleted_comes_back_by_apply_or_by_undo() {
    for (command, file) in [(&["apply"][..], "renamed.txt"), (&["apply", "--undo"], "notes.txt")] {
        let f = Fixture::new();
        f.run(0, &[], &[("ann", "sh: mv notes.txt renamed.txt", &[])]);
        f.cli(0, &["apply"]);
        f.git(&["clean", "-qfd"]);
        f.cli(0, command);
        assert_eq!(f.sandbox.read(file), "one\ntwo\nthree\nfour\nfive\n");
    }
}
