//! Format version 1 kept the journal and the blackboards inside the project.

use super::*;

const OLD_JOURNAL: &str = ".harness/journal.db";

fn version_1() -> Stage {
    unpack(&fixtures().join("1"))
}

#[test]
fn the_old_journal_is_kept_as_it_was_and_is_no_longer_needed() {
    let stage = version_1();
    let bytes = || fs::read(stage.sandbox.project().join(OLD_JOURNAL)).unwrap();
    let before = bytes();
    let ids = run_ids(&stage);
    stage.exits(0, &["resume", &ids[scenarios::KILLED]]);
    assert!(bytes() == before);

    stage.shell("git clean -qfdx");
    assert_eq!(run_ids(&stage), ids);
    let plan = format!(".harness/blackboard/{}/plan.md", ids["Plan it"]);
    assert_eq!(stage.sandbox.read(plan), "# The plan\n");
}

#[test]
fn a_run_that_an_older_hub_holds_is_left_alone() {
    let stage = version_1();
    let old = rusqlite::Connection::open(stage.sandbox.project().join(OLD_JOURNAL)).unwrap();
    let sql = "SELECT id FROM runs WHERE summary LIKE '%Plan it%'";
    let id: String = old.query_row(sql, [], |row| row.get(0)).unwrap();
    let lock = fs::File::create(stage.sandbox.write(format!(".harness/locks/{id}"), "")).unwrap();
    lock.lock().unwrap();

    let board = stage.sandbox.project().join(".harness/blackboard").join(&id);
    assert_ne!(stage.sandbox.run(["rewind", "2", "--run", &id]).code, 0);
    assert!(!board.is_symlink());
    stage.sandbox.write(board.join("plan.md"), "Written later\n");

    drop(lock);
    stage.exits(0, &["verify", &id]);
    assert!(board.is_symlink());
    assert_eq!(stage.sandbox.read(board.join("plan.md")), "Written later\n");
}

#[test]
fn a_journal_that_came_with_a_repository_gives_no_runs_and_no_statistics() {
    let theirs = version_1();
    let stage = scenarios::stage();
    stage.sandbox.write(OLD_JOURNAL, fs::read(theirs.sandbox.project().join(OLD_JOURNAL)).unwrap());
    assert_eq!(run_ids(&stage), BTreeMap::new());
    let nothing = scenarios::stage().exits(0, &["stats", "--json"]).json();
    assert_eq!(stage.exits(0, &["stats", "--json"]).json(), nothing);
}

#[test]
fn a_copy_of_the_project_gets_none_of_its_runs_whichever_is_opened_first() {
    let stage = version_1();
    stage.shell("cp -R . ../copy");
    let copy = stage.sandbox.project().with_file_name("copy");
    let runs_of_copy = || stage.exits(0, &["-C", copy.to_str().unwrap(), "runs", "--json"]).json();
    assert_eq!(runs_of_copy(), json!([]));
    assert!(run_ids(&stage).contains_key(scenarios::APPLIED));
    assert_eq!(runs_of_copy(), json!([]));
}

#[test]
fn a_project_that_was_moved_before_the_upgrade_keeps_its_files_and_memory() {
    let stage = version_1();
    // Here only the files' ages tell a move from a copy, and unpacking made them all at once.
    let anchors = stage.sandbox.places().state.join("anchors");
    stage.shell(&format!(
        "cd {} && for f in *; do cp -p $f new; mv new $f; done",
        anchors.display()
    ));
    stage.shell("cd .. && mv project moved && mkdir project");
    let moved = stage.sandbox.project().with_file_name("moved");
    let exits = |args: &[&str]| stage.exits(0, &[&["-C", moved.to_str().unwrap()], args].concat());
    says(&exits(&["diff", "--stat"]).stdout, &["in-place.txt"]);
    says(&exits(&["memory"]).stdout, &["Short files"]);
}
