//! A project keeps its runs whatever happens to its folder, and shares them with no other.

use std::os::unix::fs::PermissionsExt as _;
use std::path::Path;

use super::*;

const COMMIT: &str = "git init -q && git add -A && git commit -qm Begin";

/// A project with one run, which has made the file `made` and a page on the blackboard.
fn with_a_run(prepare: &str) -> Stage {
    let first = "touch made; cd ~/../project/.harness/blackboard/* && echo kept > plan.md";
    let stage = Stage::scripted(&[first, "true"], "");
    stage.sandbox.write("README.md", "A sample.\n");
    stage.shell(prepare);
    stage.solo(0, &[]);
    stage
}

/// Runs the binary in a folder beside the project.
#[track_caller]
fn exits_in(stage: &Stage, folder: &str, code: i32, args: &[&str]) -> Ran {
    let mut command = stage.sandbox.command(args);
    command.current_dir(stage.sandbox.project().with_file_name(folder));
    let ran = Ran::from(command.output().unwrap());
    assert_eq!(ran.code, code, "{args:?}: {ran:#?}");
    ran
}

#[track_caller]
fn has_its_run(stage: &Stage, folder: &str) {
    let runs = exits_in(stage, folder, 0, &["runs", "--json"]).json();
    assert_eq!(column(&runs, "task"), json!([TASK]));
    exits_in(stage, folder, 0, &["verify"]);
    exits_in(stage, folder, 0, &["apply"]);
    let project = stage.sandbox.project().with_file_name(folder);
    assert!(project.join("made").exists());
    let board = project.join(".harness/blackboard").join(runs[0]["run"].as_str().unwrap());
    assert_eq!(stage.sandbox.read(board.join("plan.md")), "kept\n");
}

#[track_caller]
fn has_no_run(stage: &Stage, folder: &str) {
    assert_eq!(exits_in(stage, folder, 0, &["runs", "--json"]).json(), json!([]));
}

#[test]
fn runs_survive_cleaning_the_project() {
    for cleaning in
        ["git clean -qfdx", "git stash -qa", "rm -r .harness .agents", "rm -rf .git && git init -q"]
    {
        let stage = with_a_run(COMMIT);
        stage.shell(cleaning);
        has_its_run(&stage, "project");
    }
    let plain = with_a_run("true");
    plain.shell("rm -r .harness .agents");
    has_its_run(&plain, "project");
}

#[test]
fn a_live_run_survives_cleaning_the_project() {
    let wait = "touch made ~/signs/began; until test -e ~/signs/cleaned; do sleep 0.02; done";
    let stage = Stage::scripted(&[wait], "");
    stage.sandbox.write("README.md", "A sample.\n");
    stage.shell(COMMIT);
    stage.detach();
    until(|| stage.sign("began").exists());
    stage.shell("git clean -qfdx; touch ~/signs/cleaned");
    assert_eq!(stage.at_rest()["status"], "completed");
    says(&stage.exits(0, &["apply"]).stdout, &["1 file"]);
}

#[test]
fn runs_follow_a_project_that_is_renamed_or_moved() {
    // Between file systems, a move is a copy and a removal.
    let moves = ["mv project moved", "cp -R project moved && rm -rf project"];
    for prepare in [COMMIT, "true"] {
        for command in moves {
            let stage = with_a_run(prepare);
            stage.shell(&format!("cd .. && {command}"));
            has_its_run(&stage, "moved");
        }
    }
}

#[test]
fn memory_and_trust_follow_it_too() {
    let stage = with_a_run(COMMIT);
    stage.sandbox.write(".harness/config.toml", "[workspace]\ncheck = 'true'\n");
    stage.exits(0, &["trust", "--yes"]);
    stage.exits(0, &["memory", "set", "style", "Short files"]);
    stage.shell("cd .. && mv project moved");
    says(&exits_in(&stage, "moved", 0, &["memory"]).stdout, &["Short files"]);
    says(&exits_in(&stage, "moved", 0, &["run", TASK, "--team", "solo"]).stderr, &["\npassed: "]);
}

#[test]
fn a_copy_or_a_clone_has_no_runs_and_takes_none_away() {
    let copies = [
        (COMMIT, "git clone -q project other"),
        (COMMIT, "cp -Rp project other"),
        (COMMIT, "git -C project worktree add -q ../other"),
        ("true", "cp -Rp project other"),
    ];
    for (prepare, command) in copies {
        let stage = with_a_run(prepare);
        stage.shell(&format!("cd .. && {command}"));
        has_no_run(&stage, "other");
        exits_in(&stage, "other", 0, &["run", "Another task", "--team", "solo"]);
        has_its_run(&stage, "project");
    }
}

#[test]
fn a_new_project_at_an_old_path_inherits_nothing() {
    for leave in ["rm -rf project", "mv project moved"] {
        let stage = with_a_run(COMMIT);
        stage.exits(0, &["memory", "set", "style", "Short files"]);
        stage.sandbox.write(".harness/config.toml", "[workspace]\ncheck = 'true'\n");
        stage.exits(0, &["trust", "--yes"]);
        stage.shell(&format!(
            "cd .. && {leave} && mkdir project && cd project && touch new && {COMMIT}"
        ));
        has_no_run(&stage, "project");
        assert!(!stage.exits(0, &["memory"]).stdout.contains("Short files"));
        stage.sandbox.write(".harness/config.toml", "[workspace]\ncheck = 'true'\n");
        says(&stage.solo(2, &[]).stderr, &["trust"]);
        if leave.starts_with("mv") {
            has_its_run(&stage, "moved");
            exits_in(&stage, "moved", 0, &["run", TASK, "--team", "solo"]);
        }
    }
}

#[test]
fn only_the_owner_can_read_the_journal() {
    let stage = with_a_run(COMMIT);
    let journal = stage.sandbox.layout().journal();
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(&journal), mode(journal.parent().unwrap())], [0o600, 0o700]);
    assert!(!journal.starts_with(stage.sandbox.project()));
}
